//! The sum of a buffer: vector loads, a block reduction, and one atomic add for each block.

use onstream::{Buffer, Device, Grid};
use onstream_examples::random;

pub(crate) mod gpu {
    use onstream::simt::prelude::*;

    #[kernel(block = 256)]
    pub fn sum(x: &[f32], scratch: Shared<[f32; 32]>, total: Atomics<f32>) {
        let (vectors, tail) = x.vectors::<4>();
        let mut own = 0.0;
        for i in grid::stride(vectors.len()) {
            let [a, b, c, d] = *vectors[i];
            own += (a + b) + (c + d);
        }
        if let Some(last) = tail.get(thread::global_rank()) {
            own += last;
        }

        let of_block = block::reduce(own, |a, b| a + b, &scratch);
        if thread::rank() == 0 {
            total[0].fetch_add(of_block, Ordering::Relaxed);
        }
    }
}

fn main() -> onstream::Result<()> {
    let device = Device::auto()?;
    let _guard = device.stream()?.enter();
    // Whole numbers, so that the sum is exact in any order.
    let x: Vec<f32> = random::<f32>(1, 100_003, 50.0).iter().map(|x| x.round()).collect();
    let mut total = Buffer::zeros(1)?;
    gpu::sum(
        Grid::blocks(8 * device.properties().multiprocessors),
        &Buffer::from_slice(&x)?,
        &mut total,
    )?;
    assert_eq!(total.to_vec()?, [x.iter().sum()]);
    Ok(())
}
