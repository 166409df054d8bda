//! Kernels and fixtures that several tests share.
//!
//! Tests run on [`Device::auto`], so `ONSTREAM_DEVICE=cuda` puts them on a GPU or fails them. Those
//! that only make sense on a GPU are ignored unless asked for.
#![allow(missing_docs)]

pub mod gpu;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use onstream::{Buffer, CpuOptions, Device, ErrorKind, Kernel, Result, Stream, StreamGuard};

/// How long a test waits for what should happen at once, before it fails instead of hanging.
const PATIENCE: Duration = Duration::from_secs(30);

/// A device that the test has to itself, with a current stream.
pub struct Fixture {
    pub device: Device,
    pub stream: Stream,
    _guard: StreamGuard,
    _turn: Option<MutexGuard<'static, ()>>,
}

/// Tests take turns on a GPU, since they stall its streams and count its memory.
pub fn gpu_turn(device: Device) -> Option<MutexGuard<'static, ()>> {
    static GPU: Mutex<()> = Mutex::new(());
    device.is_gpu().then(|| GPU.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Fixture {
    fn on(device: Device) -> Result<Self> {
        let (turn, stream) = (gpu_turn(device), device.stream()?);
        let fixture = Self { device, _guard: stream.enter(), stream, _turn: turn };
        // Loading waits for stalled streams, and so can the first use of pinned memory.
        for preload in [gpu::add::preload, gpu::mix::preload, gpu::fail_at::preload] {
            preload()?;
        }
        Buffer::from_slice(&[0_u8])?.to_vec()?;
        device.release_cache()?;
        Ok(fixture)
    }

    pub fn streams<const N: usize>(&self) -> [Stream; N] {
        std::array::from_fn(|_| self.device.stream().expect("a stream"))
    }
}

fn auto(checking: bool) -> Result<Fixture> {
    match Device::auto()? {
        gpu if gpu.is_gpu() => Fixture::on(gpu),
        _ => Fixture::on(Device::cpu_with(CpuOptions { checking, hostile_seed: None })?),
    }
}

/// The device under test; on the CPU, with its checks on.
pub fn setup() -> Result<Fixture> {
    auto(true)
}

/// The same without the CPU's checks, for large inputs and for what they would report.
pub fn setup_unchecked() -> Result<Fixture> {
    auto(false)
}

/// For tests of the CPU device's checks.
pub fn setup_cpu() -> Result<Fixture> {
    Fixture::on(Device::cpu_with(CpuOptions { checking: true, hostile_seed: None })?)
}

/// For tests that are ignored without a GPU.
pub fn setup_gpu() -> Result<Fixture> {
    Fixture::on(Device::cuda(0)?)
}

/// A closed gate on a stream. If the test blocks on it, it opens by itself and fails the test.
pub struct Stall(mpsc::Sender<()>, JoinHandle<bool>);

pub fn stall(stream: &Stream) -> Result<Stall> {
    let (gate, (open, opened)) = (stream.gate()?, mpsc::channel());
    let watch = move || {
        let in_time = opened.recv_timeout(PATIENCE) != Err(RecvTimeoutError::Timeout);
        gate.open();
        in_time
    };
    Ok(Stall(open, thread::spawn(watch)))
}

impl Stall {
    #[track_caller]
    pub fn open(self) {
        drop(self.0);
        assert!(self.1.join().expect("the watch ends"), "something waited for a stalled stream");
    }
}

/// Gives the stream time to finish, and asserts that it does not.
#[track_caller]
pub fn assert_held_back(stream: &Stream) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(30) {
        assert!(!stream.query().expect("a healthy stream"), "{stream:?} did not wait");
        thread::sleep(Duration::from_millis(2));
    }
}

/// Asserts that `result` is an error of `kind` whose message has all of `words`.
#[track_caller]
pub fn assert_error<T>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let Err(error) = result else { panic!("expected an error about {words:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    assert!(
        words.iter().all(|word| error.to_string().contains(word)),
        "{words:?} are not all in: {error}"
    );
}

/// Runs the calling test again in a process of its own, and gives that one's output. In that
/// process it gives `None`, and the test goes on to do the work.
pub fn in_own_process(variables: &[(&str, &str)]) -> Option<std::process::Output> {
    const MARK: &str = "ONSTREAM_TEST_CHILD";
    if std::env::var_os(MARK).is_some() {
        return None;
    }
    let mut child = std::process::Command::new(std::env::current_exe().expect("the test binary"));
    let name = thread::current().name().expect("a test's thread has its name").to_owned();
    child
        .args([&name, "--exact", "--include-ignored", "--nocapture"])
        .env(MARK, "1")
        .envs(variables.iter().copied());
    let output = child.output().expect("the test binary runs");
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    assert!(printed.contains("running 1 test"), "{printed}");
    Some(output)
}
