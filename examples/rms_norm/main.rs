//! Runs a fused residual add and RMS norm, and checks it against the formula.

use onstream::{Buffer, Device, Grid, bf16};
use onstream_examples::reference::Exact;
use onstream_examples::{assert_close, random};

mod gpu;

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
