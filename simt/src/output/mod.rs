//! Outputs: parameters that a kernel writes.
//!
//! # Note: why a split is a type
//! Threads may hold `&mut` references only if all of them divide the output the same way. A split
//! chosen in the body could differ from thread to thread, so it is part of the parameter's type,
//! its widths come from the host, and each handle is consumed by the call that divides it.

mod elements;
mod rows;
mod scatter;
mod tiles;

use core::marker::PhantomData;

pub use elements::{Elements, Pieces, Vectors};
pub use rows::{Row, Rows};
pub use scatter::{RawMut, Scatter, StoreOnly};
pub use tiles::{Patch, Patches, Tile, Tiles};

use crate::grid::{self, Stride};
use crate::parameter::Scope;
use crate::{Parameter, Plain, block, thread, warp};

/// An output that is divided so that each element has one owner, on any grid.
///
/// The split `S` is [`Elements`], [`Vectors`], [`Rows`] or [`Tiles`].
pub struct Disjoint<'a, T, S: Split<T> = Elements> {
    raw: S::Raw,
    memory: PhantomData<&'a mut [T]>,
}

/// A way to divide a [`Disjoint`] output.
pub trait Split<T>: sealed::Sealed + 'static {
    #[doc(hidden)]
    type Raw: Copy;
    #[doc(hidden)]
    fn first(raw: &mut Self::Raw) -> &mut *mut T;
}

// SAFETY: see the note above.
unsafe impl<T: Plain, S: Split<T>> Parameter for Disjoint<'_, T, S> {
    type Raw = S::Raw;
    type Bound<'a> = Disjoint<'a, T, S>;

    #[inline(always)]
    unsafe fn bind(mut raw: S::Raw, scope: &Scope) -> Disjoint<'_, T, S> {
        let first = S::first(&mut raw);
        *first = scope.output(*first);
        Disjoint { raw, memory: PhantomData }
    }
}

/// The group of threads that owns a row or a tile.
pub trait Owner: sealed::Sealed + 'static {
    /// This group's share of `0..len`, among the groups of the grid.
    #[doc(hidden)]
    fn among_groups(len: usize) -> Stride;
    /// This thread's number in its group, and the group's size.
    #[doc(hidden)]
    fn member() -> (usize, usize);
}

/// Each row or tile belongs to one thread.
pub struct PerThread;
/// Each row or tile belongs to one warp.
pub struct PerWarp;
/// Each row or tile belongs to one block.
pub struct PerBlock;

impl Owner for PerThread {
    #[inline(always)]
    fn among_groups(len: usize) -> Stride {
        grid::stride(len)
    }

    #[inline(always)]
    fn member() -> (usize, usize) {
        (0, 1)
    }
}

impl Owner for PerWarp {
    #[inline(always)]
    fn among_groups(len: usize) -> Stride {
        let first = block::rank() * block::warps() + warp::index();
        Stride::new(first, grid::blocks() * block::warps(), len)
    }

    #[inline(always)]
    fn member() -> (usize, usize) {
        (warp::lane(), warp::lanes())
    }
}

impl Owner for PerBlock {
    #[inline(always)]
    fn among_groups(len: usize) -> Stride {
        Stride::new(block::rank(), grid::blocks(), len)
    }

    #[inline(always)]
    fn member() -> (usize, usize) {
        (thread::rank(), block::threads())
    }
}

/// This thread's share of `0..len`, among the threads of its group.
#[inline(always)]
fn among_members<O: Owner>(len: usize) -> Stride {
    let (member, members) = O::member();
    Stride::new(member, members, len)
}

mod sealed {
    use super::*;

    pub trait Sealed {}
    impl Sealed for PerThread {}
    impl Sealed for PerWarp {}
    impl Sealed for PerBlock {}
    impl Sealed for Elements {}
    impl<const N: usize> Sealed for Vectors<N> {}
    impl<O> Sealed for Rows<O> {}
    impl<const R: usize, const C: usize, O> Sealed for Tiles<R, C, O> {}
}
