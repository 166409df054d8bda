//! Times every sensible softmax plan for some shapes, beside the one that the rule chooses.
//!
//! It reads lines of `f32|bf16 [log_]forward|[log_]backward OUTER LEN INNER`, and writes
//! a CSV row for each plan.

mod candidates;

use std::io::stdin;

use anyhow::{Context, bail};
use onstream::simt::lines::{Form, Shape, Sizes, Tiling};
use onstream::{Buffer, Device, Properties, bf16};
use onstream_benches::{device_time, random};
use onstream_kernels::plan::{Alignment, Plan};
use onstream_kernels::{Precision, Softmax};

/// Each operand rotates over this many elements, so that none is still in the cache.
const ROTATION: usize = 100_000_000;

fn main() -> anyhow::Result<()> {
    let device = Device::auto()?;
    let _guard = device.stream()?.enter();
    let (mut single, mut half) = (Data::<f32>::new()?, Data::<bf16>::new()?);
    println!(
        "dtype,direction,outer,len,inner,rule,access,loads,long,block,across,along,parts,keep,split,us"
    );
    for line in stdin().lines() {
        let line = line?;
        let [dtype, direction, outer, len, inner] = line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            bail!("{line:?} is not `DTYPE DIRECTION OUTER LEN INNER`");
        };
        let shape = Shape { outer: outer.parse()?, len: len.parse()?, inner: inner.parse()? };
        let label = line.split_whitespace().collect::<Vec<_>>().join(",");
        match dtype {
            "f32" => single.sweep(&label, shape, direction, device.properties())?,
            "bf16" => half.sweep(&label, shape, direction, device.properties())?,
            _ => bail!("the dtype of {line:?} is neither f32 nor bf16"),
        }
    }
    Ok(())
}

struct Data<T> {
    inputs: [Buffer<T>; 2],
    output: Buffer<T>,
}

impl<T: Precision<T>> Data<T> {
    fn new() -> onstream::Result<Self> {
        Ok(Self {
            inputs: [random(ROTATION)?, random(ROTATION)?],
            output: Buffer::for_overwrite(ROTATION)?,
        })
    }

    fn sweep(
        &mut self,
        label: &str,
        shape: Shape,
        direction: &str,
        device: &Properties,
    ) -> anyhow::Result<()> {
        let elements =
            shape.elements().filter(|&it| it <= ROTATION).context("the shape is too large")?;
        let (log, backward) = (direction.starts_with("log_"), direction.ends_with("backward"));
        let sizes = Sizes::of::<T, T>(if backward { 2 } else { 1 });
        let pitch = elements.next_multiple_of(256).min(ROTATION);
        let (sets, calls) =
            (ROTATION / pitch, (200_000_000 / (elements * sizes.read())).clamp(2, 256));
        let rule = Plan::choose(shape, sizes, Alignment::Aligned, device);
        let others = candidates::all(shape, sizes, device);
        for (index, plan) in [rule].into_iter().chain(others).enumerate() {
            let time = device_time(calls, 3, |call| {
                let range = call % sets * pitch..call % sets * pitch + elements;
                let [x, dy] = self.inputs.each_ref().map(|input| input.slice(range.clone()));
                let (x, dy, mut output) = (x?, dy?, self.output.slice_mut(range)?);
                let mut softmax =
                    Softmax::new(&[shape.outer, shape.len, shape.inner], 1)?.log(log).plan(plan);
                if backward {
                    softmax.backward_into(&x, &dy, &mut output)
                } else {
                    softmax.forward_into(&x, &mut output)
                }
            });
            // A cluster of large blocks may not fit on the chip.
            let Ok(time) = time else { continue };
            let Plan { form: Form { access, loads, long }, tiling, split } = plan;
            let Tiling { block, across, along, parts, keep } = tiling;
            let rule = index == 0;
            println!(
                "{label},{rule},{access:?},{loads},{long},{block},{across},{along},{parts},{keep},{split},{time:.2}"
            );
        }
        Ok(())
    }
}
