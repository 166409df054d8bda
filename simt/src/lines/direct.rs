//! Lines that threads load straight from device memory.

use super::chunk::{Chunk, Run, widen};
use super::share::Share;
use super::{Form, Hold, Lines, Pass, Summary};
use crate::sys::{self, Packet, Space};
use crate::{Real, thread};

impl<I: Real, O: Real<Wide = I::Wide>, H: Hold, const K: usize> Lines<'_, I, O, H, K> {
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

    /// The inputs at the thread's element from the ends of its slab.
    #[inline(always)]
    fn load_end(&self, Share { start, end, .. }: Share) -> [Packet; K] {
        self.raw.inputs.map(|input| {
            let from = input.wrapping_add((start + end.unwrap_or(0)) * size_of::<I>());
            match H::FORM.has_ends() {
                // SAFETY: the module's note.
                true => unsafe { sys::load_if(end.is_some(), Space::Global, from, size_of::<I>()) },
                false => Packet::ZERO,
            }
        })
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
        let Share { start, end, .. } = share;

        // Addresses that are ready before the wait for the previous kernel cost no time, but take
        // registers, of which two inputs in rounds leave none.
        let (late, waits) = (!H::FORM.long || K == 1, pass != Pass::Finish);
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
        let own = &mut summaries[..Self::SIDE_BY_SIDE];
        let of_end = || element(widen::<I, K>(&end_inputs, 0));
        // SAFETY: `self` is consumed, so the thread merges once.
        let of_ends_line = unsafe {
            if Self::FOLDED {
                self.merge_folded(share, pass, own, end.map_or(S::of(&[]), |_| of_end()))
            } else {
                if end.is_some() {
                    own[0] = S::of(&[own[0], of_end()]);
                }
                self.merge_team(share, pass, own);
                None
            }
        };
        if pass == Pass::Summarise {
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
            let formula =
                |side: usize, inputs, position| formulas[side](inputs, self.in_line(position));
            // SAFETY: the module's note.
            unsafe { chunk.store((Space::Global, self.raw.output, run), position, formula) };
            if round == 0 {
                break;
            }
            round -= 1;
            chunk = self.fetch(self.run(share, round).0, round);
        }
        if let Some(position) = end {
            let formula = of_ends_line.map_or(formulas[0], |summary| line(summary()));
            let result = O::narrow(formula(widen::<I, K>(&end_inputs, 0), self.in_line(position)));
            let to = self.raw.output.wrapping_add((start + position) * size_of::<O>());
            // SAFETY: the module's note.
            unsafe { sys::write(Space::Global, to, result) };
        }
    }
}
