//! The PTX form of the primitives.
//!
//! # Note: one PTX for every chip
//! Kernels are compiled once, for sm_75. Where newer chips have a better instruction, the assembly
//! holds both forms between `//onstream:` marks, and the runtime keeps one when it loads a module.
//!
//! # Note: barriers are intrinsics
//! LLVM does not copy its convergent intrinsics into divergent branches, but it may copy `asm!`.
//! So whatever synchronises is an intrinsic, or takes an operand from one.

/// Assembly text that is `new` on chips that meet the condition, and `old` on the others.
macro_rules! per_chip {
    ($condition:literal, $new:expr, $old:expr) => {
        concat!(
            "\n//onstream: if ",
            $condition,
            "\n",
            $new,
            "\n//onstream: else\n",
            $old,
            "\n//onstream: end\n"
        )
    };
}

mod atomic;
mod cluster;
mod mailbox;
pub mod math;
mod memory;
mod support;

use core::hint::assert_unchecked;

pub use atomic::{claim, fence, touch_atomically};
pub use cluster::*;
pub use mailbox::{announce_mail, await_mail, open_mail, send_mail};
pub use memory::*;
pub use support::print;

use super::Route;
use crate::Plain;
use crate::parameter::Rules;

const WHOLE_WARP: u32 = u32::MAX;

unsafe extern "unadjusted" {
    #[link_name = "llvm.nvvm.barrier.cta.sync.all"]
    safe fn barrier(id: u32);
    #[link_name = "llvm.nvvm.bar.warp.sync"]
    safe fn warp_barrier(mask: u32);
    #[link_name = "llvm.nvvm.activemask"]
    safe fn active_mask() -> u32;
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    safe fn vote_ballot(mask: u32, vote: bool) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
    safe fn shuffle_from(mask: u32, word: u32, lane: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.bfly.i32"]
    safe fn shuffle_xor(mask: u32, word: u32, lanes: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.up.i32"]
    safe fn shuffle_up(mask: u32, word: u32, by: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.down.i32"]
    safe fn shuffle_down(mask: u32, word: u32, by: u32, clamp: u32) -> u32;
}

macro_rules! registers {
    ($($name:ident = $x:literal $y:literal $z:literal;)*) => {$(
        #[inline(always)]
        pub fn $name() -> [u32; 3] {
            unsafe extern "unadjusted" {
                #[link_name = concat!("llvm.nvvm.read.ptx.sreg.", $x)]
                safe fn x() -> u32;
                #[link_name = concat!("llvm.nvvm.read.ptx.sreg.", $y)]
                safe fn y() -> u32;
                #[link_name = concat!("llvm.nvvm.read.ptx.sreg.", $z)]
                safe fn z() -> u32;
            }
            [x(), y(), z()]
        }
    )*};
}
registers! {
    thread_index = "tid.x" "tid.y" "tid.z";
    block_index = "ctaid.x" "ctaid.y" "ctaid.z";
    block_dim = "ntid.x" "ntid.y" "ntid.z";
    grid_dim = "nctaid.x" "nctaid.y" "nctaid.z";
}

/// Tells the optimiser what the launch looks like, so that unused dimensions cost nothing.
#[inline(always)]
pub unsafe fn assume_launch(rules: Rules) {
    crate::unroll!(for axis in 0..3 {
        let unused = axis >= rules.rank;
        let size = rules.block.map(|block| block[axis]).or(unused.then_some(1));
        // SAFETY: the caller says that the launch follows the rules.
        unsafe {
            if let Some(size) = size {
                assert_unchecked(block_dim()[axis] == size);
                assert_unchecked(thread_index()[axis] < size);
            }
            if unused {
                assert_unchecked(grid_dim()[axis] == 1);
                assert_unchecked(block_index()[axis] == 0);
            }
        }
    });
}

/// At the start of a loop, keeps `ptxas` from unrolling it, which would only slow its loading.
#[inline(always)]
pub fn keep_rolled() {
    // SAFETY: only a hint.
    unsafe { core::arch::asm!(".pragma \"nounroll\";", options(nomem, nostack)) };
}

/// The greatest of the warp's values, none of which is NaN, if the chip has an instruction for it.
#[inline(always)]
pub fn warp_max(value: f32) -> Option<f32> {
    // Integers in the same order as the floats, and back.
    let ordered = |bits: i32| bits ^ (bits >> 31 & i32::MAX);
    let (max, found): (i32, u32);
    // SAFETY: only exchanges registers. The last operand ties it to a convergent intrinsic.
    unsafe {
        core::arch::asm!(
            per_chip!("80", "redux.sync.max.s32 {0}, {0}, -1; mov.u32 {1}, 1;", "mov.u32 {1}, 0;"),
            "// {2}",
            inout(reg32) ordered(value.to_bits() as i32) => max,
            out(reg32) found,
            in(reg32) active_mask(),
            options(nomem, nostack),
        );
    }
    (found != 0).then_some(f32::from_bits(ordered(max) as u32))
}

/// Lets the stream's next kernel start before this one ends.
#[inline(always)]
pub fn release_next_kernel() {
    // SAFETY: only a signal.
    unsafe {
        core::arch::asm!(per_chip!("90", "griddepcontrol.launch_dependents;", ""), options(nostack))
    };
}

/// Waits for the stream's previous kernel, if this one was launched not to do so on entry.
#[inline(always)]
pub fn await_previous_kernel() {
    // SAFETY: only waits.
    unsafe { core::arch::asm!(per_chip!("90", "griddepcontrol.wait;", ""), options(nostack)) };
}

/// The same number, of which LLVM knows nothing.
#[inline(always)]
pub fn opaque(mut number: u32) -> u32 {
    // SAFETY: does nothing.
    unsafe { core::arch::asm!("// {}", inout(reg32) number, options(nomem, nostack)) };
    number
}

#[inline(always)]
pub fn warp_sync() {
    warp_barrier(WHOLE_WARP);
}

/// `barrier.sync`, which unlike `bar.sync` is defined when a warp has diverged.
#[inline(always)]
pub fn block_sync() {
    barrier(0);
}

#[inline(always)]
pub fn ballot(vote: bool) -> u32 {
    vote_ballot(WHOLE_WARP, vote)
}

#[inline(always)]
pub fn shuffle<T: Plain>(mut value: T, route: Route, operand: u32) -> T {
    let bytes = (&raw mut value).cast::<u8>();
    for index in 0..size_of::<T>().div_ceil(4) {
        let (piece, len) = (bytes.wrapping_add(4 * index), 4.min(size_of::<T>() - 4 * index));
        let mut word = 0_u32;
        // SAFETY: `len` bytes of `value`, which has no padding.
        unsafe { piece.copy_to_nonoverlapping((&raw mut word).cast(), len) };
        word = match route {
            Route::From => shuffle_from(WHOLE_WARP, word, operand, 31),
            Route::Xor => shuffle_xor(WHOLE_WARP, word, operand, 31),
            Route::Up => shuffle_up(WHOLE_WARP, word, operand, 0),
            Route::Down => shuffle_down(WHOLE_WARP, word, operand, 31),
        };
        // SAFETY: the same bytes, and any bits are a `T`.
        unsafe { piece.copy_from_nonoverlapping((&raw const word).cast(), len) };
    }
    value
}
