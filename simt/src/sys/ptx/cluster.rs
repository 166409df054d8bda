//! Clusters in PTX. Without them, each form acts as a cluster of one block.

use core::arch::asm;

use super::memory::tagged;
use super::support::{BLOCKS_LEFT, THREADS_LEFT, control};
use super::{active_mask, block_sync, keep_rolled, mailbox, write};
use crate::parameter::Rules;
use crate::sys::{AtomicBits, AtomicOp, Space};
use crate::{block, thread};

macro_rules! registers {
    ($($name:ident = $register:literal or $alone:literal;)*) => {$(
        #[inline(always)]
        pub fn $name() -> u32 {
            let value;
            // SAFETY: reads a constant register.
            unsafe {
                asm!(
                    per_chip!(
                        "cluster",
                        concat!("mov.u32 {0}, ", $register, ";"),
                        concat!("mov.u32 {0}, ", $alone, ";")
                    ),
                    out(reg32) value,
                    options(pure, nomem, nostack),
                );
            }
            value
        }
    )*};
}
registers! {
    cluster_rank = "%cluster_ctarank" or 0;
    cluster_size = "%cluster_nctarank" or 1;
}

macro_rules! cluster_barrier {
    ($arrive:literal) => {
        // SAFETY: only waits. The operand ties it to a convergent intrinsic.
        unsafe {
            asm!(
                per_chip!("cluster", concat!($arrive, "\nbarrier.cluster.wait;"), "barrier.sync 0;"),
                "// {}",
                in(reg32) active_mask(),
                options(nostack),
            )
        }
    };
}

#[inline(always)]
pub fn cluster_sync() {
    cluster_barrier!("barrier.cluster.arrive;");
}

/// A cluster barrier that shows peers no writes: without the fence of [`cluster_sync`], an arrival
/// overtakes even a store to the block's own shared memory. It only keeps blocks in step.
#[inline(always)]
fn cluster_meet() {
    cluster_barrier!("barrier.cluster.arrive.relaxed;");
}

#[inline(always)]
pub fn in_peer(address: *mut u8, rank: u32) -> *mut u8 {
    let mapped: u32;
    // SAFETY: only computes an address.
    unsafe {
        asm!(
            per_chip!("cluster", "mapa.shared::cluster.u32 {0}, {1}, {2};", "mov.u32 {0}, {1};"),
            out(reg32) mapped,
            in(reg32) address.addr() as u32,
            in(reg32) rank,
            options(pure, nomem, nostack),
        );
    }
    tagged(mapped)
}

/// See the note in `crate::cluster`.
#[inline(always)]
pub fn enter_cluster(cluster_use: u32) {
    if cluster_size() == 1 {
        return;
    }
    let by_mail = cluster_use == Rules::ONE_EXCHANGE;
    if thread::rank() == 0 {
        // SAFETY: the two counters are adjacent control words of this block.
        unsafe { write(Space::Shared, control(THREADS_LEFT), [0_u32; 2]) };
        if by_mail {
            mailbox::set_up();
        }
    }
    block_sync();
    if by_mail { mailbox::say_ready() } else { cluster_sync() }
}

#[inline(always)]
fn count(space: Space, counter: *mut u8, more: u32) -> u32 {
    // SAFETY: a control word, set up by `enter_cluster` and only updated atomically since. A peer is
    // alive until it has counted this block.
    unsafe { u32::update(space, AtomicOp::Add, counter.cast(), more) }
}

#[inline(always)]
pub(super) fn is_last_to_leave() -> bool {
    count(Space::Shared, control(THREADS_LEFT), 1) as usize == block::threads() - 1
}

/// See the note in `crate::cluster`.
#[inline(always)]
pub fn leave_cluster(cluster_use: u32) {
    if cluster_size() == 1 {
        return;
    }
    if cluster_use == Rules::ONE_EXCHANGE {
        return mailbox::withdraw();
    }
    if is_last_to_leave() {
        for rank in 0..cluster_size() {
            keep_rolled();
            count(Space::Cluster, in_peer(control(BLOCKS_LEFT), rank), 1);
        }
        // Meeting first lets blocks that end together pass one barrier together. racecheck can hang
        // on a block that exits while others are at one.
        cluster_meet();
        while count(Space::Shared, control(BLOCKS_LEFT), 0) != cluster_size() {
            cluster_meet();
        }
    }
}
