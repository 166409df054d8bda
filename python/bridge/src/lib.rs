//! Runs onstream kernels on PyTorch's tensors and current stream. It talks to PyTorch through
//! Python, so it links no libtorch and works with any build of it.
//!
//! ```ignore
//! #[pyfunction]
//! fn add_one(y: Tensor<'_>) -> PyResult<()> {
//!     on_torch_stream(&y, |torch| Ok(gpu::add_one(Grid::covering(y.len()), &mut torch.write(&y)?)?))
//! }
//! ```

mod allocator;
mod dlpack;
mod error;
mod layout;
mod tensor;
mod torch;

pub use error::{Error, KernelPanic};
use onstream::{Adopted, Device, Foreign, View, ViewMut};
use pyo3::prelude::*;
pub use tensor::{Dtype, Element, Tensor};

use crate::torch::Torch;

/// The scope in which PyTorch's stream is onstream's current one, and tensors can be borrowed.
pub struct TorchScope<'a> {
    adopted: &'a Adopted,
    device: Device,
}

/// Calls `work` with the stream that PyTorch has current for `tensor`'s device, even if that is its
/// default stream. For a CPU tensor, the work runs on the CPU device and is done on return.
///
/// A kernel's panic ends the CUDA context, as a device assert does, and the next call raises
/// [`KernelPanic`].
pub fn on_torch_stream<R>(
    tensor: &Tensor<'_>,
    work: impl FnOnce(&TorchScope<'_>) -> Result<R, Error>,
) -> PyResult<R> {
    let (py, device) = (tensor.object().py(), tensor.device());
    let foreign = match device.is_gpu() {
        true => Foreign::cuda(device, Torch::get(py)?.current_stream(py, device.ordinal())? as _),
        false => Foreign::host(device),
    };
    // SAFETY: PyTorch never destroys its streams, and uses the primary context.
    Ok(unsafe { foreign.adopt(|adopted| work(&TorchScope { adopted, device })) }?)
}

impl TorchScope<'_> {
    /// The elements of a contiguous tensor, as an input.
    ///
    /// They may be used on our other streams too. PyTorch's stream then waits for that work, so
    /// its later operations see the result, and freeing the tensor cannot overtake it.
    pub fn read<'a, T: Element>(&'a self, tensor: &'a Tensor<'_>) -> Result<View<'a, T>, Error> {
        let first = tensor.elements::<T>(self.device)?;
        // SAFETY: the tensor holds these elements, and PyTorch frees them in its stream's order.
        Ok(unsafe { self.adopted.borrow(first, tensor.len()) }?)
    }

    /// As [`read`](Self::read), as an output. Autograd is not told of the change.
    pub fn write<'a, T: Element>(
        &'a self,
        tensor: &'a Tensor<'_>,
    ) -> Result<ViewMut<'a, T>, Error> {
        let first = tensor.elements::<T>(self.device)?;
        // SAFETY: as in `read`; a launch refuses an output that overlaps another argument.
        Ok(unsafe { self.adopted.borrow_mut(first, tensor.len()) }?)
    }
}
