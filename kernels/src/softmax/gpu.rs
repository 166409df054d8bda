//! The arithmetic. `simt::lines` does the loading, reducing and storing, for every hold `H`.

use onstream::simt::lines::{
    Access, Across, Along, Apart, Folded, Form, Hold, Lines, Long, Parts, Ragged, Single, Staged,
    Summary,
};
use onstream::simt::prelude::*;

/// The sum of `exp(x)` over some elements, as `sum * exp(max)`, which cannot overflow.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct SumOfExps<A> {
    max: A,
    sum: A,
}

impl<A: Float> Summary for SumOfExps<A> {
    #[inline(always)]
    fn of(parts: &impl Parts<Self>) -> Self {
        // From the least finite number, so that a part of all -inf adds zero and not NaN.
        let max = parts.max(A::MIN, |part| part.max);
        let sum = parts.reduce(A::ZERO, |part| part.sum * (part.max - max).fast_exp(), A::add);
        Self { max, sum }
    }
}

/// Whether a result of type `T` would hide the error of the fast functions.
const fn is_coarse<T>() -> bool {
    size_of::<T>() == 2
}

#[inline(always)]
fn exp_for<T: Real>(x: T::Wide) -> T::Wide {
    if is_coarse::<T>() { x.fast_exp() } else { x.exp() }
}

/// Two blocks, and so 64 registers, for what fits in them. Left to itself, `ptxas` spills to get fewer.
const fn min_blocks<X, Y, H: Hold>(inputs: usize) -> usize {
    let Form { access, loads, long } = H::FORM;
    let (half, fits) = (size_of::<X>() == 2, inputs * loads <= 8);
    match access {
        _ if size_of::<X>() == 8 => 1,
        Access::Ragged if long && fits && !(half && loads == 4) => 2,
        Access::Across if long && fits => 2,
        Access::Folded if inputs == 1 || is_coarse::<Y>() => 2,
        Access::Across | Access::Apart if inputs == 1 && loads == 4 && !is_coarse::<Y>() => 2,
        Access::Apart if inputs == 1 && loads == 8 && !half => 1,
        _ => long as usize,
    }
}

#[kernel(
    max_block = 512,
    min_blocks = min_blocks::<X, Y, H>(1),
    for (X, Y) in [(f32, f32), (f64, f64), (f16, f16), (bf16, bf16), (f16, f32), (bf16, f32)],
    for H in [
        Along<1>, Along<2>, Ragged<2>, Ragged<4>, Long<Ragged<2>>, Long<Ragged<4>>,
        Staged<2>, Staged<4>, Staged<8>, Staged<12>, Across<4>, Across<8>, Long<Across<4>>,
        Long<Folded<4>>, Single<4>, Single<16>, Long<Single<8>>,
        Apart<1>, Apart<2>, Apart<4>, Apart<8>
    ],
    for LOG in [false, true],
)]
pub fn softmax<X: Real, Y: Real<Wide = X::Wide>, H: Hold, const LOG: bool>(
    lines: Lines<X, Y, H, 1>,
) {
    lines.map(
        |[x]| SumOfExps { max: x, sum: Float::ONE },
        |SumOfExps { max, sum }| {
            let scale = match (LOG, is_coarse::<Y>()) {
                (true, true) => sum.fast_ln(),
                (true, false) => sum.ln(),
                (false, true) => sum.fast_recip(),
                (false, false) => X::Wide::ONE / sum,
            };
            move |[x], _| if LOG { x - max - scale } else { exp_for::<Y>(x - max) * scale }
        },
    );
}

#[kernel(
    max_block = 512,
    min_blocks = min_blocks::<X, Y, H>(2),
    for (X, Y) in [(f32, f32), (f64, f64), (f16, f16), (bf16, bf16), (f16, f32), (bf16, f32)],
    for H in [
        Along<1>, Along<2>, Ragged<2>, Ragged<4>, Long<Ragged<2>>, Long<Ragged<4>>,
        Staged<2>, Staged<4>, Staged<8>, Staged<12>, Across<4>, Across<8>, Long<Across<4>>,
        Long<Folded<4>>, Single<4>, Single<16>, Long<Single<8>>,
        Apart<1>, Apart<2>, Apart<4>, Apart<8>
    ],
    for LOG in [false, true],
)]
pub fn softmax_backward<X: Real, Y: Real<Wide = X::Wide>, H: Hold, const LOG: bool>(
    lines: Lines<Y, X, H, 2>,
) {
    lines.map(
        |[y, dy]| if LOG { dy } else { y * dy },
        |sum| move |[y, dy], _| if LOG { dy - exp_for::<X>(y) * sum } else { y * (dy - sum) },
    );
}
