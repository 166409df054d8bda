//! Graphs: work that is captured once and replayed for the cost of one launch.
//!
//! A capture records onto a hidden stream. So the user's streams are never in the back end's
//! capture mode: other threads can use them meanwhile, and a failed capture cannot spoil them.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex};

use onstream_simt::__private::Ticket;

use crate::backend::{RawGraph, RawStream};
use crate::memory::{Allocation, Place};
use crate::order::{Access, FaultSlot, Mode, Operation, Queue, Region, StreamState};
use crate::scope::current;
use crate::{Device, Error, ErrorKind, Priority, Result, fork, lock};

/// Captured work. It keeps the memory that it uses alive but borrows none, so between replays the
/// buffers can be written, read or dropped as usual.
pub struct Graph {
    device: Device,
    /// The back end does not let two threads replay one graph at once.
    raw: Mutex<RawGraph>,
    uses: Vec<Use>,
    slot: Arc<FaultSlot>,
}

/// Lets graphs share the memory of the buffers that they allocate and drop while being captured.
/// Replays of such graphs wait for each other.
#[derive(Clone, Default)]
pub struct GraphPool(Arc<Mutex<Vec<Arc<Allocation>>>>);

type Use = (Arc<Allocation>, Region, Mode);

struct Capture {
    hidden: Queue,
    uses: Vec<Use>,
    slot: Arc<FaultSlot>,
    pool: GraphPool,
    allocated: Vec<Arc<Allocation>>,
}

thread_local! {
    /// Apart from the rest, since every operation reads it.
    static DEVICE: Cell<Option<Device>> = const { Cell::new(None) };
    static CAPTURE: RefCell<Option<Capture>> = const { RefCell::new(None) };
}

fn refuse(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Capture, message)
}

/// Ends the thread's capture on every way out.
struct Ending;

impl Ending {
    fn finish(&self) -> Option<(Result<Graph>, Vec<Arc<Allocation>>)> {
        DEVICE.set(None);
        let Capture { hidden, mut uses, slot, allocated, .. } = CAPTURE.take()?;
        let key = |(allocation, region, mode): &Use| (Arc::as_ptr(allocation), *region, *mode);
        uses.sort_unstable_by_key(key);
        uses.dedup_by_key(|it| key(it));
        let raw = hidden.device.driver().end_capture(hidden.raw);
        Some((
            raw.map(|raw| Graph { device: hidden.device, raw: Mutex::new(raw), uses, slot }),
            allocated,
        ))
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        self.finish();
    }
}

impl Graph {
    /// Calls `work`, and records what it queues on the current device without running it.
    ///
    /// Kernels, fills, copies on the device and allocations can be captured, in the order of their
    /// calls, on whichever of the device's streams. Scalar arguments are fixed at their values now.
    /// Anything that involves the host is an error. Also returns what `work` does, such as a buffer
    /// that each replay writes.
    pub fn capture<R>(work: impl FnOnce() -> Result<R>) -> Result<(Self, R)> {
        Self::record(GraphPool::default(), work).map(|(graph, result, _)| (graph, result))
    }

    /// As [`capture`](Self::capture), with temporary buffers from a shared pool. A buffer that
    /// `work` allocates must not outlive it, since another graph's replay would overwrite it.
    pub fn capture_in(pool: &GraphPool, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let (graph, (), allocated) = Self::record(pool.clone(), work)?;
        let escaped: Vec<_> =
            allocated.iter().filter(|it| !graph.device.state().memory.has(it)).collect();
        if !escaped.is_empty() {
            lock(&pool.0).retain(|it| !escaped.iter().any(|escaped| Arc::ptr_eq(it, escaped)));
            return Err(refuse(
                "a buffer that was allocated in a shared graph pool outlives its capture; drop it, and allocate outputs before capturing",
            ));
        }
        Ok(graph)
    }

    fn record<R>(
        pool: GraphPool,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<(Self, R, Vec<Arc<Allocation>>)> {
        let device = current::with_stream("Graph::capture", |stream| {
            if DEVICE.get().is_some() || stream.in_foreign_capture() {
                return Err(refuse("a capture cannot begin inside another"));
            }
            stream.queue.mark_new_work();
            Ok(stream.device())
        })?;
        let hidden = Queue::new(device, device.driver().create_stream(Priority::Normal)?, true);
        let slot = FaultSlot::new(device)?;
        device.driver().begin_capture(hidden.raw)?;
        CAPTURE.set(Some(Capture { hidden, uses: Vec::new(), slot, pool, allocated: Vec::new() }));
        DEVICE.set(Some(device));

        let ending = Ending;
        let result = work()?;
        let (graph, allocated) =
            ending.finish().ok_or_else(|| refuse("the capture was ended from inside"))?;
        Ok((graph?, result, allocated))
    }

    /// Queues the captured work on the current stream, ordered with all other uses of its buffers.
    ///
    /// Once one of its kernels has failed, the graph only returns that error; capture it again.
    pub fn replay(&self) -> Result<()> {
        let name = "Graph::replay";
        current::with_stream(name, |stream| {
            if stream.device() != self.device {
                let message = format!(
                    "the graph was captured on {}, but the current stream is on {}",
                    self.device,
                    stream.device()
                );
                return Err(Error::new(ErrorKind::WrongDevice, message));
            }
            if let Some(site) = self.slot.record().read() {
                return Err(site.into());
            }
            let accesses = self.uses.iter().map(|&(ref allocation, region, mode)| Access {
                allocation,
                region,
                mode,
            });
            let mut accesses: Vec<_> = accesses.collect();
            let operation = Operation {
                reads_peers: true,
                capturable: false,
                replays: Some(&self.slot),
                ..Operation::new(name, &mut accesses)
            };
            // SAFETY: the accesses keep all that the graph uses alive and ordered.
            stream.submit(operation, |raw, _| unsafe {
                self.device.driver().replay(raw, *lock(&self.raw))
            })
        })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if !fork::happened() {
            self.device.driver().destroy_graph(*lock(&self.raw));
        }
    }
}

/// Whether this thread is capturing the device's work.
#[inline]
pub(crate) fn is_capturing(device: Device) -> bool {
    DEVICE.get() == Some(device)
}

/// If the thread is capturing, takes the operation into the graph and says where to issue it.
#[inline]
pub(crate) fn capture(
    stream: &StreamState,
    operation: &Operation<'_, '_>,
) -> Result<Option<(RawStream, Ticket)>> {
    match DEVICE.get() {
        None => Ok(None),
        Some(device) => admit(device, stream, operation),
    }
}

#[cold]
fn admit(
    device: Device,
    stream: &StreamState,
    operation: &Operation<'_, '_>,
) -> Result<Option<(RawStream, Ticket)>> {
    let name = operation.name;
    if stream.device() != device {
        return Err(refuse(format_args!(
            "`{name}` is for {}, but a graph of {device} is being captured",
            stream.device()
        )));
    }
    if !operation.capturable {
        return Err(refuse(format_args!(
            "`{name}` cannot be captured in a graph; call it before or after the capture"
        )));
    }
    let mut uses = Vec::new();
    for Access { allocation, region, mode } in &*operation.accesses {
        let held = allocation.this.upgrade().filter(|it| !matches!(it.place, Place::Borrowed(_)));
        let borrowed = || {
            refuse(format_args!(
                "`{name}` uses borrowed memory, which a graph of ours cannot keep alive"
            ))
        };
        uses.push((held.ok_or_else(borrowed)?, *region, *mode));
    }
    Ok(CAPTURE.with_borrow_mut(|capture| {
        let capture = capture.as_mut()?;
        capture.uses.extend(uses);
        Some((capture.hidden.raw, Ticket { record: capture.slot.record(), sequence: 0 }))
    }))
}

/// Memory for a buffer inside a capture: one that the graph's pool has dropped, or else `fresh`.
#[cold]
pub(crate) fn allocate(
    device: Device,
    bytes: usize,
    fresh: impl FnOnce() -> Result<Arc<Allocation>>,
) -> Result<Arc<Allocation>> {
    let pool = CAPTURE
        .with_borrow(|capture| capture.as_ref().map(|it| it.pool.clone()))
        .unwrap_or_default();
    let mut members = lock(&pool.0);
    let reused = device
        .state()
        .memory
        .take_if(bytes, |it| members.iter().any(|member| Arc::ptr_eq(it, member)));
    let allocation = reused.map_or_else(|| fresh().inspect(|it| members.push(it.clone())), Ok)?;
    CAPTURE.with_borrow_mut(|capture| {
        capture.iter_mut().for_each(|it| it.allocated.push(allocation.clone()))
    });
    Ok(allocation)
}
