//! Living with another library, which cudarc plays here.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream, sys};
use onstream::{
    Buffer, CudarcScope, Device, ErrorKind, Foreign, Grid, Loan, OnPanic, Result, Stream,
};
use onstream_kernels::Softmax;
use onstream_tests::{
    assert_error, assert_held_back, gpu, in_own_process, setup, setup_cpu, setup_gpu, stall,
};

const LEN: usize = 512;

/// A context whose slices have no events of their own, as in PyTorch and candle.
fn context() -> Arc<CudaContext> {
    let context = CudaContext::new(0).unwrap();
    // SAFETY: each test keeps its slices on one of cudarc's streams.
    unsafe { context.disable_event_tracking() };
    context
}

fn adopt<'e, R>(
    stream: &'e CudaStream,
    work: impl FnOnce(&CudarcScope<'e>) -> Result<R>,
) -> Result<R> {
    CudarcScope::adopt(stream, OnPanic::Trap, work)
}

#[test]
fn host_memory_is_borrowed_on_the_cpu_and_done_when_the_scope_ends() -> Result<()> {
    let fixture = setup_cpu()?;
    let (mut values, mut escaped) = (vec![1_u32; LEN], None);
    let (foreign, first) = (Foreign::host(fixture.device), values.as_mut_ptr());
    // SAFETY: `values` outlives the scopes, and is not used in them.
    unsafe {
        foreign.adopt(|adopted| {
            let mut y = adopted.borrow_mut(first, LEN)?;
            gpu::add(Grid::covering(LEN), 1, &mut y)?;
            fixture.stream.run(|| gpu::add(Grid::covering(LEN), 2, &mut y))?;
            escaped = Some(Stream::current()?);
            assert_error(
                adopted.borrow(first.cast::<u8>().add(1).cast::<u32>(), 1),
                ErrorKind::InvalidArgument,
                &["u32"],
            );
            Result::<()>::Ok(())
        })?;
        assert_eq!(values, [4; LEN]);
        let fails = foreign.adopt(|adopted| {
            gpu::fail_at(Grid::covering(1), 0, &mut adopted.borrow_mut(first, 1)?)
        });
        assert_error(fails, ErrorKind::Fault, &["planted"]);
        foreign.adopt(|adopted| adopted.borrow_mut(first, 1)?.fill(9))?;
    }
    assert_eq!((values[0], Stream::current()?), (9, fixture.stream.clone()));
    assert_error(
        escaped.unwrap().run(|| Buffer::<u8>::zeros(1)),
        ErrorKind::InvalidArgument,
        &["outside its scope"],
    );
    Ok(())
}

#[test]
fn f3_borrowed_arguments_that_overlap_are_an_error() -> Result<()> {
    let fixture = setup()?;
    let (owner, device) = (Buffer::<f32>::zeros(12)?, fixture.device);
    fixture.stream.synchronize()?;
    let foreign = if device.is_gpu() {
        Foreign::cuda(device, std::ptr::null_mut())
    } else {
        Foreign::host(device)
    };
    // SAFETY: the buffer is idle, and the scope ends with a wait.
    unsafe {
        foreign.adopt(|adopted| {
            let part =
                |start: usize| adopted.borrow_mut((owner.address() as *mut f32).add(start), 6);
            let mut softmax = Softmax::new(&[2, 3], 1)?;
            for start in [0, 5] {
                assert_error(
                    softmax.forward_into(&part(0)?, &mut part(start)?),
                    ErrorKind::InvalidArgument,
                    &["overlaps"],
                );
            }
            softmax.backward_into::<f32, f32>(&part(0)?, &part(0)?, &mut part(6)?)?;
            Stream::current()?.synchronize()
        })
    }
}

#[test]
fn a_loan_is_ordered_like_a_launch() -> Result<()> {
    let fixture = setup()?;
    let ([a, b], mut x, mut y) =
        (fixture.streams(), Buffer::<u32>::zeros(LEN)?, Buffer::<u32>::zeros(LEN)?);
    let stalled = stall(&a)?;
    a.run(|| x.fill(3))?;
    let opener = std::thread::spawn(move || {
        assert_held_back(&a);
        stalled.open();
    });
    let mut loan = Loan::new("copy");
    let (from, to) = (loan.read(&x), loan.write(&mut y));
    loan.call(|lent| {
        assert_error(Buffer::<u8>::zeros(1), ErrorKind::InvalidArgument, &["inside `Loan::call`"]);
        // SAFETY: two buffers of this length, on the lent stream or on the host.
        unsafe {
            match lent.device().is_gpu() {
                true => sys::cuMemcpyAsync(to as _, from as _, 4 * LEN, lent.cu_stream().cast())
                    .result()
                    .unwrap(),
                false => to.copy_from(from, LEN),
            }
        }
    })?;
    b.run(|| x.fill(0))?;
    assert_eq!(b.run(|| y.to_vec())?, [3; LEN]);
    opener.join().unwrap();
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn f1_per_thread_default_streams_of_two_threads_are_ordered() -> Result<()> {
    let fixture = setup_gpu()?;
    let (stream, mut x) = (context().per_thread_stream(), Buffer::<u32>::zeros(LEN)?);
    let stalled = adopt(&stream, |_| {
        let stalled = stall(&Stream::current()?)?;
        gpu::add(Grid::covering(LEN), 5, &mut x).map(|()| stalled)
    })?;
    let read = || {
        adopt(&stream, |_| {
            let copy = x.to_buffer()?;
            assert_held_back(&Stream::current()?);
            Ok(copy)
        })
    };
    let copy = std::thread::scope(|scope| {
        // The thread ends while its stream, on which it has allocated, still has work.
        let reader = scope.spawn(read);
        while !reader.is_finished() {
            std::thread::yield_now();
        }
        std::thread::sleep(std::time::Duration::from_millis(30));
        stalled.open();
        reader.join().unwrap()
    })?;
    assert_eq!((copy.to_vec()?, Stream::current()?), (vec![5; LEN], fixture.stream.clone()));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn borrowed_memory_on_a_side_stream_stays_in_its_owners_order() -> Result<()> {
    let fixture = setup_gpu()?;
    let stream = context().new_stream().unwrap();
    let mut theirs = stream.clone_htod(&[1_u32; LEN]).unwrap();
    let stalled = stall(&fixture.stream)?;
    adopt(&stream, |scope| {
        let mut y = scope.write(&mut theirs)?;
        fixture.stream.run(|| gpu::add(Grid::covering(LEN), 1, &mut *y))?;
        assert_held_back(&Stream::current()?);
        Ok(())
    })?;
    let copy = stream.clone_dtod(&theirs).unwrap();
    drop(theirs);
    stalled.open();
    assert_eq!(stream.clone_dtoh(&copy).unwrap(), [2; LEN]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn cudarc_learns_of_our_work_though_a_view_is_leaked() -> Result<()> {
    let _fixture = setup_gpu()?;
    let tracking = CudaContext::new(0).unwrap();
    let [writer, reader] = [(); 2].map(|()| tracking.new_stream().unwrap());
    let mut theirs = writer.clone_htod(&[1_u32; LEN]).unwrap();
    let stalled = adopt(&writer, |scope| {
        let (stalled, mut y) = (stall(&Stream::current()?)?, scope.write(&mut theirs)?);
        gpu::add(Grid::covering(LEN), 1, &mut *y)?;
        #[expect(clippy::forget_non_drop, reason = "nothing may ever depend on dropping a view")]
        std::mem::forget(y);
        Ok(stalled)
    })?;
    let copy = reader.clone_dtod(&theirs).unwrap();
    adopt(&reader, |_| Stream::current().map(|it| assert_held_back(&it)))?;
    stalled.open();
    assert_eq!(reader.clone_dtoh(&copy).unwrap(), [2; LEN]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn f2_memory_in_a_frameworks_graph_is_never_recycled() -> Result<()> {
    // Such memory is held for good, which other tests would count.
    if in_own_process(&[]).is_some() {
        return Ok(());
    }
    let fixture = setup_gpu()?;
    let (stream, len) = (context().new_stream().unwrap(), 1 << 22);
    let (ours, mut y) = (Buffer::<f32>::zeros(len)?, stream.alloc_zeros::<f32>(len).unwrap());
    let workspace = Softmax::new(&[len], 0)?.workspace_bytes(fixture.device);
    assert!(workspace > 0);

    stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    adopt(&stream, |scope| {
        assert!(scope.is_capturing());
        assert_error(ours.slice(..1)?.to_vec(), ErrorKind::Capture, &["being captured"]);
        Softmax::new(&[len], 0)?.forward_into(&ours, &mut scope.write(&mut y)?)
    })?;
    let graph = stream
        .end_capture(sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)
        .unwrap()
        .unwrap();
    drop(ours);
    fixture.device.release_cache()?;

    let sizes = (9..=workspace.ilog2() + 1).map(|power| 1 << power).chain([4 * len]);
    let others = sizes.map(|bytes| Buffer::filled(0x55_u8, bytes)).collect::<Result<Vec<_>>>()?;
    fixture.stream.synchronize()?;
    graph.launch().unwrap();
    assert!(stream.clone_dtoh(&y).unwrap().iter().all(|&y| y == 1.0 / len as f32));
    for other in others {
        assert!(other.to_vec()?.iter().all(|&byte| byte == 0x55));
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn f4_a_panic_on_an_adopted_stream_is_an_error_for_the_framework_too() -> Result<()> {
    if in_own_process(&[]).is_some() {
        return Ok(());
    }
    let ours = Device::cuda(0)?.stream()?;
    let stream = context().new_stream().unwrap();
    let mut y = stream.alloc_zeros::<u32>(LEN).unwrap();
    let mut fail = |on_panic| {
        CudarcScope::adopt(&stream, on_panic, |scope| {
            gpu::fail_at(Grid::covering(LEN), 9, &mut *scope.write(&mut y)?)
        })
    };

    fail(OnPanic::Survive)?;
    stream.synchronize().unwrap();
    CudarcScope::adopt(&stream, OnPanic::Survive, |scope| {
        assert_error(scope.check(), ErrorKind::Fault, &["planted"]);
        Stream::current()?.recover().and_then(|_| scope.check())
    })?;

    fail(OnPanic::Trap)?;
    assert!(stream.clone_dtoh(&y).is_err());
    let place = format!("gpu.rs:{}", gpu::FAIL_LINE);
    assert_error(adopt(&stream, |_| Ok(())), ErrorKind::Fault, &[&place, "planted"]);
    assert_error(ours.run(|| Buffer::<u8>::zeros(1)), ErrorKind::Fault, &[&place]);
    Ok(())
}
