//! Where a tensor's elements are, and of what type.

use onstream::Device;
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use crate::{Dtype, Error};

pub type PerAxis = SmallVec<[usize; 6]>;

pub struct Layout {
    pub address: usize,
    pub shape: PerAxis,
    pub dtype: Dtype,
    pub device: Device,
    pub contiguous: bool,
}

impl Layout {
    /// Asks through Python, which suits any tensor and any PyTorch, and names what is wrong.
    pub fn from_attributes(tensor: &Bound<'_, PyAny>) -> PyResult<Self> {
        let py = tensor.py();
        let device = if tensor.getattr(intern!(py, "is_cuda"))?.is_truthy()? {
            Device::cuda(tensor.call_method0(intern!(py, "get_device"))?.extract()?)
        } else if tensor.getattr(intern!(py, "is_cpu"))?.is_truthy()? {
            Device::cpu(0)
        } else {
            return Err(PyValueError::new_err(format!(
                "onstream runs on cuda and cpu, not on {}",
                tensor.getattr("device")?
            )));
        };
        let shape = tensor.getattr(intern!(py, "shape"))?.cast_into::<PyTuple>()?;
        Ok(Self {
            address: address(tensor)?,
            shape: shape
                .iter_borrowed()
                .map(|size| size.extract::<usize>())
                .collect::<PyResult<_>>()?,
            dtype: Dtype::of(&tensor.getattr(intern!(py, "dtype"))?)?,
            device: device.map_err(Error::from)?,
            contiguous: tensor.call_method0(intern!(py, "is_contiguous"))?.is_truthy()?,
        })
    }
}

#[inline]
pub fn address(tensor: &Bound<'_, PyAny>) -> PyResult<usize> {
    tensor.call_method0(intern!(tensor.py(), "data_ptr"))?.extract()
}
