//! Only calls our softmax, beside a cudarc of its own choice.

use onstream::{Buffer, Device};

fn main() -> onstream::Result<()> {
    let _guard = Device::auto()?.stream()?.enter();
    let y = onstream_kernels::softmax(&Buffer::<f32>::zeros(8)?, &[2, 4], -1)?;
    assert_eq!(y.to_vec()?, [0.25; 8]);
    assert_eq!(cudarc::driver::sys::CUDA_VERSION, 12080);
    Ok(())
}
