//! What Rust needs to know of a tensor.

use onstream::{Device, Plain, bf16, f16};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};
use pyo3::{Borrowed, intern};

use crate::layout::{Layout, PerAxis, address};
use crate::torch::Torch;

/// A Rust type that tensors can hold.
pub trait Element: Plain + sealed::Sealed {
    /// PyTorch's name for it.
    const DTYPE: Dtype;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! dtypes {
    ($($variant:ident: $type:ty = $name:literal,)*) => {
        /// The dtypes that can be borrowed.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Dtype {
            $(#[doc = concat!("`torch.", $name, "`")] $variant,)*
        }

        impl Dtype {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in the module `torch`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        $(
            impl sealed::Sealed for $type {}
            impl Element for $type {
                const DTYPE: Dtype = Dtype::$variant;
            }
        )*
    };
}
dtypes! {
    F32: f32 = "float32", Bf16: bf16 = "bfloat16", F16: f16 = "float16", F64: f64 = "float64",
    U8: u8 = "uint8", I8: i8 = "int8", I16: i16 = "int16", I32: i32 = "int32", I64: i64 = "int64",
}

impl Dtype {
    /// That of a `torch.dtype`.
    pub fn of(dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
        let known = Torch::get(dtype.py())?.dtypes.iter().find(|(_, object)| dtype.is(object));
        known
            .map(|(dtype, _)| *dtype)
            .ok_or_else(|| PyTypeError::new_err(format!("onstream cannot use dtype {dtype}")))
    }
}

/// A `torch.Tensor` on a CUDA device or the CPU, as an argument of a `#[pyfunction]`.
pub struct Tensor<'py> {
    object: Bound<'py, PyAny>,
    layout: Layout,
}

impl<'py> FromPyObject<'_, 'py> for Tensor<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Self::new(object.to_owned())
    }
}

impl<'py> Tensor<'py> {
    /// Reads a tensor's properties. Python code that could change them must not run while it lives.
    pub fn new(object: Bound<'py, PyAny>) -> PyResult<Self> {
        let py = object.py();
        let torch = Torch::get(py)?;
        let described = match &torch.dlpack {
            // SAFETY: a plain tensor is an instance of `torch.Tensor`.
            Some(dlpack) if torch.is_plain(&object) => unsafe { dlpack.layout(&object) },
            _ => None,
        };
        let mut layout = match described {
            Some(layout) => layout,
            None if object.is_instance(torch.tensor.bind(py))? => Layout::from_attributes(&object)?,
            None => {
                return Err(PyTypeError::new_err(format!(
                    "expected a torch.Tensor, not {}",
                    object.get_type().name()?
                )));
            }
        };
        // A lazily negated view holds other numbers than it stands for.
        layout.contiguous &= !object.call_method0(intern!(py, "is_neg"))?.is_truthy()?;
        Ok(Self { object, layout })
    }

    /// This tensor if it is contiguous, and else a contiguous copy.
    pub fn contiguous(self) -> PyResult<Self> {
        match self.layout.contiguous {
            true => Ok(self),
            false => {
                Self::new(self.object.call_method0("resolve_neg")?.call_method0("contiguous")?)
            }
        }
    }

    /// A new contiguous tensor of this shape and device, from PyTorch's allocator.
    pub fn empty_like(&self, dtype: Dtype) -> PyResult<Self> {
        self.new_empty(self.shape(), dtype)
    }

    /// A new contiguous tensor on this device, from PyTorch's allocator.
    pub fn new_empty(&self, shape: &[usize], dtype: Dtype) -> PyResult<Self> {
        let (py, device) = (self.object.py(), self.device());
        let torch = Torch::get(py)?;
        let torch_dtype = torch.dtype(dtype).bind(py);
        let direct = match &torch.allocator {
            Some(allocator) if torch.is_plain(&self.object) => {
                allocator.empty(shape, torch_dtype, device)?
            }
            _ => None,
        };
        let object = match direct {
            Some(object) => object,
            None => self.object.call_method(
                intern!(py, "new_empty"),
                (PyTuple::new(py, shape)?,),
                Some(&[(intern!(py, "dtype"), torch_dtype)].into_py_dict(py)?),
            )?,
        };
        let (address, shape) = (address(&object)?, PerAxis::from_slice(shape));
        Ok(Self { object, layout: Layout { address, shape, dtype, device, contiguous: true } })
    }

    /// The Python object.
    pub fn object(&self) -> &Bound<'py, PyAny> {
        &self.object
    }

    /// The Python object, to return it.
    pub fn into_object(self) -> Bound<'py, PyAny> {
        self.object
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// How many elements there are.
    pub fn len(&self) -> usize {
        self.layout.shape.iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.layout.shape.contains(&0)
    }

    /// The type of the elements.
    pub fn dtype(&self) -> Dtype {
        self.layout.dtype
    }

    /// The device that holds them.
    pub fn device(&self) -> Device {
        self.layout.device
    }

    /// The first element, if they are contiguous `T`s on `device`.
    pub(crate) fn elements<T: Element>(&self, device: Device) -> PyResult<*mut T> {
        if self.layout.dtype != T::DTYPE {
            let (expected, found) = (T::DTYPE.name(), self.layout.dtype.name());
            return Err(PyTypeError::new_err(format!(
                "expected a tensor of torch.{expected}, not of torch.{found}"
            )));
        }
        if self.layout.device != device {
            return Err(PyValueError::new_err(format!(
                "expected a tensor on {device}, not on {}",
                self.layout.device
            )));
        }
        if !self.layout.contiguous {
            return Err(PyValueError::new_err(
                "expected a contiguous tensor; call .contiguous() on it",
            ));
        }
        Ok(self.layout.address as *mut T)
    }
}
