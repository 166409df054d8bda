//! Streams and async code.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};

use onstream::{Buffer, ErrorKind, Grid, Result, Stream};
use onstream_tests::{assert_error, gpu, setup, stall};
use tokio::task::yield_now;

/// Sends the stream that is current when it is dropped.
struct Witness(mpsc::Sender<Option<Stream>>);

impl Drop for Witness {
    fn drop(&mut self) {
        self.0.send(Stream::current().ok()).unwrap();
    }
}

async fn count_on(stream: Stream) -> Result<Vec<u32>> {
    let mut y = Buffer::zeros(4)?;
    for _ in 0..50 {
        assert_eq!(Stream::current()?, stream);
        gpu::add(Grid::covering(4), 1, &mut y)?;
        yield_now().await;
    }
    y.to_vec_async().await
}

#[test]
fn s11_bound_futures_keep_their_streams_on_one_thread_and_across_many() -> Result<()> {
    let fixture = setup()?;
    let [a, b] = fixture.streams();
    let one = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let both = one
        .block_on(async { tokio::join!(a.bind(count_on(a.clone())), b.bind(count_on(b.clone()))) });
    assert_eq!([both.0?, both.1?], [[50; 4]; 2]);
    assert_eq!(Stream::current()?, fixture.stream);

    let many = tokio::runtime::Builder::new_multi_thread().worker_threads(4).build().unwrap();
    for task in
        fixture.streams::<8>().map(|stream| many.spawn(stream.bind(count_on(stream.clone()))))
    {
        assert_eq!(many.block_on(task).unwrap()?, [50; 4]);
    }
    Ok(())
}

#[test]
fn s11_a_future_has_its_stream_on_another_thread_and_while_it_is_dropped() -> Result<()> {
    let fixture = setup()?;
    let ([a], (sender, seen)) = (fixture.streams(), mpsc::channel());
    let mut future = Box::pin(a.bind(async move {
        let _until_dropped = Witness(sender.clone());
        loop {
            drop(Witness(sender.clone()));
            yield_now().await;
        }
    }));
    assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    let elsewhere =
        move || assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    std::thread::spawn(elsewhere).join().unwrap();
    assert_eq!(seen.iter().collect::<Vec<_>>(), vec![Some(a); 3]);
    Ok(())
}

#[test]
fn a_guard_held_across_an_await_stays_inside_its_future() -> Result<()> {
    let fixture = setup()?;
    let [a, b] = fixture.streams();
    let mut future = pin!(a.bind(async {
        let _guard = b.enter();
        yield_now().await;
        Stream::current()
    }));
    let context = &mut Context::from_waker(Waker::noop());
    assert!(future.as_mut().poll(context).is_pending());
    assert_eq!(Stream::current()?, fixture.stream);
    assert!(matches!(future.poll(context), std::task::Poll::Ready(Ok(current)) if current == b));
    assert_eq!(Stream::current()?, fixture.stream);
    Ok(())
}

#[test]
fn awaiting_a_stream_neither_blocks_nor_spins() -> Result<()> {
    struct Counter(AtomicUsize, mpsc::Sender<()>);
    impl Wake for Counter {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
            self.1.send(()).unwrap();
        }
    }
    let fixture = setup()?;
    let (sender, woken) = mpsc::channel();
    let counter = Arc::new(Counter(AtomicUsize::new(0), sender));
    let waker = Waker::from(counter.clone());

    let stalled = stall(&fixture.stream)?;
    let mut completion = pin!(fixture.stream.completion());
    assert!(completion.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    onstream_tests::assert_held_back(&fixture.stream);
    assert_eq!(counter.0.load(SeqCst), 0);
    stalled.open();
    woken.recv().unwrap();
    assert!(matches!(
        completion.poll(&mut Context::from_waker(&waker)),
        std::task::Poll::Ready(Ok(()))
    ));
    Ok(())
}

#[test]
fn an_awaited_download_reports_a_fault() -> Result<()> {
    let _fixture = setup()?;
    let mut y = Buffer::zeros(8)?;
    gpu::fail_at(Grid::covering(8), 3, &mut y)?;
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_error(runtime.block_on(y.to_vec_async()), ErrorKind::Fault, &["planted"]);
    Ok(())
}
