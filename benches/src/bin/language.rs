//! The examples' kernels beside the same algorithms in CUDA C++, at a small and a large size.
//!
//! It takes the cubin of `peers.cu`: `nvcc -O3 -arch=native -cubin peers.cu`.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, CudaModule, sys};
use onstream::{Buffer, Device, DeviceSlice, Grid, Loan, Plain, bf16, f16};
use onstream_benches::{device_time, median, random};

#[expect(dead_code, reason = "only the examples' kernels are used")]
#[path = "../../../examples"]
mod examples {
    pub mod histogram;
    pub mod kv_cache;
    pub mod matmul;
    pub mod rms_norm {
        pub mod gpu;
    }
    pub mod saxpy;
    pub mod sum;
    pub mod transpose;
}
use examples::*;

struct Peers(Arc<CudaModule>);

/// A launch of a peer. Each argument is in the low bytes of a word.
struct Peer<'a> {
    name: &'a str,
    grid: [usize; 2],
    block: [u32; 2],
    shared_bytes: usize,
    arguments: &'a [usize],
}

impl Peers {
    /// Times both in turns. They work on the same buffers, which one stream orders.
    fn race(
        &self,
        size: &str,
        peer: Peer<'_>,
        mut ours: impl FnMut() -> onstream::Result<()>,
    ) -> Result<()> {
        let Peer { name, grid, block: [width, height], shared_bytes, arguments } = peer;
        let (function, [x, y]) = (self.0.load_function(name)?, grid.map(|size| size as u32));
        let mut arguments: Vec<_> =
            arguments.iter().map(|word| std::ptr::from_ref(word).cast_mut().cast()).collect();
        let mut theirs = |_| {
            // SAFETY: the callers give each peer its own arguments, which outlive this function.
            let launched = Loan::new(name).call(|lent| unsafe {
                let (stream, none) = (lent.cu_stream().cast(), std::ptr::null_mut());
                sys::cuLaunchKernel(
                    function.cu_function(),
                    x,
                    y,
                    1,
                    width,
                    height,
                    1,
                    shared_bytes as u32,
                    stream,
                    arguments.as_mut_ptr(),
                    none,
                )
            })?;
            launched.result().map_err(onstream::Error::invalid)
        };
        let calls = if size == "small" { 200 } else { 5 };
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..3 {
            times[0].push(device_time(calls, 9, |_| ours())?);
            times[1].push(device_time(calls, 9, &mut theirs)?);
        }
        let [ours, theirs] = times.map(median);
        println!("{name:<14}{size:<7}{ours:>10.2}{theirs:>10.2}{:>8.3}", ours / theirs);
        Ok(())
    }
}

fn peer<'a>(name: &'a str, blocks: usize, arguments: &'a [usize]) -> Peer<'a> {
    Peer { name, grid: [blocks, 1], block: [256, 1], shared_bytes: 0, arguments }
}

fn at<T: Plain>(slice: &DeviceSlice<T>) -> usize {
    slice.address()
}

fn streaming(peers: &Peers, size: &str, n: usize, chip: usize) -> Result<()> {
    let (x, mut y, mut total) = (random::<f32>(n)?, random::<f32>(n)?, Buffer::<f32>::zeros(1)?);
    let arguments = [0.5_f32.to_bits() as usize, at(&x), at(&y), n];
    peers.race(size, peer("saxpy", n.div_ceil(256), &arguments), || {
        saxpy::gpu::saxpy(Grid::covering(n), 0.5, &x, &mut y)
    })?;

    let blocks = (n / 1024).min(8 * chip);
    peers.race(size, peer("sum", blocks, &[at(&x), at(&total), n]), || {
        sum::gpu::sum(Grid::blocks(blocks), &x, &mut total)
    })?;

    let (bytes, mut counts) = (x.cast::<u8>()?, Buffer::zeros(256)?);
    let arguments = [at(&x), at(&counts), 4 * n];
    peers.race(size, peer("histogram", blocks, &arguments), || {
        histogram::gpu::histogram(Grid::blocks(blocks), &bytes, &mut counts)
    })?;

    let (side, tiles) = (n.isqrt(), n.isqrt().div_ceil(32));
    let arguments = [at(&x), at(&y), side, side];
    let theirs = Peer { grid: [tiles; 2], block: [32, 8], ..peer("transpose", 0, &arguments) };
    peers.race(size, theirs, || {
        transpose::gpu::transpose(Grid::blocks((tiles, tiles)), x.rows(side)?, y.rows_mut(side)?)
    })
}

fn tokens(peers: &Peers, size: &str, tokens: usize) -> Result<()> {
    let width = 4096 / 8;
    let [x, mut residual, mut y] =
        [(); 3].map(|()| random::<bf16>(tokens * width * 8).expect("memory"));
    let weight = random::<bf16>(width * 8)?;
    let arguments =
        [at(&x), at(&weight), at(&residual), at(&y), 1e-5_f32.to_bits() as usize, width];
    peers.race(
        size,
        Peer { shared_bytes: 16 * width, ..peer("add_rms_norm", tokens, &arguments) },
        || {
            let (x, mut residual, mut y) = (x.cast()?, residual.cast_mut()?, y.cast_mut()?);
            let (residual, y) = (residual.rows_mut(width)?, y.rows_mut(width)?);
            rms_norm::gpu::add_rms_norm(
                Grid::blocks(tokens),
                x.rows(width)?,
                &weight.cast()?,
                1e-5,
                width,
                residual,
                y,
            )
        },
    )?;

    let mut slots: Vec<i32> = (0..tokens as i32).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut slots);
    let (qkv, slots) = (random::<f16>(tokens * 3 * width * 8)?, Buffer::from_slice(&slots)?);
    let (mut keys, mut values) = (Buffer::zeros(tokens * width)?, Buffer::zeros(tokens * width)?);
    let arguments = [at(&qkv), at(&slots), at(&keys), at(&values), width, 16, 16];
    peers.race(size, Peer { block: [128, 1], ..peer("append", tokens, &arguments) }, || {
        let vectors = qkv.cast()?;
        let (rows, cache) = (
            vectors.rows(3 * width)?,
            kv_cache::gpu::CacheHost {
                keys: &mut keys,
                values: &mut values,
                page_tokens: 16,
                head_len: 16,
            },
        );
        kv_cache::gpu::append(
            Grid::blocks(tokens),
            rows.columns(width..2 * width)?,
            rows.columns(2 * width..)?,
            &slots,
            cache,
        )
    })
}

fn product(peers: &Peers, size: &str, side: usize) -> Result<()> {
    let ([a, b, mut c], tiles) =
        ([(); 3].map(|()| random::<f32>(side * side).expect("memory")), side.div_ceil(64));
    let arguments = [at(&a), at(&b), at(&c), side, side, side];
    let mut ours = || {
        matmul::gpu::matmul(
            Grid::blocks((tiles, tiles)),
            a.rows(side)?,
            b.rows(side)?,
            c.rows_mut(side)?,
        )
    };
    peers.race(size, Peer { grid: [tiles; 2], ..peer("matmul", 0, &arguments) }, &mut ours)?;
    // The peer ran last, and both sum in the same order.
    let theirs = c.to_vec()?;
    matmul::gpu::matmul(
        Grid::blocks((tiles, tiles)),
        a.rows(side)?,
        b.rows(side)?,
        c.rows_mut(side)?,
    )?;
    ensure!(c.to_vec()? == theirs, "the products differ");
    Ok(())
}

fn main() -> Result<()> {
    let cubin = std::env::args().nth(1).context("usage: language PEERS.cubin")?;
    let device = Device::cuda(0)?;
    let _guard = device.stream()?.enter();
    let peers = Peers(CudaContext::new(0)?.load_module(cudarc::nvrtc::Ptx::from_file(cubin))?);
    println!("{:<21}{:>10}{:>10}{:>8}", "kernel", "Rust us", "CUDA us", "ratio");
    for (size, side, rows, product_side) in [("small", 256, 16, 256), ("large", 8192, 16_384, 4096)]
    {
        streaming(&peers, size, side * side, device.properties().multiprocessors)?;
        tokens(&peers, size, rows)?;
        product(&peers, size, product_side)?;
    }
    Ok(())
}
