//! The block: threads that share memory and barriers.
//!
//! Every thread of the block must reach the same call of [`sync`], [`reduce`] or [`scan`].

use crate::grid::{self, Stride};
use crate::{Dim, Plain, Slot, sys, thread, warp};

/// This block's position in the grid: CUDA's `blockIdx`.
#[inline(always)]
pub fn index() -> Dim {
    Dim::new(sys::block_index())
}

/// The block's size in threads: CUDA's `blockDim`.
#[inline(always)]
pub fn dim() -> Dim {
    Dim::new(sys::block_dim())
}

/// This block's number in the grid, from 0 to [`grid::blocks`].
#[inline(always)]
pub fn rank() -> usize {
    index().rank_in(grid::dim())
}

/// How many threads the block has.
#[inline(always)]
pub fn threads() -> usize {
    dim().volume()
}

/// How many warps the block has; the last may be partial.
#[inline(always)]
pub fn warps() -> usize {
    threads().div_ceil(warp::SIZE)
}

/// This thread's share of `0..len`, when the block divides it.
#[inline(always)]
pub fn stride(len: usize) -> Stride {
    Stride::new(thread::rank(), threads(), len)
}

/// Waits for the whole block, and makes its earlier writes visible: CUDA's `__syncthreads`.
#[inline(always)]
#[track_caller]
pub fn sync() {
    sys::block_sync();
}

/// Waits until this thread's [`Slot::copy_async`] calls are done. Other threads see the data after
/// the next [`sync`].
#[inline(always)]
pub fn wait_for_copies() {
    sys::wait_for_copies();
}

/// Combines every thread's value, in thread order, and gives the result to all.
///
/// `op` must be associative. `scratch` may be used again at once.
#[inline(always)]
#[track_caller]
pub fn reduce<T: Plain>(value: T, op: impl Fn(T, T) -> T, scratch: &Slot<[T; 32]>) -> T {
    let totals = exchange_totals(warp::fold_down(value, warp::lanes(), &op), 0, scratch);
    warp::shuffle(warp::fold_down(totals, warps(), &op), 0)
}

/// Combines the values of all threads up to and including this one, in thread order.
///
/// `op` must be associative. `scratch` may be used again at once.
#[inline(always)]
#[track_caller]
pub fn scan<T: Plain>(value: T, op: impl Fn(T, T) -> T, scratch: &Slot<[T; 32]>) -> T {
    let within = warp::scan(value, &op);
    let totals = exchange_totals(within, warp::lanes() - 1, scratch);
    let before = warp::shuffle(warp::scan(totals, &op), warp::index().saturating_sub(1));
    if warp::index() == 0 { within } else { op(before, within) }
}

/// Takes each warp's total from its lane `holder`, and gives warp `i`'s to lane `i` of every warp.
#[inline(always)]
#[track_caller]
fn exchange_totals<T: Plain>(total: T, holder: usize, scratch: &Slot<[T; 32]>) -> T {
    assert!(
        threads() <= warp::SIZE || threads().is_multiple_of(warp::SIZE),
        "a block reduction or scan needs one warp, or a multiple of 32 threads"
    );
    if warp::lane() == holder {
        scratch[warp::index() % 32].set(total);
    }
    sync();
    let theirs = scratch[warp::lane().min(warps() - 1) % 32].get();
    sync();
    theirs
}
