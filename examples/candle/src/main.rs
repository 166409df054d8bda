//! Checks a custom op that writes two tensors against candle's own operators.

use std::thread;

use candle_core::{D, DType, Device, Result, Shape, Tensor, bail};

use crate::op::add_rms_norm;

#[path = "../../rms_norm/gpu.rs"]
mod gpu;
mod op;

const EPSILON: f32 = 1e-5;

/// Values in ±2, which candle may still be computing when the op is called.
fn wave(step: f64, shape: impl Into<Shape>, device: &Device) -> Result<Tensor> {
    let shape = shape.into();
    let ramp = Tensor::arange(1.0, 1.0 + shape.elem_count() as f32, device)?;
    ((ramp * step)?.sin()? * 2.0)?.to_dtype(DType::BF16)?.reshape(shape)
}

fn check_close(name: &str, got: &Tensor, expected: &Tensor, tolerance: f32) -> Result<()> {
    if got.dims() != expected.dims() {
        bail!("{name} has the shape {:?}, not {:?}", got.dims(), expected.dims());
    }
    let values = |tensor: &Tensor| tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1::<f32>();
    for (index, (got, expected)) in values(got)?.into_iter().zip(values(expected)?).enumerate() {
        if got.is_nan() || (got - expected).abs() > tolerance * expected.abs() {
            bail!("element {index} of {name} is {got}, not {expected}");
        }
    }
    Ok(())
}

/// Each argument is a view into a larger tensor, of which the rest must stay as it is.
fn check_results(device: &Device) -> Result<()> {
    for (tokens, width) in [(1, 8), (5, 2560)] {
        let residuals = wave(0.37, (3, 2, tokens, width), device)?;
        let x = wave(1.13, (3, 2, tokens, width), device)?.get(2)?;
        let weight = wave(2.71, (4, width), device)?.get(3)?;

        let sum = (residuals.get(1)? + &x)?;
        let updated = Tensor::stack(&[&residuals.get(0)?, &sum, &residuals.get(2)?], 0)?;
        let sum = sum.to_dtype(DType::F32)?;
        let rms = (sum.sqr()?.mean_keepdim(D::Minus1)? + f64::from(EPSILON))?.sqrt()?;
        let normalised = sum.broadcast_div(&rms)?.broadcast_mul(&weight.to_dtype(DType::F32)?)?;

        let y = add_rms_norm(&residuals.get(1)?, &x, &weight, EPSILON)?;
        // Just over one rounding to `bf16`.
        check_close("y", &y, &normalised, 1.0 / 250.0)?;
        check_close("the residual", &residuals, &updated, 0.0)?;
    }
    Ok(())
}

fn check_odd_arguments(device: &Device) -> Result<()> {
    let wave = |shape: &[usize]| wave(0.37, shape, device);
    let (residual, x, weight) = (wave(&[8, 8])?, wave(&[8, 8])?, wave(&[8])?);

    let empty = add_rms_norm(&residual.narrow(0, 0, 0)?, &x.narrow(0, 0, 0)?, &weight, EPSILON)?;
    if empty.dims() != [0, 8] {
        bail!("no rows gave the shape {:?}", empty.dims());
    }

    let refuses = |words: &str, residual: &Tensor, x: &Tensor, weight: &Tensor| {
        let result = add_rms_norm(residual, x, weight, EPSILON);
        if !result.as_ref().is_err_and(|error| error.to_string().contains(words)) {
            bail!("expected an error with \"{words}\", got {result:?}");
        }
        Ok(())
    };
    refuses("`x` is F32", &residual, &x.to_dtype(DType::F32)?, &weight)?;
    refuses("`x` is not contiguous", &residual, &x.t()?, &weight)?;
    refuses("`residual` is not contiguous", &residual.t()?, &x, &weight)?;
    refuses("starts at element 3", &residual, &x, &wave(&[11])?.narrow(0, 3, 8)?)?;
    refuses("shapes do not fit", &residual, &wave(&[4, 8])?, &weight)?;
    refuses("shapes do not fit", &residual, &x, &wave(&[16])?)?;
    refuses("the width is 4", &wave(&[2, 4])?, &wave(&[2, 4])?, &wave(&[4])?)?;
    refuses("shares storage", &residual, &residual, &weight)?;
    refuses("shares storage", &residual, &x, &residual.get(1)?)?;
    if device.is_cuda() {
        refuses("device mismatch", &residual, &x, &weight.to_device(&Device::Cpu)?)?;
    }
    check_close("a refused residual", &residual, &wave(&[8, 8])?, 0.0)
}

fn main() -> Result<()> {
    let mut devices = vec![("the CPU", Device::Cpu)];
    if cfg!(feature = "cuda") {
        devices.push(("CUDA's per-thread streams", Device::new_cuda(0)?));
        devices.push(("a CUDA stream of candle's own", Device::new_cuda_with_stream(0)?));
    }
    for (_, device) in &devices {
        check_odd_arguments(device)?;
        // The per-thread stream's one handle means another stream on each of these threads.
        thread::scope(|threads| {
            let second = threads.spawn(|| check_results(device));
            check_results(device).and(second.join().expect("the second thread panicked"))
        })?;
    }
    let places: Vec<_> = devices.iter().map(|(place, _)| *place).collect();
    println!("add_rms_norm agrees with candle, from two threads, on {}", places.join("; "));
    Ok(())
}
