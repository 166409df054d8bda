//! The two forms of each primitive. `ptx` and `cpu` export the same names.

#[cfg(not(target_arch = "nvptx64"))]
mod cpu;
#[cfg(target_arch = "nvptx64")]
mod ptx;

#[cfg(not(target_arch = "nvptx64"))]
pub use cpu::*;
#[cfg(target_arch = "nvptx64")]
pub use ptx::*;

use crate::Plain;

/// Where an address points.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    /// Shared memory of any block of the cluster, from [`in_peer`].
    Cluster,
}

/// How a shuffle finds the lane to read.
#[derive(Clone, Copy)]
pub enum Route {
    From,
    Xor,
    Up,
    Down,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AtomicOp {
    Add,
    Swap,
    Min,
    Max,
    And,
    Or,
    Xor,
}

/// Relaxed atomic instructions.
///
/// # Safety
/// For each method, the address must be valid in its space and accessed only atomically.
pub trait AtomicBits: Sized {
    unsafe fn update(space: Space, op: AtomicOp, at: *mut Self, value: Self) -> Self;
    unsafe fn exchange_if(at: *mut Self, current: Self, new: Self) -> Self;
    unsafe fn load(at: *mut Self, acquire: bool) -> Self;
    unsafe fn store(at: *mut Self, value: Self, release: bool);
}

/// What one instruction moves: 1, 2, 4, 8 or 16 bytes, from the start of these words.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Packet(pub [u32; 4]);

impl Packet {
    pub const ZERO: Self = Self([0; 4]);

    /// Element `index` of the packet, read as an array of `T`.
    #[inline(always)]
    pub fn lane<T: Plain>(&self, index: usize) -> T {
        debug_assert!((index + 1) * size_of::<T>() <= 16);
        // SAFETY: the remainder keeps it in bounds, and any bits are a `T`.
        unsafe { self.0.as_ptr().cast::<T>().add(index % Self::lanes::<T>()).read_unaligned() }
    }

    #[inline(always)]
    pub fn set_lane<T: Plain>(&mut self, index: usize, value: T) {
        debug_assert!((index + 1) * size_of::<T>() <= 16);
        let lane = self.0.as_mut_ptr().cast::<T>().wrapping_add(index % Self::lanes::<T>());
        // SAFETY: the remainder keeps it in bounds, and a `T` has no padding.
        unsafe { lane.write_unaligned(value) }
    }

    #[inline(always)]
    const fn lanes<T>() -> usize {
        16 / size_of::<T>()
    }
}
