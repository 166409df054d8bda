//! `y += a * x`, with the upload on one stream and the kernel on another.

use onstream::{Buffer, Device, Grid};

pub(crate) mod gpu {
    use onstream::simt::prelude::*;

    #[kernel(block = 256)]
    pub fn saxpy(a: f32, x: &[f32], y: Disjoint<f32>) {
        for (i, y) in y.per_thread() {
            *y += a * x[i];
        }
    }
}

fn main() -> onstream::Result<()> {
    let device = Device::auto()?;
    let (copy, compute) = (device.stream()?, device.stream()?);

    let x = copy.run(|| Buffer::from_slice(&[1.0_f32; 1000]))?;

    let _guard = compute.enter();
    let mut y = Buffer::zeros(1000)?;
    gpu::saxpy(Grid::covering(y.len()), 2.0, &x, &mut y)?; // on `compute`, after the upload
    drop(x); // its memory is not reused until the kernel is done
    assert_eq!(y.to_vec()?, [2.0; 1000]);
    Ok(())
}
