//! Floating-point functions on the CPU: those of `std`.

macro_rules! from_std {
    ($float:ident: $($name:ident($($argument:ident),*))*) => {$(
        #[inline]
        pub fn $name(x: $float $(, $argument: $float)*) -> $float {
            x.$name($($argument),*)
        }
    )*};
}

macro_rules! functions {
    ($module:ident, $float:ident, $erf:ident) => {
        pub mod $module {
            pub use libm::$erf as error_function;
            pub use {
                cos as fast_cos, exp as fast_exp, exp2 as fast_exp2, ln as fast_ln,
                recip as fast_recip, sin as fast_sin, tanh as fast_tanh,
            };

            from_std! { $float:
                mul_add(factor, term) recip() sqrt() cbrt() floor() ceil() trunc() round()
                round_ties_even() exp() exp2() exp_m1() ln() ln_1p() log2() log10() powf(power)
                hypot(other) sin() cos() tan() asin() acos() atan() atan2(other) sinh() cosh() tanh()
            }

            #[inline]
            pub fn fast_rsqrt(x: $float) -> $float {
                x.sqrt().recip()
            }
        }
    };
}
functions!(single, f32, erff);
functions!(double, f64, erf);
