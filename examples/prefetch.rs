//! Uploads the next batch on one stream while another computes on this one.
//!
//! There is no event and no `record_stream`: a batch's buffers make the compute stream wait for
//! their uploads, and their memory is not reused until it has read them.

use std::time::{Duration, Instant};

use onstream::{Buffer, Device, PinnedBuffer, Result, Stream};
use onstream_examples::{random, reference};
use onstream_kernels::Softmax;

const WIDTH: usize = 1024;
const BATCHES: usize = 200;

struct Batch {
    logits: Buffer<f32>,
    gradient: Buffer<f32>,
}

struct Pipeline {
    copy: Stream,
    compute: Stream,
    host: [PinnedBuffer<f32>; 2],
    /// How often each batch is computed on, to stand for a model.
    repeats: usize,
    y: Buffer<f32>,
    dx: Buffer<f32>,
}

impl Pipeline {
    fn fetch(&self) -> Result<Batch> {
        let upload = |host: &PinnedBuffer<f32>| {
            let mut buffer = Buffer::for_overwrite(host.len())?;
            buffer.upload_pinned(host).map(|()| buffer)
        };
        self.copy
            .run(|| Ok(Batch { logits: upload(&self.host[0])?, gradient: upload(&self.host[1])? }))
    }

    fn consume(&mut self, batch: &Batch) -> Result<()> {
        let _guard = self.compute.enter();
        let mut softmax = Softmax::new(&[self.y.len() / WIDTH, WIDTH], -1)?;
        (0..self.repeats).try_for_each(|_| {
            softmax.forward_into(&batch.logits, &mut self.y)?;
            softmax.backward_into(&self.y, &batch.gradient, &mut self.dx)
        })
    }

    fn overlapped(&mut self) -> Result<()> {
        let mut next = self.fetch()?;
        for _ in 1..BATCHES {
            let batch = std::mem::replace(&mut next, self.fetch()?);
            self.consume(&batch)?;
        }
        self.consume(&next)
    }

    /// The time of the second of two runs; the first fills the pool.
    fn time(&mut self, work: impl Fn(&mut Self) -> Result<()>) -> Result<Duration> {
        let mut run = || {
            let start = Instant::now();
            work(self)
                .and(self.copy.synchronize())
                .and(self.compute.synchronize())
                .map(|()| start.elapsed())
        };
        run().and_then(|_| run())
    }
}

fn main() -> Result<()> {
    let device = Device::auto()?;
    let rows = if device.is_gpu() { 16_384 } else { 1 };
    let (copy, compute) = (device.stream()?, device.stream()?);
    let _guard = compute.enter();
    let [x, dy] = [1, 2].map(|seed| random::<f32>(seed, rows * WIDTH, 4.0));
    let host = [PinnedBuffer::from_slice(&x)?, PinnedBuffer::from_slice(&dy)?];
    let mut pipeline = Pipeline {
        copy,
        compute,
        host,
        repeats: 1,
        y: Buffer::zeros(x.len())?,
        dx: Buffer::zeros(x.len())?,
    };

    let batch = pipeline.fetch()?;
    let compute_alone = |it: &mut Pipeline| (0..BATCHES).try_for_each(|_| it.consume(&batch));
    let copying = pipeline.time(|it| (0..BATCHES).try_for_each(|_| it.fetch().map(drop)))?;
    pipeline.repeats =
        (copying.div_duration_f64(pipeline.time(compute_alone)?).round() as usize).max(1);
    let computing = pipeline.time(compute_alone)?;
    pipeline.dx.fill(0.0)?;
    let both = pipeline.time(Pipeline::overlapped)?;

    let (y, shape) = (pipeline.y.to_vec()?, [rows, WIDTH, 1]);
    assert!(reference::forward_error(&x, &y, shape, false) <= 1.0);
    assert!(reference::backward_error(&y, &dy, &pipeline.dx.to_vec()?, shape, false) <= 1.0);
    let ratio = both.div_duration_f64(copying.max(computing));
    println!(
        "{device}: copies {copying:.1?}, compute {computing:.1?}, together {both:.1?}: {ratio:.3} times the longer"
    );
    Ok(())
}
