//! `onstream._native`: softmax on tensors, outside autograd.

use onstream::simt::Real;
use onstream::{bf16, f16};
use onstream_kernels::{Precision, Softmax};
use onstream_torch::{Dtype, Element, Error, KernelPanic, Tensor, TorchScope, on_torch_stream};
use pyo3::exceptions::{PyIndexError, PyTypeError, PyValueError};
use pyo3::prelude::*;

/// One call: for the forward pass `inputs` is `[x]`, and for the backward pass `[y, dy]`.
struct Call<'a, 'py> {
    inputs: &'a [Tensor<'py>],
    output: &'a Tensor<'py>,
    workspace: Option<&'a Tensor<'py>>,
}

impl Call<'_, '_> {
    fn launch<X: Precision<Y> + Element, Y: Real + Element>(
        &self,
        softmax: Softmax<'_>,
        torch: &TorchScope<'_>,
    ) -> Result<(), Error> {
        let mut workspace =
            self.workspace.map(|workspace| torch.write::<u8>(workspace)).transpose()?;
        let mut softmax = match &mut workspace {
            Some(workspace) => softmax.workspace(workspace),
            None => softmax,
        };
        Ok(match self.inputs {
            [y, dy] => softmax.backward_into::<X, Y>(
                &*torch.read(y)?,
                &*torch.read(dy)?,
                &mut *torch.write(self.output)?,
            ),
            inputs => softmax
                .forward_into::<X, Y>(&*torch.read(&inputs[0])?, &mut *torch.write(self.output)?),
        }?)
    }
}

fn run<'py>(
    inputs: &[Tensor<'py>],
    dim: isize,
    log: bool,
    dtype: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let first = &inputs[0];
    let dtype = dtype.map_or(Ok(first.dtype()), Dtype::of)?;
    let launch =
        match if inputs.len() == 1 { (first.dtype(), dtype) } else { (dtype, first.dtype()) } {
            (Dtype::F32, Dtype::F32) => Call::launch::<f32, f32>,
            (Dtype::F64, Dtype::F64) => Call::launch::<f64, f64>,
            (Dtype::F16, Dtype::F16) => Call::launch::<f16, f16>,
            (Dtype::Bf16, Dtype::Bf16) => Call::launch::<bf16, bf16>,
            (Dtype::F16, Dtype::F32) => Call::launch::<f16, f32>,
            (Dtype::Bf16, Dtype::F32) => Call::launch::<bf16, f32>,
            (x, _) => {
                let name = x.name();
                return Err(PyTypeError::new_err(format!(
                    "softmax takes float16, bfloat16, float32 or float64, not torch.{name}"
                )));
            }
        };
    let softmax = Softmax::new(first.shape(), dim)
        .map_err(|error| PyIndexError::new_err(error.to_string()))?
        .log(log);
    let (output, bytes) = (first.empty_like(dtype)?, softmax.workspace_bytes(first.device()));
    let workspace = (bytes > 0).then(|| first.new_empty(&[bytes], Dtype::U8)).transpose()?;
    let call = Call { inputs, output: &output, workspace: workspace.as_ref() };
    on_torch_stream(first, |torch| launch(&call, softmax, torch))?;
    Ok(output.into_object())
}

/// The softmax of `x`, as `dtype`.
#[pyfunction]
fn forward<'py>(
    x: Tensor<'py>,
    dim: isize,
    log: bool,
    dtype: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    run(&[x.contiguous()?], dim, log, dtype)
}

/// The gradient of the input, as `dtype`.
#[pyfunction]
fn backward<'py>(
    y: Tensor<'py>,
    dy: Tensor<'py>,
    dim: isize,
    log: bool,
    dtype: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    if y.shape() != dy.shape() {
        return Err(PyValueError::new_err(format!(
            "the gradient has shape {:?}, but the output {:?}",
            dy.shape(),
            y.shape()
        )));
    }
    run(&[y.contiguous()?, dy.contiguous()?], dim, log, dtype)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(forward, module)?)?;
    module.add_function(wrap_pyfunction!(backward, module)?)?;
    module.add("KernelPanic", module.py().get_type::<KernelPanic>())
}
