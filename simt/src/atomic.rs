//! Atomic access to device memory.

use core::cell::UnsafeCell;
use core::ops::Deref;
use core::sync::atomic::Ordering;

use crate::parameter::{RawSlice, Scope};
use crate::sys::{self, AtomicOp, Space};
use crate::{Parameter, Plain};

/// A number that the device can add to atomically: 32- and 64-bit integers and floats.
pub trait AtomicNumber: Plain + sys::AtomicBits {}

/// An integer with the full set of atomic operations.
pub trait AtomicInteger: AtomicNumber + Eq {}

impl<T: Plain + sys::AtomicBits> AtomicNumber for T {}
impl<T: AtomicNumber + Eq> AtomicInteger for T {}

/// An output that every thread may update anywhere. It dereferences to `[Atomic<T>]`.
#[derive(Clone, Copy)]
pub struct Atomics<'a, T>(&'a [Atomic<T>]);

// SAFETY: every access is atomic.
unsafe impl<T: AtomicNumber> Parameter for Atomics<'_, T> {
    type Raw = RawSlice<T>;
    type Bound<'a> = Atomics<'a, T>;

    #[inline(always)]
    unsafe fn bind(raw: RawSlice<T>, scope: &Scope) -> Atomics<'_, T> {
        // SAFETY: the launch has these elements to itself, and `Atomic` is transparent.
        Atomics(unsafe { core::slice::from_raw_parts(scope.output(raw.first).cast(), raw.len) })
    }
}

impl<T> Deref for Atomics<'_, T> {
    type Target = [Atomic<T>];

    #[inline(always)]
    fn deref(&self) -> &[Atomic<T>] {
        self.0
    }
}

/// Orders this thread's memory accesses for the whole device: CUDA's `__threadfence`.
#[inline(always)]
pub fn fence(order: Ordering) {
    if order != Ordering::Relaxed {
        sys::fence(order == Ordering::SeqCst);
    }
}

/// An element of [`Atomics`]. Orderings mean what they do in `core`, across the whole device.
#[repr(transparent)]
pub struct Atomic<T>(UnsafeCell<T>);

/// PTX's atomic instructions are used relaxed, and ordered by fences on each side.
#[inline(always)]
fn ordered<T>(order: Ordering, access: impl FnOnce() -> T) -> T {
    if order != Ordering::Acquire {
        fence(order);
    }
    let result = access();
    if order != Ordering::Release {
        fence(order);
    }
    result
}

macro_rules! updates {
    ($($(#[$doc:meta])* $name:ident => $op:ident;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name(&self, value: T, order: Ordering) -> T {
            // SAFETY: an element of device memory that is only accessed atomically.
            ordered(order, || unsafe { T::update(Space::Global, AtomicOp::$op, self.0.get(), value) })
        }
    )*};
}

impl<T: AtomicNumber> Atomic<T> {
    /// Reads the value.
    #[inline(always)]
    pub fn load(&self, order: Ordering) -> T {
        if order == Ordering::SeqCst {
            fence(order);
        }
        // SAFETY: an element of device memory that is only accessed atomically.
        unsafe { T::load(self.0.get(), order != Ordering::Relaxed) }
    }

    /// Writes the value.
    #[inline(always)]
    pub fn store(&self, value: T, order: Ordering) {
        if order == Ordering::SeqCst {
            fence(order);
        }
        // SAFETY: as in `load`.
        unsafe { T::store(self.0.get(), value, order != Ordering::Relaxed) }
    }

    updates! {
        /// Adds, wrapping integers around, and returns the previous value.
        fetch_add => Add;
        /// Writes the value and returns the previous one.
        swap => Swap;
    }
}

impl<T: AtomicInteger> Atomic<T> {
    updates! {
        /// Keeps the smaller, and returns the previous value.
        fetch_min => Min;
        /// Keeps the greater, and returns the previous value.
        fetch_max => Max;
        /// Bitwise and; returns the previous value.
        fetch_and => And;
        /// Bitwise or; returns the previous value.
        fetch_or => Or;
        /// Bitwise exclusive or; returns the previous value.
        fetch_xor => Xor;
    }

    /// Writes `new` if the value is `current`. Either way the result holds the previous value.
    #[inline(always)]
    pub fn compare_exchange(&self, current: T, new: T, order: Ordering) -> Result<T, T> {
        // SAFETY: an element of device memory that is only accessed atomically.
        let previous = ordered(order, || unsafe { T::exchange_if(self.0.get(), current, new) });
        if previous == current { Ok(previous) } else { Err(previous) }
    }
}
