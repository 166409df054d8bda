//! Finds the kernel instance for a pair of types and a hold.

use onstream::simt::Real;
use onstream::simt::lines::{
    Across, Along, Apart, Folded, Form, Hold, Long, Ragged, Single, Staged,
};
use onstream::{Error, LineOperands, Result, bf16, f16};

use super::gpu;

/// An input type whose softmax can be of type `Y`: each of `f16`, `bf16`, `f32` and `f64` with
/// itself, and the first two with `f32`. Gradients have the types of what they are gradients of.
#[diagnostic::on_unimplemented(
    message = "there is no softmax from `{Self}` to `{Y}`",
    note = "it takes `f16`, `bf16`, `f32` or `f64` to the same type, or `f16` or `bf16` to `f32`"
)]
pub trait Precision<Y: Real>: Real {
    #[doc(hidden)]
    fn forward(operands: LineOperands<'_, Self, Y, 1>, form: Form, log: bool) -> Result<()>;
    #[doc(hidden)]
    fn backward(operands: LineOperands<'_, Y, Self, 2>, form: Form, log: bool) -> Result<()>;
}

/// Calls `$macro` with the holds that the kernels list, after its other arguments.
macro_rules! with_holds {
    ($macro:ident!($($arguments:tt)*)) => {
        $macro! { $($arguments)* [
            Along<1>, Along<2>, Ragged<2>, Ragged<4>, Long<Ragged<2>>, Long<Ragged<4>>,
            Staged<2>, Staged<4>, Staged<8>, Staged<12>, Across<4>, Across<8>, Long<Across<4>>,
            Long<Folded<4>>, Single<4>, Single<16>, Long<Single<8>>,
            Apart<1>, Apart<2>, Apart<4>, Apart<8>
        ] }
    };
}

macro_rules! forms {
    ([$($H:ty),*]) => { &[$(<$H>::FORM),*] };
}

/// The ways to hold a line that softmax is compiled for: those that a [`Plan`](crate::plan::Plan) may name.
pub const FORMS: &[Form] = with_holds!(forms!());

macro_rules! method {
    ($name:ident, $kernel:ident, $X:ty, $Y:ty, $operands:ty, [$($H:ty),*]) => {
        fn $name(operands: $operands, form: Form, log: bool) -> Result<()> {
            let grid = operands.grid();
            match (form, log) {
                $(
                    (<$H>::FORM, false) => gpu::$kernel::<$X, $Y, $H, false>(grid, operands),
                    (<$H>::FORM, true) => gpu::$kernel::<$X, $Y, $H, true>(grid, operands),
                )*
                _ => Err(Error::invalid(format_args!("softmax is not compiled for {form:?}"))),
            }
        }
    };
}

macro_rules! precisions {
    ($($X:ty => $Y:ty),*) => {$(
        impl Precision<$Y> for $X {
            with_holds!(method!(forward, softmax, $X, $Y, LineOperands<'_, $X, $Y, 1>,));
            with_holds!(method!(backward, softmax_backward, $X, $Y, LineOperands<'_, $Y, $X, 2>,));
        }
    )*};
}
precisions!(f32 => f32, f64 => f64, f16 => f16, bf16 => bf16, f16 => f32, bf16 => f32);
