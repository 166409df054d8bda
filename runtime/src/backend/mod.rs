//! The back ends, as types for those who want a `Stream<Cuda>` or a `Stream<Cpu>`.
//!
//! All ordering is decided above the `Driver` trait here, so a back end only queues work.

pub(crate) mod cpu;
pub(crate) mod cuda;

use std::time::Duration;

use crate::launch::Dimensions;
use crate::{Device, KernelInfo, Priority, Result};

/// A set of devices that a [`Stream`](crate::Stream) or a guard can be typed by.
pub trait Backend: sealed::Sealed + 'static {
    /// Whether `device` is one of them.
    fn has(device: Device) -> bool;
}

/// Any device: the default, which needs no naming.
pub enum Any {}
/// NVIDIA GPUs.
pub enum Cuda {}
/// The CPU's virtual devices.
pub enum Cpu {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Any {}
    impl Sealed for super::Cuda {}
    impl Sealed for super::Cpu {}
}

impl Backend for Any {
    fn has(_: Device) -> bool {
        true
    }
}

impl Backend for Cuda {
    fn has(device: Device) -> bool {
        device.state().kind == Kind::Cuda
    }
}

impl Backend for Cpu {
    fn has(device: Device) -> bool {
        device.state().kind == Kind::Cpu
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Cpu,
    Cuda,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
        }
    }
}

macro_rules! handles {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) struct $name(pub usize);
    )*};
}
handles!(RawStream, RawEvent, RawGraph, RawFunction, RawContext);

/// `rows` runs of `width` bytes, between two places that are each an address and a stride.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub to: (usize, usize),
    pub from: (usize, usize),
    pub width: usize,
    pub rows: usize,
}

impl Transfer {
    pub fn contiguous(to: usize, from: usize, width: usize) -> Self {
        Self { to: (to, width), from: (from, width), width, rows: 1 }
    }
}

pub(crate) type Callback = Box<dyn FnOnce(Result<()>) + Send>;

/// One device of one back end.
///
/// Handles must come from this back end and be alive. The `unsafe` methods queue work on addresses,
/// which must be valid until that work is done, and not in use by work that is not ordered with it.
pub(crate) trait Driver: Send + Sync {
    /// Makes the device the one that other libraries see on this thread; returns the one that was.
    fn activate(&self) -> RawContext;
    fn restore(&self, previous: RawContext);

    fn create_stream(&self, priority: Priority) -> Result<RawStream>;
    /// Work that is queued still runs.
    fn destroy_stream(&self, stream: RawStream);
    /// For a stream that this thread adopts: a number that no other stream has had; `None` while
    /// it is being captured.
    fn identify(&self, stream: RawStream) -> Result<Option<u64>>;

    fn create_event(&self, timed: bool) -> Result<RawEvent>;
    fn destroy_event(&self, event: RawEvent);
    fn record(&self, event: RawEvent, stream: RawStream) -> Result<()>;
    /// With `captured`, the wait becomes a node of the graph that `stream` is being captured into.
    fn wait(&self, stream: RawStream, event: RawEvent, captured: bool) -> Result<()>;
    fn is_done(&self, event: RawEvent) -> Result<bool>;
    fn synchronize(&self, event: RawEvent) -> Result<()>;
    fn elapsed(&self, start: RawEvent, end: RawEvent) -> Result<Duration>;
    /// Calls back, on a thread that may use the device, when the stream's work so far is done.
    fn notify(&self, stream: RawStream, callback: Callback) -> Result<()>;
    /// Holds the stream until the `u32` of pinned memory at `flag` is 1, and `opened` is called.
    unsafe fn hold(&self, stream: RawStream, flag: usize) -> Result<()>;
    fn opened(&self);

    /// Device memory that is zeroed in the stream's order, or at once without one. `None` if there
    /// is no room.
    fn allocate(&self, stream: Option<RawStream>, bytes: usize) -> Result<Option<usize>>;
    /// Zeroed host memory that the device can reach at the same address.
    fn allocate_pinned(&self, bytes: usize) -> Result<Option<usize>>;
    /// The memory must have no work left.
    unsafe fn free(&self, address: usize, bytes: usize, pinned: bool);
    /// Makes freed memory available to other libraries.
    fn trim(&self) -> Result<()>;
    unsafe fn copy(&self, stream: RawStream, transfer: Transfer) -> Result<()>;
    /// Writes `count` times a `pattern` of 1, 2 or 4 bytes.
    unsafe fn fill(&self, stream: RawStream, to: usize, pattern: &[u8], count: usize)
    -> Result<()>;

    fn load(&self, kernel: &'static KernelInfo) -> Result<RawFunction>;
    /// `arguments` may hold padding, so it is not a slice.
    unsafe fn launch(
        &self,
        stream: RawStream,
        kernel: (&'static KernelInfo, RawFunction),
        dimensions: &Dimensions,
        arguments: (*const u8, usize),
    ) -> Result<()>;

    fn begin_capture(&self, stream: RawStream) -> Result<()>;
    fn end_capture(&self, stream: RawStream) -> Result<RawGraph>;
    unsafe fn replay(&self, stream: RawStream, graph: RawGraph) -> Result<()>;
    /// Replays that are queued still run.
    fn destroy_graph(&self, graph: RawGraph);
}
