//! The types that may cross to the device.

use core::ops::{Deref, DerefMut};

use crate::{Real, bf16, f16};

/// A type that a kernel can take by value: it holds no pointer and has the same layout on the host
/// and the device. Derive it for your own `#[repr(C)]` structs and `#[repr(u8)]`-style enums.
///
/// # Safety
/// The type must have a layout fixed by the language, and hold no pointer or reference.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot cross to the device",
    label = "not a plain value",
    note = "take numbers, arrays, or your own `#[repr(C)]` type with `#[derive(Value)]`; \
            for many elements take `&[T]` and pass a `Buffer`"
)]
pub unsafe trait Value: Copy + Send + Sync + 'static {}

/// A [`Value`] that is valid for any bit pattern and has no padding: what buffers, shared memory
/// and shuffles hold. Derive it for your own `#[repr(C)]` structs.
///
/// # Safety
/// Every bit pattern must be a valid value, and every byte of a value must be initialised.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be held in device memory",
    label = "not valid for every bit pattern",
    note = "use numbers (`u8` for `bool`), arrays, or a `#[repr(C)]` struct with `#[derive(Plain)]`"
)]
pub unsafe trait Plain: Value {
    /// The value whose bytes are all zero.
    #[inline(always)]
    fn zeroed() -> Self {
        // SAFETY: any bit pattern is valid.
        unsafe { core::mem::zeroed() }
    }
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        // SAFETY: a number is its bits.
        unsafe impl Value for $number {}
        // SAFETY: as above.
        unsafe impl Plain for $number {}
    )*};
}
numbers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f16 bf16 f32 f64);

// SAFETY: one byte on every target.
unsafe impl Value for bool {}
// SAFETY: four bytes on every target.
unsafe impl Value for char {}
// SAFETY: an array is its elements, with nothing between them.
unsafe impl<T: Value, const N: usize> Value for [T; N] {}
// SAFETY: as above.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// Element types that make a [`Vector`] of `N`: one of 4, 8 or 16 bytes.
#[diagnostic::on_unimplemented(
    message = "{N} elements of `{Self}` do not make a vector",
    note = "a vector has 4, 8 or 16 bytes, such as `Vector<f32, 4>` or `Vector<bf16, 8>`"
)]
pub trait Width<const N: usize>: Plain + sealed::Aligned<N> {}

mod sealed {
    pub trait Aligned<const N: usize> {
        /// An integer of the vector's size, aligned to that.
        type As: Copy + Send + Sync + 'static;
    }
}

macro_rules! widths {
    ($($($element:ty)* => $lanes:tt;)*) => {$($( widths!(@one $element $lanes); )*)*};
    (@one $element:ty [$($n:literal: $aligned:ty),*]) => {$(
        impl sealed::Aligned<$n> for $element {
            type As = $aligned;
        }
        impl Width<$n> for $element {}
    )*};
}
widths! {
    u8 i8 => [4: u32, 8: u64, 16: u128];
    u16 i16 f16 bf16 => [2: u32, 4: u64, 8: u128];
    u32 i32 f32 => [2: u64, 4: u128];
    u64 i64 f64 => [2: u128];
}

/// `N` elements that are loaded and stored by one instruction. It dereferences to `[T; N]`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Vector<T: Width<N>, const N: usize>(
    // One integer, since LLVM copies an array in pieces.
    T::As,
);

// SAFETY: an integer.
unsafe impl<T: Width<N>, const N: usize> Value for Vector<T, N> {}
// SAFETY: as above.
unsafe impl<T: Width<N>, const N: usize> Plain for Vector<T, N> {}

impl<T: Width<N>, const N: usize> Vector<T, N> {
    /// A vector of these elements.
    #[inline(always)]
    pub const fn new(lanes: [T; N]) -> Self {
        // SAFETY: the integer has the array's size, and any bits are valid for it.
        Self(unsafe { (&raw const lanes).cast::<T::As>().read_unaligned() })
    }

    /// The vector whose element `i` is `lane(i)`.
    #[inline(always)]
    pub fn from_fn(lane: impl FnMut(usize) -> T) -> Self {
        Self::new(core::array::from_fn(lane))
    }
}

impl<T: Real + Width<N>, const N: usize> Vector<T, N> {
    /// The elements in the type to compute in.
    #[inline(always)]
    pub fn widen(self) -> [T::Wide; N] {
        core::array::from_fn(|lane| self[lane].widen())
    }

    /// The nearest elements, rounded in pairs.
    #[inline(always)]
    pub fn narrow(wide: [T::Wide; N]) -> Self {
        let mut vector = Self::zeroed();
        for pair in 0..N / 2 {
            [vector[2 * pair], vector[2 * pair + 1]] =
                T::narrow_pair([wide[2 * pair], wide[2 * pair + 1]]);
        }
        vector
    }
}

impl<T: Width<N>, const N: usize> Deref for Vector<T, N> {
    type Target = [T; N];

    #[inline(always)]
    fn deref(&self) -> &[T; N] {
        // SAFETY: the integer has the array's size, and any bits are valid for both.
        unsafe { &*(&raw const self.0).cast() }
    }
}

impl<T: Width<N>, const N: usize> DerefMut for Vector<T, N> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T; N] {
        // SAFETY: as in `deref`.
        unsafe { &mut *(&raw mut self.0).cast() }
    }
}

/// Reads a slice as vectors.
pub trait Vectorize<T> {
    /// The whole vectors of the slice, and the fewer than `N` elements after them.
    ///
    /// # Panics
    /// If the slice does not start on a multiple of the vector's size. A whole buffer always does.
    fn vectors<const N: usize>(&self) -> (&[Vector<T, N>], &[T])
    where
        T: Width<N>;
}

impl<T> Vectorize<T> for [T] {
    #[inline(always)]
    #[track_caller]
    fn vectors<const N: usize>(&self) -> (&[Vector<T, N>], &[T])
    where
        T: Width<N>,
    {
        let (whole, tail) = self.as_chunks::<N>();
        let first = whole.as_ptr().cast::<Vector<T, N>>();
        assert!(first.is_aligned(), "the slice does not start on a multiple of the vector's size");
        // SAFETY: a vector is an array of `N` that is aligned, which was just checked.
        (unsafe { core::slice::from_raw_parts(first, whole.len()) }, tail)
    }
}
