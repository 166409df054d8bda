//! The host's cost of launching, allocating and adopting, beside the bare driver and cudarc.
//!
//! `launch first` times a first softmax, and `launch soak` watches memory over millions of operations.

use std::hint::black_box;
use std::sync::{Arc, Barrier};
use std::time::Instant;

use anyhow::Result;
use cudarc::driver::{
    CudaContext, CudaFunction, CudaStream, DevicePtr, LaunchConfig, PushKernelArg, sys,
};
use onstream::backend::Cuda;
use onstream::{Buffer, Device, Foreign, Grid, Stream};
use onstream_benches::{median, random};
use onstream_kernels::softmax;

mod gpu {
    use onstream::simt::prelude::*;

    #[kernel(block = 32)]
    pub fn add(a: &[f32], b: &[f32], c: Disjoint<f32>) {
        c.per_thread().for_each(|(i, c)| *c = a[i] + b[i]);
    }
}

const PEER: &str = "extern \"C\" __global__ void add(const float* a, const float* b, float* c) {
    c[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x];
}";

/// Few enough that the driver's queue never fills, which would time the GPU.
const CALLS: usize = 200;
const ROUNDS: usize = 300;

type Contender<'a> = (&'a str, &'a mut dyn FnMut() -> Result<()>);

/// Nanoseconds for each call. Contenders take turns, so that they share the machine's moods.
fn race<const N: usize>(mut contenders: [Contender<'_>; N]) -> Result<[f64; N]> {
    let mut times = [(); N].map(|()| Vec::new());
    for _ in 0..ROUNDS {
        for ((_, call), times) in contenders.iter_mut().zip(&mut times) {
            let start = Instant::now();
            (0..CALLS).try_for_each(|_| call())?;
            times.push(start.elapsed().as_secs_f64() * 1e9 / CALLS as f64);
            // SAFETY: the guard has made our context current.
            unsafe { sys::cuCtxSynchronize() }.result()?;
        }
    }
    let times = times.map(median);
    for ((name, _), time) in contenders.iter().zip(times) {
        println!("{name:<44}{time:>8.0} ns");
    }
    Ok(times)
}

fn bare(
    function: &CudaFunction,
    stream: &Stream,
    mut addresses: [usize; 3],
) -> impl FnMut() -> Result<()> + use<> {
    let (function, stream) =
        (function.cu_function(), stream.typed::<Cuda>().expect("a GPU").cu_stream());
    move || {
        let mut arguments = addresses.each_mut().map(|address| std::ptr::from_mut(address).cast());
        // SAFETY: the kernel takes three buffers of 32 floats, which outlive the race.
        let launched = unsafe {
            sys::cuLaunchKernel(
                function,
                1,
                1,
                1,
                32,
                1,
                1,
                0,
                stream.cast(),
                arguments.as_mut_ptr(),
                std::ptr::null_mut(),
            )
        };
        Ok(launched.result()?)
    }
}

/// Our kernel through the bare call that we make, which shows how much of a launch is the driver's.
fn bare_with_our_ptx(
    (peer, arch): (&Arc<CudaStream>, u32),
    [a, b, c]: [usize; 3],
) -> Result<impl FnMut() -> Result<()> + use<>> {
    let ptx = <gpu::add as onstream::Kernel>::info().ptx(arch)?;
    let entry =
        ptx.split(".entry ").nth(1).and_then(|rest| rest.split('(').next()).unwrap_or_default();
    let (function, peer) =
        (peer.context().load_module(ptx.as_str().into())?.load_function(entry)?, peer.clone());
    let anchor = onstream::simt::__private::Anchors::ADDRESS;
    let mut values = [[anchor, 0], [anchor, 0], [a, 32], [b, 32], [c, 32], [0, 0]];
    // SAFETY: all zeros is a valid attribute.
    let mut early: sys::CUlaunchAttribute = unsafe { std::mem::zeroed() };
    early.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    early.value.programmaticStreamSerializationAllowed = 1;
    Ok(move || {
        let mut arguments = values.each_mut().map(|value| value.as_mut_ptr().cast());
        let configuration = sys::CUlaunchConfig {
            gridDimX: 1,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: 32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            hStream: peer.cu_stream(),
            attrs: &raw mut early,
            numAttrs: u32::from(arch >= 90),
        };
        let (function, none) = (function.cu_function(), std::ptr::null_mut());
        // SAFETY: the entry's anchors, three slices, and a ticket that only a panic would use.
        let launched = unsafe {
            sys::cuLaunchKernelEx(&configuration, function, arguments.as_mut_ptr(), none)
        };
        Ok(launched.result()?)
    })
}

fn buffers() -> Result<[Buffer<f32>; 3]> {
    Ok([random(32)?, random(32)?, random(32)?])
}

fn launches(stream: &Stream, peer: &Arc<CudaStream>, function: &CudaFunction) -> Result<()> {
    let [a, b, mut c] = buffers()?;
    let [x, y, mut z] = [(); 3].map(|()| peer.alloc_zeros::<f32>(32).expect("memory"));
    let theirs = [&x, &y, &z].map(|slice| slice.device_ptr(peer).0 as *mut f32);
    let configuration =
        LaunchConfig { grid_dim: (1, 1, 1), block_dim: (32, 1, 1), shared_mem_bytes: 0 };
    let foreign = Foreign::cuda(stream.device(), peer.cu_stream().cast());
    let row = random::<f32>(8 * 128)?;
    // SAFETY: cudarc's stream and slices outlive the race, and are used on that stream alone.
    let mut adopting = || unsafe {
        foreign.adopt(|scope| {
            let (a, b) = (scope.borrow(theirs[0], 32)?, scope.borrow(theirs[1], 32)?);
            Ok(gpu::add(Grid::covering(32), &a, &b, &mut scope.borrow_mut(theirs[2], 32)?)?)
        })
    };
    let mut cudarc = || {
        // SAFETY: the kernel takes three buffers of 32 floats.
        unsafe { peer.launch_builder(function).arg(&x).arg(&y).arg(&mut z).launch(configuration) }?;
        Ok(())
    };
    // SAFETY: the memory is never read.
    let mut cudarc_allocating = || Ok(unsafe { peer.alloc::<f32>(1024) }.map(drop)?);
    let arch = stream.device().properties().arch;
    let mut own_kernel = bare_with_our_ptx((peer, arch), [&a, &b, &c].map(|it| it.address()))?;
    let [bare, ours, adopted, .., same] = race([
        (
            "cuLaunchKernel, three buffers",
            &mut bare(function, stream, [&a, &b, &c].map(|it| it.address())),
        ),
        ("onstream launch", &mut || Ok(gpu::add(Grid::covering(32), &a, &b, &mut c)?)),
        ("onstream adopt, borrow and launch", &mut adopting),
        ("cudarc launch", &mut cudarc),
        ("onstream softmax of 8 x 128, new output", &mut || {
            Ok(softmax(&row, &[8, 128], -1).map(drop)?)
        }),
        ("onstream allocate and drop", &mut || {
            Ok(black_box(Buffer::<f32>::for_overwrite(1024)).map(drop)?)
        }),
        ("cudarc allocate and drop", &mut cudarc_allocating),
        ("cuLaunchKernelEx as onstream calls it", &mut own_kernel),
    ])?;
    println!(
        "over cuLaunchKernel: launch {:+.0} ns, adopted {:+.0} ns",
        ours - bare,
        adopted - bare
    );
    println!(
        "over the same call of the same kernel: {:+.0} ns and {:+.0} ns",
        ours - same,
        adopted - same
    );
    Ok(())
}

/// Four threads launch at once, each on its own stream; they switch contenders together.
fn threads(device: Device, function: &CudaFunction) -> Result<()> {
    let together = Barrier::new(4);
    let work = || -> Result<[f64; 2]> {
        let stream = device.stream()?;
        let _guard = stream.enter();
        let [a, b, mut c] = buffers()?;
        let mut bare = bare(function, &stream, [&a, &b, &c].map(|it| it.address()));
        let mut times = [Vec::new(), Vec::new()];
        for round in 0..ROUNDS {
            together.wait();
            let start = Instant::now();
            (0..CALLS).try_for_each(|_| {
                if round % 2 == 0 {
                    bare()
                } else {
                    Ok(gpu::add(Grid::covering(32), &a, &b, &mut c)?)
                }
            })?;
            times[round % 2].push(start.elapsed().as_secs_f64() * 1e9 / CALLS as f64);
            stream.timed_event()?.synchronize()?;
        }
        Ok(times.map(median))
    };
    let times = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(work)).map(|it| it.join().expect("no panic"))
    });
    let times = times.into_iter().collect::<Result<Vec<_>>>()?;
    let [bare, ours] = [0, 1].map(|which| times.iter().map(|it| it[which]).sum::<f64>() / 4.0);
    println!("four threads: cuLaunchKernel {bare:.0} ns, onstream {ours:.0} ns");
    Ok(())
}

fn first(stream: &Stream) -> Result<()> {
    let x = random::<f32>(1 << 22)?;
    stream.synchronize()?;
    for shape in
        [[4096, 1024, 1], [32768, 128, 1], [32, 131_072, 1], [1, 2048, 2048], [8, 65_536, 8]]
    {
        let start = Instant::now();
        softmax(&x, &shape, 1).and_then(|_| stream.synchronize())?;
        println!("first softmax of {shape:?}: {:.0?}", start.elapsed());
    }
    Ok(())
}

fn soak(stream: &Stream) -> Result<()> {
    let report = |what: &str| -> Result<()> {
        stream.synchronize()?;
        let status = std::fs::read_to_string("/proc/self/status")?;
        let host = status.lines().find(|line| line.starts_with("VmRSS")).unwrap_or_default();
        let (free, total) = cudarc::driver::result::mem_get_info()?;
        println!("{what:<28}{host}, device {} MiB", (total - free) >> 20);
        Ok(())
    };
    let [a, b, mut c] = buffers()?;
    for tenth in 1..=10 {
        (0..1_000_000).try_for_each(|_| gpu::add(Grid::covering(32), &a, &b, &mut c))?;
        if tenth % 9 == 1 {
            report(&format!("{tenth} million launches"))?;
        }
    }
    for tenth in 1..=10 {
        for _ in 0..100_000 {
            c = stream.device().stream()?.run(|| {
                let mut next = Buffer::for_overwrite(32)?;
                gpu::add(Grid::covering(32), &a, &c, &mut next).map(|()| next)
            })?;
        }
        if tenth % 9 == 1 {
            report(&format!("{tenth}00,000 streams, buffers"))?;
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let stream = Device::cuda(0)?.stream()?;
    let _guard = stream.enter();
    match std::env::args().nth(1).as_deref() {
        Some("first") => first(&stream),
        Some("soak") => soak(&stream),
        Some(other) => anyhow::bail!("{other:?} is neither `first` nor `soak`"),
        None => {
            let context = CudaContext::new(0)?;
            let function =
                context.load_module(cudarc::nvrtc::compile_ptx(PEER)?)?.load_function("add")?;
            launches(&stream, &context.new_stream()?, &function)?;
            threads(stream.device(), &function)
        }
    }
}
