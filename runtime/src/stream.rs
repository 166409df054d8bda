//! Streams: queues of device work that run in order.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::backend::{Any, Backend, Cuda};
use crate::order::{FaultSlot, Operation, Queue, StreamState};
use crate::scope::current;
use crate::{
    Completion, Device, Error, ErrorKind, Event, Gate, OnStream, Result, StreamGuard, fork,
};

/// Which stream's blocks a GPU starts first when several wait. The CPU device ignores it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Priority {
    /// The lowest that the device has.
    #[default]
    Normal,
    /// The highest that the device has.
    High,
}

/// A queue of device work. Clones are the same stream, and dropping one never waits.
///
/// No operation takes a stream: it takes the current one, which [`enter`](Self::enter),
/// [`run`](Self::run) and [`bind`](Self::bind) set.
pub struct Stream<B: Backend = Any> {
    state: Arc<StreamState>,
    backend: PhantomData<fn() -> B>,
}

impl Stream {
    pub(crate) fn create(device: Device, priority: Priority) -> Result<Self> {
        fork::check()?;
        let queue = Queue::new(device, device.driver().create_stream(priority)?, true);
        Ok(Self::wrap(Arc::new(StreamState::new(queue, FaultSlot::new(device)?, None))))
    }

    /// The thread's current stream.
    pub fn current() -> Result<Self> {
        current::with_stream("Stream::current", |state| Ok(Self::wrap(state.clone())))
    }
}

impl Stream<Cuda> {
    /// The `CUstream`. Work that is queued on it directly is not ordered with any buffer; for that
    /// use [`Loan`](crate::Loan).
    pub fn cu_stream(&self) -> *mut std::ffi::c_void {
        self.state.queue.raw.0 as _
    }
}

impl<B: Backend> Stream<B> {
    pub(crate) fn wrap(state: Arc<StreamState>) -> Self {
        Self { state, backend: PhantomData }
    }

    pub(crate) fn state(&self) -> &Arc<StreamState> {
        &self.state
    }

    /// The same stream as one of back end `T`, if it is one.
    pub fn typed<T: Backend>(&self) -> Option<Stream<T>> {
        T::has(self.device()).then(|| Stream::wrap(self.state.clone()))
    }

    /// The same stream, without its back end in its type.
    pub fn untyped(&self) -> Stream {
        Stream::wrap(self.state.clone())
    }

    /// The device that the stream is on.
    pub fn device(&self) -> Device {
        self.state.device()
    }

    /// Makes the stream and its device current until the guard ends.
    pub fn enter(&self) -> StreamGuard<B> {
        StreamGuard::new(self)
    }

    /// Calls `work` with the stream and its device current.
    pub fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        let _guard = self.enter();
        work()
    }

    /// Makes the stream current inside `future`, and nowhere else, on any executor.
    pub fn bind<F: IntoFuture>(&self, future: F) -> OnStream<F::IntoFuture> {
        OnStream::new(self.untyped(), future.into_future())
    }

    /// Blocks until the work so far is done. It is an error if some of it depends on a failed kernel.
    pub fn synchronize(&self) -> Result<()> {
        self.state.end("Stream::synchronize")?.synchronize()
    }

    /// Whether the work so far is done, without blocking. A failed kernel is an error.
    pub fn query(&self) -> Result<bool> {
        self.state.end("Stream::query")?.poll()
    }

    /// As [`synchronize`](Self::synchronize), as a future that neither blocks nor spins.
    pub fn completion(&self) -> Completion {
        Completion::new(&self.state, self.state.end("Stream::completion"))
    }

    /// An event for the work so far.
    pub fn event(&self) -> Result<Event> {
        Event::record(&self.state, false)
    }

    /// An event for the work so far, which also notes when that was done.
    pub fn timed_event(&self) -> Result<Event> {
        Event::record(&self.state, true)
    }

    /// Makes later work on this stream wait for `event`, on the device. Buffers need no such call.
    pub fn wait(&self, event: &Event) -> Result<()> {
        let (name, other) = ("Stream::wait", event.point().queue().device);
        if other.state().kind != self.device().state().kind {
            let message =
                format!("a stream of {} cannot wait for an event of {other}", self.device());
            return Err(Error::new(ErrorKind::WrongDevice, message));
        }
        self.state.end(name)?;
        let wait = Operation {
            after: Some(event.point()),
            marked: false,
            ..Operation::with_host(name, &mut [])
        };
        self.state.submit(wait, |_, _| Ok(()))
    }

    /// Holds back later work on this stream until the gate is opened or dropped, which makes a race
    /// certain in a test. Load kernels first: a GPU's driver waits for all streams when it loads one.
    pub fn gate(&self) -> Result<Gate> {
        Gate::close(&self.state)
    }

    /// Waits for the stream, and lets it work again after a kernel has failed.
    ///
    /// Returns the fault that it had, if any. Buffers that were written since then stay poisoned
    /// until they are overwritten by a fill or a copy, or [recovered](crate::Buffer::recover).
    pub fn recover(&self) -> Result<Option<Error>> {
        let end = self.state.end("Stream::recover")?;
        end.queue().synchronize(end.sequence)?;
        let fault = end.check().err();
        if fault.is_some() {
            self.state.forget_faults()?;
        }
        Ok(fault)
    }
}

impl<B: Backend> Clone for Stream<B> {
    fn clone(&self) -> Self {
        Self::wrap(self.state.clone())
    }
}

impl<A: Backend, B: Backend> PartialEq<Stream<A>> for Stream<B> {
    fn eq(&self, other: &Stream<A>) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }
}

impl<B: Backend> Eq for Stream<B> {}

impl<B: Backend> fmt::Debug for Stream<B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "stream {} on {}", self.state.queue.id, self.device())
    }
}
