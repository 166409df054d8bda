//! Lines that threads load straight from device memory.

use super::chunk::{Chunk, Run, widen};
use super::layout::SUMMARY_BYTES;
use super::table::Table;
use super::team::{self, Seat};
use super::{Access, Ends, Form, Hold, Lines, Pass, Summary};
use crate::sys::{self, Packet, Space};
use crate::{Real, block, thread};

/// A thread's share of its lines.
#[derive(Clone, Copy)]
struct Share {
    seat: Seat,
    tile: usize,
    /// The block's number among those that share the lines.
    part: u32,
    /// The element at which the lines start.
    start: usize,
    /// How many elements of the line come before its first load.
    head: usize,
    /// How many loads the whole line has; none if the thread has no line.
    loads: usize,
    /// See [`Run::lines`].
    lines: u32,
    /// The position of the thread's element from the ends of a ragged row, if it has one.
    end: Option<usize>,
}

impl<I: Real, O: Real<Wide = I::Wide>, H: Hold, const K: usize> Lines<'_, I, O, H, K> {
    #[inline(always)]
    fn parts(&self) -> u32 {
        if H::FORM.long { self.raw.layout.parts.max(1) } else { 1 }
    }

    /// Starts a turn of a loop over rounds. Hiding the count keeps the optimiser from giving every
    /// address a register of its own.
    #[inline(always)]
    fn turn(round: u32) -> u32 {
        if H::FORM.long {
            sys::keep_rolled();
            return sys::opaque(round);
        }
        round
    }

    #[inline(always)]
    fn share(&self) -> Share {
        let layout = &self.raw.layout;
        let (shape, seat) = (layout.shape, Seat::new(layout, H::FORM.is_along()));
        let (group, part) =
            (block::rank() as u32 / self.parts(), block::rank() as u32 % self.parts());
        let tile = group as usize * layout.teams as usize + seat.team as usize;
        let mut share =
            Share { seat, tile, part, start: 0, head: 0, loads: 0, lines: 1, end: None };
        if H::FORM.is_along() {
            let len = if tile < shape.outer { shape.len } else { 0 };
            (share.start, share.loads) = (tile * shape.len, len / Self::LANES);
            if matches!(H::FORM.access, Access::Ragged) {
                let row = self.raw.output.wrapping_add(share.start * size_of::<O>());
                let ends = Ends::new(row, size_of::<O>(), len, Self::LANES);
                (share.head, share.loads) = (ends.head, ends.vectors);
                share.end =
                    Some(ends.position(seat.depth as usize)).filter(|&at| part == 0 && at < len);
            }
        } else {
            // A long hold's tiles are counted in 32 bits, which divide in far less code.
            let count = |tiles: usize| if H::FORM.long { tiles as u32 as usize } else { tiles };
            let (tile, per_slab) = (count(tile), count(layout.tiles_per_slab));
            // SAFETY: `Layout::new` refuses an empty shape, and a count that `count` would cut.
            unsafe { core::hint::assert_unchecked(per_slab != 0) };
            let (slab, within) = (tile / per_slab, tile % per_slab);
            let line = within * seat.across as usize * Self::SIDE_BY_SIDE
                + seat.column as usize * Self::LANES;
            share.lines = shape.inner.wrapping_sub(line).min(u32::MAX as usize) as u32;
            share.start = slab * shape.len * shape.inner + line;
            share.loads = if slab < shape.outer && line < shape.inner { shape.len } else { 0 };
        }
        share
    }

    /// The thread's loads of a round, and the position of their first element in the line.
    #[inline(always)]
    fn run(&self, share: Share, round: u32) -> (Run, usize) {
        let layout = &self.raw.layout;
        let (apart, own) =
            (self.parts() * layout.along, share.part * layout.along + share.seat.depth);
        let (in_round, rounds) =
            (H::FORM.loads as u32 * apart, if H::FORM.long { layout.rounds } else { 1 });
        let load = |round: u32| round as usize * in_round as usize + own as usize;
        let (pitch, position) = match H::FORM.is_along() {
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

    /// Where the loads of `run` wait in shared memory, if their round is one that does.
    #[inline(always)]
    fn kept(&self, run: Run, round: u32) -> Option<([*const u8; K], Run)> {
        let layout = &self.raw.layout;
        let from_last = layout.rounds - 1 - round;
        (H::FORM.long && from_last < layout.kept_rounds).then(|| {
            let step = layout.block as usize * Self::LANES;
            let input_len = H::FORM.loads * step;
            let first = from_last as usize * K * input_len + thread::rank() * Self::LANES;
            let kept = self.shared.wrapping_add(layout.kept_at as usize);
            let input = |input| kept.wrapping_add(input * input_len * size_of::<I>()).cast_const();
            (core::array::from_fn(input), Run { first, step, ..run })
        })
    }

    /// Starts copying the rounds that wait in shared memory. Each thread reads only its own copies,
    /// so they need no barrier.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn keep(&self, share: Share, waits: bool) {
        let layout = &self.raw.layout;
        let first = layout.rounds - layout.kept_rounds;
        for round in first..layout.rounds {
            let round = Self::turn(round);
            let run = self.run(share, round).0;
            let Some((places, kept)) = self.kept(run, round) else { continue };
            if waits && round == first {
                sys::await_previous_kernel();
            }
            for load in 0..H::FORM.loads {
                for input in 0..K {
                    let to = kept.address::<I>(places[input], load);
                    let from = run.address::<I>(self.raw.inputs[input], load);
                    if run.has(load) {
                        // SAFETY: the module's note; and the layout has room for the kept rounds.
                        unsafe { sys::copy_async(to, from, Self::LANES * size_of::<I>()) };
                    }
                }
            }
            sys::end_copy_group();
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn fetch(&self, run: Run, round: u32) -> Chunk<I, O, H, K> {
        match self.kept(run, round) {
            Some((inputs, kept)) => {
                // SAFETY: `keep` copied these.
                unsafe { Chunk::load(Space::Shared, inputs, kept) }
            }
            // SAFETY: the module's note.
            None => unsafe { Chunk::load(Space::Global, self.raw.inputs, run) },
        }
    }

    /// The inputs at the thread's element from the ends of a ragged row.
    #[inline(always)]
    fn load_end(&self, Share { start, end, .. }: Share) -> [Packet; K] {
        self.raw.inputs.map(|input| {
            let from = input.wrapping_add((start + end.unwrap_or(0)) * size_of::<I>());
            match H::FORM.access {
                // SAFETY: the module's note.
                Access::Ragged => unsafe {
                    sys::load_if(end.is_some(), Space::Global, from, size_of::<I>())
                },
                _ => Packet::ZERO,
            }
        })
    }

    /// The summaries that the parts of this thread's tile leave in the workspace.
    #[inline(always)]
    fn workspace<S: Summary>(&self, Share { seat, tile, .. }: Share) -> Table<S> {
        let (count, sides) = (self.parts(), Self::SIDE_BY_SIDE);
        let tile_bytes = (count * seat.across) as usize * sides * SUMMARY_BYTES;
        let base = self.raw.workspace.wrapping_add(tile * tile_bytes);
        Table::new(Space::Global, base, count, seat, sides)
    }

    #[inline(always)]
    pub(super) fn map_direct<S: Summary, F: Fn([I::Wide; K], usize) -> I::Wide + Copy>(
        self,
        element: impl Fn([I::Wide; K]) -> S + Copy,
        line: impl Fn(S) -> F,
    ) {
        let (layout, share) = (&self.raw.layout, self.share());
        let (pass, rounds) =
            if H::FORM.long { (layout.pass, layout.rounds) } else { (Pass::Whole, 1) };
        let Share { seat, start, end, .. } = share;

        // Addresses that are ready before the wait for the previous kernel cost no time, but take
        // registers, of which two inputs leave none.
        let (late, waits) = (H::FORM.long && K == 1, pass != Pass::Finish);
        if waits && !late {
            self.start();
        }
        if H::FORM.long {
            self.keep(share, waits && late);
        }
        let mut end_inputs = if late { [Packet::ZERO; K] } else { self.load_end(share) };

        // The last round stays in registers, and is all that the second pass of a split needs now.
        let mut summaries = [S::of(&[]); Form::MAX_SIDE_BY_SIDE];
        let first = if pass == Pass::Finish { rounds - 1 } else { 0 };
        let mut round = first;
        let mut chunk = loop {
            round = Self::turn(round);
            let run = self.run(share, round).0;
            if late && round == first {
                if waits {
                    self.start();
                }
                end_inputs = self.load_end(share);
            }
            if H::FORM.long && rounds - 1 - round < layout.kept_rounds {
                sys::wait_for_copy_groups(rounds - 1 - round);
            }
            let chunk = self.fetch(run, round);
            if pass == Pass::Finish {
                break chunk;
            }
            for side in 0..Self::SIDE_BY_SIDE {
                let more = S::of(&chunk.parts(side, element));
                summaries[side] = if H::FORM.long { S::of(&[summaries[side], more]) } else { more };
            }
            if round + 1 == rounds {
                break chunk;
            }
            round += 1;
        };
        if end.is_some() {
            summaries[0] = S::of(&[summaries[0], element(widen::<I, K>(&end_inputs, 0))]);
        }
        let own = &mut summaries[..Self::SIDE_BY_SIDE];
        if pass == Pass::Finish {
            self.start();
            // SAFETY: the workspace has room for each part, which the first pass wrote.
            unsafe { self.workspace(share).gather(own, 0, seat.depth, layout.along) };
        }

        let clustered = pass == Pass::Whole && self.parts() > 1;
        let cluster_use = clustered.then_some(self.scope.cluster_use);
        // SAFETY: bound with this layout, and `self` is consumed.
        unsafe { team::merge(own, layout, seat, self.shared, cluster_use) };

        if pass == Pass::Summarise {
            for side in 0..Self::SIDE_BY_SIDE {
                if seat.depth == 0 {
                    // SAFETY: the workspace has room for each part, and one thread writes each entry.
                    unsafe { self.workspace(share).write(share.part, side, summaries[side]) };
                }
            }
            return;
        }

        let mut formulas = [line(summaries[0]); Form::MAX_SIDE_BY_SIDE];
        for side in 1..Self::SIDE_BY_SIDE {
            formulas[side] = line(summaries[side]);
        }
        // Backwards, so that what is read twice is most likely still in the cache.
        loop {
            round = Self::turn(round);
            let (run, position) = self.run(share, round);
            let formula = |side: usize, inputs, position| formulas[side](inputs, position);
            // SAFETY: the module's note.
            unsafe { chunk.store((Space::Global, self.raw.output, run), position, formula) };
            if round == 0 {
                break;
            }
            round -= 1;
            chunk = self.fetch(self.run(share, round).0, round);
        }
        if let Some(position) = end {
            let result = O::narrow(formulas[0](widen::<I, K>(&end_inputs, 0), position));
            let to = self.raw.output.wrapping_add((start + position) * size_of::<O>());
            // SAFETY: the module's note.
            unsafe { sys::write(Space::Global, to, result) };
        }
    }
}
