//! What the host may pass for each kind of kernel parameter.

use onstream_simt::__private::{Maybe, RawMatrix, RawSlice};
use onstream_simt::{
    AtomicNumber, Atomics, Disjoint, Matrix, Owner, Parameter, RawMut, Rows, Scatter, Shared,
    SharedLayout, Tiles, Vector, Vectors, Width,
};

use super::Launch;
use crate::order::Mode;
use crate::{Buffer, DeviceSlice, Plain, Result, RowsView, RowsViewMut, Value, View, ViewMut};

/// A host value for the kernel parameter `P`; the table in [`simt`](crate::simt) lists them.
///
/// # Safety
/// `pack` must declare all the memory that the result lets a kernel reach, as it may be used.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for a kernel parameter of type `{P}`",
    label = "not the device memory that this parameter takes",
    note = "pass `&buffer` for `&[T]`, `&mut buffer` for an output, and `buffer.rows(width)?` or \
            `buffer.rows_mut(width)?` for rows and tiles, with the kernel's element type",
    note = "host data goes to the device first, with `Buffer::from_slice`; and a stream is entered, not passed"
)]
pub unsafe trait Argument<P: Parameter> {
    #[doc(hidden)]
    fn pack<'a>(self, launch: &mut Launch<'a>) -> Result<P::Raw>
    where
        Self: 'a;
}

/// The one host type for a kernel parameter that is optional, or is a field of a struct.
pub trait HostForm: Parameter + Sized {
    /// That type.
    type Host<'a>: Argument<Self>;
}

#[doc(hidden)]
#[inline]
pub fn value<T: Value>(value: T) -> T {
    value
}

#[doc(hidden)]
#[inline]
pub fn implicit<P: Parameter<Raw = ()>>(launch: &mut Launch<'_>) {
    if P::STATIC_SHARED > 0 {
        launch.reserve_shared(P::STATIC_SHARED);
    }
}

/// Implements [`Argument`] and [`HostForm`] for a parameter that takes contiguous elements.
macro_rules! slices {
    ([$($generics:tt)*] $parameter:ty: & $($mut:ident)?, $mode:ident, aligned as $aligned:ty) => {
        slices!(@one [$($generics)*] $parameter, &$($mut)? DeviceSlice<T>, $mode, $aligned);
        slices!(@one [$($generics)*] $parameter, &$($mut)? Buffer<T>, $mode, $aligned);
        slices!(@one [$($generics)*] $parameter, &$($mut)? ViewMut<'_, T>, $mode, $aligned);

        impl<$($generics)*> HostForm for $parameter {
            type Host<'a> = &'a $($mut)? DeviceSlice<T>;
        }
    };
    (@one [$($generics:tt)*] $parameter:ty, $host:ty, $mode:ident, $aligned:ty) => {
        // SAFETY: declares the elements, and the borrow says whether they may be written.
        #[diagnostic::do_not_recommend]
        unsafe impl<$($generics)*> Argument<$parameter> for $host {
            #[inline]
            fn pack<'a>(self, launch: &mut Launch<'a>) -> Result<RawSlice<T>>
            where
                Self: 'a,
            {
                let slice: &'a DeviceSlice<T> = self;
                let align = align_of::<$aligned>();
                if align > align_of::<T>() && !slice.address().is_multiple_of(align) {
                    return Err(launch.refuse(format_args!("an output of vectors does not start on a multiple of {align} bytes")));
                }
                launch.declare(slice.access(Mode::$mode));
                Ok(slice.raw())
            }
        }
    };
}
slices!([T: Plain] &'static [T]: &, Read, aligned as T);
slices!(@one [T: Plain] &'static [T], &View<'_, T>, Read, T);
slices!([T: Plain] Disjoint<'static, T>: &mut, Update, aligned as T);
slices!([T: Width<N>, const N: usize] Disjoint<'static, T, Vectors<N>>: &mut, Update, aligned as Vector<T, N>);
slices!([T: Plain] Scatter<'static, T>: &mut, Update, aligned as T);
slices!([T: AtomicNumber] Atomics<'static, T>: &mut, Update, aligned as T);
slices!([T: Plain] RawMut<'static, T>: &mut, Update, aligned as T);

/// The same for a parameter that takes rows.
macro_rules! rows {
    ([$($generics:tt)*] $parameter:ty: $host:ident, $mode:ident, $view:expr) => {
        // SAFETY: declares the rows, and the view's type says whether they may be written.
        #[diagnostic::do_not_recommend]
        unsafe impl<$($generics)*> Argument<$parameter> for $host<'_, T> {
            #[inline]
            fn pack<'a>(self, launch: &mut Launch<'a>) -> Result<RawMatrix<T>>
            where
                Self: 'a,
            {
                let rows = $view(self);
                launch.declare(rows.access(Mode::$mode));
                Ok(rows.raw())
            }
        }

        impl<$($generics)*> HostForm for $parameter {
            type Host<'a> = $host<'a, T>;
        }
    };
}
rows!([T: Plain] Matrix<'static, T>: RowsView, Read, std::convert::identity);
rows!([T: Plain, O: Owner] Disjoint<'static, T, Rows<O>>: RowsViewMut, Update, RowsViewMut::into_view);
rows!([T: Plain, const R: usize, const C: usize, O: 'static] Disjoint<'static, T, Tiles<R, C, O>>: RowsViewMut, Update, RowsViewMut::into_view);

// SAFETY: reserves the shared memory that the kernel will take.
#[diagnostic::do_not_recommend]
unsafe impl<T: Plain> Argument<Shared<'static, [T]>> for usize {
    #[inline]
    fn pack<'a>(self, launch: &mut Launch<'a>) -> Result<usize>
    where
        Self: 'a,
    {
        launch.reserve_shared(<[T]>::bytes(self));
        Ok(self)
    }
}

impl<T: Plain> HostForm for Shared<'static, [T]> {
    type Host<'a> = usize;
}

// SAFETY: as for what is inside.
#[diagnostic::do_not_recommend]
unsafe impl<P: Parameter, A: Argument<P>> Argument<Option<P>> for Option<A> {
    #[inline]
    fn pack<'a>(self, launch: &mut Launch<'a>) -> Result<Maybe<P::Raw>>
    where
        Self: 'a,
    {
        Ok(self.map(|argument| argument.pack(launch)).transpose()?.into())
    }
}

impl<P: HostForm> HostForm for Option<P> {
    type Host<'a> = Option<P::Host<'a>>;
}
