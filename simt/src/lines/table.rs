//! Summaries in memory, through which warps, blocks and launches exchange them.

use core::marker::PhantomData;

use super::Summary;
use super::team::Seat;
use crate::sys::{self, Packet, Space};
use crate::{block, warp};

/// For each of `count` sources, a summary of each line of a tile. In shared memory, room for the
/// merged summaries follows.
#[derive(Clone, Copy)]
pub(super) struct Table<S> {
    space: Space,
    base: *mut u8,
    pub count: u32,
    seat: Seat,
    /// How many lines a thread has side by side.
    sides: usize,
    /// Whether a thread reads several sources at once, which takes registers.
    is_wide: bool,
    summaries: PhantomData<S>,
}

impl<S: Summary> Table<S> {
    /// What one instruction can move, and at most the layout's `SUMMARY_BYTES`.
    pub const ENTRY_BYTES: usize = size_of::<S>().next_multiple_of(4).next_power_of_two();

    #[inline(always)]
    pub fn new(space: Space, base: *mut u8, count: u32, seat: Seat, sides: usize) -> Self {
        Self { space, base, count, seat, sides, is_wide: false, summaries: PhantomData }
    }

    #[inline(always)]
    pub fn wide(self, is_wide: bool) -> Self {
        Self { is_wide, ..self }
    }

    /// A table of `count` sources that starts where this one ends.
    #[inline(always)]
    pub fn next(self, count: u32) -> Self {
        let entries = (self.count + 1) * self.seat.across * self.sides as u32;
        Self { base: self.base.wrapping_add(entries as usize * Self::ENTRY_BYTES), count, ..self }
    }

    /// A warp reaches neighbouring entries, which share cache lines and no bank. Source `count` is
    /// the merged one.
    #[inline(always)]
    fn entry(self, source: u32, side: usize) -> *mut u8 {
        let sources = self.count + u32::from(self.space == Space::Shared);
        let index = (side as u32 * sources + source) * self.seat.across + self.seat.column;
        self.base.wrapping_add(index as usize * Self::ENTRY_BYTES)
    }

    #[inline(always)]
    fn packet(summary: S) -> Packet {
        let mut packet = Packet::ZERO;
        packet.set_lane(0, summary);
        packet
    }

    /// # Safety
    /// The entry must be in bounds, and this thread's alone to write.
    #[inline(always)]
    pub unsafe fn write(self, source: u32, side: usize, summary: S) {
        let to = self.entry(source, side);
        // SAFETY: the caller's promise.
        unsafe { sys::store_if(true, self.space, to, Self::ENTRY_BYTES, Self::packet(summary)) };
    }

    /// # Safety
    /// The entry must be in bounds, and its write must be done.
    #[inline(always)]
    pub unsafe fn read(self, source: u32, side: usize) -> S {
        // SAFETY: the caller's promise.
        unsafe { sys::load_if(true, self.space, self.entry(source, side), Self::ENTRY_BYTES) }
            .lane(0)
    }

    /// As [`Table::read`], and the summary of nothing for a source past the last.
    ///
    /// # Safety
    /// The table must be in bounds, and its writes must be done.
    #[inline(always)]
    unsafe fn read_any(self, source: u32, side: usize) -> S {
        // SAFETY: the caller's promise.
        let summary = unsafe { self.read(source.min(self.count - 1), side) };
        if source < self.count { summary } else { S::of(&[]) }
    }

    /// As [`Table::write`], to the same table in block `peer` of the cluster.
    ///
    /// # Safety
    /// As for `write`; and if it goes `by_mail`, the mail must be open and this entry announced.
    #[inline(always)]
    pub unsafe fn send(self, (peer, by_mail): (u32, bool), source: u32, side: usize, summary: S) {
        let (to, packet, bytes) =
            (self.entry(source, side), Self::packet(summary), Self::ENTRY_BYTES);
        // SAFETY: the caller's promise.
        unsafe {
            if by_mail {
                sys::send_mail(peer, to, bytes, packet);
            } else {
                sys::store_if(true, Space::Cluster, sys::in_peer(to, peer), bytes, packet);
            }
        }
    }

    /// Gives the `summaries` of one of the block's `groups` of threads to every block of the cluster,
    /// and waits for theirs. The group has `members` threads for each line.
    ///
    /// # Safety
    /// The table must be in bounds and have a source for each group of the cluster.
    /// `by_mail` says that this is the kernel's only use of its cluster.
    #[inline(always)]
    pub unsafe fn share(
        self,
        summaries: &[S],
        (member, members): (u32, u32),
        (group, groups): (u32, u32),
        by_mail: bool,
    ) {
        let (own, mut peer, bytes) =
            (sys::cluster_rank() * groups + group, member, Self::ENTRY_BYTES);
        // SAFETY: the caller's promise; each entry of this block goes to each peer once.
        unsafe {
            if by_mail {
                sys::open_mail();
            }
            while peer * groups < self.count {
                sys::keep_rolled();
                if by_mail && self.seat.column == 0 && group == 0 {
                    sys::announce_mail(
                        peer,
                        groups * self.seat.across * (self.sides * bytes) as u32,
                    );
                }
                for side in 0..self.sides {
                    self.send((peer, by_mail), own, side, summaries[side]);
                }
                peer += members;
            }
        }
        if by_mail { sys::await_mail() } else { sys::cluster_sync() }
    }

    /// Merges the sources `first`, `first + step` and so on, for the sides from `first_side` on.
    ///
    /// # Safety
    /// The table must be in bounds, and its writes must be done.
    #[inline(always)]
    pub unsafe fn gather(self, summaries: &mut [S], first_side: usize, first: u32, step: u32) {
        for side in 0..summaries.len() {
            // SAFETY: the caller's promise.
            summaries[side] = unsafe { self.read_any(first, first_side + side) };
        }
        let mut source = first + step;
        while source < self.count {
            sys::keep_rolled();
            for side in 0..summaries.len() {
                // SAFETY: the caller's promise.
                let (total, read) = (summaries[side], |steps: u32| unsafe {
                    self.read_any(source + steps * step, first_side + side)
                });
                summaries[side] = if self.is_wide {
                    S::of(&[total, read(0), read(1), read(2)])
                } else {
                    S::of(&[total, read(0)])
                };
            }
            source += if self.is_wide { 3 * step } else { step };
        }
    }

    /// Gives every thread the merged summaries of its lines.
    ///
    /// # Safety
    /// As for [`Table::gather`]; and the team must be a whole block, which calls this once.
    #[inline(always)]
    pub unsafe fn merge(self, summaries: &mut [S]) {
        let (shift, lane) = (self.seat.across.trailing_zeros(), warp::lane() as u32);
        let lanes =
            if self.seat.rows { 32 } else { (self.count << shift).min(32).next_power_of_two() };
        let merged = |side| {
            let mut own = [S::of(&[])];
            // SAFETY: the caller's promise.
            unsafe { self.gather(&mut own, side, (lane & (lanes - 1)) >> shift, lanes >> shift) };
            self.seat.merge_lanes(lanes, own[0])
        };
        if let [only] = summaries {
            return *only = merged(0);
        }
        // A warp for each side and one more barrier cost less than every warp merging them all.
        let mut side = warp::index() as u32;
        while side < self.sides as u32 {
            sys::keep_rolled();
            let summary = merged(side as usize);
            if lane < self.seat.across {
                // SAFETY: the room for merged summaries, each of which one thread writes.
                unsafe { self.write(self.count, side as usize, summary) };
            }
            side += block::warps() as u32;
        }
        block::sync();
        for side in 0..self.sides {
            // SAFETY: written before the barrier.
            summaries[side] = unsafe { self.read(self.count, side) };
        }
    }
}
