//! Each split gives every element to exactly one thread, on any grid.

use onstream::{Buffer, ErrorKind, Grid, Result};
use onstream_tests::{assert_error, setup};

mod gpu {
    use onstream::simt::prelude::*;

    /// Added to each element by its owner, so that a second owner or a wrong place shows.
    pub fn mark(row: usize, column: usize) -> u32 {
        (1000 * row + column + 1) as u32
    }

    macro_rules! mark_rows {
        ($y:ident) => {
            for (row, y) in $y.rows() {
                y.per_thread().for_each(|(column, y)| *y += mark(row, column));
            }
        };
    }

    macro_rules! mark_tiles {
        ($y:ident) => {
            for tile in $y.tiles() {
                let (top, left) = tile.origin();
                match top % 2 {
                    0 => tile
                        .per_thread()
                        .for_each(|((row, column), y)| *y += mark(top + row, left + column)),
                    _ => tile.for_each(|(row, column), y| *y += mark(top + row, left + column)),
                }
            }
        };
    }

    #[kernel(grid = 3)]
    pub fn rows(
        a: Disjoint<u32, Rows<PerThread>>,
        b: Disjoint<u32, Rows<PerWarp>>,
        c: Disjoint<u32, Rows>,
    ) {
        mark_rows!(a);
        mark_rows!(b);
        mark_rows!(c);
    }

    #[kernel(grid = 3)]
    pub fn tiles(
        a: Disjoint<u32, Tiles<3, 2, PerThread>>,
        b: Disjoint<u32, Tiles<5, 9, PerWarp>>,
        c: Disjoint<u32, Tiles<7, 16>>,
    ) {
        mark_tiles!(a);
        mark_tiles!(b);
        mark_tiles!(c);
    }

    #[kernel(grid = 3, block = 6)]
    pub fn patches(y: Disjoint<u32, Tiles<4, 12, Patches<2, 4>>>) {
        for tile in y.tiles() {
            let (corner, mut patch) = (tile.origin(), tile.patch());
            let (top, left) = (corner.0 + patch.origin().0, corner.1 + patch.origin().1);
            for (row, column) in (0..15).map(|index| (index / 5, index % 5)) {
                patch
                    .get_mut(row, column)
                    .into_iter()
                    .for_each(|y| *y += mark(top + row, left + column));
            }
        }
    }

    #[kernel(grid = 3)]
    pub fn elements(x: &[u32], a: Disjoint<u32>, b: Disjoint<u32, Vectors<4>>) {
        a.per_thread().for_each(|(index, a)| *a += x[index]);
        let ((x, x_tail), (b, b_tail)) = (x.vectors::<4>(), b.vectors());
        b.per_thread().for_each(|(index, b)| *b = Vector::from_fn(|lane| b[lane] + x[index][lane]));
        b_tail.per_thread().for_each(|(index, b)| *b += x_tail[index]);
    }

    #[kernel(block = (4, 2, 3))]
    pub fn positions(y: Scatter<[u32; 3]>) {
        let Dim { x, y: down, z } = thread::global_index();
        y[(z * 4 + down) * 12 + x]
            .set([block::rank(), thread::rank(), grid::threads()].map(|it| it as u32));
    }
}

fn random_grid(random: &mut fastrand::Rng) -> (Grid<3>, [usize; 3]) {
    (
        Grid::blocks([(); 3].map(|()| random.usize(1..4))),
        [random.usize(1..40), random.usize(1..4), random.usize(1..3)],
    )
}

#[test]
fn rows_tiles_and_patches_have_one_owner_on_any_grid() -> Result<()> {
    let _fixture = setup()?;
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..40 {
        let ((grid, block), height, width) =
            (random_grid(&mut random), random.usize(1..50), random.usize(1..70));
        // Three outputs side by side, and a column that nobody may touch.
        let mut all = Buffer::<u32>::zeros(height * (3 * width + 1))?;
        let (mut a, rest) = all.rows_mut(3 * width + 1)?.split_columns_at(width)?;
        let (mut b, rest) = rest.split_columns_at(width)?;
        let mut c = rest.columns(..width)?;
        gpu::rows(grid.block(block), a.reborrow(), b.reborrow(), c.reborrow())?;
        gpu::tiles(grid.block(block), a.reborrow(), b, c)?;
        gpu::patches(grid, a)?;
        for (index, value) in all.to_vec()?.into_iter().enumerate() {
            let (row, column) = (index / (3 * width + 1), index % (3 * width + 1));
            assert_eq!(
                value,
                [3, 2, 2, 0][column / width] * gpu::mark(row, column % width),
                "{grid:?} {block:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn elements_and_vectors_have_one_owner_on_any_grid() -> Result<()> {
    let _fixture = setup()?;
    let mut random = fastrand::Rng::with_seed(5);
    for len in (0..9).chain([1001, 4098]) {
        let (x, (grid, block)): (Vec<u32>, _) = ((1..=len).collect(), random_grid(&mut random));
        let (mut a, mut b) = (Buffer::zeros(x.len())?, Buffer::zeros(x.len())?);
        gpu::elements(grid.block(block), &Buffer::from_slice(&x)?, &mut a, &mut b)?;
        assert_eq!([a.to_vec()?, b.to_vec()?], [x.clone(), x]);
    }
    let (x, mut a, mut b) = (Buffer::zeros(9)?, Buffer::zeros(8)?, Buffer::zeros(9)?);
    let shifted = gpu::elements(Grid::blocks((1, 1, 1)), &x, &mut a, &mut b.slice_mut(1..)?);
    assert_error(shifted, ErrorKind::InvalidArgument, &["multiple of 16 bytes"]);
    gpu::elements(Grid::blocks((1, 1, 1)), &x.slice(1..)?, &mut a, &mut b)?;
    assert_error(a.to_vec(), ErrorKind::Fault, &["multiple of the vector's size", "outputs.rs"]);
    Ok(())
}

#[test]
fn positions_in_three_dimensions_and_a_checked_scatter() -> Result<()> {
    let _fixture = setup()?;
    let mut y = Buffer::zeros(12 * 4 * 6)?;
    gpu::positions(Grid::covering((12, 4, 6)), &mut y)?;
    let at = |x: usize, y: usize, z: usize| (z * 4 + y) * 12 + x;
    assert_eq!(y.to_vec()?[at(9, 3, 4)], [2 + 3 + 6, 1 + 4 + 8, 288]);
    gpu::positions(Grid::covering((12, 4, 7)), &mut y)?;
    assert_error(y.to_vec(), ErrorKind::Fault, &["index out of bounds: the len is 288"]);
    Ok(())
}
