//! Softmax in `f64`, and how far a result may be from it.
//!
//! A result may be off by its own type's rounding, plus a few roundings of the type that it was
//! computed in. The bound is relative for each element, so an answer of zeros fails.

use onstream::simt::Real;
use onstream::{bf16, f16};

/// A type whose values an `f64` holds exactly.
pub trait Exact: Real {
    /// The gap between 1 and the next number.
    const EPSILON: f64;
    /// That of the type that kernels compute it in.
    const WIDE_EPSILON: f64;
    /// What may be lost to underflow.
    const TINY: f64;

    /// The same number.
    fn exact(self) -> f64;
    /// The nearest number.
    fn nearest(value: f64) -> Self;
}

macro_rules! exact {
    ($($type:ty: $bits:literal, $wide:ty, $tiny:expr, $nearest:expr;)*) => {$(
        impl Exact for $type {
            const EPSILON: f64 = 1.0 / (1_u64 << $bits) as f64;
            const WIDE_EPSILON: f64 = <$wide>::EPSILON as f64;
            const TINY: f64 = $tiny as f64;

            fn exact(self) -> f64 {
                self.into()
            }

            fn nearest(value: f64) -> Self {
                $nearest(value)
            }
        }
    )*};
}
exact! {
    f16: 10, f32, 6e-8, f16::from_f64;
    bf16: 7, f32, f32::MIN_POSITIVE, bf16::from_f64;
    f32: 23, f32, 3e-45, |value| value as f32;
    f64: 52, f64, 1e-323, |value| value;
}

/// How many roundings of the wide type a result may gather.
const ROUNDINGS: f64 = 8.0;

/// Kahan's sum, so that the reference is better than an `f64` kernel.
fn sum(terms: impl Iterator<Item = f64>) -> f64 {
    let add = |(sum, lost): (f64, f64), term: f64| {
        let next = sum + (term - lost);
        (next, (next - sum) - (term - lost))
    };
    terms.fold((0.0, 0.0), add).0
}

/// The indices of each line of a tensor of shape `[outer, len, inner]`.
fn lines(
    [outer, len, inner]: [usize; 3],
) -> impl Iterator<Item = impl Iterator<Item = usize> + Clone> {
    (0..outer * inner)
        .map(move |line| (0..len).map(move |at| (line / inner * len + at) * inner + line % inner))
}

/// The error as a multiple of the tolerance, where `scale` is the size of what was rounded on the way.
fn excess<T: Exact>(found: T, exact: f64, scale: f64) -> f64 {
    let (found, rounded) = (found.exact(), T::nearest(exact).exact());
    if !rounded.is_finite() || !found.is_finite() {
        return if found == rounded || found.is_nan() && rounded.is_nan() {
            0.0
        } else {
            f64::INFINITY
        };
    }
    (found - exact).abs()
        / (T::EPSILON / 2.0 * exact.abs() + ROUNDINGS * T::WIDE_EPSILON * scale + T::TINY)
}

/// The worst error of `y` as the softmax of `x` along the middle axis; up to 1 is right.
pub fn forward_error<X: Exact, Y: Exact>(x: &[X], y: &[Y], shape: [usize; 3], log: bool) -> f64 {
    let mut worst = 0.0_f64;
    for line in lines(shape) {
        let max = line.clone().map(|at| x[at].exact()).fold(f64::NEG_INFINITY, f64::max);
        let total = sum(line.clone().map(|at| (x[at].exact() - max).exp()));
        for at in line {
            let shifted = x[at].exact() - max;
            let exact = if log { shifted - total.ln() } else { shifted.exp() / total };
            // The rounding of `x - max` passes through `exp`.
            let scale =
                if log { 1.0 + exact.abs() } else { exact * (1.0 + shifted.abs().min(1e3) / 4.0) };
            worst = worst.max(excess(y[at], exact, scale));
        }
    }
    worst
}

/// The worst error of `dx` as the gradient for `y` and `dy`; up to 1 is right.
pub fn backward_error<X: Exact, Y: Exact>(
    y: &[Y],
    dy: &[Y],
    dx: &[X],
    shape: [usize; 3],
    log: bool,
) -> f64 {
    let mut worst = 0.0_f64;
    for line in lines(shape) {
        let terms = line
            .clone()
            .map(|at| if log { dy[at].exact() } else { dy[at].exact() * y[at].exact() });
        let (total, magnitude) = (sum(terms.clone()), sum(terms.map(f64::abs)));
        for at in line {
            let (y, dy) = (y[at].exact(), dy[at].exact());
            let (exact, scale) = match log {
                true => (
                    dy - y.exp() * total,
                    dy.abs() + y.exp() * magnitude * (1.0 + y.abs().min(1e3) / 4.0),
                ),
                false => (y * (dy - total), y * (dy.abs() + magnitude)),
            };
            worst = worst.max(excess(dx[at], exact, scale));
        }
    }
    worst
}
