//! New tensors from PyTorch's allocator without its argument parser and dispatcher, which take
//! longer than the allocation. The code that `torch.compile` generates allocates this way too.

use onstream::Device;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::layout::PerAxis;

pub struct Allocator {
    empty_on_cpu: Py<PyAny>,
    empty_on_current_gpu: Py<PyAny>,
    /// Builds without CUDA lack it.
    current_gpu: Option<Py<PyAny>>,
}

impl Allocator {
    /// From the module `torch._C`. The functions are private, so a later PyTorch may lack them.
    pub fn of(internals: &Bound<'_, PyAny>) -> Option<Self> {
        let guards = internals.getattr("_dynamo").ok()?.getattr("guards").ok()?;
        Some(Self {
            empty_on_cpu: guards.getattr("_empty_strided_cpu").ok()?.unbind(),
            empty_on_current_gpu: guards.getattr("_empty_strided_cuda").ok()?.unbind(),
            current_gpu: internals.getattr("_cuda_getDevice").ok().map(Bound::unbind),
        })
    }

    /// A contiguous tensor, or `None` if the GPU is not the current one or the shape is too large.
    #[inline]
    pub fn empty<'py>(
        &self,
        shape: &[usize],
        dtype: &Bound<'py, PyAny>,
        device: Device,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = dtype.py();
        let empty = match &self.current_gpu {
            _ if !device.is_gpu() => &self.empty_on_cpu,
            Some(current) if current.bind(py).call0()?.extract::<usize>()? == device.ordinal() => {
                &self.empty_on_current_gpu
            }
            _ => return Ok(None),
        };
        let Some(strides) = contiguous_strides(shape) else { return Ok(None) };
        empty
            .bind(py)
            .call1((PyTuple::new(py, shape)?, PyTuple::new(py, strides)?, dtype))
            .map(Some)
    }
}

/// As in PyTorch, an empty axis counts as one element.
fn contiguous_strides(shape: &[usize]) -> Option<PerAxis> {
    let (mut strides, mut packed) = (PerAxis::from_elem(0, shape.len()), 1_isize);
    for (stride, &size) in strides.iter_mut().zip(shape).rev() {
        *stride = packed as usize;
        packed = packed.checked_mul(size.max(1).try_into().ok()?)?;
    }
    Some(strides)
}
