//! A histogram of bytes: each block counts in shared memory, then adds its counts to the result.

use onstream::{Buffer, Device, Grid};

pub(crate) mod gpu {
    use onstream::simt::prelude::*;

    #[kernel(block = 256)]
    pub fn histogram(x: &[u8], local: Shared<[u32; 256]>, counts: Atomics<u32>) {
        let bin = thread::rank();
        local[bin].set(0);
        block::sync();

        let (vectors, tail) = x.vectors::<16>();
        for i in grid::stride(vectors.len()) {
            let bytes = vectors[i];
            for &byte in bytes.iter() {
                local[byte.into()].fetch_add(1);
            }
        }
        if let Some(&byte) = tail.get(thread::global_rank()) {
            local[byte.into()].fetch_add(1);
        }
        block::sync();
        counts[bin].fetch_add(local[bin].get(), Ordering::Relaxed);
    }
}

fn main() -> onstream::Result<()> {
    let device = Device::auto()?;
    let _guard = device.stream()?.enter();
    let (mut x, mut expected) = (vec![0; 100_003], [0; 256]);
    fastrand::Rng::with_seed(1).fill(&mut x);
    x.iter().for_each(|&byte| expected[usize::from(byte)] += 1);

    let mut counts = Buffer::zeros(256)?;
    gpu::histogram(
        Grid::blocks(4 * device.properties().multiprocessors),
        &Buffer::from_slice(&x)?,
        &mut counts,
    )?;
    assert_eq!(counts.to_vec()?, expected);
    Ok(())
}
