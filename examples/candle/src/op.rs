//! The kernel as a candle custom op, on candle's stream and in candle's memory.

use std::cell::Cell;
use std::ops::Range;

use candle_core::{CpuStorage, DType, Error, InplaceOp3, Layout, Result, Storage, Tensor, bail};
use onstream::{Device, DeviceSlice, Foreign, Grid, bf16};

use crate::gpu;

const NAME: &str = "add_rms_norm";

/// The kernel moves this many elements at a time.
const LANES: usize = 8;

/// Adds `x` to `residual` in place, and returns the RMS norm of the sum's last axis times `weight`.
///
/// All are contiguous `bf16`, with a width and a start that are multiples of 8. candle refuses
/// tensors of two devices, and an input that shares `residual`'s storage. There is no gradient.
pub fn add_rms_norm(
    residual: &Tensor,
    x: &Tensor,
    weight: &Tensor,
    epsilon: f32,
) -> Result<Tensor> {
    for (name, tensor) in [("residual", residual), ("x", x), ("weight", weight)] {
        check_layout(name, tensor)?;
    }
    let (shape, width) = (residual.dims(), weight.elem_count());
    if x.dims() != shape || weight.rank() != 1 || shape.last() != Some(&width) {
        let (x, weight) = (x.dims(), weight.dims());
        bail!("{NAME}: the shapes do not fit: residual {shape:?}, x {x:?}, weight {weight:?}");
    }
    if width == 0 || !width.is_multiple_of(LANES) {
        bail!("{NAME}: the width is {width}, not a positive multiple of {LANES}");
    }
    if residual.elem_count() == 0 {
        return residual.zeros_like();
    }
    let op = AddRmsNorm { epsilon, y: Cell::new(None) };
    residual.inplace_op3(x, weight, &op)?;
    Ok((op.y.into_inner().expect("a successful op leaves its output"), shape).into())
}

fn check_layout(name: &str, tensor: &Tensor) -> Result<()> {
    let (dtype, start) = (tensor.dtype(), tensor.layout().start_offset());
    if dtype != DType::BF16 {
        bail!("{NAME}: `{name}` is {dtype:?}, not BF16");
    }
    if !tensor.is_contiguous() {
        bail!("{NAME}: `{name}` is not contiguous");
    }
    if !start.is_multiple_of(LANES) {
        bail!("{NAME}: `{name}` starts at element {start}, not at a multiple of {LANES}");
    }
    Ok(())
}

/// Which elements of its storage a contiguous tensor has.
fn elements(layout: &Layout) -> Range<usize> {
    layout.start_offset()..layout.start_offset() + layout.shape().elem_count()
}

struct AddRmsNorm {
    epsilon: f32,
    /// candle's ops write one tensor, so the second is handed back here.
    y: Cell<Option<Storage>>,
}

impl AddRmsNorm {
    /// Launches on the current stream, whichever device that has.
    fn launch(
        &self,
        residual: &mut DeviceSlice<bf16>,
        x: &DeviceSlice<bf16>,
        weight: &DeviceSlice<bf16>,
        y: &mut DeviceSlice<bf16>,
    ) -> onstream::Result<()> {
        let vectors = weight.len() / LANES;
        gpu::add_rms_norm(
            Grid::blocks(x.len() / weight.len()),
            x.cast()?.rows(vectors)?,
            &weight.cast()?,
            self.epsilon,
            vectors,
            residual.cast_mut()?.rows_mut(vectors)?,
            y.cast_mut()?.rows_mut(vectors)?,
        )
    }
}

impl InplaceOp3 for AddRmsNorm {
    fn name(&self) -> &'static str {
        NAME
    }

    fn cpu_fwd(
        &self,
        residual: &mut CpuStorage,
        residual_layout: &Layout,
        x: &CpuStorage,
        x_layout: &Layout,
        weight: &CpuStorage,
        weight_layout: &Layout,
    ) -> Result<()> {
        let CpuStorage::BF16(residual) = residual else { bail!("{NAME}: `residual` is not BF16") };
        let residual = &mut residual[elements(residual_layout)];
        let x = &x.as_slice::<bf16>()?[elements(x_layout)];
        let weight = &weight.as_slice::<bf16>()?[elements(weight_layout)];
        let mut y = vec![bf16::ZERO; x.len()];

        let host = Foreign::host(Device::cpu(0).map_err(Error::wrap)?);
        // SAFETY: the host has no stream handle to outlive. These slices stay borrowed until the
        // scope ends, which waits for the kernel.
        unsafe {
            host.adopt(|scope| {
                let mut residual = scope.borrow_mut(residual.as_mut_ptr(), residual.len())?;
                let mut y = scope.borrow_mut(y.as_mut_ptr(), y.len())?;
                let x = scope.borrow(x.as_ptr(), x.len())?;
                let weight = scope.borrow(weight.as_ptr(), weight.len())?;
                self.launch(&mut residual, &x, &weight, &mut y)
            })
        }
        .map_err(Error::wrap)?;
        self.y.set(Some(Storage::Cpu(CpuStorage::BF16(y))));
        Ok(())
    }

    #[cfg(feature = "cuda")]
    fn cuda_fwd(
        &self,
        residual: &mut candle_core::CudaStorage,
        residual_layout: &Layout,
        x: &candle_core::CudaStorage,
        x_layout: &Layout,
        weight: &candle_core::CudaStorage,
        weight_layout: &Layout,
    ) -> Result<()> {
        use onstream::{CudarcScope, OnPanic};

        let device = residual.device.clone();
        let mut residual = residual.as_cuda_slice_mut()?.slice_mut(elements(residual_layout));
        let x = x.as_cuda_slice()?.slice(elements(x_layout));
        let weight = weight.as_cuda_slice()?.slice(elements(weight_layout));
        // SAFETY: the kernel writes every element and reads none, and an error drops the slice.
        let mut y = unsafe { device.alloc(x.len()) }?;

        CudarcScope::adopt(&device.cuda_stream(), OnPanic::Trap, |scope| {
            let (mut residual, mut y) = (scope.write(&mut residual)?, scope.write(&mut y)?);
            let (x, weight) = (scope.read(&x)?, scope.read(&weight)?);
            self.launch(&mut residual, &x, &weight, &mut y)
        })
        .map_err(Error::wrap)?;
        self.y.set(Some(Storage::Cuda(candle_core::CudaStorage::wrap_cuda_slice(y, device))));
        Ok(())
    }
}
