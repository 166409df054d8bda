//! The parts of PyTorch that every call needs, looked up once.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::Dtype;

pub struct Torch {
    pub tensor: Py<PyAny>,
    pub empty_like: Py<PyAny>,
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
            Ok(Self {
                tensor: get("Tensor")?,
                empty_like: get("empty_like")?,
                dtypes: Dtype::ALL
                    .iter()
                    .map(|&dtype| Ok((dtype, get(dtype.name())?)))
                    .collect::<PyResult<_>>()?,
                raw_stream: torch
                    .getattr("_C")?
                    .getattr_opt("_cuda_getCurrentRawStream")?
                    .map(Bound::unbind),
            })
        })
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
