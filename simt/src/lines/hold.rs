//! The ways in which a thread can hold its share of a line.

use core::marker::PhantomData;
use core::ops::IndexMut;

use super::Sizes;
use super::layout::{SUMMARY_BYTES, WARP_SOURCES};

/// How a thread reaches its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// See [`Along`].
    Along,
    /// See [`Ragged`].
    Ragged,
    /// See [`Across`].
    Across,
    /// See [`Folded`].
    Folded,
    /// See [`Single`].
    Single,
    /// See [`Apart`].
    Apart,
    /// See [`Staged`].
    Staged,
}

/// A [`Hold`] as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    /// How a thread reaches its elements.
    pub access: Access,
    /// How many loads of each input a thread holds in registers: from 1 to 16.
    pub loads: usize,
    /// See [`Long`].
    pub long: bool,
}

impl Form {
    pub(super) const MAX_LOADS: usize = 16;
    pub(super) const MAX_SIDE_BY_SIDE: usize = 4;

    /// How many elements one load or store moves.
    pub const fn lanes(self, sizes: Sizes) -> usize {
        let most = 16 / if sizes.input > sizes.output { sizes.input } else { sizes.output };
        match self.access {
            Access::Across | Access::Folded if most > Self::MAX_SIDE_BY_SIDE => {
                Self::MAX_SIDE_BY_SIDE
            }
            Access::Along | Access::Ragged | Access::Across | Access::Folded => most,
            Access::Single | Access::Apart | Access::Staged => 1,
        }
    }

    /// How many lines one thread works on at once.
    pub const fn side_by_side(self, sizes: Sizes) -> usize {
        match self.access {
            Access::Across | Access::Folded | Access::Apart => {
                Self { access: Access::Across, ..self }.lanes(sizes)
            }
            _ => 1,
        }
    }

    /// How many lines a team of `across` columns works on, of a slab that has `inner`.
    pub const fn lines_in_tile(self, sizes: Sizes, across: usize, inner: usize) -> usize {
        if self.is_flat() { inner } else { across * self.side_by_side(sizes) }
    }

    /// What a team's threads along a line must be a multiple of. For a folded hold, that is the
    /// fewest vectors that cover whole rows of `inner` elements.
    pub const fn period(self, sizes: Sizes, inner: usize) -> usize {
        match self.access {
            Access::Folded => inner >> (inner | self.lanes(sizes)).trailing_zeros(),
            _ => 1,
        }
    }

    /// The shared memory in which a block's `team` of threads merges the summaries of `lines`, with
    /// `peers` blocks of a cluster, itself included.
    pub const fn exchange_bytes(
        self,
        sizes: Sizes,
        lines: usize,
        team: usize,
        peers: usize,
    ) -> usize {
        // Each table has one more source, for what it merges to.
        let entries = match self.access {
            Access::Folded => (1 + peers) * lines + (team + 2) * self.lanes(sizes) + 2,
            Access::Along | Access::Ragged if peers > 0 => team.div_ceil(32) + peers + WARP_SOURCES,
            _ if peers > 0 => (team.div_ceil(32) + peers + 2) * lines,
            _ => (team.div_ceil(32) + 1) * lines,
        };
        entries * SUMMARY_BYTES
    }

    /// Whether vectors lie along the line, which must then be a row.
    pub const fn is_along(self) -> bool {
        matches!(self.access, Access::Along | Access::Ragged)
    }

    /// Whether a team takes a whole slab, as vectors in the order of memory.
    pub const fn is_flat(self) -> bool {
        matches!(self.access, Access::Along | Access::Ragged | Access::Folded)
    }

    /// Whether a slab may start and end inside a vector, so that its ends are loaded singly.
    pub const fn has_ends(self) -> bool {
        matches!(self.access, Access::Ragged | Access::Folded)
    }
}

/// A way to hold a line, fixed at compile time so that the line stays in registers.
pub trait Hold: Registers + 'static {
    /// The same, as a value.
    const FORM: Form;
}

/// An array with an entry for each load. It cannot be named from outside, which seals [`Hold`].
pub trait Registers {
    type Each<T: Copy>: Copy + IndexMut<usize, Output = T>;

    fn each<T: Copy>(value: T) -> Self::Each<T>;
}

macro_rules! holds {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        pub struct $name<const N: usize>;

        impl<const N: usize> Hold for $name<N> {
            const FORM: Form = Form { access: Access::$name, loads: N, long: false };
        }

        impl<const N: usize> Registers for $name<N> {
            type Each<T: Copy> = [T; N];

            #[inline(always)]
            fn each<T: Copy>(value: T) -> [T; N] {
                [value; N]
            }
        }
    )*};
}
holds! {
    /// `N` vectors of a row that is aligned to them and a whole number of them long.
    Along;
    /// `N` aligned vectors of a row of any length, and one of the elements at its two ends. All
    /// operands must be misaligned by the same number of elements.
    Ragged;
    /// `N` vectors that each cross neighbouring lines, for an axis that is not the last.
    Across;
    /// `N` aligned vectors of a slab that is read as one [`Ragged`] row, for long lines on a narrow
    /// inner axis of any size. It must be [`Long`]. A formula that uses its position pays a division.
    Folded;
    /// `N` single elements: any shape, at any alignment.
    Single;
    /// `N` single elements from each of up to four lines that are 32 apart: for short lines on an
    /// inner axis, at any alignment.
    Apart;
    /// `N` single elements from shared memory, to which the block copies whole slabs as vectors:
    /// for short lines of any shape and alignment.
    Staged;
}

/// `H` for lines of any length. A thread takes its share in rounds, some of which wait in shared
/// memory while the rest are read twice, and a line may be spread over several blocks.
pub struct Long<H>(PhantomData<H>);

impl<H: Hold> Hold for Long<H> {
    const FORM: Form = Form { long: true, ..H::FORM };
}

impl<H: Hold> Registers for Long<H> {
    type Each<T: Copy> = H::Each<T>;

    #[inline(always)]
    fn each<T: Copy>(value: T) -> H::Each<T> {
        H::each(value)
    }
}
