//! Merging the summaries of a slab that is read as one row.
//!
//! # Note: every lane stays on one line
//! A block's vectors cover a whole number of the slab's rows, so each lane of a thread's loads
//! always falls on the same line. The block lists its lanes' summaries in the order of memory, with
//! the slab's tail and then its head in front. Since the tail ends a row and the head starts one,
//! entries that are `inner` apart are of one line. Such a set of entries is a *column*.

use super::layout::SUMMARY_BYTES;
use super::share::Share;
use super::table::Table;
use super::team::Seat;
use super::{Hold, Lines, Pass, Summary};
use crate::sys::{self, Space};
use crate::{Real, block};

/// The columns of a block's tables, each of which some neighbouring lanes work on.
#[derive(Clone, Copy)]
struct Columns {
    count: u32,
    /// How many lanes a column has: a power of two.
    lanes: u32,
    threads: u32,
    seat: Seat,
}

impl Columns {
    /// Calls `work(column, lane)` in turns. Every thread takes every turn, for the sake of the
    /// shuffles, so the column may be past the last.
    #[inline(always)]
    fn each(self, work: impl Fn(u32, u32)) {
        let (shift, thread) = (self.lanes.trailing_zeros(), self.seat.depth);
        let mut first = 0;
        while first < self.count {
            sys::keep_rolled();
            work(first + (thread >> shift), thread & (self.lanes - 1));
            first += self.threads >> shift;
        }
    }

    /// Merges each column of `from` into an entry of `to`, and waits for the block.
    ///
    /// # Safety
    /// Both must be in bounds; the writes to `from` and all other uses of `to` must be done.
    #[inline(always)]
    unsafe fn merge<S: Summary>(self, from: Table<S>, to: Table<S>) {
        let step = self.lanes * self.count;
        self.each(|column, lane| {
            let (mut own, exists) = ([S::of(&[])], column < self.count);
            let first = if exists { column + lane * self.count } else { from.count };
            // SAFETY: the caller's promise.
            unsafe { from.wide(true).gather(&mut own, 0, first, step) };
            let total = self.seat.merge_lanes(self.lanes, own[0]);
            if exists && lane == 0 {
                // SAFETY: the caller's promise; and one thread writes each entry.
                unsafe { to.write(column, 0, total) };
            }
        });
        block::sync();
    }

    /// Makes `own` the block's row of `all` in every block of the cluster, and waits for theirs.
    ///
    /// # Safety
    /// As for [`Table::share`], with a row for each of the `parts` blocks; `own` must be written.
    #[inline(always)]
    unsafe fn share<S: Summary>(self, own: Table<S>, all: Table<S>, parts: u32, by_mail: bool) {
        if by_mail {
            // SAFETY: the caller's promise; one thread announces a whole row to each peer.
            unsafe {
                sys::open_mail();
                if self.seat.depth < parts {
                    sys::announce_mail(
                        self.seat.depth,
                        self.count * Table::<S>::ENTRY_BYTES as u32,
                    );
                }
            }
        }
        let row = sys::cluster_rank() * self.count;
        self.each(|column, mut peer| {
            while column < self.count && peer < parts {
                sys::keep_rolled();
                // SAFETY: the caller's promise; each entry of this block goes to each peer once.
                unsafe { all.send((peer, by_mail), row + column, 0, own.read(column, 0)) };
                peer += self.lanes;
            }
        });
        if by_mail { sys::await_mail() } else { sys::cluster_sync() }
    }
}

impl<I: Real, O: Real<Wide = I::Wide>, H: Hold, const K: usize> Lines<'_, I, O, H, K> {
    /// As [`Self::merge_team`]. `of_end` is the summary of the thread's element from the slab's
    /// ends, or of nothing, and the result reads that of this element's line.
    ///
    /// # Safety
    /// Each thread may call this once.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn merge_folded<S: Summary>(
        &self,
        share: Share,
        pass: Pass,
        summaries: &mut [S],
        of_end: S,
    ) -> Option<impl Fn() -> S + use<S, I, O, H, K>> {
        let (layout, seat, lanes) = (&self.raw.layout, share.seat, Self::LANES as u32);
        let (inner, thread, parts) = ((layout.shape.inner as u32).max(1), seat.depth, self.parts());
        let columns =
            Columns { count: inner, lanes: layout.team_lanes, threads: layout.block, seat };
        let (head, tail) = (share.head as u32, (self.slab_len() - share.head) as u32 % lanes);
        let first_entry = tail + head + thread * lanes;
        let end_entry = if thread < head { tail + thread } else { thread - head };

        let mut merged = Table::new(Space::Shared, self.shared, inner, seat, 1);
        let listed = merged.next(tail + head + layout.along * lanes);
        let workspace = share.tile * (parts * inner) as usize * SUMMARY_BYTES;
        let workspace = self.raw.workspace.wrapping_add(workspace);
        let workspace = Table::new(Space::Global, workspace, parts * inner, seat, 1);
        if pass == Pass::Finish {
            self.start();
            // SAFETY: the workspace has a row for each part, which the first pass wrote.
            unsafe { columns.merge(workspace, merged) };
        } else {
            // SAFETY: the layout has room for both tables, and one thread writes each entry.
            unsafe {
                if thread < head + tail {
                    listed.write(end_entry, 0, of_end);
                }
                for lane in 0..Self::LANES {
                    if thread < layout.along {
                        listed.write(first_entry + lane as u32, 0, summaries[lane]);
                    }
                }
                block::sync();
                columns.merge(listed, merged);
            }
        }
        if pass == Pass::Summarise {
            columns.each(|column, lane| {
                if column < inner && lane == 0 {
                    // SAFETY: the workspace has a row for each part, and one thread writes each entry.
                    unsafe {
                        workspace.write(share.part * inner + column, 0, merged.read(column, 0))
                    };
                }
            });
            return None;
        }
        if let Some(by_mail) = self.cluster_mail(pass) {
            let all = listed.next(parts * inner);
            // SAFETY: the layout has a row for each block; the list is done with, and holds a row.
            unsafe {
                columns.share(merged, all, parts, by_mail);
                columns.merge(all, listed);
            }
            merged = listed;
        }

        // SAFETY: there is an entry for each column, written before the barrier.
        let of_column = move |column| unsafe { merged.read(column, 0) };
        let mut column = first_entry % inner;
        for lane in 0..Self::LANES {
            summaries[lane] = of_column(column);
            column = if column + 1 == inner { 0 } else { column + 1 };
        }
        Some(move || of_column(end_entry % inner))
    }
}
