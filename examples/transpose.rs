//! A transpose through shared memory, so that both the loads and the stores are coalesced.

use onstream::{Buffer, Device, Grid};
use onstream_examples::random;

pub(crate) mod gpu {
    use onstream::simt::prelude::*;

    /// The extra column puts the elements of a column in different banks.
    #[kernel(block = (32, 8))]
    pub fn transpose(
        x: Matrix<f32>,
        staged: Shared<[[f32; 33]; 32]>,
        y: Disjoint<f32, Tiles<32, 32>>,
    ) {
        let Dim { x: lane, y: first, .. } = thread::index();
        for tile in y.tiles() {
            let (top, left) = tile.origin();
            for turn in 0..4 {
                let row = first + 8 * turn;
                staged[row][lane].set(x.get(left + row, top + lane).unwrap_or(0.0));
            }
            block::sync();
            tile.for_each(|(row, column), y| *y = staged[column][row].get());
            block::sync();
        }
    }
}

fn main() -> onstream::Result<()> {
    let _guard = Device::auto()?.stream()?.enter();
    let (height, width) = (150, 201);
    let x = random::<f32>(1, height * width, 1.0);
    let (input, mut y) = (Buffer::from_slice(&x)?, Buffer::for_overwrite(x.len())?);
    let grid = Grid::blocks((height.div_ceil(32), width.div_ceil(32)));
    gpu::transpose(grid, input.rows(width)?, y.rows_mut(height)?)?;
    assert_eq!(
        y.to_vec()?,
        (0..x.len()).map(|at| x[at % height * width + at / height]).collect::<Vec<_>>()
    );
    Ok(())
}
