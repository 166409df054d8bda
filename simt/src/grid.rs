//! The grid: all the blocks of a launch.

use crate::{block, sys, thread};

/// A position or a size in up to three dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim {
    /// The dimension that varies fastest.
    pub x: usize,
    /// The second dimension.
    pub y: usize,
    /// The dimension that varies slowest.
    pub z: usize,
}

impl Dim {
    #[inline(always)]
    pub(crate) fn new([x, y, z]: [u32; 3]) -> Self {
        Self { x: x as usize, y: y as usize, z: z as usize }
    }

    #[inline(always)]
    pub(crate) fn volume(self) -> usize {
        self.x * self.y * self.z
    }

    #[inline(always)]
    pub(crate) fn rank_in(self, size: Self) -> usize {
        (self.z * size.y + self.y) * size.x + self.x
    }
}

/// The grid's size in blocks: CUDA's `gridDim`.
#[inline(always)]
pub fn dim() -> Dim {
    Dim::new(sys::grid_dim())
}

/// How many blocks the grid has.
#[inline(always)]
pub fn blocks() -> usize {
    dim().volume()
}

/// How many threads the grid has.
#[inline(always)]
pub fn threads() -> usize {
    blocks() * block::threads()
}

/// This thread's share of `0..len`, when the whole grid divides it: a grid-stride loop.
#[inline(always)]
pub fn stride(len: usize) -> Stride {
    Stride::new(thread::global_rank(), threads(), len)
}

/// One thread's share of a range of indices.
#[derive(Clone, Debug)]
pub struct Stride {
    next: usize,
    step: usize,
    end: usize,
}

impl Stride {
    #[inline(always)]
    pub(crate) fn new(next: usize, step: usize, end: usize) -> Self {
        Self { next, step, end }
    }
}

impl Iterator for Stride {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let index = self.next;
        (index < self.end).then(|| {
            // Outputs rely on no index coming twice: their lengths and the runtime's limit on a
            // grid are both below 2^63, so this does not wrap for them.
            self.next = index + self.step;
            index
        })
    }
}
