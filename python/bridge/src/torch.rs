//! The parts of PyTorch that every call needs, looked up once.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::Dtype;
use crate::allocator::Allocator;
use crate::dlpack::Dlpack;

pub struct Torch {
    pub tensor: Py<PyAny>,
    parameter: Py<PyAny>,
    pub allocator: Option<Allocator>,
    pub dlpack: Option<Dlpack>,
    pub dtypes: Vec<(Dtype, Py<PyAny>)>,
    /// What PyTorch's own generated code calls; `torch.cuda.current_stream` takes microseconds.
    /// Builds without CUDA lack it.
    raw_stream: Option<Py<PyAny>>,
}

impl Torch {
    #[inline]
    pub fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static TORCH: PyOnceLock<Torch> = PyOnceLock::new();
        TORCH.get_or_try_init(py, || {
            let torch = py.import("torch")?;
            let get = |name| torch.getattr(name).map(Bound::unbind);
            let (tensor, internals) = (torch.getattr("Tensor")?, torch.getattr("_C")?);
            Ok(Self {
                parameter: torch.getattr("nn")?.getattr("Parameter")?.unbind(),
                allocator: Allocator::of(&internals),
                dlpack: Dlpack::of(&tensor),
                tensor: tensor.unbind(),
                dtypes: Dtype::ALL
                    .iter()
                    .map(|&dtype| Ok((dtype, get(dtype.name())?)))
                    .collect::<PyResult<_>>()?,
                raw_stream: internals.getattr_opt("_cuda_getCurrentRawStream")?.map(Bound::unbind),
            })
        })
    }

    /// Whether it is a tensor, and of no subclass that could redefine PyTorch's methods.
    #[inline]
    pub fn is_plain(&self, object: &Bound<'_, PyAny>) -> bool {
        [self.tensor.as_ptr(), self.parameter.as_ptr()].contains(&object.get_type_ptr().cast())
    }

    pub fn dtype(&self, dtype: Dtype) -> &Py<PyAny> {
        &self.dtypes[dtype as usize].1
    }

    #[inline]
    pub fn current_stream(&self, py: Python<'_>, ordinal: usize) -> PyResult<usize> {
        let missing = || {
            pyo3::exceptions::PyRuntimeError::new_err("this PyTorch does not give its CUDA streams")
        };
        self.raw_stream.as_ref().ok_or_else(missing)?.call1(py, (ordinal,))?.extract(py)
    }
}
