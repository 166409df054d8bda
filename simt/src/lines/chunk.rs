//! What one thread holds in registers, and the two things that it does with it.

use core::marker::PhantomData;

use super::{Access, Hold, Lines, Parts};
use crate::sys::{self, Packet, Space};
use crate::{Plain, Real, warp};

/// Where a thread's loads of one round lie in an operand: load `k` is at `first + k * step`
/// elements, and exists if `k * apart < left`.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub first: usize,
    pub step: usize,
    /// The distance between two loads, in loads along the line.
    pub apart: u32,
    /// How many loads the line has from the first on.
    pub left: i32,
    /// For lines that are held apart: how many neighbours the first has, itself included.
    pub lines: u32,
}

impl Run {
    #[inline(always)]
    pub fn has(self, load: usize) -> bool {
        ((load as u32 * self.apart) as i32) < self.left
    }

    /// Whether a load exists for line `side`, of those that are held apart.
    #[inline(always)]
    fn has_at(self, load: usize, side: usize) -> bool {
        self.has(load) && (side == 0 || ((side * warp::SIZE) as u32) < self.lines)
    }

    #[inline(always)]
    pub fn address<T>(self, operand: *const u8, load: usize) -> *mut u8 {
        let first = operand.cast::<T>().wrapping_add(self.first);
        first.wrapping_add(load * self.step).cast_mut().cast()
    }
}

/// One round of loads from each input.
pub(super) struct Chunk<I, O, H: Hold, const K: usize> {
    packets: H::Each<[Packet; K]>,
    run: Run,
    types: PhantomData<(I, O)>,
}

impl<I: Real, O: Real<Wide = I::Wide>, H: Hold, const K: usize> Chunk<I, O, H, K> {
    const LANES: usize = Lines::<I, O, H, K>::LANES;
    /// How many elements of one line a load has.
    const ALONG: usize = if H::FORM.is_along() { Self::LANES } else { 1 };
    /// How many positions a load covers.
    const SPAN: usize = if H::FORM.is_flat() { Self::LANES } else { 1 };
    /// How many instructions a load takes: one for each line, if they are held apart.
    const APART: usize =
        if matches!(H::FORM.access, Access::Apart) { Lines::<I, O, H, K>::SIDE_BY_SIDE } else { 1 };

    /// # Safety
    /// The loads of `run` must be in bounds and aligned, in each input.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub unsafe fn load(space: Space, inputs: [*const u8; K], run: Run) -> Self {
        let mut packets = H::each([Packet::ZERO; K]);
        for load in 0..H::FORM.loads {
            for input in 0..K {
                let (from, bytes) =
                    (run.address::<I>(inputs[input], load), Self::LANES * size_of::<I>());
                for side in 0..Self::APART {
                    let from = from.wrapping_add(side * warp::SIZE * size_of::<I>());
                    // SAFETY: the caller's promise.
                    let Packet(words) =
                        unsafe { sys::load_if(run.has_at(load, side), space, from, bytes) };
                    for word in 0..bytes.div_ceil(4) {
                        packets[load][input].0[side * bytes.div_ceil(4) + word] = words[word];
                    }
                }
            }
        }
        Self { packets, run, types: PhantomData }
    }

    #[inline(always)]
    fn inputs(&self, load: usize, lane: usize) -> [I::Wide; K] {
        // Elements that are loaded apart each start a word.
        let pitch = if Self::APART > 1 { 4_usize.div_ceil(size_of::<I>()) } else { 1 };
        widen::<I, K>(&self.packets[load], lane * pitch)
    }

    /// The elements that this chunk has of the thread's line `side`, as parts.
    #[inline(always)]
    pub fn parts<S>(&self, side: usize, element: impl Fn([I::Wide; K]) -> S) -> impl Parts<S> {
        Elements { chunk: self, side, element }
    }

    /// Writes `formula(side, inputs, position)` for each element; the first is at `position`.
    ///
    /// # Safety
    /// The loads of `run` must be in bounds, aligned and this thread's own, in the output.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub unsafe fn store(
        &self,
        (space, output, run): (Space, *mut u8, Run),
        position: usize,
        formula: impl Fn(usize, [I::Wide; K], usize) -> I::Wide,
    ) {
        // As a `for`, this becomes two nested loops, which LLVM does not always unroll.
        let mut load = 0;
        while load < H::FORM.loads {
            // A formula may index by the position, so that of a missing element must exist too.
            let position =
                if run.has(load) { position + load * run.apart as usize * Self::SPAN } else { 0 };
            // For single elements a predicate on the store costs less than a branch.
            if Self::LANES == 1 || run.has(load) {
                for line in 0..Self::APART {
                    let packet = self.results((load, line), position, &formula);
                    let (to, bytes) =
                        (run.address::<O>(output, load), Self::LANES * size_of::<O>());
                    let to = to.wrapping_add(line * warp::SIZE * size_of::<O>());
                    // SAFETY: the caller's promise.
                    unsafe { sys::store_if(run.has_at(load, line), space, to, bytes, packet) };
                }
            }
            load += 1;
        }
    }

    /// What one store writes.
    #[inline(always)]
    fn results(
        &self,
        (load, line): (usize, usize),
        position: usize,
        formula: &impl Fn(usize, [I::Wide; K], usize) -> I::Wide,
    ) -> Packet {
        let mut results = [I::Wide::zeroed(); 8];
        for lane in 0..Self::LANES {
            let side = if H::FORM.is_along() { 0 } else { line + lane };
            let offset = if H::FORM.is_flat() { lane } else { 0 };
            results[lane] = formula(side, self.inputs(load, line + lane), position + offset);
        }
        let mut packet = Packet::ZERO;
        if Self::LANES == 1 {
            packet.set_lane(0, O::narrow(results[0]));
        }
        for pair in 0..Self::LANES / 2 {
            packet.set_lane(pair, O::narrow_pair([results[2 * pair], results[2 * pair + 1]]));
        }
        packet
    }
}

#[inline(always)]
pub(super) fn widen<I: Real, const K: usize>(packets: &[Packet; K], lane: usize) -> [I::Wide; K] {
    let mut inputs = [I::Wide::zeroed(); K];
    for input in 0..K {
        inputs[input] = packets[input].lane::<I>(lane).widen();
    }
    inputs
}

struct Elements<'c, C, E> {
    chunk: &'c C,
    side: usize,
    element: E,
}

impl<I, O, H, const K: usize, S, E> Parts<S> for Elements<'_, Chunk<I, O, H, K>, E>
where
    I: Real,
    O: Real<Wide = I::Wide>,
    H: Hold,
    E: Fn([I::Wide; K]) -> S,
{
    #[inline(always)]
    fn reduce<A: Plain>(&self, identity: A, value: impl Fn(S) -> A, op: impl Fn(A, A) -> A) -> A {
        let mut total = identity;
        for load in 0..H::FORM.loads {
            // Computed even for a load that is not there: a select costs less than a branch.
            let mut more = total;
            for lane in 0..Chunk::<I, O, H, K>::ALONG {
                more = op(more, value((self.element)(self.chunk.inputs(load, self.side + lane))));
            }
            total = if self.chunk.run.has(load) { more } else { total };
        }
        total
    }
}
