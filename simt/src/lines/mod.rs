//! Normalising the lines of a tensor: loading, reducing and storing them at the memory limit.
//!
//! A *line* is the elements along one axis: a row, if the axis is the last. Softmax, layer norm and
//! their gradients all summarise each line, then map each element with that summary. A kernel
//! states those two steps to [`Lines::map`], and the same text serves every way to [`Hold`] a line.
//!
//! # Note: who owns an element
//! A *team* of threads works on a *tile* of neighbouring lines. [`Layout::new`] checks a tiling
//! against the shape, the runtime launches exactly the grid that the layout asks for, and the
//! element types and the hold are part of the parameter's type. So every thread divides the
//! operands the same way, in bounds, and writes only what it alone has read, which also makes it
//! safe for an input to be the output.
#![expect(clippy::needless_range_loop, reason = "LLVM unrolls ranges, and not always iterators")]

mod chunk;
mod direct;
mod folded;
mod hold;
mod layout;
mod share;
mod staged;
mod summary;
mod table;
mod team;

use core::marker::PhantomData;

pub use hold::{Access, Across, Along, Apart, Folded, Form, Hold, Long, Ragged, Single, Staged};
pub use layout::{Layout, Pass, Shape, Sizes, Tiling};
pub use summary::{Parts, Summary};

use crate::parameter::{Rules, Scope};
use crate::{Parameter, Real, sys};

/// `K` inputs of `I` and an output of `O`, all of one shape, as a kernel parameter.
///
/// The host passes `onstream::LineOperands`.
pub struct Lines<'a, I, O, H, const K: usize> {
    raw: RawLines<K>,
    shared: *mut u8,
    scope: &'a Scope,
    types: PhantomData<(&'a [I], &'a mut [O], H)>,
}

#[doc(hidden)]
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RawLines<const K: usize> {
    pub inputs: [*const u8; K],
    pub output: *mut u8,
    /// Where the passes of a split line leave their summaries.
    pub workspace: *mut u8,
    pub layout: Layout,
    /// Whether the next kernel may start at once, for a hold that is not long.
    pub releases: u32,
}

// SAFETY: see the note above.
unsafe impl<I: Real, O: Real, H: Hold, const K: usize> Parameter for Lines<'_, I, O, H, K> {
    type Raw = RawLines<K>;
    type Bound<'a> = Lines<'a, I, O, H, K>;
    const CLUSTER_USE: u32 = if H::FORM.long { Rules::ONE_EXCHANGE } else { 0 };

    #[inline(always)]
    unsafe fn bind(raw: RawLines<K>, scope: &Scope) -> Self::Bound<'_> {
        scope.owes_wait.set(true);
        Lines {
            raw,
            shared: scope.take_shared(raw.layout.shared_bytes()),
            scope,
            types: PhantomData,
        }
    }
}

impl<I: Real, O: Real<Wide = I::Wide>, H: Hold, const K: usize> Lines<'_, I, O, H, K> {
    /// Elements in one load or store.
    const LANES: usize = H::FORM.lanes(Sizes::of::<I, O>(K));
    /// Lines that one thread works on at once.
    const SIDE_BY_SIDE: usize = H::FORM.side_by_side(Sizes::of::<I, O>(K));
    const FOLDED: bool = matches!(H::FORM.access, Access::Folded);

    /// Waits for the stream's previous kernel, which the entry may have left to this: what comes
    /// before costs no time, and the second pass of a split can load while the first still runs.
    /// Then lets the next kernel take its places, which it holds only briefly.
    #[inline(always)]
    fn start(&self) {
        sys::await_previous_kernel();
        if H::FORM.long || self.raw.releases != 0 {
            sys::release_next_kernel();
        }
    }

    /// How many elements a line has.
    #[inline(always)]
    pub fn line_len(&self) -> usize {
        self.raw.layout.shape.len
    }

    /// Summarises each line, and writes each output element from the inputs at its place.
    ///
    /// `element` gives the summary of one element. `line` takes that of a whole line and returns
    /// the line's formula, which gets the inputs and the element's position in the line. Every
    /// thread must make this call. Sums are grouped the same way in every run.
    #[inline(always)]
    pub fn map<S: Summary, F: Fn([I::Wide; K], usize) -> I::Wide + Copy>(
        self,
        element: impl Fn([I::Wide; K]) -> S + Copy,
        line: impl Fn(S) -> F + Copy,
    ) {
        const {
            assert!(
                matches!(size_of::<S>(), 1..=layout::SUMMARY_BYTES),
                "a summary has 1 to 16 bytes"
            )
        };
        self.scope.owes_wait.set(false);
        if const { matches!(H::FORM.access, Access::Staged) } {
            self.map_staged(element, line);
        } else {
            self.scope.exchanged.set(self.scope.exchanged.get() || H::FORM.long);
            self.map_direct(element, line);
        }
    }
}

/// How a run of elements falls on aligned vectors: a head, whole vectors, and a tail.
#[derive(Clone, Copy)]
struct Ends {
    head: usize,
    vectors: usize,
    lanes: usize,
}

impl Ends {
    /// For `len` elements of `size` bytes from `address`, in vectors of `lanes`.
    #[inline(always)]
    fn new(address: *const u8, size: usize, len: usize, lanes: usize) -> Self {
        let head = ((address.addr() / size).wrapping_neg() % lanes).min(len);
        Self { head, vectors: (len - head) / lanes, lanes }
    }

    /// The position of element `index` of the head and tail together; past the run if there is none.
    #[inline(always)]
    fn position(self, index: usize) -> usize {
        if index < self.head { index } else { index + self.vectors * self.lanes }
    }
}
