use onstream::{Buffer, Grid, Kernel, Result};

mod gpu {
    use onstream::simt::prelude::*;

    #[kernel]
    pub fn copy(x: &[f32], y: &mut [f32]) {}

    #[kernel]
    pub fn fill<T: Plain>(y: Disjoint<T>) {}
}

fn launch<T>(x: &Buffer<f32>, y: &mut Buffer<f32>) -> Result<()>
where
    gpu::fill<T>: Kernel,
{
    use gpu::*;

    gpu::copy::preload()?;
    gpu::copy(Grid::covering(1), x, y)?;
    fill::<T>(Grid::covering(1), y)
}

fn main() {}
