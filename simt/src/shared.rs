//! Shared memory, accessed by value.

use core::cell::UnsafeCell;
use core::ops::{Deref, Index};

use crate::parameter::Scope;
use crate::sys::{self, AtomicOp, Space};
use crate::{AtomicInteger, AtomicNumber, Parameter, Plain};

/// Memory that the threads of a block share, as a kernel parameter.
///
/// `Shared<[f32; 256]>`, `Shared<[[f32; 33]; 32]>` and `Shared<u32>` have their size in their
/// type, and the host passes nothing. For `Shared<[f32]>` the host passes the length. It starts
/// with unspecified contents, and dereferences to a [`Slot`]: `tile[row][column].set(1.0)`.
pub struct Shared<'a, T: ?Sized>(&'a Slot<T>);

impl<T: ?Sized> Deref for Shared<'_, T> {
    type Target = Slot<T>;

    #[inline(always)]
    fn deref(&self) -> &Slot<T> {
        self.0
    }
}

/// What [`Shared`] can hold: a [`Plain`] type or a slice of one.
pub trait SharedLayout: 'static {
    /// What the host passes.
    #[doc(hidden)]
    type Length: Copy;
    #[doc(hidden)]
    const STATIC_BYTES: usize;
    #[doc(hidden)]
    fn bytes(length: Self::Length) -> usize;
    #[doc(hidden)]
    fn at(address: *mut u8, length: Self::Length) -> *mut Self;
}

impl<T: Plain> SharedLayout for T {
    type Length = ();
    const STATIC_BYTES: usize = size_of::<T>();

    #[inline(always)]
    fn bytes((): ()) -> usize {
        size_of::<T>()
    }

    #[inline(always)]
    fn at(address: *mut u8, (): ()) -> *mut T {
        const { assert!(align_of::<T>() <= 16, "shared memory is aligned to at most 16 bytes") };
        address.cast()
    }
}

impl<T: Plain> SharedLayout for [T] {
    type Length = usize;
    const STATIC_BYTES: usize = 0;

    #[inline(always)]
    fn bytes(len: usize) -> usize {
        len.saturating_mul(size_of::<T>())
    }

    #[inline(always)]
    fn at(address: *mut u8, len: usize) -> *mut [T] {
        core::ptr::slice_from_raw_parts_mut(T::at(address, ()), len)
    }
}

// SAFETY: slots are accessed only by value, and hold types that are valid for any bits.
unsafe impl<T: ?Sized + SharedLayout + sealed::Ours> Parameter for Shared<'_, T> {
    type Raw = T::Length;
    type Bound<'a> = Shared<'a, T>;
    const STATIC_SHARED: usize = Scope::next_shared(T::STATIC_BYTES);

    #[inline(always)]
    unsafe fn bind(length: T::Length, scope: &Scope) -> Shared<'_, T> {
        let memory = T::at(scope.take_shared(T::bytes(length)), length);
        // SAFETY: the host reserved these bytes with the same layout; `Slot` is transparent.
        Shared(unsafe { &*(memory as *const Slot<T>) })
    }
}

mod sealed {
    pub trait Ours {}
    impl<T: crate::Plain> Ours for T {}
    impl<T: crate::Plain> Ours for [T] {}
}

/// A place in shared memory. Like a `Cell`, it gives no reference to its contents, so a race gives
/// an unspecified value and nothing worse. A slot of an array or slice indexes to its elements.
//
// On the GPU the address of a slot is an offset into the shared window, which only `sys` can use.
#[repr(transparent)]
pub struct Slot<T: ?Sized>(UnsafeCell<T>);

impl<T: Plain> Slot<T> {
    #[inline(always)]
    pub(crate) fn address(&self) -> *mut u8 {
        self.0.get().cast()
    }

    /// Reads the value.
    #[inline(always)]
    #[track_caller]
    pub fn get(&self) -> T {
        // SAFETY: a slot is a `T` in this block's shared memory.
        unsafe { sys::read(Space::Shared, self.address()) }
    }

    /// Writes the value.
    #[inline(always)]
    #[track_caller]
    pub fn set(&self, value: T) {
        // SAFETY: as in `get`.
        unsafe { sys::write(Space::Shared, self.address(), value) }
    }

    /// Starts copying `from`, an element of a kernel's input, into this slot, bypassing registers.
    /// It is there after [`block::wait_for_copies`](crate::block::wait_for_copies).
    ///
    /// The copy is asynchronous from sm_80 on, for types aligned to 4 bytes or more.
    #[inline(always)]
    #[track_caller]
    pub fn copy_async(&self, from: &T) {
        let from = core::ptr::from_ref(from).cast::<u8>();
        if !sys::is_global(from) {
            // SAFETY: made from a reference.
            return self.set(unsafe { from.cast::<T>().read() });
        }
        for offset in (0..size_of::<T>()).step_by(align_of::<T>()) {
            let to = self.address().wrapping_add(offset);
            // SAFETY: both hold a `T`. Global memory stays mapped until the kernel ends, and any
            // bits that are read after the borrow ends are valid.
            unsafe { sys::copy_async(to, from.add(offset), align_of::<T>()) };
        }
    }
}

impl<T: AtomicNumber> Slot<T> {
    #[inline(always)]
    #[track_caller]
    fn update(&self, op: AtomicOp, value: T) -> T {
        sys::touch_atomically(self.address(), size_of::<T>());
        // SAFETY: a slot is a `T` in this block's shared memory.
        unsafe { T::update(Space::Shared, op, self.0.get(), value) }
    }

    /// Adds atomically, with relaxed ordering, and returns the previous value.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_add(&self, value: T) -> T {
        self.update(AtomicOp::Add, value)
    }
}

impl<T: AtomicInteger> Slot<T> {
    /// Keeps the smaller atomically, with relaxed ordering, and returns the previous value.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_min(&self, value: T) -> T {
        self.update(AtomicOp::Min, value)
    }

    /// Keeps the greater atomically, with relaxed ordering, and returns the previous value.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_max(&self, value: T) -> T {
        self.update(AtomicOp::Max, value)
    }

    /// Sets bits atomically, with relaxed ordering, and returns the previous value.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_or(&self, value: T) -> T {
        self.update(AtomicOp::Or, value)
    }
}

impl<T> Deref for Slot<[T]> {
    type Target = [Slot<T>];

    #[inline(always)]
    fn deref(&self) -> &[Slot<T>] {
        // SAFETY: `Slot` is transparent, so the two types have the same layout.
        unsafe { &*(self.0.get() as *const [Slot<T>]) }
    }
}

impl<T, const N: usize> Slot<[T; N]> {
    /// The slots of the elements.
    #[inline(always)]
    pub fn elements(&self) -> &[Slot<T>; N] {
        // SAFETY: `Slot` is transparent, so the two types have the same layout.
        unsafe { &*self.0.get().cast() }
    }
}

impl<T, const N: usize> Index<usize> for Slot<[T; N]> {
    type Output = Slot<T>;

    #[inline(always)]
    #[track_caller]
    fn index(&self, index: usize) -> &Slot<T> {
        &self.elements()[index]
    }
}
