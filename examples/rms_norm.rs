//! `residual += x; y = residual / rms(residual) * weight` in `bf16`, with a block for each row.

use onstream::{Buffer, Device, Grid, bf16};
use onstream_examples::reference::Exact;
use onstream_examples::{assert_close, random};

pub(crate) mod gpu {
    use onstream::simt::prelude::*;

    pub type Eight = Vector<bf16, 8>;

    #[kernel(block = 256)]
    pub fn add_rms_norm(
        x: Matrix<Eight>,
        weight: &[Eight],
        epsilon: f32,
        scratch: Shared<[f32; 32]>,
        kept: Shared<[Eight]>,
        residual: Disjoint<Eight, Rows>,
        y: Disjoint<Eight, Rows>,
    ) {
        for ((row, residual), (_, y)) in residual.rows().zip(y.rows()) {
            let (x, mut squares) = (&x[row], 0.0);
            for (column, residual) in residual.per_thread() {
                let (old, x) = (residual.widen(), x[column].widen());
                let sum = Eight::narrow(core::array::from_fn(|lane| old[lane] + x[lane]));
                squares = sum
                    .widen()
                    .iter()
                    .fold(squares, |squares, value| value.mul_add(*value, squares));
                *residual = sum;
                kept[column].set(sum);
            }
            let mean = block::reduce(squares, |a, b| a + b, &scratch) / (8 * x.len()) as f32;
            let scale = (mean + epsilon).fast_rsqrt();
            for (column, y) in y.per_thread() {
                let (sum, weight) = (kept[column].get().widen(), weight[column].widen());
                *y = Eight::narrow(core::array::from_fn(|lane| sum[lane] * scale * weight[lane]));
            }
        }
    }
}

fn main() -> onstream::Result<()> {
    let _guard = Device::auto()?.stream()?.enter();
    let (rows, width, epsilon) = (12, 2560, 1e-5);
    let [x, old] = [1, 2].map(|seed| random::<bf16>(seed, rows * width, 2.0));
    let weight = random::<bf16>(3, width, 1.0);

    let (input, weights) = (Buffer::from_slice(&x)?, Buffer::from_slice(&weight)?);
    let (mut residual, mut y) =
        (Buffer::from_slice(&old)?, Buffer::<bf16>::for_overwrite(x.len())?);
    gpu::add_rms_norm(
        Grid::blocks(rows),
        input.cast()?.rows(width / 8)?,
        &weights.cast()?,
        epsilon,
        width / 8,
        residual.cast_mut()?.rows_mut(width / 8)?,
        y.cast_mut()?.rows_mut(width / 8)?,
    )?;

    let sums: Vec<bf16> = x.iter().zip(old).map(|(&x, old)| x + old).collect();
    let normalised = sums.chunks(width).flat_map(|row| {
        let mean = row.iter().map(|value| value.exact().powi(2)).sum::<f64>() / width as f64;
        row.iter().zip(&weight).map(move |(value, weight)| {
            value.exact() * weight.exact() / (mean + f64::from(epsilon)).sqrt()
        })
    });
    assert_eq!(residual.to_vec()?, sums);
    assert_close(&y.to_vec()?, &normalised.collect::<Vec<_>>(), <bf16 as Exact>::EPSILON / 2.0);
    Ok(())
}
