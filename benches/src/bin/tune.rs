//! Times every sensible softmax plan for some shapes, beside the one that the rule chooses.
//!
//! It reads lines of `f32|bf16 forward|backward OUTER LEN INNER`, and writes a CSV row for each plan.

use std::io::stdin;

use anyhow::{Context, bail};
use onstream::simt::lines::{Access, Form, Layout, Shape, Sizes, Tiling};
use onstream::{Buffer, Device, Properties, bf16};
use onstream_benches::{device_time, random};
use onstream_kernels::plan::{Alignment, Plan};
use onstream_kernels::{Precision, Softmax};

/// Inputs rotate over this many elements, so that none is still in the cache.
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
            "f32" => single.sweep(&label, shape, direction == "backward", device.properties())?,
            "bf16" => half.sweep(&label, shape, direction == "backward", device.properties())?,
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
        backward: bool,
        device: &Properties,
    ) -> anyhow::Result<()> {
        let elements =
            shape.elements().filter(|&it| it <= ROTATION).context("the shape is too large")?;
        let sizes = Sizes::of::<T, T>(if backward { 2 } else { 1 });
        let pitch = elements.next_multiple_of(256).min(ROTATION);
        let (sets, calls) =
            (ROTATION / pitch, (120_000_000 / (elements * sizes.read())).clamp(2, 100));
        let rule = Plan::choose(shape, sizes, Alignment::Aligned, device);
        for (index, plan) in [rule].into_iter().chain(candidates(shape, sizes, device)).enumerate()
        {
            let time = device_time(calls, 3, |call| {
                let range = call % sets * pitch..call % sets * pitch + elements;
                let (x, dy) = (self.inputs[0].slice(range.clone())?, self.inputs[1].slice(range)?);
                let mut output = self.output.slice_mut(..elements)?;
                let mut softmax =
                    Softmax::new(&[shape.outer, shape.len, shape.inner], 1)?.plan(plan);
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

fn candidates(shape: Shape, sizes: Sizes, device: &Properties) -> Vec<Plan> {
    let vectors = |access| match access {
        Access::Across => shape.inner > 1 && shape.inner.is_multiple_of(4),
        _ => shape.inner == 1,
    };
    let mut plans = Vec::new();
    for &form in onstream_kernels::FORMS {
        let lanes = form.lanes(sizes);
        let loads = if form.is_along() { shape.len / lanes } else { shape.len };
        let needed = loads.div_ceil(form.loads).max(1);
        let columns = (shape.inner / form.side_by_side(sizes)).next_power_of_two();
        let has_vectors = vectors(Access::Across) || vectors(Access::Along) && shape.len > 2048;
        if matches!(form.access, Access::Single | Access::Apart) && has_vectors
            || form.access == Access::Across && !vectors(form.access)
        {
            continue;
        }
        let acrosses = [1, 2, 4, 8, 16, 32]
            .into_iter()
            .filter(|&it| it <= columns && (it >= 4 || it == columns));
        let mut add = |block, across, along, parts, keep, split| {
            plans.push(Plan { form, tiling: Tiling { block, across, along, parts, keep }, split });
        };
        if form.access == Access::Staged {
            for (block, keep) in [
                (64, 8),
                (128, 4),
                (128, 8),
                (128, 16),
                (128, 24),
                (256, 16),
                (256, 32),
                (256, 48),
                (512, 64),
            ] {
                add(block, 1, needed.next_power_of_two(), 1, keep << 10, false);
            }
            continue;
        }
        for across in acrosses {
            if !form.long {
                let along = needed.next_power_of_two();
                match across * along {
                    ..=32 => [64, 128, 256, 512]
                        .into_iter()
                        .for_each(|block| add(block, across, along, 1, 0, false)),
                    _ => {
                        let block = (across * needed).next_multiple_of(32);
                        add(block, across, block / across, 1, 0, false);
                    }
                }
                continue;
            }
            // Lines that one warp holds need no exchange through memory.
            for along in [1, 2, 4].map(|factor| factor * 8 / across).into_iter().chain([1]) {
                let bytes = shape.len * lanes * sizes.read();
                if along > 0 && shape.inner > 1 && shape.len <= 64 * along {
                    for block in [64, 128, 256] {
                        add(block, across, along, 1, 0, false);
                        add(
                            block,
                            across,
                            along,
                            1,
                            (2 * bytes * block / along).min(200 << 10),
                            false,
                        );
                    }
                }
            }
            let tiles = shape.outer * shape.inner.div_ceil(across * form.side_by_side(sizes));
            for block in [128, 256, 512] {
                let along = block / across;
                let round_bytes = block * form.loads * lanes * sizes.read();
                for parts in (1..=16_usize).filter(|&parts| {
                    // Other sizes of cluster are for filling the chip with a few.
                    let fills = parts > 2
                        && parts % 2 == 0
                        && tiles * parts <= device.multiprocessors
                        && tiles > 3;
                    (parts.is_power_of_two() || fills) && parts * along < 2 * needed
                }) {
                    let rounds = needed.div_ceil(parts * along);
                    let all = rounds * round_bytes;
                    let mut keeps = vec![0, all.min(100 << 10), all.min(200 << 10)];
                    keeps.retain(|&keep| keep == 0 || rounds > 1 && keep >= round_bytes);
                    keeps.dedup();
                    if all <= 512 << 10 || parts == 16 {
                        keeps
                            .into_iter()
                            .for_each(|keep| add(block, across, along, parts, keep, false));
                    }
                }
                for waves in [1, 2, 4] {
                    let parts =
                        (waves * device.multiprocessors / tiles).min(needed.div_ceil(along));
                    if parts > 1 {
                        add(block, across, along, parts, 0, true);
                        if needed > parts * along {
                            add(block, across, along, parts, (110 << 10) / waves, true);
                        }
                    }
                }
            }
        }
    }
    plans.dedup();
    plans.retain(|it| {
        it.tiling.block <= 512
            && Layout::new(shape, sizes, it.form, it.tiling, it.passes()[0]).is_ok()
    });
    plans
}
