//! Forward on one stream and backward on another, checked against `f64` and timed.

use onstream::{Buffer, Device, Result, Stream};
use onstream_examples::{random, reference};
use onstream_kernels::Softmax;

const WIDTH: usize = 1024;

pub fn run(device: Device, log: bool) -> anyhow::Result<()> {
    // Too large for a GPU's cache; the CPU device gets less.
    let rows = if device.is_gpu() { 32_768 } else { 4096 };
    let (x, dy) = (random::<f32>(1, rows * WIDTH, 6.0), random::<f32>(2, rows * WIDTH, 1.0));
    let mut softmax = Softmax::new(&[rows, WIDTH], -1)?.log(log);
    let (first, second) = (device.stream()?, device.stream()?);

    let x_on_device = first.run(|| Buffer::from_slice(&x))?;
    let mut y: Buffer<f32> = first.run(|| softmax.forward(&x_on_device))?;

    // No event: using `y` here is enough for this stream to wait for the other.
    let _guard = second.enter();
    let dy_on_device = Buffer::from_slice(&dy)?;
    let mut dx: Buffer<f32> = softmax.backward(&y, &dy_on_device)?;

    let (found, shape) = (y.to_vec()?, [rows, WIDTH, 1]);
    let errors = [
        reference::forward_error(&x, &found, shape, log),
        reference::backward_error(&found, &dy, &dx.to_vec()?, shape, log),
    ];
    let seconds = [
        time(|| softmax.forward_into(&x_on_device, &mut y))?,
        time(|| softmax.backward_into(&y, &dy_on_device, &mut dx))?,
    ];

    println!("device: {device} ({}); {rows} x {WIDTH} f32", device.properties().name);
    for (((name, tensors), error), seconds) in
        [("forward", 2), ("backward", 3)].into_iter().zip(errors).zip(seconds)
    {
        let speed = (tensors * size_of_val(&x[..])) as f64 / seconds / 1e9;
        println!(
            "{name:>8}: error {error:.2} of the tolerance against f64, {:.1} us, {speed:.1} GB/s",
            seconds * 1e6
        );
    }
    anyhow::ensure!(errors.iter().all(|&error| error <= 1.0), "a result is wrong");
    Ok(())
}

/// Seconds of device time for one call.
fn time(mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    const CALLS: u32 = 10;
    let stream = Stream::current()?;
    call()?;
    let start = stream.timed_event()?;
    (0..CALLS).try_for_each(|_| call())?;
    Ok((stream.timed_event()?.elapsed_since(&start)? / CALLS).as_secs_f64())
}
