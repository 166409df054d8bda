//! Exits, forks and settings, each in a process of its own.

use std::cell::RefCell;

use onstream::{Buffer, Device, ErrorKind, Grid, Result, Stream, StreamGuard};
use onstream_tests::{assert_error, gpu, in_own_process};

mod kernels {
    use onstream::simt::prelude::*;

    #[kernel(block = 4)]
    pub fn greet(x: &[f32]) {
        if thread::rank() == 2 {
            kernel_println!(
                "thread {} of block {} has {:.2} and 100%d",
                thread::rank(),
                block::rank(),
                x[0]
            );
        }
    }
}

#[test]
fn s13_a_process_exits_cleanly_with_streams_and_buffers_in_thread_locals() -> Result<()> {
    /// Destructors of thread-locals run in an order that we do not control.
    struct Late;
    impl Drop for Late {
        fn drop(&mut self) {
            let kind = Buffer::<u8>::zeros(1).err().map(|error| error.kind());
            assert!(matches!(kind, None | Some(ErrorKind::ThreadExiting | ErrorKind::NoStream)));
        }
    }
    type Kept = (Stream, Buffer<u32>, StreamGuard, Late);
    thread_local! {
        static KEPT: RefCell<Option<Kept>> = const { RefCell::new(None) };
    }
    if let Some(output) = in_own_process(&[]) {
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        return Ok(());
    }
    let keep = || {
        KEPT.set(None);
        let stream = Device::auto()?.stream()?;
        let (guard, mut y) = (stream.enter(), Buffer::zeros(1 << 16)?);
        gpu::add(Grid::covering(y.len()), 1, &mut y)?;
        KEPT.set(Some((stream, y, guard, Late)));
        Result::<()>::Ok(())
    };
    std::thread::spawn(keep).join().unwrap()?;
    keep()?;
    std::process::exit(0)
}

#[test]
fn s14_a_forked_child_gets_an_error_and_the_parent_goes_on() -> Result<()> {
    if in_own_process(&[]).is_some() {
        return Ok(());
    }
    let stream = Device::auto()?.stream()?;
    let (guard, mut y) = (stream.enter(), Buffer::filled(1_u32, 4)?);
    // SAFETY: the child takes no lock that another thread could hold, and leaves through `_exit`.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let results = [
            gpu::add(Grid::covering(4), 1, &mut y),
            stream.synchronize(),
            Device::auto().map(drop),
        ];
        let named = |error: &onstream::Error| {
            error.kind() == ErrorKind::Forked && error.to_string().contains("fork")
        };
        let refused = results.iter().all(|result| result.as_ref().is_err_and(named));
        drop((y, guard, stream));
        // SAFETY: ends the child.
        unsafe { libc::_exit(i32::from(!refused)) }
    }
    let mut status = -1;
    // SAFETY: waits for our own child.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!((status, y.to_vec()?), (0, vec![1; 4]));
    Ok(())
}

#[test]
fn kernels_print() -> Result<()> {
    if let Some(output) = in_own_process(&[]) {
        assert!(
            String::from_utf8_lossy(&output.stdout)
                .contains("thread 2 of block 0 has 1.50 and 100%d\n")
        );
        return Ok(());
    }
    let stream = Device::auto()?.stream()?;
    stream.run(|| kernels::greet(Grid::blocks(1), &Buffer::from_slice(&[1.5])?))?;
    stream.synchronize()
}

#[test]
fn a_wrong_setting_or_device_name_is_an_error() {
    if in_own_process(&[("ONSTREAM_DEVICE", "gpu")]).is_none() {
        assert_error(
            Device::auto(),
            ErrorKind::InvalidArgument,
            &["ONSTREAM_DEVICE", "\"gpu\"", "`cuda`"],
        );
        assert_error("cpu:99".parse::<Device>(), ErrorKind::NoDevice, &["cpu:99"]);
    }
}

#[test]
fn asking_for_a_missing_gpu_does_not_fall_back() {
    if in_own_process(&[("ONSTREAM_DEVICE", "cuda"), ("CUDA_VISIBLE_DEVICES", "")]).is_none() {
        assert_error(Device::auto(), ErrorKind::NoDevice, &["NVIDIA driver"]);
    }
}
