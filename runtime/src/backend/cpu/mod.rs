//! The CPU back end: streams are queues of closures, and a kernel's threads are coroutines.

mod checker;
mod cluster;
mod grid;
mod meetings;
mod panics;
mod scheduler;
mod stacks;

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use onstream_simt::__private::shared_limit;

use self::scheduler::{Moment, Step, Work};
use super::{Callback, Driver, RawContext, RawEvent, RawFunction, RawGraph, RawStream, Transfer};
use crate::launch::Dimensions;
use crate::{CpuOptions, KernelInfo, Priority, Properties, Result, lock};

/// What the GPU's allocator promises too.
const ALIGNMENT: usize = 256;

struct Processor {
    options: CpuOptions,
    cores: usize,
}

pub fn open(options: CpuOptions) -> (Box<dyn Driver>, Properties) {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    options.hostile_seed.into_iter().for_each(scheduler::seed);
    let properties = Properties {
        name: "CPU".into(),
        arch: 90,
        multiprocessors: cores,
        shared_per_block: shared_limit(90),
        max_cluster: 16,
        emulated: true,
    };
    (Box::new(Processor { options, cores }), properties)
}

/// The work of the streams that are being captured. A stream's handle is just a number.
static CAPTURES: Mutex<BTreeMap<usize, Vec<Work>>> = Mutex::new(BTreeMap::new());

/// What handles point to. An event holds the moment of its latest recording.
type EventState = Mutex<Arc<Moment>>;
type GraphState = Arc<[Work]>;

fn into_handle<T>(state: T) -> usize {
    Box::into_raw(Box::new(state)) as usize
}

fn moment(event: RawEvent) -> std::sync::MutexGuard<'static, Arc<Moment>> {
    // SAFETY: a live handle from `create_event`, by the trait's contract; callers keep no guard.
    lock(unsafe { &*(event.0 as *const EventState) })
}

impl Processor {
    fn push(&self, stream: RawStream, step: Step) -> Result<()> {
        scheduler::push(stream, step, self.options.hostile_seed.is_some());
        Ok(())
    }

    fn run(&self, stream: RawStream, work: impl Fn() + Send + Sync + 'static) -> Result<()> {
        if let Some(graph) = lock(&CAPTURES).get_mut(&stream.0) {
            graph.push(Arc::new(work));
            return Ok(());
        }
        self.push(stream, Step::Run(Arc::new(work)))
    }
}

impl Driver for Processor {
    fn activate(&self) -> RawContext {
        RawContext(0)
    }

    fn restore(&self, _: RawContext) {}

    fn create_stream(&self, _: Priority) -> Result<RawStream> {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        Ok(RawStream(NEXT.fetch_add(1, Relaxed)))
    }

    fn destroy_stream(&self, _: RawStream) {}

    fn identify(&self, stream: RawStream) -> Result<Option<u64>> {
        Ok(Some(stream.0 as u64))
    }

    fn create_event(&self, _: bool) -> Result<RawEvent> {
        Ok(RawEvent(into_handle(EventState::default())))
    }

    fn destroy_event(&self, event: RawEvent) {
        // SAFETY: from `create_event`, and destroyed once.
        drop(unsafe { Box::from_raw(event.0 as *mut EventState) });
    }

    fn record(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        let next = Arc::<Moment>::default();
        *moment(event) = next.clone();
        self.push(stream, Step::Signal(next))
    }

    fn wait(&self, stream: RawStream, event: RawEvent, _: bool) -> Result<()> {
        let moment = moment(event).clone();
        self.push(stream, Step::Wait(moment))
    }

    fn is_done(&self, event: RawEvent) -> Result<bool> {
        let moment = moment(event).clone();
        if self.options.hostile_seed.is_some() {
            scheduler::nudge();
        }
        Ok(moment.get().is_some())
    }

    fn synchronize(&self, event: RawEvent) -> Result<()> {
        let moment = moment(event).clone();
        scheduler::wait_for(&moment);
        Ok(())
    }

    fn elapsed(&self, start: RawEvent, end: RawEvent) -> Result<Duration> {
        let [start, end] = [start, end].map(|event| moment(event).get().copied());
        Ok(end
            .zip(start)
            .map_or(Duration::ZERO, |(end, start)| end.saturating_duration_since(start)))
    }

    fn notify(&self, stream: RawStream, callback: Callback) -> Result<()> {
        // On a thread of its own, since a waker may run anything, even a wait for this stream.
        let call = move || blocking::unblock(move || callback(Ok(()))).detach();
        self.push(stream, Step::Once(Box::new(call)))?;
        if self.options.hostile_seed.is_some() {
            let reached = Arc::<Moment>::default();
            self.push(stream, Step::Signal(reached.clone()))?;
            blocking::unblock(move || scheduler::wait_for(&reached)).detach();
        }
        Ok(())
    }

    unsafe fn hold(&self, stream: RawStream, flag: usize) -> Result<()> {
        // SAFETY: pinned memory that lasts until the step is done, by the trait's contract.
        self.push(stream, Step::Gate(unsafe { AtomicU32::from_ptr(flag as _) }))
    }

    fn opened(&self) {
        scheduler::wake();
    }

    fn allocate(&self, _: Option<RawStream>, bytes: usize) -> Result<Option<usize>> {
        self.allocate_pinned(bytes)
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Option<usize>> {
        let layout = Layout::from_size_align(bytes.max(1), ALIGNMENT).ok();
        // SAFETY: the size is not zero.
        Ok(layout
            .map(|layout| unsafe { alloc::alloc_zeroed(layout) } as usize)
            .filter(|&at| at != 0))
    }

    unsafe fn free(&self, address: usize, bytes: usize, _: bool) {
        // SAFETY: allocated above with this layout.
        unsafe {
            alloc::dealloc(address as _, Layout::from_size_align_unchecked(bytes.max(1), ALIGNMENT))
        }
    }

    fn trim(&self) -> Result<()> {
        Ok(())
    }

    unsafe fn copy(
        &self,
        stream: RawStream,
        Transfer { to, from, width, rows }: Transfer,
    ) -> Result<()> {
        self.run(stream, move || {
            for row in 0..rows {
                let (to, from) = (to.0 + row * to.1, from.0 + row * from.1);
                // SAFETY: the trait's contract.
                unsafe { std::ptr::copy(from as *const u8, to as *mut u8, width) };
            }
        })
    }

    unsafe fn fill(
        &self,
        stream: RawStream,
        to: usize,
        pattern: &[u8],
        count: usize,
    ) -> Result<()> {
        let (bytes, run) = (count * pattern.len(), pattern.repeat(ALIGNMENT));
        self.run(stream, move || {
            // SAFETY: the trait's contract.
            for piece in unsafe { std::slice::from_raw_parts_mut(to as *mut u8, bytes) }
                .chunks_mut(run.len())
            {
                piece.copy_from_slice(&run[..piece.len()]);
            }
        })
    }

    fn load(&self, _: &'static KernelInfo) -> Result<RawFunction> {
        Ok(RawFunction(0))
    }

    unsafe fn launch(
        &self,
        stream: RawStream,
        (kernel, _): (&'static KernelInfo, RawFunction),
        dimensions: &Dimensions,
        arguments: (*const u8, usize),
    ) -> Result<()> {
        // SAFETY: the trait's contract.
        let launch = Arc::new(unsafe {
            grid::Launch::new(kernel, *dimensions, arguments, self.options.checking)
        });
        let cores = self.cores;
        self.run(stream, move || launch.run(cores))
    }

    fn begin_capture(&self, stream: RawStream) -> Result<()> {
        lock(&CAPTURES).insert(stream.0, Vec::new());
        Ok(())
    }

    fn end_capture(&self, stream: RawStream) -> Result<RawGraph> {
        Ok(RawGraph(into_handle(GraphState::from(
            lock(&CAPTURES).remove(&stream.0).unwrap_or_default(),
        ))))
    }

    unsafe fn replay(&self, stream: RawStream, graph: RawGraph) -> Result<()> {
        // SAFETY: a live handle from `end_capture`.
        let graph = unsafe { &*(graph.0 as *const GraphState) }.clone();
        self.run(stream, move || graph.iter().for_each(|work| work()))
    }

    fn destroy_graph(&self, graph: RawGraph) {
        // SAFETY: from `end_capture`, and destroyed once.
        drop(unsafe { Box::from_raw(graph.0 as *mut GraphState) });
    }
}
