//! Outputs that any thread may write anywhere.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::ops::Deref;

use crate::parameter::{RawSlice, Scope};
use crate::{Parameter, Plain, sys};

/// An output that is written at checked indices and never read: `out[i].set(value)`. Where two
/// threads write one element, its value is unspecified.
#[derive(Clone, Copy)]
pub struct Scatter<'a, T>(&'a [StoreOnly<T>]);

// SAFETY: elements are only stored to, by value, and are valid for any bits.
unsafe impl<T: Plain> Parameter for Scatter<'_, T> {
    type Raw = RawSlice<T>;
    type Bound<'a> = Scatter<'a, T>;

    #[inline(always)]
    unsafe fn bind(raw: RawSlice<T>, scope: &Scope) -> Scatter<'_, T> {
        // SAFETY: the launch has these elements to itself, and `StoreOnly` is transparent.
        Scatter(unsafe { core::slice::from_raw_parts(scope.output(raw.first).cast(), raw.len) })
    }
}

impl<T> Deref for Scatter<'_, T> {
    type Target = [StoreOnly<T>];

    #[inline(always)]
    fn deref(&self) -> &[StoreOnly<T>] {
        self.0
    }
}

/// An element of a [`Scatter`].
#[repr(transparent)]
pub struct StoreOnly<T>(UnsafeCell<T>);

impl<T: Plain> StoreOnly<T> {
    /// Writes the element.
    #[inline(always)]
    pub fn set(&self, value: T) {
        // SAFETY: an element of device memory to which no reference exists.
        unsafe { sys::write_racing(self.0.get(), value) }
    }
}

/// The way out: a pointer to an output, which the launch declares as read and written. Using it is
/// `unsafe`; keep in bounds, and let no two threads race.
#[derive(Clone, Copy)]
pub struct RawMut<'a, T> {
    raw: RawSlice<T>,
    memory: PhantomData<&'a Scope>,
}

// SAFETY: it hands out only a raw pointer.
unsafe impl<T: Plain> Parameter for RawMut<'_, T> {
    type Raw = RawSlice<T>;
    type Bound<'a> = RawMut<'a, T>;

    #[inline(always)]
    unsafe fn bind(raw: RawSlice<T>, scope: &Scope) -> RawMut<'_, T> {
        RawMut { raw: RawSlice { first: scope.output(raw.first), ..raw }, memory: PhantomData }
    }
}

impl<T> RawMut<'_, T> {
    /// The first element.
    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.raw.first
    }

    /// How many elements there are.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.raw.len
    }

    /// Whether there are no elements.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.raw.len == 0
    }
}
