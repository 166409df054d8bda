//! Merging summaries across the threads that share a line.

use super::layout::SUMMARY_BYTES;
use super::share::Share;
use super::table::Table;
use super::{Hold, Layout, Lines, Parts, Pass, Summary};
use crate::parameter::Rules;
use crate::sys::{self, Packet, Space};
use crate::{Float, Plain, Real, block, warp};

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
    /// Whether it is known at compile time to have one.
    pub rows: bool,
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
            rows,
        }
    }

    /// Merges among the threads of this column in each group of `lanes` lanes.
    #[inline(always)]
    pub fn merge_lanes<S: Summary>(self, lanes: u32, own: S) -> S {
        S::of(&Lanes { own, nearest: self.across, lanes, whole_warp: self.rows && lanes == 32 })
    }
}

/// One summary in each of the lanes that differ from this one by `nearest`, twice that, and so on.
struct Lanes<S> {
    own: S,
    nearest: u32,
    lanes: u32,
    /// Whether that is every lane: the usual case for long rows, whose time it adds to.
    whole_warp: bool,
}

impl<S: Copy> Parts<S> for Lanes<S> {
    #[inline(always)]
    fn reduce<A: Plain>(&self, identity: A, value: impl Fn(S) -> A, op: impl Fn(A, A) -> A) -> A {
        let mut total = op(identity, value(self.own));
        if self.whole_warp {
            for level in 0..5 {
                total = op(total, warp::shuffle_xor(total, 1 << level));
            }
            return total;
        }
        let mut distance = self.nearest;
        while distance < self.lanes {
            sys::keep_rolled();
            total = op(total, warp::shuffle_xor(total, distance as usize));
            distance *= 2;
        }
        total
    }

    #[inline(always)]
    fn max<A: Float>(&self, least: A, value: impl Fn(S) -> A) -> A {
        if self.whole_warp && size_of::<A>() == size_of::<f32>() {
            let mut own = Packet::ZERO;
            own.set_lane(0, least.max(value(self.own)));
            if let Some(max) = sys::warp_max(own.lane(0)) {
                return max.into();
            }
        }
        self.reduce(least, value, A::max)
    }
}

impl<I: Real, O: Real<Wide = I::Wide>, H: Hold, const K: usize> Lines<'_, I, O, H, K> {
    /// Whether the blocks of a cluster exchange summaries by mail; `None` if they share no lines.
    #[inline(always)]
    pub(super) fn cluster_mail(&self, pass: Pass) -> Option<bool> {
        let is_clustered = pass == Pass::Whole && self.parts() > 1;
        is_clustered.then_some(self.scope.cluster_use == Rules::ONE_EXCHANGE)
    }

    /// Replaces the summaries of a thread's own shares by those of its whole lines. The first pass
    /// of a split leaves those of the block in the workspace.
    ///
    /// # Safety
    /// Each thread may call this once.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn merge_team<S: Summary>(
        &self,
        share: Share,
        pass: Pass,
        summaries: &mut [S],
    ) {
        let (layout, seat, sides) = (&self.raw.layout, share.seat, Self::SIDE_BY_SIDE);
        let workspace = || {
            let tile_bytes = (self.parts() * seat.across) as usize * sides * SUMMARY_BYTES;
            let base = self.raw.workspace.wrapping_add(share.tile * tile_bytes);
            Table::new(Space::Global, base, self.parts(), seat, sides)
        };
        let by_warp = H::FORM.long && seat.rows && layout.by_warp != 0;
        if pass == Pass::Finish {
            self.start();
            // SAFETY: the workspace has room for each part, which the first pass wrote.
            unsafe { workspace().gather(summaries, 0, seat.depth, layout.along) };
        }

        let mut table = Table::new(Space::Shared, self.shared, layout.team_warps, seat, sides);
        for side in 0..sides {
            summaries[side] = seat.merge_lanes(layout.team_lanes, summaries[side]);
        }
        if layout.team_warps > 1 && !by_warp {
            if (warp::lane() as u32) < seat.across {
                for side in 0..sides {
                    // SAFETY: the layout has room for an entry of each warp.
                    unsafe { table.write(warp::index() as u32, side, summaries[side]) };
                }
            }
            block::sync();
            // SAFETY: written before the barrier.
            unsafe { table.merge(summaries) };
        }
        if let Some(by_mail) = self.cluster_mail(pass) {
            let (member, group @ (_, groups)) = match by_warp {
                true => ((warp::lane() as u32, 32), (warp::index() as u32, layout.team_warps)),
                false => ((seat.depth, layout.along), (0, 1)),
            };
            table = table.next(layout.parts * groups).wide(seat.rows);
            // SAFETY: the layout has room for an entry of each group, which `share` has waited for.
            unsafe {
                table.share(summaries, member, group, by_mail);
                table.merge(summaries);
            }
        }

        if pass == Pass::Summarise && seat.depth == 0 {
            for side in 0..sides {
                // SAFETY: the workspace has room for each part, and one thread writes each entry.
                unsafe { workspace().write(share.part, side, summaries[side]) };
            }
        }
    }
}
