//! Floating-point functions and 16-bit types, against the host's.

use onstream::simt::Float;
use onstream::{Buffer, Grid, Result, bf16, f16};
use onstream_tests::setup;

mod gpu {
    use half::{bf16, f16};
    use onstream::simt::prelude::{Disjoint, Float, Real, kernel};

    pub const ACCURATE: usize = 28;

    #[rustfmt::skip]
    pub fn functions<T: Float>(x: T) -> [T; 36] {
        let (size, small, two) = (x.abs(), x / (x.abs() + T::ONE), T::from(2.0));
        [
            x.mul_add(x, T::ONE), size.sqrt(), x.cbrt(), x.floor(), x.ceil(), x.trunc(), x.round(),
            x.round_ties_even(), x.exp(), x.exp2(), x.exp_m1(), size.ln(), size.ln_1p(), size.log2(),
            size.log10(), size.powf(two + two) * x.powi(-3), x.hypot(two), x.sin(), x.cos(), x.tan(), (x / T::from(128.0)).asin(),
            (x / T::from(128.0)).acos(), x.atan(), x.atan2(two), x.sinh(), x.cosh(), x.tanh(), x.error_function(),
            small.fast_exp(), small.fast_exp2(), (size + two).fast_ln(), (size + two).fast_recip(),
            (size + two).fast_rsqrt(), small.fast_sin(), small.fast_cos(), small.fast_tanh(),
        ]
    }

    #[kernel(block = 64, for T in [f32, f64])]
    pub fn evaluate<T: Float>(x: &[T], y: Disjoint<[T; 36]>) {
        y.per_thread().for_each(|(index, y)| *y = functions(x[index]));
    }

    #[kernel(block = 64, for T in [f32, f64])]
    pub fn exp_and_ln<T: Float>(y: Disjoint<[T; 2]>) {
        y.per_thread().for_each(|(_, y)| *y = [y[0].exp(), y[1].ln()]);
    }

    pub fn halves(x: f32) -> [u16; 6] {
        let (a, b) = (f16::from_f32(x), bf16::from_f32(x));
        let [c, d] = bf16::narrow_pair([a.to_f32(), -x]);
        [
            a.to_bits(),
            b.to_bits(),
            c.to_bits(),
            d.to_bits(),
            (a * a - f16::ONE).to_bits(),
            (b / bf16::MAX).max(-b).to_bits(),
        ]
    }

    #[kernel]
    pub fn convert(x: &[f32], y: Disjoint<[u16; 6]>) {
        y.per_thread().for_each(|(index, y)| *y = halves(x[index]));
    }
}

fn functions_agree<T: Float + Into<f64>>(epsilon: f64) -> Result<()>
where
    gpu::evaluate<T>: onstream::Kernel,
{
    let x: Vec<T> = (-200..200_i16).map(|step| T::from(f32::from(step) * 0.375 + 0.125)).collect();
    let mut y = Buffer::zeros(x.len())?;
    gpu::evaluate(Grid::covering(x.len()), &Buffer::from_slice(&x)?, &mut y)?;
    for (x, found) in x.into_iter().zip(y.to_vec()?) {
        for (index, (found, exact)) in
            found.into_iter().zip(gpu::functions::<f64>(x.into())).enumerate()
        {
            let bound = match index {
                ..gpu::ACCURATE => 4.0 * epsilon * exact.abs(),
                35 => 1e-3,
                _ => 16.0 * epsilon,
            };
            assert!(
                (found.into() - exact).abs() <= bound,
                "function {index} of {x:?} is {found:?}, not {exact}"
            );
        }
    }
    Ok(())
}

#[test]
fn functions_are_accurate() -> Result<()> {
    let _fixture = setup()?;
    functions_agree::<f32>(f32::EPSILON.into()).and(functions_agree::<f64>(f64::EPSILON))
}

/// Within a few representable numbers, which also holds subnormals, zero and infinity to it.
macro_rules! assert_exp_and_ln {
    ($x:expr) => {{
        let x: Vec<_> = $x.map(|x| [x, x]).collect();
        let mut y = Buffer::from_slice(&x)?;
        gpu::exp_and_ln(Grid::covering(x.len()), &mut y)?;
        for ([x, _], found) in x.into_iter().zip(y.to_vec()?) {
            for (y, exact) in found.into_iter().zip([x.exp(), x.ln()]) {
                let is_near = y.to_bits().abs_diff(exact.to_bits()) <= 2;
                assert!(is_near || y.is_nan() && exact.is_nan(), "exp and ln of {x} are {found:?}");
            }
        }
    }};
}

#[test]
fn exp_and_ln_are_right_at_the_ends_of_their_ranges() -> Result<()> {
    let _fixture = setup()?;
    let for_exp =
        [0.0, -1e-30, 88.7, 88.8, -87.5, -100.0, -104.5, 709.7, 709.9, -720.0, -746.0, 1e30, -1e30];
    let for_ln = [
        -0.0,
        1.0,
        1.0 + 1.2e-7,
        1.0 - 6e-8,
        0.707,
        1.415,
        1.5e-45,
        1e-40,
        -1e-40,
        1.2e-38,
        3.4e38,
        1e-310,
    ];
    let x = [&for_exp[..], &for_ln, &[f64::INFINITY, f64::NEG_INFINITY, f64::NAN]].concat();
    assert_exp_and_ln!(x.iter().copied());
    assert_exp_and_ln!(x.iter().map(|&x| x as f32));
    Ok(())
}

#[test]
fn half_types_round_as_the_half_crate_does() -> Result<()> {
    let _fixture = setup()?;
    let mut random = fastrand::Rng::with_seed(6);
    // Cutting low bits makes ties.
    let x: Vec<f32> =
        (0..20_000).map(|_| f32::from_bits(random.u32(..) & !0 << random.u32(..16))).collect();
    let mut y = Buffer::zeros(x.len())?;
    gpu::convert(Grid::covering(x.len()), &Buffer::from_slice(&x)?, &mut y)?;
    for (x, found) in x.into_iter().zip(y.to_vec()?) {
        match x.is_nan() {
            true => {
                assert!(f16::from_bits(found[0]).is_nan() && bf16::from_bits(found[1]).is_nan())
            }
            false => assert_eq!(found, gpu::halves(x), "{x:e}"),
        }
    }
    Ok(())
}
