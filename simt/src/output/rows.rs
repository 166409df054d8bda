//! Outputs split by row.

use core::marker::PhantomData;

use super::{Disjoint, Owner, PerBlock, PerThread, Pieces, Split, among_members};
use crate::matrix::RawMatrix;

/// Row `r` belongs to block, warp or thread `r` modulo their number. The host passes
/// `buffer.rows_mut(width)?`, or some of its columns.
pub struct Rows<O = PerBlock>(PhantomData<O>);

impl<T: Copy, O: Owner> Split<T> for Rows<O> {
    type Raw = RawMatrix<T>;

    #[inline(always)]
    fn first(raw: &mut RawMatrix<T>) -> &mut *mut T {
        &mut raw.first
    }
}

impl<'a, T: Copy, O: Owner> Disjoint<'a, T, Rows<O>> {
    /// How many rows the whole output has.
    #[inline(always)]
    pub fn height(&self) -> usize {
        self.raw.height
    }

    /// How many elements a row has.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.raw.width
    }

    /// The rows of this thread's block, warp or self, each with its index. All threads of a group
    /// get the same rows, so the loop may hold the group's barriers.
    #[inline(always)]
    pub fn rows(self) -> impl Iterator<Item = (usize, Row<'a, T, O>)> {
        let raw = self.raw;
        O::among_groups(raw.height).map(move |row| {
            (row, Row { first: raw.at(row, 0), width: raw.width, share: PhantomData })
        })
    }
}

/// A group's row of a [`Disjoint`] output.
pub struct Row<'a, T, O> {
    first: *mut T,
    width: usize,
    share: PhantomData<(&'a mut [T], O)>,
}

impl<'a, T, O: Owner> Row<'a, T, O> {
    /// This thread's elements of the row, each with its column: those of `block::stride(width)` or
    /// `warp::stride(width)`.
    #[inline(always)]
    pub fn per_thread(self) -> Pieces<'a, T> {
        // SAFETY: the row is this group's alone, its members' strides are disjoint, and the handle
        // is consumed.
        unsafe { Pieces::new(self.first, among_members::<O>(self.width)) }
    }
}

impl<'a, T> Row<'a, T, PerThread> {
    /// The whole row.
    #[inline(always)]
    pub fn into_slice(self) -> &'a mut [T] {
        // SAFETY: the row is this thread's alone, and the handle is consumed.
        unsafe { core::slice::from_raw_parts_mut(self.first, self.width) }
    }
}
