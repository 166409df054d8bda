//! The current stream and device.

use std::panic::{AssertUnwindSafe, catch_unwind};

use onstream::backend::{Cpu, Cuda};
use onstream::{Buffer, Device, DeviceGuard, Error, ErrorKind, Grid, Result, Stream, StreamGuard};
use onstream_tests::{assert_error, gpu, setup, setup_gpu};

#[track_caller]
fn assert_current(stream: &Stream) {
    assert_eq!(Stream::current().ok().as_ref(), Some(stream));
    assert_eq!(Device::current(), Some(stream.device()));
}

#[test]
fn s2_a_thread_without_a_stream_gets_an_error_and_runs_nothing() -> Result<()> {
    let _fixture = setup()?;
    let mut y = Buffer::<u32>::zeros(4)?;
    let mut launch = || {
        assert_error(
            gpu::add(Grid::covering(4), 1, &mut y),
            ErrorKind::NoStream,
            &["`add`", "stream.run"],
        );
        assert_error(y.fill(1), ErrorKind::NoStream, &["`fill`"]);
        assert_error(y.to_vec(), ErrorKind::NoStream, &["`to_vec`"]);
        assert_error(Buffer::<u32>::zeros(1), ErrorKind::NoStream, &["Buffer::zeros"]);
    };
    std::thread::scope(|scope| _ = scope.spawn(&mut launch));
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(&mut launch);
    assert_eq!(y.to_vec()?, [0; 4]);

    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
    let task = runtime.spawn(async move { gpu::add(Grid::covering(4), 1, &mut y) });
    assert_error(runtime.block_on(task).unwrap(), ErrorKind::NoStream, &["`add`"]);
    Ok(())
}

#[test]
fn s3_nested_guards_across_devices() -> Result<()> {
    let fixture = setup()?;
    let (s0, [s2], s1) = (&fixture.stream, fixture.streams(), Device::cpu(1)?.stream()?);
    assert_current(s0);
    s1.run(|| {
        assert_current(&s1);
        s2.run(|| {
            assert_current(&s2);
            s0.run(|| assert_current(s0));
            assert_current(&s2);
        });
        assert_current(&s1);
    });
    assert_current(s0);
    Ok(())
}

#[test]
fn s4_a_repointed_guard_restores_every_device_on_every_exit() -> Result<()> {
    let fixture = setup()?;
    let (other, [a, d]) = (Device::cpu(1)?, fixture.streams());
    let (b, c) = (other.stream()?, other.stream()?);
    let _guards = (b.enter(), a.enter());
    let exits: [fn() -> Result<()>; 3] =
        [|| Ok(()), || Err(Error::invalid("early")), || panic!("planted")];
    for exit in exits {
        let reached = std::cell::Cell::new(false);
        let _ = catch_unwind(AssertUnwindSafe(|| {
            let mut guard = c.enter();
            assert_current(&c);
            guard.set(&d);
            assert_current(&d);
            assert_eq!(other.current_stream().as_ref(), Some(&b));
            reached.set(true);
            exit()?;
            Result::<()>::Ok(())
        }));
        assert!(reached.get());
        assert_current(&a);
        assert_eq!(other.current_stream().as_ref(), Some(&b));
    }
    Ok(())
}

#[test]
fn s5_guards_move_and_may_be_empty() -> Result<()> {
    struct Holder(StreamGuard);
    let fixture = setup()?;
    let [a, b] = fixture.streams();
    let _outer = a.enter();
    let hold = |stream: &Stream| Holder(stream.enter());
    let held = Box::new(hold(&b));
    assert_current(&b);
    assert_eq!((held.0.original_stream(), held.0.current_stream()), (Some(&a), Some(&b)));
    drop(held);
    assert_current(&a);

    let mut empty = StreamGuard::new(None);
    assert_current(&a);
    assert_eq!((empty.current_stream(), empty.current_device()), (None, None));
    empty.set(&b);
    assert_current(&b);
    drop(empty);
    drop(DeviceGuard::new(None));
    assert_current(&a);
    Ok(())
}

#[test]
fn s6_a_typed_guard_gives_its_own_back_ends_streams() -> Result<()> {
    let device = Device::cpu(0)?;
    let [a, b] = [device.stream()?, device.stream()?].map(|stream| stream.typed::<Cpu>().unwrap());
    assert!(a.typed::<Cuda>().is_none());
    let (_outer, guard) = (a.enter(), b.enter());
    let streams: [Option<&Stream<Cpu>>; 2] = [guard.original_stream(), guard.current_stream()];
    assert_eq!(streams, [Some(&a), Some(&b)]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn s6_a_cuda_guard_gives_cuda_streams() -> Result<()> {
    let fixture = setup_gpu()?;
    let [b] = fixture.streams().map(|stream| stream.typed::<Cuda>().unwrap());
    let _on_cpu = Device::cpu(0)?.stream()?.enter();
    let guard = b.enter();
    let original: &Stream<Cuda> = guard.original_stream().unwrap();
    assert_eq!(original, &fixture.stream);
    assert_eq!(guard.current_stream().map(Stream::cu_stream), Some(b.cu_stream()));
    assert_ne!(original.cu_stream(), b.cu_stream());
    Ok(())
}

#[test]
fn s16_the_newest_live_guard_is_in_force() -> Result<()> {
    let fixture = setup()?;
    let [b, c] = fixture.streams();
    let mut guard = b.enter();
    assert_eq!(guard.current_stream(), Some(&b));
    guard = c.enter();
    assert_current(&c);
    drop(guard);
    assert_current(&fixture.stream);
    Ok(())
}

#[test]
fn a_device_guard_finds_that_devices_stream_or_none() -> Result<()> {
    let fixture = setup()?;
    let other = Device::cpu(2)?;
    let guard = other.enter();
    assert_eq!(
        (guard.original_device(), guard.current_device()),
        (Some(fixture.device), Some(other))
    );
    assert_error(Buffer::<u8>::zeros(1), ErrorKind::NoStream, &["cpu:2"]);
    let back = fixture.device.enter();
    assert_current(&fixture.stream);
    drop((guard, back));
    assert_current(&fixture.stream);
    Ok(())
}

#[test]
fn a_leaked_guard_keeps_its_stream_usable() -> Result<()> {
    let fixture = setup()?;
    let device = fixture.device;
    let work = move || {
        std::mem::forget(device.stream()?.enter());
        Buffer::filled(5_u32, 3)?.to_vec()
    };
    assert_eq!(std::thread::spawn(work).join().unwrap()?, [5; 3]);
    Ok(())
}

/// Random guards on three devices against a list of the live ones.
#[test]
fn guards_in_any_order_match_a_model() -> Result<()> {
    let devices = [Device::cpu(0)?, Device::cpu(1)?, Device::cpu(2)?];
    let streams = (0..6).map(|index| devices[index % 3].stream()).collect::<Result<Vec<_>>>()?;
    let (mut random, mut live) =
        (fastrand::Rng::with_seed(3), Vec::<(StreamGuard, &Stream)>::new());
    for _ in 0..5000 {
        let (stream, chosen) = (&streams[random.usize(..6)], random.usize(..live.len().max(1)));
        match random.u32(..5) {
            0 | 1 if !live.is_empty() => drop(live.remove(chosen)),
            2 if !live.is_empty() => {
                live[chosen].0.set(stream);
                live[chosen].1 = stream;
            }
            _ => live.push((stream.enter(), stream)),
        }
        assert_eq!(Stream::current().ok().as_ref(), live.last().map(|it| it.1));
        for device in devices {
            let newest = live.iter().rfind(|it| it.1.device() == device);
            assert_eq!(device.current_stream().as_ref(), newest.map(|it| it.1));
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn guards_and_operations_restore_the_drivers_context() -> Result<()> {
    let fixture = setup_gpu()?;
    let context =
        || cudarc::driver::result::ctx::get_current().unwrap().map(|context| context as usize);
    let ([a, b], ours) = (fixture.streams(), context());
    assert!(ours.is_some());
    let work = move || {
        assert_eq!(context(), None);
        let (first, second) = (a.enter(), b.enter());
        let buffer = Buffer::<u32>::zeros(8)?;
        drop(first);
        assert_eq!(context(), ours);
        drop(second);
        b.synchronize()?;
        drop((buffer, a, b));
        assert_eq!(context(), None);
        Ok(())
    };
    std::thread::spawn(work).join().unwrap()
}
