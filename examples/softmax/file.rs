//! Softmax from one safetensors file to another.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use onstream::{Buffer, bf16, f16};
use onstream_kernels::{Precision, Softmax};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

pub fn run(input: &Path, output: &Path, dim: isize, log: bool) -> Result<()> {
    let bytes = fs::read(input).with_context(|| format!("cannot read {input:?}"))?;
    ensure!(
        output.canonicalize().ok() != Some(input.canonicalize()?),
        "the output would replace the input {input:?}"
    );
    let tensors = SafeTensors::deserialize(&bytes)
        .map_err(|why| anyhow::anyhow!("{input:?} is not a safetensors file: {why}"))?;
    let x = tensors.tensor("x").ok().with_context(|| format!("{input:?} has no tensor `x`"))?;
    let dy = tensors.tensor("dy").ok();
    if let Some(dy) = &dy {
        ensure!(
            dy.shape() == x.shape(),
            "`dy` has shape {:?}, but `x` has {:?}",
            dy.shape(),
            x.shape()
        );
        ensure!(
            dy.dtype() == x.dtype(),
            "`dy` has dtype {}, but `x` has {}",
            dy.dtype(),
            x.dtype()
        );
    }

    let compute = match x.dtype() {
        Dtype::F16 => compute::<f16>,
        Dtype::BF16 => compute::<bf16>,
        Dtype::F32 => compute::<f32>,
        Dtype::F64 => compute::<f64>,
        other => bail!("`x` has dtype {other}; softmax takes F16, BF16, F32 or F64"),
    };
    let results = compute(
        Softmax::new(x.shape(), dim)?.log(log),
        x.data(),
        dy.as_ref().map(TensorView::data),
    )?;

    let view = |(name, data)| Ok((name, TensorView::new(x.dtype(), x.shape().into(), data)?));
    let views =
        results.iter().map(|(name, data)| view((*name, &data[..]))).collect::<Result<Vec<_>>>()?;
    replace(output, &safetensors::serialize(views, None)?)
        .with_context(|| format!("cannot write {output:?}"))?;
    println!("wrote {} to {}", if dy.is_some() { "y and dx" } else { "y" }, output.display());
    Ok(())
}

/// The names and bytes of the results.
fn compute<T: Precision<T>>(
    mut softmax: Softmax,
    x: &[u8],
    dy: Option<&[u8]>,
) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let mut y = Buffer::from_slice(x)?;
    softmax.forward_in_place(&mut y.cast_mut::<T>()?)?;
    let mut results = vec![("y", y.to_vec()?)];
    if let Some(dy) = dy {
        let mut dx = Buffer::from_slice(dy)?;
        softmax.backward_in_place(&*y.cast::<T>()?, &mut *dx.cast_mut()?)?;
        results.push(("dx", dx.to_vec()?));
    }
    Ok(results)
}

/// Writes the whole file or none of it.
fn replace(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    // Unlike a temporary file's own, these permissions are those of any new file.
    let mut file = tempfile::Builder::new()
        .make_in(path.with_file_name("."), |path| fs::File::create_new(path))?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
