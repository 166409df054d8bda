//! Clusters: blocks that run together and reach each other's shared memory.
//!
//! # Note: a block outlives its peers' accesses
//! Touching the shared memory of a block that has not started, or has exited, ends the context. So
//! all blocks meet on entering a kernel, and every way out, a panic too, counts its thread as gone.
//! The last thread of each block stays behind, and keeps answering cluster barriers until every
//! block is down to its last. The others exit at once, so that no block barrier waits for them.
//!
//! A kernel whose only use of its cluster is the exchange in `lines` needs less: see the note in
//! `sys::ptx::mailbox`.

use core::marker::PhantomData;

use crate::parameter::{Rules, Scope};
use crate::{Parameter, Plain, Slot, sys};

/// This block's cluster. Taking it as a parameter lets a kernel be launched in clusters, along the
/// grid's x axis. Without that, and on chips before sm_90, a cluster is one block.
#[derive(Clone, Copy)]
pub struct Cluster<'a>(PhantomData<&'a Scope>);

// SAFETY: `CLUSTER_USE` makes the kernel follow the note above.
unsafe impl Parameter for Cluster<'_> {
    type Raw = ();
    type Bound<'a> = Cluster<'a>;
    const CLUSTER_USE: u32 = Rules::ANY_USE;

    #[inline(always)]
    unsafe fn bind((): (), _: &Scope) -> Cluster<'_> {
        Cluster(PhantomData)
    }
}

impl Cluster<'_> {
    /// This block's number in the cluster.
    #[inline(always)]
    pub fn rank(self) -> usize {
        sys::cluster_rank() as usize
    }

    /// How many blocks the cluster has.
    #[inline(always)]
    pub fn blocks(self) -> usize {
        sys::cluster_size() as usize
    }

    /// Waits for every thread of the cluster, and makes their earlier writes visible.
    #[inline(always)]
    #[track_caller]
    pub fn sync(self) {
        sys::cluster_sync();
    }

    /// The same place as `slot`, in the shared memory of block `rank`.
    ///
    /// # Panics
    /// If the cluster has no such block.
    #[inline(always)]
    #[track_caller]
    pub fn peer<T: Plain>(self, rank: usize, slot: &Slot<T>) -> Remote<'_, T> {
        assert!(rank < self.blocks(), "the cluster has no block of that rank");
        Remote { address: sys::in_peer(slot.address(), rank as u32), slot: PhantomData }
    }
}

/// A value in the shared memory of a block of this cluster.
#[derive(Clone, Copy)]
pub struct Remote<'a, T> {
    address: *mut u8,
    slot: PhantomData<&'a Slot<T>>,
}

impl<T: Plain> Remote<'_, T> {
    /// Reads the value.
    #[inline(always)]
    #[track_caller]
    pub fn get(self) -> T {
        // SAFETY: every block has the same layout, and the peer is alive by the note above.
        unsafe { sys::read(sys::Space::Cluster, self.address) }
    }

    /// Writes the value.
    #[inline(always)]
    #[track_caller]
    pub fn set(self, value: T) {
        // SAFETY: as in `get`.
        unsafe { sys::write(sys::Space::Cluster, self.address, value) }
    }
}
