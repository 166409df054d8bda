//! Floating-point functions in PTX: instructions where there are some, else `libm`.

use core::arch::asm;

#[inline(always)]
pub fn from_f16(bits: u16) -> f32 {
    let wide;
    // SAFETY: only converts.
    unsafe {
        asm!("cvt.f32.f16 {}, {};", out(reg32) wide, in(reg16) bits, options(pure, nomem, nostack));
    }
    wide
}

#[inline(always)]
pub fn from_bf16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

macro_rules! pair {
    ($name:ident, $new:literal, $old:expr) => {
        #[inline(always)]
        pub fn $name(low: f32, high: f32) -> u32 {
            let both;
            // SAFETY: only converts.
            unsafe {
                asm!(
                    per_chip!("80", concat!($new, " {0}, {2}, {1};"), $old),
                    out(reg32) both,
                    in(reg32) low,
                    in(reg32) high,
                    options(pure, nomem, nostack),
                );
            }
            both
        }
    };
}

/// Rounds `$from` to nearest even in the upper half of `$to`, keeping a NaN.
macro_rules! round_to_bf16 {
    ($to:literal, $from:literal) => {
        concat!(
            "bfe.u32 t, ",
            $from,
            ", 16, 1; add.u32 t, t, ",
            $from,
            "; add.u32 t, t, 0x7fff; ",
            "testp.notanumber.f32 p, ",
            $from,
            "; selp.b32 ",
            $to,
            ", 0x7fff0000, t, p; "
        )
    };
}

pair! {
    to_f16_pair, "cvt.rn.f16x2.f32",
    "{{ .reg .b16 a, b; cvt.rn.f16.f32 a, {1}; cvt.rn.f16.f32 b, {2}; mov.b32 {0}, {{a, b}}; }}"
}
pair! {
    to_bf16_pair, "cvt.rn.bf16x2.f32",
    concat!(
        "{{ .reg .b32 a, b, t; .reg .pred p; ",
        round_to_bf16!("a", "{1}"), round_to_bf16!("b", "{2}"), "prmt.b32 {0}, a, b, 0x7632; }}"
    )
}

macro_rules! instructions {
    ($float:ident in $reg:ident: $($name:ident = $instruction:literal,)*) => {$(
        #[inline(always)]
        pub fn $name(x: $float) -> $float {
            let y;
            // SAFETY: only computes.
            unsafe {
                core::arch::asm!(
                    concat!($instruction, ".", stringify!($float), " {}, {};"),
                    out($reg) y, in($reg) x, options(pure, nomem, nostack),
                );
            }
            y
        }
    )*};
}

pub mod single {
    use core::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

    pub use core::intrinsics::{
        ceilf32 as ceil, floorf32 as floor, fmaf32 as mul_add,
        round_ties_even_f32 as round_ties_even, roundf32 as round, sqrtf32 as sqrt,
        truncf32 as trunc,
    };
    pub use libm::{
        acosf as acos, asinf as asin, atan2f as atan2, atanf as atan, cbrtf as cbrt, cosf as cos,
        coshf as cosh, erff as error_function, expm1f as exp_m1, hypotf as hypot, log1pf as ln_1p,
        log2f as log2, log10f as log10, powf, sinf as sin, sinhf as sinh, tanf as tan,
        tanhf as tanh,
    };

    instructions! { f32 in reg32:
        exp2 = "ex2.approx",
        fast_exp2 = "ex2.approx.ftz",
        fast_log2 = "lg2.approx.ftz",
        fast_recip = "rcp.approx.ftz",
        fast_rsqrt = "rsqrt.approx.ftz",
        fast_sin = "sin.approx.ftz",
        fast_cos = "cos.approx.ftz",
        fast_tanh = "tanh.approx",
    }

    #[inline(always)]
    pub fn fast_exp(x: f32) -> f32 {
        fast_exp2(x * LOG2_E)
    }

    #[inline(always)]
    pub fn fast_ln(x: f32) -> f32 {
        fast_log2(x) * LN_2
    }

    /// `2^whole * 2^fraction`, with the fraction found at more than single precision.
    #[inline(always)]
    pub fn exp(x: f32) -> f32 {
        const LOG2_E_REST: f32 = (core::f64::consts::LOG2_E - LOG2_E as f64) as f32;
        // Adding this rounds to an integer, and leaves it biased as an exponent in the low bits.
        const ROUNDER: f32 = 12_582_912.0 + 127.0;
        // Past the clamp the fraction grows instead, and takes the result to zero or infinity.
        #[expect(
            clippy::manual_clamp,
            reason = "two instructions; a NaN comes through the fraction"
        )]
        let biased = mul_add(x.max(-87.0).min(88.0), LOG2_E, ROUNDER);
        let fraction = mul_add(x, LOG2_E_REST, mul_add(x, LOG2_E, ROUNDER - biased));
        fast_exp2(fraction) * f32::from_bits(biased.to_bits() << 23)
    }

    /// `power * ln(2) + ln(1 + rest)`, with `1 + rest` within a factor of the root of 2 from 1.
    /// `libm`'s has branches and a division.
    #[inline(always)]
    pub fn ln(x: f32) -> f32 {
        /// From `rest^2` on, fitted for the least relative error.
        const TERMS: [f32; 9] = [
            -0.5,
            0.333_333_3,
            -0.250_008_2,
            0.200_012_27,
            -0.166_233_57,
            0.142_017_57,
            -0.131_601_84,
            0.127_615_82,
            -0.076_345,
        ];
        let (normal, scaled_by) =
            if x < f32::MIN_POSITIVE { (x * 8_388_608.0, 23) } else { (x, 0) };
        let power = normal.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
        let rest = f32::from_bits(normal.to_bits().wrapping_sub((power << 23) as u32)) - 1.0;
        let mut series = TERMS[8];
        for n in (0..8).rev() {
            series = mul_add(series, rest, TERMS[n]);
        }
        let finite = mul_add((power - scaled_by) as f32, LN_2, mul_add(series * rest, rest, rest));
        // The instruction is exact at zero, infinity, NaN and below zero.
        if x > 0.0 && x < f32::INFINITY { finite } else { fast_log2(normal) }
    }
}

pub mod double {
    pub use core::intrinsics::{
        ceilf64 as ceil, floorf64 as floor, fmaf64 as mul_add,
        round_ties_even_f64 as round_ties_even, roundf64 as round, sqrtf64 as sqrt,
        truncf64 as trunc,
    };
    pub use libm::{
        acos, asin, atan, atan2, cbrt, cos, cosh, erf as error_function, exp2, expm1 as exp_m1,
        hypot, log as ln, log1p as ln_1p, log2, log10, pow as powf, sin, sinh, tan, tanh,
    };
    pub use {
        cos as fast_cos, exp as fast_exp, exp2 as fast_exp2, ln as fast_ln, sin as fast_sin,
        tanh as fast_tanh,
    };

    #[inline(always)]
    pub fn fast_recip(x: f64) -> f64 {
        1.0 / x
    }

    #[inline(always)]
    pub fn fast_rsqrt(x: f64) -> f64 {
        1.0 / sqrt(x)
    }

    /// `2^whole * e^rest` by Taylor's series. `libm`'s has branches and a division.
    #[inline(always)]
    pub fn exp(x: f64) -> f64 {
        use core::f64::consts::{LN_2, LOG2_E};
        const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;
        const ROUNDER: f64 = 6_755_399_441_055_744.0;
        const INVERSE_FACTORIALS: [f64; 14] = {
            let (mut terms, mut factorial, mut n) = ([1.0; 14], 1.0, 1);
            while n < terms.len() {
                factorial *= n as f64;
                terms[n] = 1.0 / factorial;
                n += 1;
            }
            terms
        };
        let x = x.clamp(-750.0, 710.0);
        let rounded = mul_add(x, LOG2_E, ROUNDER);
        let whole = ROUNDER - rounded;
        let rest = mul_add(whole, LN_2_REST, mul_add(whole, LN_2, x));
        let mut series = INVERSE_FACTORIALS[13];
        for n in (0..13).rev() {
            series = mul_add(series, rest, INVERSE_FACTORIALS[n]);
        }
        // Scaled in two steps, since the whole power may not be a normal number.
        let power = rounded.to_bits() as i32;
        let two_to = |power: i32| f64::from_bits((power.wrapping_add(1023) as u64) << 52);
        series * two_to(power >> 1) * two_to(power - (power >> 1))
    }
}
