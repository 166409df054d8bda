//! Softmax on the CPU device beside a plain scalar loop.

use std::hint::black_box;
use std::time::Instant;

use onstream::{Buffer, Device, Result};
use onstream_benches::{median, random};
use onstream_kernels::Softmax;

const SHAPE: [usize; 2] = [4096, 1024];

fn milliseconds(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let once = |_| {
        let start = Instant::now();
        work().map(|()| start.elapsed().as_secs_f64() * 1e3)
    };
    Ok(median((0..9).map(once).collect::<Result<_>>()?))
}

fn scalar(x: &[f32], y: &mut [f32]) {
    for (x, y) in x.chunks(SHAPE[1]).zip(y.chunks_mut(SHAPE[1])) {
        let (max, mut sum) = (x.iter().fold(f32::NEG_INFINITY, |max, &x| max.max(x)), 0.0);
        for (x, y) in x.iter().zip(&mut *y) {
            *y = (x - max).exp();
            sum += *y;
        }
        y.iter_mut().for_each(|y| *y /= sum);
    }
}

fn main() -> Result<()> {
    let stream = Device::cpu(0)?.stream()?;
    let _guard = stream.enter();
    let x = random::<f32>(SHAPE[0] * SHAPE[1])?;
    let (host, mut y) = (x.to_vec()?, Buffer::<f32>::zeros(x.len())?);
    let mut result = host.clone();
    let plain = milliseconds(|| {
        scalar(black_box(&host), black_box(&mut result));
        Ok(())
    })?;
    let ours = milliseconds(|| {
        Softmax::new(&SHAPE, -1)?.forward_into(&x, &mut y).and(stream.synchronize())
    })?;
    let cores = stream.device().properties().multiprocessors;
    println!(
        "scalar loop {plain:.1} ms, CPU device on {cores} cores {ours:.1} ms: {:.2} times",
        ours / plain
    );
    Ok(())
}
