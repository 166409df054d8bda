//! Outputs split by tile.

use core::marker::PhantomData;

use super::{Disjoint, Owner, PerBlock, Split, among_members};
use crate::matrix::RawMatrix;
use crate::{block, grid, thread};

/// Tiles of `R` rows and `C` columns, cut short at the edges. The host passes
/// `buffer.rows_mut(width)?`.
///
/// With `O` as [`PerBlock`] or [`Patches`], tile column `x` and tile row `y` belong to the block
/// whose `x` and `y` equal them modulo the grid's size: launch one block a tile. With
/// [`PerWarp`](super::PerWarp) or [`PerThread`](super::PerThread), tiles are dealt in row order.
pub struct Tiles<const R: usize, const C: usize, O = PerBlock>(PhantomData<O>);

/// A block's tile, of which each thread owns one patch of `R` rows and `C` columns, in row order.
pub struct Patches<const R: usize, const C: usize>;

impl<T: Copy, const R: usize, const C: usize, O: 'static> Split<T> for Tiles<R, C, O> {
    type Raw = RawMatrix<T>;

    #[inline(always)]
    fn first(raw: &mut RawMatrix<T>) -> &mut *mut T {
        &mut raw.first
    }
}

mod dealing {
    /// Gives each tile to one group.
    pub trait Deal: 'static {
        /// `tile(row, column)` for each tile of this thread's group.
        fn deal<T>(
            down: usize,
            across: usize,
            tile: impl Fn(usize, usize) -> T,
        ) -> impl Iterator<Item = T>;
    }
}
use dealing::Deal;

impl Deal for PerBlock {
    /// Follows the grid's own shape, which needs no division.
    #[inline(always)]
    fn deal<T>(
        down: usize,
        across: usize,
        tile: impl Fn(usize, usize) -> T,
    ) -> impl Iterator<Item = T> {
        let (block, grid) = (block::index(), grid::dim());
        let mut row = if block.x < across { block.z * grid.y + block.y } else { down };
        let mut column = block.x;
        core::iter::from_fn(move || {
            // Made even past the end: an undefined one keeps `ptxas` from seeing that threads agree.
            let mut tile = Some(tile(row, column));
            if row >= down {
                tile = None;
            }
            column += grid.x;
            if column >= across {
                (row, column) = (row + grid.y * grid.z, block.x);
            }
            tile
        })
    }
}

impl<const R: usize, const C: usize> Deal for Patches<R, C> {
    #[inline(always)]
    fn deal<T>(
        down: usize,
        across: usize,
        tile: impl Fn(usize, usize) -> T,
    ) -> impl Iterator<Item = T> {
        PerBlock::deal(down, across, tile)
    }
}

macro_rules! deal_in_row_order {
    ($($owner:ty),*) => {$(
        impl Deal for $owner {
            #[inline(always)]
            fn deal<T>(down: usize, across: usize, tile: impl Fn(usize, usize) -> T) -> impl Iterator<Item = T> {
                Self::among_groups(down * across).map(move |at| tile(at / across, at % across))
            }
        }
    )*};
}
deal_in_row_order!(super::PerWarp, super::PerThread);

impl<'a, T: Copy, const R: usize, const C: usize, O: Deal> Disjoint<'a, T, Tiles<R, C, O>> {
    /// How many rows the whole output has.
    #[inline(always)]
    pub fn height(&self) -> usize {
        self.raw.height
    }

    /// How many columns the whole output has.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.raw.width
    }

    /// The tiles of this thread's group. All threads of a group get the same tiles, so the loop
    /// may hold the group's barriers.
    #[inline(always)]
    pub fn tiles(self) -> impl Iterator<Item = Tile<'a, T, R, C, O>> {
        let raw = self.raw;
        O::deal(raw.height.div_ceil(R), raw.width.div_ceil(C), move |down, across| Tile {
            raw,
            origin: (down * R, across * C),
            share: PhantomData,
        })
    }
}

/// A group's tile of a [`Disjoint`] output.
pub struct Tile<'a, T, const R: usize, const C: usize, O> {
    raw: RawMatrix<T>,
    origin: (usize, usize),
    share: PhantomData<(&'a mut [T], O)>,
}

impl<T, const R: usize, const C: usize, O> Tile<'_, T, R, C, O> {
    /// The row and column of the tile's first element in the whole output.
    #[inline(always)]
    pub fn origin(&self) -> (usize, usize) {
        self.origin
    }

    /// The element at a row and column of the tile, unless it is past the output's edge.
    #[inline(always)]
    fn element(&self, row: usize, column: usize) -> Option<*mut T> {
        let (row, column) = (self.origin.0 + row, self.origin.1 + column);
        (row < self.raw.height && column < self.raw.width).then(|| self.raw.at(row, column))
    }
}

impl<'a, T, const R: usize, const C: usize, O: Owner> Tile<'a, T, R, C, O> {
    /// This thread's elements, each with its row and column in the tile. They are dealt in row
    /// order; those past the output's edge are left out.
    #[inline(always)]
    pub fn per_thread(self) -> impl Iterator<Item = ((usize, usize), &'a mut T)> {
        among_members::<O>(R * C).filter_map(move |index| {
            let (row, column) = (index / C, index % C);
            // SAFETY: the tile is this group's alone, its members' strides are disjoint, and the
            // handle is consumed.
            Some(((row, column), unsafe { &mut *self.element(row, column)? }))
        })
    }

    /// Calls `visit` for what [`per_thread`](Self::per_thread) yields, in a loop that is unrolled
    /// when the block size is fixed.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut((usize, usize), &'a mut T)) {
        let (member, members) = O::member();
        for turn in 0..(R * C).div_ceil(members) {
            let index = turn * members + member;
            let (row, column) = (index / C, index % C);
            if let Some(element) = self.element(row, column).filter(|_| index < R * C) {
                // SAFETY: as in `per_thread`.
                visit((row, column), unsafe { &mut *element });
            }
        }
    }
}

impl<'a, T, const R: usize, const C: usize, const PR: usize, const PC: usize>
    Tile<'a, T, R, C, Patches<PR, PC>>
{
    /// This thread's patch.
    ///
    /// # Panics
    /// Unless the block has one thread for each patch of the tile.
    #[inline(always)]
    #[track_caller]
    pub fn patch(self) -> Patch<'a, T, PR, PC> {
        const { assert!(R.is_multiple_of(PR) && C.is_multiple_of(PC), "patches must fill a tile") };
        assert!(block::threads() == R / PR * (C / PC), "the block needs one thread for each patch");
        let within = (thread::rank() / (C / PC) * PR, thread::rank() % (C / PC) * PC);
        let origin = (self.origin.0 + within.0, self.origin.1 + within.1);
        Patch { tile: Tile { raw: self.raw, origin, share: PhantomData }, within }
    }
}

/// One thread's patch of a tile.
pub struct Patch<'a, T, const R: usize, const C: usize> {
    tile: Tile<'a, T, R, C, ()>,
    within: (usize, usize),
}

impl<T, const R: usize, const C: usize> Patch<'_, T, R, C> {
    /// The row and column of the patch's first element in its tile.
    #[inline(always)]
    pub fn origin(&self) -> (usize, usize) {
        self.within
    }

    /// The element at a row and column of the patch, unless it is outside the patch or the output.
    #[inline(always)]
    pub fn get_mut(&mut self, row: usize, column: usize) -> Option<&mut T> {
        let element = self.tile.element(row % R, column % C).filter(|_| row < R && column < C)?;
        // SAFETY: in bounds, and the patch is this thread's alone.
        Some(unsafe { &mut *element })
    }
}
