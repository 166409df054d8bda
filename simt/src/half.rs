//! The device's form of the `half` crate's types: the same layout and names, on PTX conversions.
//!
//! The crate itself converts in software on this target, at many times the cost.
#![allow(non_camel_case_types, missing_docs)]

use core::cmp::Ordering;
use core::{fmt, ops};

use crate::sys::math;

macro_rules! operators {
    ($half:ident: $($binary:ident $method:ident $assign:ident $assign_method:ident),*) => {$(
        impl ops::$binary for $half {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::from_f32(self.to_f32().$method(other.to_f32()))
            }
        }

        impl ops::$assign for $half {
            #[inline(always)]
            fn $assign_method(&mut self, other: Self) {
                *self = ops::$binary::$method(*self, other);
            }
        }
    )*};
}

macro_rules! half_type {
    ($half:ident, $widen:ident, $narrow:ident, $($name:ident = $bits:literal),*) => {
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        pub struct $half(u16);

        impl $half {
            $(pub const $name: Self = Self($bits);)*
            pub const ZERO: Self = Self(0);
            pub const NEG_ZERO: Self = Self(0x8000);
            pub const NEG_ONE: Self = Self(Self::ONE.0 | 0x8000);
            pub const MIN: Self = Self(Self::MAX.0 | 0x8000);
            pub const NEG_INFINITY: Self = Self(Self::INFINITY.0 | 0x8000);

            #[inline(always)]
            pub const fn from_bits(bits: u16) -> Self {
                Self(bits)
            }

            #[inline(always)]
            pub const fn to_bits(self) -> u16 {
                self.0
            }

            #[inline(always)]
            pub fn from_f32(value: f32) -> Self {
                Self(math::$narrow(value, 0.0) as u16)
            }

            #[inline(always)]
            pub fn to_f32(self) -> f32 {
                math::$widen(self.0)
            }

            #[inline(always)]
            pub fn from_f64(value: f64) -> Self {
                Self::from_f32(value as f32)
            }

            #[inline(always)]
            pub fn to_f64(self) -> f64 {
                self.to_f32().into()
            }

            #[inline(always)]
            pub const fn is_nan(self) -> bool {
                self.0 & 0x7fff > Self::INFINITY.0
            }

            #[inline(always)]
            pub const fn is_infinite(self) -> bool {
                self.0 & 0x7fff == Self::INFINITY.0
            }

            #[inline(always)]
            pub const fn is_finite(self) -> bool {
                self.0 & 0x7fff < Self::INFINITY.0
            }

            #[inline(always)]
            pub const fn is_sign_negative(self) -> bool {
                self.0 & 0x8000 != 0
            }

            #[inline(always)]
            pub fn max(self, other: Self) -> Self {
                if self.is_nan() || other > self { other } else { self }
            }

            #[inline(always)]
            pub fn min(self, other: Self) -> Self {
                if self.is_nan() || other < self { other } else { self }
            }
        }

        impl From<$half> for f32 {
            #[inline(always)]
            fn from(half: $half) -> f32 {
                half.to_f32()
            }
        }

        impl From<$half> for f64 {
            #[inline(always)]
            fn from(half: $half) -> f64 {
                half.to_f64()
            }
        }

        impl PartialEq for $half {
            #[inline(always)]
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl PartialOrd for $half {
            #[inline(always)]
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.to_f32().partial_cmp(&other.to_f32())
            }
        }

        impl ops::Neg for $half {
            type Output = Self;

            #[inline(always)]
            fn neg(self) -> Self {
                Self(self.0 ^ 0x8000)
            }
        }

        impl fmt::Debug for $half {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.to_f32(), formatter)
            }
        }

        impl fmt::Display for $half {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.to_f32(), formatter)
            }
        }

        operators!($half:
            Add add AddAssign add_assign, Sub sub SubAssign sub_assign,
            Mul mul MulAssign mul_assign, Div div DivAssign div_assign);
    };
}

half_type! {
    f16, from_f16, to_f16_pair,
    ONE = 0x3c00, MAX = 0x7bff, INFINITY = 0x7c00, NAN = 0x7e00, EPSILON = 0x1400, MIN_POSITIVE = 0x0400
}
half_type! {
    bf16, from_bf16, to_bf16_pair,
    ONE = 0x3f80, MAX = 0x7f7f, INFINITY = 0x7f80, NAN = 0x7fc0, EPSILON = 0x3c00, MIN_POSITIVE = 0x0080
}
