//! Floating-point functions, which `core` lacks.

use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use crate::sys::math;
use crate::{Plain, bf16, f16};

/// A floating-point type that data is stored in: `f16`, `bf16`, `f32` or `f64`.
pub trait Real: Plain + PartialOrd + core::fmt::Debug + sealed::Sealed {
    /// The type to compute in: `f64` for `f64`, else `f32`.
    type Wide: Float;

    /// The same number, exactly.
    fn widen(self) -> Self::Wide;

    /// The nearest number, ties to even.
    fn narrow(wide: Self::Wide) -> Self;

    /// As [`narrow`](Self::narrow) for two numbers, which for 16-bit types is one instruction.
    #[inline(always)]
    fn narrow_pair(wide: [Self::Wide; 2]) -> [Self; 2] {
        [Self::narrow(wide[0]), Self::narrow(wide[1])]
    }
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! half_reals {
    ($($half:ident: $pair:ident),*) => {$(
        impl sealed::Sealed for $half {}

        impl Real for $half {
            type Wide = f32;

            #[inline(always)]
            fn widen(self) -> f32 {
                self.to_f32()
            }

            #[inline(always)]
            fn narrow(wide: f32) -> Self {
                Self::from_f32(wide)
            }

            #[cfg(target_arch = "nvptx64")]
            #[inline(always)]
            fn narrow_pair([low, high]: [f32; 2]) -> [Self; 2] {
                let bits = math::$pair(low, high);
                [Self::from_bits(bits as u16), Self::from_bits((bits >> 16) as u16)]
            }
        }
    )*};
}
half_reals!(f16: to_f16_pair, bf16: to_bf16_pair);

/// Declares [`Float`] and implements it for both types by calling `sys::math`.
macro_rules! float_functions {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident),*);)*) => {
        /// `f32` and `f64`, with the functions that `std` gives them.
        ///
        /// Functions are accurate to a few units in the last place. Those named `fast_` are one or
        /// two instructions for `f32` on a GPU, where they take subnormal numbers as zero; for
        /// `f64`, and on the CPU, they are the accurate ones.
        pub trait Float:
            Real<Wide = Self>
            + Add<Output = Self>
            + Sub<Output = Self>
            + Mul<Output = Self>
            + Div<Output = Self>
            + Neg<Output = Self>
            + AddAssign
            + SubAssign
            + MulAssign
            + DivAssign
            + From<f32>
        {
            /// Zero.
            const ZERO: Self;
            /// One.
            const ONE: Self;
            /// The least finite number.
            const MIN: Self;
            /// Positive infinity.
            const INFINITY: Self;

            /// The nearest number to `count`.
            fn from_usize(count: usize) -> Self;
            /// The greater; a NaN is passed over.
            fn max(self, other: Self) -> Self;
            /// The smaller; a NaN is passed over.
            fn min(self, other: Self) -> Self;
            /// The magnitude.
            fn abs(self) -> Self;

            /// This number to a whole power, by repeated squaring.
            #[inline(always)]
            fn powi(self, power: i32) -> Self {
                let (mut result, mut square, mut bits) = (Self::ONE, self, power.unsigned_abs());
                while bits != 0 {
                    result = if bits % 2 == 1 { result * square } else { result };
                    (square, bits) = (square * square, bits / 2);
                }
                if power < 0 { Self::ONE / result } else { result }
            }

            $($(#[$doc])* fn $name(self $(, $argument: Self)*) -> Self;)*
        }

        float_functions!(@implement f32 single $($name($($argument)*))*);
        float_functions!(@implement f64 double $($name($($argument)*))*);
    };
    (@implement $float:ident $math:ident $($name:ident($($argument:ident)*))*) => {
        impl sealed::Sealed for $float {}

        impl Real for $float {
            type Wide = Self;

            #[inline(always)]
            fn widen(self) -> Self {
                self
            }

            #[inline(always)]
            fn narrow(wide: Self) -> Self {
                wide
            }
        }

        impl Float for $float {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const MIN: Self = $float::MIN;
            const INFINITY: Self = $float::INFINITY;

            #[inline(always)]
            fn from_usize(count: usize) -> Self {
                count as Self
            }

            #[inline(always)]
            fn max(self, other: Self) -> Self {
                $float::max(self, other)
            }

            #[inline(always)]
            fn min(self, other: Self) -> Self {
                $float::min(self, other)
            }

            #[inline(always)]
            fn abs(self) -> Self {
                $float::abs(self)
            }

            $(
                #[inline(always)]
                fn $name(self $(, $argument: Self)*) -> Self {
                    math::$math::$name(self $(, $argument)*)
                }
            )*
        }
    };
}

float_functions! {
    /// `self * factor + term`, rounded once. Rust never fuses `a * b + c` by itself.
    fn mul_add(factor, term);
    /// The square root.
    fn sqrt();
    /// The cube root.
    fn cbrt();
    /// The greatest integer that is not greater.
    fn floor();
    /// The least integer that is not less.
    fn ceil();
    /// The integer part.
    fn trunc();
    /// The nearest integer, ties away from zero.
    fn round();
    /// The nearest integer, ties to even.
    fn round_ties_even();
    /// e to this power.
    fn exp();
    /// 2 to this power.
    fn exp2();
    /// `exp() - 1`, accurate near zero.
    fn exp_m1();
    /// The natural logarithm.
    fn ln();
    /// `(1 + self).ln()`, accurate near zero.
    fn ln_1p();
    /// The logarithm to base 2.
    fn log2();
    /// The logarithm to base 10.
    fn log10();
    /// This number to a power.
    fn powf(power);
    /// The length of a right triangle's long side.
    fn hypot(other);
    /// The sine.
    fn sin();
    /// The cosine.
    fn cos();
    /// The tangent.
    fn tan();
    /// The inverse sine.
    fn asin();
    /// The inverse cosine.
    fn acos();
    /// The inverse tangent.
    fn atan();
    /// The angle of the point (`x`, `self`).
    fn atan2(x);
    /// The hyperbolic sine.
    fn sinh();
    /// The hyperbolic cosine.
    fn cosh();
    /// The hyperbolic tangent.
    fn tanh();
    /// The error function. (`std` has reserved the name `erf`.)
    fn error_function();
    /// [`exp`](Self::exp); its error grows with the argument's magnitude.
    fn fast_exp();
    /// [`exp2`](Self::exp2).
    fn fast_exp2();
    /// [`ln`](Self::ln); its error is absolute, about 2⁻²¹.
    fn fast_ln();
    /// `1 / self`.
    fn fast_recip();
    /// `1 / self.sqrt()`.
    fn fast_rsqrt();
    /// [`sin`](Self::sin), for arguments within ±π.
    fn fast_sin();
    /// [`cos`](Self::cos), for arguments within ±π.
    fn fast_cos();
    /// [`tanh`](Self::tanh), to about 2⁻¹¹.
    fn fast_tanh();
}
