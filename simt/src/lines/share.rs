//! Which elements a thread loads straight from device memory.

use super::chunk::Run;
use super::team::Seat;
use super::{Ends, Hold, Lines};
use crate::{Real, block};

/// A thread's share of its lines.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub seat: Seat,
    pub tile: usize,
    /// The block's number among those that share the lines.
    pub part: u32,
    /// The element at which the lines start.
    pub start: usize,
    /// How many elements of a flat hold's slab come before its first load.
    pub head: usize,
    /// How many loads the whole line has; none if the thread has no line.
    pub loads: usize,
    /// See [`Run::lines`].
    pub lines: u32,
    /// The position of the thread's element from the ends of its slab, if it has one.
    pub end: Option<usize>,
}

impl<I: Real, O: Real<Wide = I::Wide>, H: Hold, const K: usize> Lines<'_, I, O, H, K> {
    /// How many elements a slab has, for a flat hold.
    #[inline(always)]
    pub(super) fn slab_len(&self) -> usize {
        let shape = self.raw.layout.shape;
        if Self::FOLDED { shape.len * shape.inner } else { shape.len }
    }

    /// The position in its line of what [`Self::run`] or [`Share::end`] counts as `position`.
    #[inline(always)]
    pub(super) fn in_line(&self, position: usize) -> usize {
        if Self::FOLDED { position / self.raw.layout.shape.inner.max(1) } else { position }
    }

    #[inline(always)]
    pub(super) fn parts(&self) -> u32 {
        if H::FORM.long { self.raw.layout.parts.max(1) } else { 1 }
    }

    #[inline(always)]
    pub(super) fn share(&self) -> Share {
        let layout = &self.raw.layout;
        let (shape, seat) = (layout.shape, Seat::new(layout, H::FORM.is_flat()));
        let (group, part) =
            (block::rank() as u32 / self.parts(), block::rank() as u32 % self.parts());
        let tile = group as usize * layout.teams as usize + seat.team as usize;
        let mut share =
            Share { seat, tile, part, start: 0, head: 0, loads: 0, lines: 1, end: None };
        if H::FORM.is_flat() {
            let len = if tile < shape.outer { self.slab_len() } else { 0 };
            (share.start, share.loads) = (tile * self.slab_len(), len / Self::LANES);
            if H::FORM.has_ends() {
                let row = self.raw.output.wrapping_add(share.start * size_of::<O>());
                let ends = Ends::new(row, size_of::<O>(), len, Self::LANES);
                (share.head, share.loads) = (ends.head, ends.vectors);
                share.end =
                    Some(ends.position(seat.depth as usize)).filter(|&at| part == 0 && at < len);
            }
            if Self::FOLDED && seat.depth >= layout.along {
                share.loads = 0;
            }
        } else {
            // A long hold's tiles are counted in 32 bits, which divide in far less code.
            let count = |tiles: usize| if H::FORM.long { tiles as u32 as usize } else { tiles };
            let (tile, per_slab) = (count(tile), count(layout.tiles_per_slab));
            // SAFETY: `Layout::new` refuses an empty shape, and a count that `count` would cut.
            unsafe { core::hint::assert_unchecked(per_slab != 0) };
            let is_one = !H::FORM.long && per_slab == 1;
            let (slab, within) =
                if is_one { (tile, 0) } else { (tile / per_slab, tile % per_slab) };
            let line = within * seat.across as usize * Self::SIDE_BY_SIDE
                + seat.column as usize * Self::LANES;
            share.lines = shape.inner.wrapping_sub(line).min(u32::MAX as usize) as u32;
            share.start = slab * shape.len * shape.inner + line;
            share.loads = if slab < shape.outer && line < shape.inner { shape.len } else { 0 };
        }
        share
    }

    /// The thread's loads of a round, and the position of their first element: in the slab for a
    /// flat hold, else in the line.
    #[inline(always)]
    pub(super) fn run(&self, share: Share, round: u32) -> (Run, usize) {
        let layout = &self.raw.layout;
        let (apart, own) =
            (self.parts() * layout.along, share.part * layout.along + share.seat.depth);
        let (in_round, rounds) =
            (H::FORM.loads as u32 * apart, if H::FORM.long { layout.rounds } else { 1 });
        let load = |round: u32| round as usize * in_round as usize + own as usize;
        let (pitch, position) = match H::FORM.is_flat() {
            true => (Self::LANES, share.head + load(round) * Self::LANES),
            false => (layout.shape.inner, load(round)),
        };
        // Only the last two rounds can be short, so 32 bits are enough inside the loops.
        let left_in_last = match H::FORM.long {
            true => (share.loads as isize - load(rounds - 1) as isize).max(-2 * in_round as isize)
                as i32,
            false => share.loads as i32 - own as i32,
        };
        let left = left_in_last + ((rounds - 1 - round).min(2) * in_round) as i32;
        let first = share.start + share.head + load(round) * pitch;
        (Run { first, step: apart as usize * pitch, apart, left, lines: share.lines }, position)
    }
}
