//! Merging summaries across the threads that share a line.

use super::layout::SUMMARY_BYTES;
use super::{Layout, Parts, Summary};
use crate::sys::{self, Packet, Space};
use crate::{Plain, block, warp};

/// A thread's place in its team.
#[derive(Clone, Copy)]
pub(super) struct Seat {
    /// The team's number in the block.
    pub team: u32,
    /// Which of the tile's lines, or groups of lines, the thread works on.
    pub column: u32,
    /// Its number among the block's threads that share those.
    pub depth: u32,
    /// How many columns the team has.
    pub across: u32,
}

impl Seat {
    /// `rows` says at compile time that the team has one column.
    #[inline(always)]
    pub fn new(layout: &Layout, rows: bool) -> Self {
        let thread = crate::thread::rank() as u32;
        let shift = if rows { 0 } else { layout.across_shift };
        Self {
            team: thread >> layout.team_shift,
            column: thread & ((1 << shift) - 1),
            depth: (thread >> shift) & layout.along_mask,
            across: 1 << shift,
        }
    }

    /// Merges among the threads of this column in each group of `lanes` lanes.
    #[inline(always)]
    pub fn merge_lanes<S: Summary>(self, lanes: u32, own: S) -> S {
        S::of(&Lanes { own, nearest: self.across, lanes })
    }
}

/// One summary in each of the lanes that differ from this one by `nearest`, twice that, and so on.
struct Lanes<S> {
    own: S,
    nearest: u32,
    lanes: u32,
}

impl<S: Copy> Parts<S> for Lanes<S> {
    #[inline(always)]
    fn reduce<A: Plain>(&self, identity: A, value: impl Fn(S) -> A, op: impl Fn(A, A) -> A) -> A {
        let mut total = op(identity, value(self.own));
        let mut distance = self.nearest;
        while distance < self.lanes {
            sys::keep_rolled();
            total = op(total, warp::shuffle_xor(total, distance as usize));
            distance *= 2;
        }
        total
    }
}

/// Summaries in memory: for each of `count` sources, one for each line of a tile.
#[derive(Clone, Copy)]
pub(super) struct Table {
    pub space: Space,
    pub base: *mut u8,
    pub count: u32,
    pub seat: Seat,
    pub side_by_side: usize,
}

impl Table {
    #[inline(always)]
    fn entry(self, source: u32, side: usize) -> *mut u8 {
        let group = (source * self.seat.across + self.seat.column) as usize;
        self.base.wrapping_add((group * self.side_by_side + side) * SUMMARY_BYTES)
    }

    /// # Safety
    /// The entry must be in bounds, and this thread's alone to write.
    #[inline(always)]
    pub unsafe fn write<S: Plain>(self, source: u32, side: usize, summary: S) {
        let mut packet = Packet::ZERO;
        packet.set_lane(0, summary);
        // SAFETY: the caller's promise; an entry has room for the rounded size, and is aligned.
        unsafe {
            sys::store_if(
                true,
                self.space,
                self.entry(source, side),
                size_of::<S>().next_power_of_two(),
                packet,
            )
        };
    }

    /// Merges this thread's share of the sources: `first`, `first + step` and so on. In
    /// [`Space::Cluster`], source `i` is the first entry of block `i`'s table.
    ///
    /// # Safety
    /// The table must be in bounds, and its writes must be done.
    #[inline(always)]
    pub unsafe fn gather<S: Summary>(self, side: usize, first: u32, step: u32) -> S {
        let read = |source: u32| {
            let entry = match self.space {
                Space::Cluster => sys::in_peer(self.entry(0, side), source),
                _ => self.entry(source, side),
            };
            // SAFETY: the caller's promise.
            unsafe { sys::load_if(true, self.space, entry, size_of::<S>().next_power_of_two()) }
                .lane::<S>(0)
        };
        let own = read(first.min(self.count - 1));
        let (mut total, mut source) =
            (if first < self.count { own } else { S::of(&[]) }, first + step);
        while source < self.count {
            sys::keep_rolled();
            (total, source) = (S::of(&[total, read(source)]), source + step);
        }
        total
    }

    /// Merges all the sources, in each of the fewest lanes that can hold them.
    ///
    /// # Safety
    /// As for [`Table::gather`]; and the team must be a whole block.
    #[inline(always)]
    unsafe fn merge<S: Summary>(self, summaries: &mut [S]) {
        let shift = self.seat.across.trailing_zeros();
        let lanes = (self.count << shift).min(32).next_power_of_two();
        for side in 0..summaries.len() {
            // SAFETY: the caller's promise.
            summaries[side] = unsafe {
                self.gather(side, (warp::lane() as u32 & (lanes - 1)) >> shift, lanes >> shift)
            };
        }
        for side in 0..summaries.len() {
            summaries[side] = self.seat.merge_lanes(lanes, summaries[side]);
        }
    }
}

/// Gives every thread of a team the summaries of its whole lines, from those of its own shares.
/// `clustered` says that the blocks of a cluster share the lines.
///
/// # Safety
/// `shared` must be the block's shared memory for `layout`, and each thread may call this once.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn merge<S: Summary>(
    summaries: &mut [S],
    layout: &Layout,
    seat: Seat,
    shared: *mut u8,
    clustered: bool,
) {
    let side_by_side = summaries.len();
    let mut table = Table { space: Space::Shared, base: shared, count: 0, seat, side_by_side };
    for side in 0..side_by_side {
        summaries[side] = seat.merge_lanes(layout.team_lanes, summaries[side]);
    }
    if layout.team_warps > 1 {
        table.count = layout.team_warps;
        if (warp::lane() as u32) < seat.across {
            for side in 0..side_by_side {
                // SAFETY: the layout has room for an entry of each warp.
                unsafe { table.write(warp::index() as u32, side, summaries[side]) };
            }
        }
        block::sync();
        // SAFETY: written before the barrier.
        unsafe { table.merge(summaries) };
    }
    if clustered {
        table.base = shared.wrapping_add(
            table.count as usize * seat.across as usize * side_by_side * SUMMARY_BYTES,
        );
        if seat.depth == 0 {
            for side in 0..side_by_side {
                // SAFETY: the layout has room for one more entry.
                unsafe { table.write(0, side, summaries[side]) };
            }
        }
        // See the note in `crate::cluster` on the two cluster barriers.
        sys::cluster_sync();
        // SAFETY: each block wrote its entry before the barrier, and stays until the next.
        unsafe { Table { space: Space::Cluster, count: layout.parts, ..table }.merge(summaries) };
        sys::cluster_meet();
    }
}
