//! Outputs split by element.

use core::marker::PhantomData;

use super::{Disjoint, Split};
use crate::grid::{self, Stride};
use crate::parameter::RawSlice;
use crate::{Vector, Width};

/// Element `i` belongs to thread `i % grid::threads()`. The host passes `&mut buffer`.
pub struct Elements;

/// As [`Elements`], for vectors of `N`. The host passes `&mut buffer`; a view that does not start
/// on a multiple of the vector's size is an error.
pub struct Vectors<const N: usize>;

impl<T: Copy> Split<T> for Elements {
    type Raw = RawSlice<T>;

    #[inline(always)]
    fn first(raw: &mut RawSlice<T>) -> &mut *mut T {
        &mut raw.first
    }
}

impl<T: Width<N>, const N: usize> Split<T> for Vectors<N> {
    type Raw = RawSlice<T>;

    #[inline(always)]
    fn first(raw: &mut RawSlice<T>) -> &mut *mut T {
        &mut raw.first
    }
}

impl<'a, T: Copy> Disjoint<'a, T> {
    /// How many elements the whole output has.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.raw.len
    }

    /// Whether the whole output is empty.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// This thread's elements, each with its index.
    #[inline(always)]
    pub fn per_thread(self) -> Pieces<'a, T> {
        // SAFETY: no other thread's stride has these indices, and the handle is consumed.
        unsafe { Pieces::new(self.raw.first, grid::stride(self.raw.len)) }
    }
}

impl<'a, T: Width<N>, const N: usize> Disjoint<'a, T, Vectors<N>> {
    /// The whole vectors, and the fewer than `N` elements after them, each indexed from 0: the
    /// counterpart of [`Vectorize::vectors`](crate::Vectorize::vectors).
    #[inline(always)]
    pub fn vectors(self) -> (Disjoint<'a, Vector<T, N>>, Disjoint<'a, T>) {
        let RawSlice { first, len } = self.raw;
        let whole = RawSlice { first: first.cast(), len: len / N };
        let tail = RawSlice { first: first.wrapping_add(len - len % N), len: len % N };
        (Disjoint { raw: whole, memory: PhantomData }, Disjoint { raw: tail, memory: PhantomData })
    }
}

/// The elements that one thread owns, each with its index.
pub struct Pieces<'a, T> {
    first: *mut T,
    indices: Stride,
    memory: PhantomData<&'a mut T>,
}

impl<T> Pieces<'_, T> {
    /// # Safety
    /// The elements at `indices` must be in bounds, and reachable in no other way.
    #[inline(always)]
    pub(super) unsafe fn new(first: *mut T, indices: Stride) -> Self {
        Self { first, indices, memory: PhantomData }
    }
}

impl<'a, T> Iterator for Pieces<'a, T> {
    type Item = (usize, &'a mut T);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let index = self.indices.next()?;
        // SAFETY: the promise of `new`, and no index comes twice.
        Some((index, unsafe { &mut *self.first.add(index) }))
    }
}
