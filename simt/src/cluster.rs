//! Clusters: blocks that run together and reach each other's shared memory.
//!
//! # Note: a block outlives its peers' accesses
//! Touching the shared memory of a block that has not started, or has exited, ends the context. So
//! all blocks meet in [`enter`], and every way out of a kernel, a panic too, goes through
//! [`leave`]. There the last thread of each block stays behind, and keeps answering cluster
//! barriers until every block is down to its last thread. The others exit at once, so that no block
//! barrier waits for them.

use core::marker::PhantomData;

use crate::parameter::Scope;
use crate::{Parameter, Plain, Slot, sys};

pub(crate) use sys::{enter_cluster as enter, leave_cluster as leave};

/// This block's cluster. Taking it as a parameter lets a kernel be launched in clusters, along the
/// grid's x axis. Without that, and on chips before sm_90, a cluster is one block.
#[derive(Clone, Copy)]
pub struct Cluster<'a>(PhantomData<&'a Scope>);

// SAFETY: `CLUSTERED` makes the kernel follow the note above.
unsafe impl Parameter for Cluster<'_> {
    type Raw = ();
    type Bound<'a> = Cluster<'a>;
    const CLUSTERED: bool = true;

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
