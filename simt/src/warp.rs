//! The warp: 32 consecutive threads of a block, which exchange values without memory.
//!
//! Every thread of the warp must reach the same call of a shuffle, a vote, [`sync`], [`reduce`] or
//! [`scan`].

use crate::grid::Stride;
use crate::{Plain, block, sys, thread};

/// How many threads a full warp has.
pub const SIZE: usize = 32;

/// This thread's number in its warp.
#[inline(always)]
pub fn lane() -> usize {
    thread::rank() % SIZE
}

/// This warp's number in its block.
#[inline(always)]
pub fn index() -> usize {
    thread::rank() / SIZE
}

/// How many threads this warp has: 32, unless it is the last of a block that is no multiple of 32.
#[inline(always)]
pub fn lanes() -> usize {
    if block::threads().is_multiple_of(SIZE) {
        SIZE
    } else {
        SIZE.min(block::threads() - index() * SIZE)
    }
}

/// This thread's share of `0..len`, when the warp divides it.
#[inline(always)]
pub fn stride(len: usize) -> Stride {
    Stride::new(lane(), lanes(), len)
}

/// Waits for the whole warp, and makes its earlier writes visible: CUDA's `__syncwarp`.
#[inline(always)]
#[track_caller]
pub fn sync() {
    sys::warp_sync();
}

/// The value of lane `from % 32`. That of a lane that the warp lacks is unspecified.
#[inline(always)]
#[track_caller]
pub fn shuffle<T: Plain>(value: T, from: usize) -> T {
    sys::shuffle(value, sys::Route::From, (from % SIZE) as u32)
}

/// The value of lane `lane() ^ (mask % 32)`.
#[inline(always)]
#[track_caller]
pub fn shuffle_xor<T: Plain>(value: T, mask: usize) -> T {
    sys::shuffle(value, sys::Route::Xor, (mask % SIZE) as u32)
}

/// The value of the lane `by % 32` below this one; its own where there is none.
#[inline(always)]
#[track_caller]
pub fn shuffle_up<T: Plain>(value: T, by: usize) -> T {
    sys::shuffle(value, sys::Route::Up, (by % SIZE) as u32)
}

/// The value of the lane `by % 32` above this one; its own where that is past lane 31.
#[inline(always)]
#[track_caller]
pub fn shuffle_down<T: Plain>(value: T, by: usize) -> T {
    sys::shuffle(value, sys::Route::Down, (by % SIZE) as u32)
}

/// A mask whose bit `i` is lane `i`'s vote.
#[inline(always)]
#[track_caller]
pub fn ballot(vote: bool) -> u32 {
    sys::ballot(vote)
}

/// Whether some lane votes true.
#[inline(always)]
#[track_caller]
pub fn any(vote: bool) -> bool {
    ballot(vote) != 0
}

/// Whether every lane votes true.
#[inline(always)]
#[track_caller]
pub fn all(vote: bool) -> bool {
    !any(!vote)
}

/// Combines every lane's value, in lane order, and gives the result to all. `op` must be
/// associative.
#[inline(always)]
#[track_caller]
pub fn reduce<T: Plain>(value: T, op: impl Fn(T, T) -> T) -> T {
    shuffle(fold_down(value, lanes(), op), 0)
}

/// Combines the values of all lanes up to and including this one. `op` must be associative.
#[inline(always)]
#[track_caller]
pub fn scan<T: Plain>(mut value: T, op: impl Fn(T, T) -> T) -> T {
    for step in (0..5).map(|level| 1 << level) {
        let below = shuffle_up(value, step);
        if lane() >= step {
            value = op(below, value);
        }
    }
    value
}

/// Leaves in lane 0 the combination of the first `count` lanes.
#[inline(always)]
#[track_caller]
pub(crate) fn fold_down<T: Plain>(mut value: T, count: usize, op: impl Fn(T, T) -> T) -> T {
    for step in (0..5).map(|level| 1 << level) {
        if step < count {
            let above = shuffle_down(value, step);
            // Lanes that lead no group are left out too: `op` may check for overflow.
            if lane().is_multiple_of(2 * step) && lane() + step < count {
                value = op(value, above);
            }
        }
    }
    value
}
