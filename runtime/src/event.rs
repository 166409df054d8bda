//! Points in a stream's work that the host or another stream can wait for, or hold back.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_channel::oneshot;

use crate::memory::Block;
use crate::order::{Mode, Operation, OwnedEvent, Point, StreamState};
use crate::{Error, ErrorKind, Result, fork};

/// The work that a stream had when [`Stream::event`](crate::Stream::event) was called.
#[derive(Clone)]
pub struct Event {
    point: Point,
    timer: Option<Arc<OwnedEvent>>,
}

impl Event {
    pub(crate) fn record(stream: &StreamState, timed: bool) -> Result<Self> {
        let name = "Stream::event";
        let (mut point, mut timer) = (stream.end(name)?, None);
        if timed {
            let event = timer.insert(Arc::new(OwnedEvent::new(stream.device(), true)?));
            let record = |raw, _| stream.device().driver().record(event.raw, raw);
            stream.submit(Operation::with_host(name, &mut []), record)?;
            point = stream.position();
        }
        point.queue().mark(point.sequence)?;
        Ok(Self { point, timer })
    }

    pub(crate) fn point(&self) -> &Point {
        &self.point
    }

    /// Blocks until the work is done. It is an error if some of it depends on a failed kernel.
    pub fn synchronize(&self) -> Result<()> {
        self.point.synchronize()
    }

    /// Whether the work is done, without blocking. A failed kernel is an error.
    pub fn query(&self) -> Result<bool> {
        self.point.poll()
    }

    /// Waits for both events, and gives the device's time from `start` to this one, or zero if this
    /// one was first. Both must be [timed](crate::Stream::timed_event), and of one device.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        let (device, other) = (self.point.queue().device, start.point.queue().device);
        let Some((from, to)) = start.timer.as_ref().zip(self.timer.as_ref()) else {
            return Err(Error::invalid("only events from `Stream::timed_event` can be timed"));
        };
        if device != other {
            let message = format!("an event of {device} cannot be timed against one of {other}");
            return Err(Error::new(ErrorKind::WrongDevice, message));
        }
        start.synchronize()?;
        self.synchronize()?;
        device.driver().elapsed(from.raw, to.raw)
    }
}

/// Resolves when a stream's work up to [`Stream::completion`](crate::Stream::completion) is done.
#[must_use = "a future does nothing until it is awaited"]
pub struct Completion(oneshot::Receiver<Result<()>>);

impl Completion {
    pub(crate) fn new(stream: &StreamState, end: Result<Point>) -> Self {
        let (sender, receiver) = oneshot::channel();
        let queued = end.and_then(|end| {
            let done = move |result: Result<()>| {
                let result = result.inspect(|()| end.queue().note_completed(end.sequence));
                // Nobody is told if the future has been dropped.
                let _ = sender.send(result.and_then(|()| end.check()));
            };
            stream.device().driver().notify(stream.queue.raw, Box::new(done))
        });
        queued.map_or_else(Self::failed, |()| Self(receiver))
    }

    fn failed(error: Error) -> Self {
        let (sender, receiver) = oneshot::channel();
        // The receiver is alive, so this cannot fail.
        let _ = sender.send(Err(error));
        Self(receiver)
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let lost = |_| Err(Error::new(ErrorKind::Driver, "the driver never reported on a stream"));
        Pin::new(&mut self.0).poll(context).map(|received| received.unwrap_or_else(lost))
    }
}

/// Holds a stream back until it is opened or dropped; see [`Stream::gate`](crate::Stream::gate).
#[must_use = "dropping a gate opens it"]
pub struct Gate {
    flag: Block,
}

impl Gate {
    pub(crate) fn close(stream: &StreamState) -> Result<Self> {
        let name = "Stream::gate";
        stream.end(name)?;
        let gate = Self { flag: Block::pinned(stream.device(), size_of::<u32>())? };
        gate.flag().store(0, Ordering::SeqCst);
        let accesses = &mut [gate.flag.access(Mode::Read)];
        // SAFETY: the access keeps the flag's memory from other use until the stream has passed.
        let hold = |raw, _| unsafe { stream.device().driver().hold(raw, gate.flag.address()) };
        stream.submit(Operation::with_host(name, accesses), hold)?;
        Ok(gate)
    }

    fn flag(&self) -> &AtomicU32 {
        // SAFETY: aligned pinned memory that this gate owns, and that is only accessed atomically.
        unsafe { AtomicU32::from_ptr(self.flag.address() as _) }
    }

    /// Lets the stream go on.
    pub fn open(self) {}
}

impl Drop for Gate {
    fn drop(&mut self) {
        if !fork::happened() {
            self.flag().store(1, Ordering::SeqCst);
            self.flag.device().driver().opened();
        }
    }
}
