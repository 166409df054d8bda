//! Short lines, which a block moves through shared memory so that device memory sees only vectors.

use super::chunk::{Chunk, Run};
use super::team::Seat;
use super::{Ends, Hold, Lines, Summary};
use crate::sys::{self, Space};
use crate::{Real, block, thread};

/// Calls `copy(offset, bytes)` for this thread's share of `len` elements of `T` at `global`.
#[inline(always)]
fn for_pieces<T>(global: *const u8, len: usize, threads: u32, copy: impl Fn(usize, usize)) {
    let size = size_of::<T>();
    let ends = Ends::new(global, size, len, 16 / size);
    let mut vector = thread::rank() as u32;
    while vector < ends.vectors as u32 {
        copy(ends.head * size + vector as usize * 16, 16);
        vector += threads;
        sys::keep_rolled();
    }
    let position = ends.position(thread::rank());
    if position < len {
        copy(position * size, size);
    }
}

impl<I: Real, O: Real<Wide = I::Wide>, H: Hold, const K: usize> Lines<'_, I, O, H, K> {
    /// Where operand `index` is staged, misaligned as it is at `global`.
    #[inline(always)]
    fn stage(&self, index: usize, global: *const u8) -> *mut u8 {
        self.shared.wrapping_add(index * self.raw.layout.staged_bytes as usize + global.addr() % 16)
    }

    #[inline(always)]
    pub(super) fn map_staged<S: Summary, F: Fn([I::Wide; K], usize) -> I::Wide + Copy>(
        self,
        element: impl Fn([I::Wide; K]) -> S + Copy,
        line: impl Fn(S) -> F,
    ) {
        let layout = &self.raw.layout;
        let (len, inner) = (layout.shape.len as u32, layout.shape.inner as u32);
        let first_slab = block::rank() * layout.slabs as usize;
        let slabs = (layout.shape.outer - first_slab).min(layout.slabs as usize) as u32;
        let (first, elements) =
            (first_slab * (len * inner) as usize, (slabs * len * inner) as usize);

        self.start();
        let mut staged_inputs = self.raw.inputs;
        for index in 0..K {
            let global = self.raw.inputs[index].wrapping_add(first * size_of::<I>());
            let staged = self.stage(index, global);
            for_pieces::<I>(global, elements, layout.block, |offset, bytes| {
                // SAFETY: the module's note; and the layout has room for the block's slabs.
                unsafe { sys::copy_async(staged.wrapping_add(offset), global.add(offset), bytes) };
            });
            staged_inputs[index] = staged;
        }
        let output = self.raw.output.wrapping_add(first * size_of::<O>());
        let staged_output = self.stage(K, output);
        sys::wait_for_copies();
        block::sync();

        let (seat, lines) = (Seat::new(layout, true), slabs * inner);
        // Every lane takes every turn, for the sake of the shuffles.
        let mut turn = 0;
        while turn < lines {
            sys::keep_rolled();
            let index = turn + seat.team;
            let slab = if inner > 1 { index / inner } else { index };
            let run = Run {
                first: (index + (slab * (len - 1) + seat.depth) * inner) as usize,
                step: (layout.along * inner) as usize,
                apart: layout.along,
                left: if index < lines { len as i32 - seat.depth as i32 } else { 0 },
                lines: 1,
            };
            // SAFETY: one line of the staged slabs.
            let chunk = unsafe { Chunk::<I, O, H, K>::load(Space::Shared, staged_inputs, run) };
            let formula =
                line(seat.merge_lanes(layout.team_lanes, S::of(&chunk.parts(0, element))));
            let formula = |_, inputs, position| formula(inputs, position);
            // SAFETY: the same line of the staged output.
            unsafe {
                chunk.store((Space::Shared, staged_output, run), seat.depth as usize, formula)
            };
            turn += layout.teams;
        }
        block::sync();

        for_pieces::<O>(output, elements, layout.block, |offset, bytes| {
            // SAFETY: the module's note; and the block has written all of its staged output.
            unsafe {
                let packet =
                    sys::load_if(true, Space::Shared, staged_output.wrapping_add(offset), bytes);
                sys::store_if(true, Space::Global, output.add(offset), bytes, packet);
            }
        });
    }
}
