//! One exchange among the blocks of a cluster, without the fence that a cluster barrier needs.
//!
//! # Note: every mailbox fills
//! Each block has an `mbarrier` that counts one announcement from every block, and the bytes that
//! they announce. A block stays until its own is full, so nothing is ever sent to one that has
//! exited. If a thread has left before the exchange, by a panic or by returning, the rest of its
//! block leaves too, and the last of them announces no bytes.
//!
//! None of this runs in a cluster of one block, which is all that older chips have.

use core::arch::asm;

use super::cluster::is_last_to_leave;
use super::support::{MAILBOX, control};
use super::{active_mask, cluster_size, in_peer, keep_rolled};
use crate::sys::Packet;

macro_rules! in_cluster {
    ($text:expr $(, $($operands:tt)*)?) => {
        asm!(per_chip!("cluster", $text, ""), $($($operands)*,)? options(nostack))
    };
}

#[inline(always)]
fn mailbox_of(rank: u32) -> u32 {
    in_peer(control(MAILBOX), rank).addr() as u32
}

/// One thread of each block calls this, before a block barrier and [`say_ready`].
#[inline(always)]
pub(super) fn set_up() {
    // SAFETY: the control word that is kept for this.
    unsafe {
        in_cluster!(
            "mbarrier.init.shared.b64 [{0}], {1}; fence.mbarrier_init.release.cluster;",
            in(reg32) control(MAILBOX).addr() as u32, in(reg32) cluster_size()
        )
    };
}

#[inline(always)]
pub(super) fn say_ready() {
    // SAFETY: only a signal. The operand ties it to a convergent intrinsic.
    unsafe { in_cluster!("barrier.cluster.arrive.relaxed; // {}", in(reg32) active_mask()) };
}

#[inline(always)]
fn await_ready() {
    // SAFETY: only waits; each thread gets here at most once.
    unsafe { in_cluster!("barrier.cluster.wait; // {}", in(reg32) active_mask()) };
}

#[inline(always)]
fn is_full() -> bool {
    let full: u32;
    // SAFETY: only waits, for a limited time.
    unsafe {
        in_cluster!(
            "{{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [{1}], 0; \
             selp.u32 {0}, 1, 0, p; }}",
            inout(reg32) 1_u32 => full, in(reg32) control(MAILBOX).addr() as u32
        )
    };
    full != 0
}

/// Waits for the block, and until every mailbox of the cluster can be sent to.
#[inline(always)]
pub unsafe fn open_mail() {
    let present: u32;
    // SAFETY: a block barrier, which counts the threads that have not exited.
    unsafe {
        in_cluster!(
            "barrier.red.popc.u32 {0}, 0, 1; // {1}",
            inout(reg32) 0_u32 => present, in(reg32) active_mask()
        )
    };
    if present as usize != crate::block::threads() {
        withdraw();
        // SAFETY: the thread has left its cluster.
        unsafe { asm!("exit;", options(noreturn)) }
    }
    await_ready();
}

/// Tells block `rank` how many bytes this block sends it in all. A block does so once for each.
#[inline(always)]
pub unsafe fn announce_mail(rank: u32, bytes: u32) {
    // SAFETY: the peer is alive, by the note above.
    unsafe {
        in_cluster!(
            "mbarrier.arrive.expect_tx.shared::cluster.b64 _, [{0}], {1};",
            in(reg32) mailbox_of(rank), in(reg32) bytes
        )
    };
}

/// Writes 4, 8 or 16 announced bytes to the place `to` in the shared memory of block `rank`.
#[inline(always)]
pub unsafe fn send_mail(rank: u32, to: *mut u8, bytes: usize, Packet([a, b, c, d]): Packet) {
    macro_rules! send {
        ($type:literal, $words:literal $(, $word:ident)*) => {
            in_cluster!(
                concat!(
                    "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes", $type,
                    " [{to}], ", $words, ", [{mailbox}];"
                ),
                $(in(reg32) $word,)*
                to = in(reg32) in_peer(to, rank).addr() as u32, mailbox = in(reg32) mailbox_of(rank)
            )
        };
    }
    // SAFETY: the caller gives an aligned place, and the peer is alive, by the note above.
    unsafe {
        match bytes {
            4 => send!(".b32", "{0}", a),
            8 => send!(".v2.b32", "{{{0}, {1}}}", a, b),
            _ => send!(".v4.b32", "{{{0}, {1}, {2}, {3}}}", a, b, c, d),
        }
    }
}

/// Waits until this block has all that was announced to it.
#[inline(always)]
pub fn await_mail() {
    while !is_full() {
        keep_rolled();
    }
}

/// For a thread that leaves, before the exchange or after it. Only the last may wait for the
/// cluster, since that holds up every lane of its warp that has not exited.
#[inline(always)]
pub(super) fn withdraw() {
    if is_last_to_leave() && !is_full() {
        await_ready();
        for rank in 0..cluster_size() {
            keep_rolled();
            // SAFETY: no thread of this block is left to announce anything.
            unsafe { announce_mail(rank, 0) };
        }
        await_mail();
    }
}
