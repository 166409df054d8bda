//! Tensors that fill a GPU: many clusters, more than 2³² elements, one row of billions.

use onstream::{Buffer, Result, f16};
use onstream_examples::reference::Exact;
use onstream_kernels::Softmax;
use onstream_tests::setup_gpu;

use super::oracle::Case;

#[test]
#[ignore = "needs a GPU with 40 GB"]
fn m2_first_and_last_slabs_equal_those_computed_alone() -> Result<()> {
    let fixture = setup_gpu()?;
    for [outer, len, inner] in [
        [85_600, 50_259, 1],
        [1_100_000_000, 2, 1],
        [34_000_000, 128, 1],
        [4_200_000, 16, 64],
        [43_000, 14_287, 7],
    ] {
        let (slab, total) = (len * inner, outer * len * inner);
        let alone = Case::new([1, len, inner]);
        let ends =
            [(0..slab, alone.random::<f16>(7, 9.0)), (total - slab..total, alone.random(8, 9.0))];
        let mut x = Buffer::<f16>::zeros(total)?;
        ends.iter().try_for_each(|(range, values)| x.slice_mut(range.clone())?.upload(values))?;
        let y: Buffer<f16> = Softmax::new(&[outer, len, inner], 1)?.forward(&x)?;
        let dx: Buffer<f16> = Softmax::new(&[outer, len, inner], 1)?.backward(&y, &x)?;
        for (range, x) in ends {
            let (y, dx) = (y.slice(range.clone())?.to_vec()?, dx.slice(range)?.to_vec()?);
            assert!(onstream_examples::reference::forward_error(&x, &y, alone.shape, false) <= 1.0);
            assert!(
                onstream_examples::reference::backward_error(&y, &x, &dx, alone.shape, false)
                    <= 1.0
            );
        }
        drop((x, y, dx));
        fixture.device.release_cache()?;
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU with 40 GB"]
fn one_row_or_slab_of_five_billion() -> Result<()> {
    let fixture = setup_gpu()?;
    for (len, inner) in [(5_000_000_003, 1), (1_700_000_003, 3)] {
        let last = len * inner - 1;
        let mut x = Buffer::<f16>::zeros(last + 1)?;
        x.slice_mut(last..)?.fill(f16::nearest(20.0))?;
        let y: Buffer<f32> = Softmax::new(&[len, inner], 0)?.forward(&x)?;
        let sum = (len - 1) as f64 + 20_f64.exp();
        for index in [0, inner - 1, 1 << 32, last - inner, last] {
            let exact = match index {
                _ if index == last => 20_f64.exp() / sum,
                _ if index % inner == inner - 1 => 1.0 / sum,
                _ => 1.0 / len as f64,
            };
            let found = y.slice(index..=index)?.to_vec()?[0].exact();
            assert!((found / exact - 1.0).abs() < 1e-5, "{found} is not {exact}");
        }
        drop((x, y));
        fixture.device.release_cache()?;
    }
    Ok(())
}

/// A busy chip delays stores, which shows an exchange that reads too early.
#[test]
#[ignore = "needs a GPU"]
fn thousands_of_clusters_exchange_their_own_sums() -> Result<()> {
    let _fixture = setup_gpu()?;
    for shape in [[4096, 8192, 1], [200, 131_072, 1], [1, 4096, 4096], [200, 30_011, 7]] {
        Case::new(shape).check::<f32, f32>()?;
    }
    Ok(())
}
