//! `c = a * b`, with a 64 x 64 tile for each block and a 4 x 4 patch in each thread's registers.

use onstream::{Buffer, Device, Grid};
use onstream_examples::{assert_close, random};

pub(crate) mod gpu {
    use onstream::simt::prelude::*;

    /// A slice of `a`, transposed, or of `b`: 16 steps of the sum by 64 places, padded for the banks.
    type Slice = [[f32; 68]; 16];

    #[kernel(block = 256, grid = 2)]
    pub fn matmul(
        a: Matrix<f32>,
        b: Matrix<f32>,
        a_slice: Shared<Slice>,
        b_slice: Shared<Slice>,
        c: Disjoint<f32, Tiles<64, 64, Patches<4, 4>>>,
    ) {
        for tile in c.tiles() {
            let ((top, left), mut patch) = (tile.origin(), tile.patch());
            let ((row, column), mut sums) = (patch.origin(), [[0.0_f32; 4]; 4]);
            for start in (0..a.width()).step_by(16) {
                for turn in 0..4 {
                    let i = thread::rank() + 256 * turn;
                    a_slice[i % 16][i / 16].set(a.get(top + i / 16, start + i % 16).unwrap_or(0.0));
                    b_slice[i / 64][i % 64]
                        .set(b.get(start + i / 64, left + i % 64).unwrap_or(0.0));
                }
                block::sync();
                for k in 0..16 {
                    let a: [f32; 4] = core::array::from_fn(|i| a_slice[k][row + i].get());
                    let b: [f32; 4] = core::array::from_fn(|j| b_slice[k][column + j].get());
                    unroll!(for at in 0..16 {
                        let (i, j) = (at / 4, at % 4);
                        sums[i][j] = a[i].mul_add(b[j], sums[i][j]);
                    });
                }
                block::sync();
            }
            unroll!(for at in 0..16 {
                if let Some(c) = patch.get_mut(at / 4, at % 4) {
                    *c = sums[at / 4][at % 4];
                }
            });
        }
    }
}

fn main() -> onstream::Result<()> {
    let _guard = Device::auto()?.stream()?.enter();
    let (m, k, n) = (100, 75, 130);
    let (a, b) = (random::<f32>(1, m * k, 1.0), random::<f32>(2, k * n, 1.0));
    let (left, right, mut c) =
        (Buffer::from_slice(&a)?, Buffer::from_slice(&b)?, Buffer::for_overwrite(m * n)?);
    gpu::matmul(
        Grid::blocks((n.div_ceil(64), m.div_ceil(64))),
        left.rows(k)?,
        right.rows(n)?,
        c.rows_mut(n)?,
    )?;

    let dot = |at: usize| {
        (0..k).map(|step| f64::from(a[at / n * k + step]) * f64::from(b[step * n + at % n])).sum()
    };
    assert_close(&c.to_vec()?, &(0..m * n).map(dot).collect::<Vec<_>>(), 1e-6);
    Ok(())
}
