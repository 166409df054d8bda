//! Which thread this is.

use crate::{Dim, block, sys};

/// This thread's position in its block: CUDA's `threadIdx`.
#[inline(always)]
pub fn index() -> Dim {
    Dim::new(sys::thread_index())
}

/// This thread's number in its block, from 0 to [`block::threads`].
#[inline(always)]
pub fn rank() -> usize {
    index().rank_in(block::dim())
}

/// This thread's position in the grid: `blockIdx * blockDim + threadIdx`.
#[inline(always)]
pub fn global_index() -> Dim {
    let (block, size, thread) = (block::index(), block::dim(), index());
    Dim {
        x: block.x * size.x + thread.x,
        y: block.y * size.y + thread.y,
        z: block.z * size.z + thread.z,
    }
}

/// This thread's number in the grid, counting block by block.
#[inline(always)]
pub fn global_rank() -> usize {
    block::rank() * block::threads() + rank()
}
