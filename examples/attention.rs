//! Attention as a cuBLAS product, our softmax and a second product. It needs a GPU and cuBLAS.

use anyhow::Result;
use cudarc::cublas::result as cublas;
use cudarc::cublas::sys::cublasHandle_t;
use cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
use onstream::{Buffer, Device, Graph, Loan};
use onstream_examples::{assert_close, random};
use onstream_kernels::softmax;

const TOKENS: usize = 200;
const DEPTH: usize = 64;

/// `scale * a * b`, or with `b` transposed, for matrices stored by rows. `a` has `TOKENS` rows.
fn product(
    handle: cublasHandle_t,
    scale: f32,
    a: &Buffer<f32>,
    b: &Buffer<f32>,
    transposed: bool,
) -> Result<Buffer<f32>> {
    let k = a.len() / TOKENS;
    let mut c = Buffer::for_overwrite(TOKENS * b.len() / k)?;
    let [m, n, k] = [TOKENS, b.len() / k, k].map(|size| size as i32);
    let (b_form, b_stride) = if transposed { (CUBLAS_OP_T, k) } else { (CUBLAS_OP_N, n) };

    let mut loan = Loan::new("sgemm");
    let (a, b, out) = (loan.read(a), loan.read(b), loan.write(&mut c));
    // SAFETY: a live handle, and sizes that were taken from the buffers. cuBLAS stores by columns,
    // so the operands are swapped.
    loan.call(|lent| unsafe {
        cublas::set_stream(handle, lent.cu_stream().cast())?;
        cublas::sgemm(handle, b_form, CUBLAS_OP_N, n, m, k, &scale, b, b_stride, a, k, &0.0, out, n)
    })??;
    Ok(c)
}

fn main() -> Result<()> {
    let device = Device::cuda(0)?;
    let (copy, compute) = (device.stream()?, device.stream()?);
    let host = [1, 2, 3].map(|seed| random::<f32>(seed, TOKENS * DEPTH, 1.0));
    let [q, k, v] = copy.run(|| host.each_ref().map(|values| Buffer::from_slice(values)));
    let (q, k, v) = (q?, k?, v?);

    let _guard = compute.enter();
    let (handle, scale) = (cublas::create_handle()?, (DEPTH as f32).sqrt().recip());
    let attend = || {
        let weights = softmax(&product(handle, scale, &q, &k, true)?, &[TOKENS, TOKENS], -1)?;
        product(handle, 1.0, &weights, &v, false)
    };
    let direct = attend()?.to_vec()?;
    // Lent calls are captured like launches.
    let (graph, replayed) = Graph::capture(|| attend().map_err(onstream::Error::invalid))?;
    graph.replay()?;

    let [q, k, v] = host.each_ref().map(|values| values.chunks(DEPTH).collect::<Vec<_>>());
    let expected = q.iter().flat_map(|q| {
        let dot =
            |k: &&[f32]| q.iter().zip(*k).map(|(&q, &k)| f64::from(q) * f64::from(k)).sum::<f64>();
        let weights: Vec<_> = k.iter().map(|k| (dot(k) * f64::from(scale)).exp()).collect();
        let mix = |at: usize| {
            weights.iter().zip(&v).map(|(weight, v)| weight * f64::from(v[at])).sum::<f64>()
        };
        (0..DEPTH).map(|at| mix(at) / weights.iter().sum::<f64>()).collect::<Vec<_>>()
    });
    let expected: Vec<_> = expected.collect();
    assert_close(&direct, &expected, 1e-5);
    assert_close(&replayed.to_vec()?, &expected, 1e-5);
    // SAFETY: its work is done, and it is not used again.
    Ok(unsafe { cublas::destroy_handle(handle) }?)
}
