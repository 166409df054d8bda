//! A PyTorch extension: `embedding.lookup(table, indices)` is `table[indices]`.

use onstream::Grid;
use onstream_torch::{Dtype, Error, Tensor, TorchScope, on_torch_stream};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

mod gpu {
    use onstream::simt::prelude::*;

    #[kernel(block = 128)]
    pub fn lookup(table: Matrix<f32>, indices: &[i64], y: Disjoint<f32, Rows>) {
        for (row, y) in y.rows() {
            let found = &table[indices[row] as usize];
            y.per_thread().for_each(|(column, y)| *y = found[column]);
        }
    }
}

/// With `side_stream` the kernel runs on a stream of ours. PyTorch needs no telling: its stream
/// waits for that work, so it sees the result and may free the inputs.
#[pyfunction]
#[pyo3(signature = (table, indices, side_stream = false))]
fn lookup<'py>(
    table: Tensor<'py>,
    indices: Tensor<'py>,
    side_stream: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let &[_, width] = table.shape() else {
        return Err(PyValueError::new_err("the table must have two axes"));
    };
    let y = table.new_empty(&[indices.len(), width], Dtype::F32)?;
    let launch = |torch: &TorchScope<'_>| -> Result<(), Error> {
        let _guard = onstream::StreamGuard::new(
            side_stream.then(|| table.device().stream()).transpose()?.as_ref(),
        );
        let (table, indices, mut y) =
            (torch.read(&table)?, torch.read(&indices)?, torch.write(&y)?);
        Ok(gpu::lookup(
            Grid::blocks(indices.len()),
            table.rows(width)?,
            &indices,
            y.rows_mut(width)?,
        )?)
    };
    on_torch_stream(&table, launch)?;
    Ok(y.into_object())
}

#[pymodule]
fn embedding(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(lookup, module)?)
}
