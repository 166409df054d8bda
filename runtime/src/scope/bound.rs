//! Futures that are bound to a stream.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::current::Suspended;
use crate::{Stream, StreamGuard};

pin_project_lite::pin_project! {
    /// A future whose stream is current whenever it is polled or dropped, on whichever thread. It
    /// comes from [`Stream::bind`].
    #[must_use = "a future does nothing until it is awaited"]
    pub struct OnStream<F> {
        // `None` only while this is being dropped.
        #[pin]
        future: Option<F>,
        stream: Stream,
        inner_guards: Suspended,
    }

    impl<F> PinnedDrop for OnStream<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            let _entered = Entered::new(this.stream, this.inner_guards);
            this.future.set(None);
        }
    }
}

impl<F> OnStream<F> {
    pub(crate) fn new(stream: Stream, future: F) -> Self {
        Self { future: Some(future), stream, inner_guards: Suspended::default() }
    }
}

impl<F: Future> Future for OnStream<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let _entered = Entered::new(this.stream, this.inner_guards);
        this.future.as_pin_mut().map_or(Poll::Pending, |future| future.poll(context))
    }
}

/// The future's stream with the guards that the future holds, which other tasks must not see.
struct Entered<'a> {
    guard: StreamGuard,
    inner_guards: &'a mut Suspended,
}

impl<'a> Entered<'a> {
    fn new(stream: &Stream, inner_guards: &'a mut Suspended) -> Self {
        let guard = stream.enter();
        std::mem::take(inner_guards).resume();
        Self { guard, inner_guards }
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        *self.inner_guards = self.guard.entry().map(Suspended::take_above).unwrap_or_default();
    }
}
