//! Layer norm from the pieces that softmax is made of: only the formula is new.

use onstream::simt::lines::{Hold, Long, Pass, Ragged, Shape, Tiling};
use onstream::{Buffer, Device, LineOperands};
use onstream_examples::{assert_close, random};

mod gpu {
    use onstream::simt::lines::{Lines, Long, Parts, Ragged, Summary};
    use onstream::simt::prelude::*;

    #[derive(Clone, Copy, Plain)]
    #[repr(C)]
    struct Moments {
        count: f32,
        mean: f32,
        /// The sum of squared distances from the mean.
        spread: f32,
    }

    impl Summary for Moments {
        #[inline(always)]
        fn of(parts: &impl Parts<Self>) -> Self {
            let add = |a, b| a + b;
            let count = parts.reduce(0.0, |part| part.count, add);
            let mean = parts.reduce(0.0, |part| part.count * part.mean, add) / count.max(1.0);
            let spread = parts.reduce(
                0.0,
                |part| part.spread + part.count * (part.mean - mean) * (part.mean - mean),
                add,
            );
            Self { count, mean, spread }
        }
    }

    #[kernel(max_block = 512)]
    pub fn layer_norm(lines: Lines<f32, f32, Long<Ragged<4>>, 1>, weight: &[f32], epsilon: f32) {
        lines.map(
            |[x]| Moments { count: 1.0, mean: x, spread: 0.0 },
            |Moments { count, mean, spread }| {
                let scale = 1.0 / (spread / count + epsilon).sqrt();
                move |[x], at| (x - mean) * scale * weight[at]
            },
        );
    }
}

fn main() -> onstream::Result<()> {
    let _guard = Device::auto()?.stream()?.enter();
    let shape = Shape { outer: 7, len: 5001, inner: 1 };
    let (x, weight) =
        (random::<f32>(1, shape.outer * shape.len, 3.0), random::<f32>(2, shape.len, 1.0));
    let (input, mut y) = (Buffer::from_slice(&x)?, Buffer::for_overwrite(x.len())?);

    // This hold takes rows of any width. `onstream_kernels::plan` chooses among all of them.
    let tiling = Tiling { block: 128, across: 1, along: 128, parts: 1, keep: 32 << 10 };
    let lines = LineOperands::new(
        [Some(&input)],
        &mut y,
        shape,
        (Long::<Ragged<4>>::FORM, tiling, Pass::Whole),
        None,
    )?;
    gpu::layer_norm(lines.grid(), lines, &Buffer::from_slice(&weight)?, 1e-5)?;

    let expected = x.chunks(shape.len).flat_map(|row| {
        let average = |of: &dyn Fn(f64) -> f64| {
            row.iter().map(|&x| of(x.into())).sum::<f64>() / row.len() as f64
        };
        let mean = average(&|x| x);
        let deviation = (average(&|x| (x - mean).powi(2)) + 1e-5).sqrt();
        row.iter()
            .zip(&weight)
            .map(move |(&x, &weight)| (f64::from(x) - mean) / deviation * f64::from(weight))
    });
    assert_close(&y.to_vec()?, &expected.collect::<Vec<_>>(), 1e-6);
    Ok(())
}
