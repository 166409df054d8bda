//! The CUDA back end, over cudarc's raw bindings.
//!
//! Each `unsafe` block here is one call of the
//! [driver API](https://docs.nvidia.com/cuda/cuda-driver-api/). Its handles are alive and its
//! addresses valid by the contract of [`Driver`], and its out-parameters are locals.

mod context;
mod kernels;
mod library;
mod open;
mod per_thread;

use std::ffi::c_void;
use std::ptr::null_mut;
use std::time::Duration;

use cudarc::driver::sys::{self, CUevent_flags, CUresult, CUstream};
pub use open::open;

use self::context::Context;
use self::library::{Library, check};
use super::{Callback, Driver, RawContext, RawEvent, RawFunction, RawGraph, RawStream, Transfer};
use crate::launch::Dimensions;
use crate::{KernelInfo, Priority, Properties, Result};

struct Gpu {
    library: &'static Library,
    ordinal: usize,
    context: Context,
    /// Frees go here, where nothing is ever waited for.
    housekeeping: RawStream,
    properties: Properties,
    /// Whether a kernel may start before the previous one has drained, for which it then waits
    /// itself; see the note in the builder's `ptx::entry`.
    starts_early: bool,
}

fn create_stream(context: Context, priority: Priority) -> Result<RawStream> {
    // The driver clamps a priority to the device's range, where lower is more urgent.
    let priority = if priority == Priority::High { i32::MIN / 2 } else { 0 };
    let (mut stream, flags) = (null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
    // SAFETY: see the module's text.
    let created =
        context.apart(|| unsafe { sys::cuStreamCreateWithPriority(&mut stream, flags, priority) });
    check(created, "creating a stream").map(|()| RawStream(stream as usize))
}

/// `false` if the driver had no room.
fn allocated(result: CUresult, doing: &str) -> Result<bool> {
    if result == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
        Ok(false)
    } else {
        check(result, doing).map(|()| true)
    }
}

unsafe extern "C" fn call_back(_: CUstream, status: CUresult, callback: *mut c_void) {
    // SAFETY: `notify` made this box, and the driver calls once.
    let callback = unsafe { Box::from_raw(callback.cast::<Callback>()) };
    // The driver's own thread may not call the driver, and a waker may run anything.
    blocking::unblock(move || callback(check(status, "waiting for a stream"))).detach();
}

impl Driver for Gpu {
    fn activate(&self) -> RawContext {
        self.context.activate()
    }

    fn restore(&self, previous: RawContext) {
        Context::restore(previous);
    }

    fn create_stream(&self, priority: Priority) -> Result<RawStream> {
        create_stream(self.context, priority)
    }

    fn destroy_stream(&self, stream: RawStream) {
        // SAFETY: see the module's text.
        self.context.apart(|| unsafe { sys::cuStreamDestroy_v2(stream.0 as _) });
    }

    fn identify(&self, stream: RawStream) -> Result<Option<u64>> {
        let (doing, none) =
            ("adopting a stream", sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE);
        let (mut status, mut id) = (none, 0);
        per_thread::note_adoption(self.context, stream);
        // SAFETY: see the module's text.
        self.context.within(|| unsafe {
            check(sys::cuStreamIsCapturing(stream.0 as _, &mut status), doing)?;
            if status != none {
                return Ok(None);
            }
            check(sys::cuStreamGetId(stream.0 as _, &mut id), doing).map(|()| Some(id))
        })
    }

    fn create_event(&self, timed: bool) -> Result<RawEvent> {
        let flags = if timed {
            CUevent_flags::CU_EVENT_DEFAULT
        } else {
            CUevent_flags::CU_EVENT_DISABLE_TIMING
        };
        let mut event = null_mut();
        // SAFETY: see the module's text.
        self.context.call("creating an event", || unsafe {
            sys::cuEventCreate(&mut event, flags as u32)
        })?;
        Ok(RawEvent(event as usize))
    }

    fn destroy_event(&self, event: RawEvent) {
        // SAFETY: see the module's text.
        self.context.within(|| unsafe { sys::cuEventDestroy_v2(event.0 as _) });
    }

    fn record(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        // SAFETY: see the module's text.
        self.context.call("recording an event", || unsafe {
            sys::cuEventRecord(event.0 as _, stream.0 as _)
        })
    }

    fn wait(&self, stream: RawStream, event: RawEvent, captured: bool) -> Result<()> {
        let flags =
            if captured { sys::CUevent_wait_flags::CU_EVENT_WAIT_EXTERNAL as u32 } else { 0 };
        // SAFETY: see the module's text.
        let wait = || unsafe { sys::cuStreamWaitEvent(stream.0 as _, event.0 as _, flags) };
        self.context.call("making a stream wait", wait)
    }

    fn is_done(&self, event: RawEvent) -> Result<bool> {
        // SAFETY: see the module's text.
        match self.context.apart(|| unsafe { sys::cuEventQuery(event.0 as _) }) {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            result => check(result, "querying a stream").map(|()| true),
        }
    }

    fn synchronize(&self, event: RawEvent) -> Result<()> {
        // SAFETY: see the module's text.
        check(
            self.context.apart(|| unsafe { sys::cuEventSynchronize(event.0 as _) }),
            "waiting for a stream",
        )
    }

    fn elapsed(&self, start: RawEvent, end: RawEvent) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: see the module's text.
        let timed = || unsafe {
            (self.library.event_elapsed_time)(&mut milliseconds, start.0 as _, end.0 as _)
        };
        check(self.context.apart(timed), "timing events")?;
        Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }

    fn notify(&self, stream: RawStream, callback: Callback) -> Result<()> {
        let callback = Box::into_raw(Box::new(callback));
        // Unlike `cuLaunchHostFunc`, this also calls back when the context fails.
        // SAFETY: see the module's text.
        let add = || unsafe {
            sys::cuStreamAddCallback(stream.0 as _, Some(call_back), callback.cast(), 0)
        };
        // SAFETY: the driver did not take the box.
        self.context
            .call("awaiting a stream", add)
            .inspect_err(|_| drop(unsafe { Box::from_raw(callback) }))
    }

    unsafe fn hold(&self, stream: RawStream, flag: usize) -> Result<()> {
        let equal = sys::CUstreamWaitValue_flags::CU_STREAM_WAIT_VALUE_EQ as u32;
        // SAFETY: see the module's text.
        self.context.call("closing a gate", || unsafe {
            sys::cuStreamWaitValue32_v2(stream.0 as _, flag as _, 1, equal)
        })
    }

    fn opened(&self) {}

    fn allocate(&self, stream: Option<RawStream>, bytes: usize) -> Result<Option<usize>> {
        let (doing, on, mut address) =
            ("allocating", stream.unwrap_or(self.housekeeping).0 as _, 0);
        // SAFETY: see the module's text.
        self.context.apart(|| unsafe {
            if !allocated(sys::cuMemAllocAsync(&mut address, bytes, on), doing)? {
                return Ok(None);
            }
            check(sys::cuMemsetD8Async(address, 0, bytes, on), doing)?;
            if stream.is_none() {
                check(sys::cuStreamSynchronize(on), doing)?;
            }
            Ok(Some(address as usize))
        })
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Option<usize>> {
        let (mut address, flags) =
            (null_mut(), sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP);
        // SAFETY: see the module's text.
        let result =
            self.context.apart(|| unsafe { sys::cuMemHostAlloc(&mut address, bytes, flags) });
        Ok(allocated(result, "allocating pinned memory")?.then(|| {
            // SAFETY: just allocated, with this size.
            unsafe { address.write_bytes(0, bytes) };
            address as usize
        }))
    }

    unsafe fn free(&self, address: usize, _: usize, pinned: bool) {
        // SAFETY: see the module's text.
        self.context.apart(|| unsafe {
            match pinned {
                true => sys::cuMemFreeHost(address as _),
                false => sys::cuMemFreeAsync(address as _, self.housekeeping.0 as _),
            }
        });
    }

    fn trim(&self) -> Result<()> {
        // The driver's pool gives up its free memory when a stream that freed is synchronised.
        // SAFETY: see the module's text.
        check(
            self.context.apart(|| unsafe { sys::cuStreamSynchronize(self.housekeeping.0 as _) }),
            "freeing memory",
        )
    }

    unsafe fn copy(
        &self,
        stream: RawStream,
        Transfer { to, from, width, rows }: Transfer,
    ) -> Result<()> {
        if rows == 1 {
            // SAFETY: see the module's text.
            return self.context.call("copying", || unsafe {
                sys::cuMemcpyAsync(to.0 as _, from.0 as _, width, stream.0 as _)
            });
        }
        let unified = sys::CUmemorytype::CU_MEMORYTYPE_UNIFIED;
        let copy = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: unified,
            srcHost: null_mut(),
            srcDevice: from.0 as _,
            srcArray: null_mut(),
            srcPitch: from.1,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: unified,
            dstHost: null_mut(),
            dstDevice: to.0 as _,
            dstArray: null_mut(),
            dstPitch: to.1,
            WidthInBytes: width,
            Height: rows,
        };
        // SAFETY: see the module's text.
        self.context
            .call("copying rows", || unsafe { sys::cuMemcpy2DAsync_v2(&copy, stream.0 as _) })
    }

    unsafe fn fill(
        &self,
        stream: RawStream,
        to: usize,
        pattern: &[u8],
        count: usize,
    ) -> Result<()> {
        let (to, stream) = (to as _, stream.0 as _);
        // SAFETY: see the module's text.
        self.context.call("filling", || unsafe {
            match *pattern {
                [a, b, c, d] => {
                    sys::cuMemsetD32Async(to, u32::from_ne_bytes([a, b, c, d]), count, stream)
                }
                [a, b] => sys::cuMemsetD16Async(to, u16::from_ne_bytes([a, b]), count, stream),
                _ => sys::cuMemsetD8Async(to, pattern[0], count, stream),
            }
        })
    }

    fn load(&self, kernel: &'static KernelInfo) -> Result<RawFunction> {
        let load = || self.context.apart(|| kernels::load(kernel, &self.properties));
        kernel.function(self.ordinal, self.library.devices, load)
    }

    unsafe fn launch(
        &self,
        stream: RawStream,
        (kernel, function): (&'static KernelInfo, RawFunction),
        dimensions: &Dimensions,
        arguments: (*const u8, usize),
    ) -> Result<()> {
        let starts_early = self.starts_early;
        // SAFETY: see the module's text.
        let launch =
            || unsafe { kernels::launch(stream, function, (dimensions, starts_early), arguments) };
        match self.context.within(launch) {
            CUresult::CUDA_SUCCESS => Ok(()),
            failure => check(failure, &format!("launching kernel `{}`", kernel.name())),
        }
    }

    fn begin_capture(&self, stream: RawStream) -> Result<()> {
        let relaxed = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: see the module's text.
        self.context.call("starting a capture", || unsafe {
            sys::cuStreamBeginCapture_v2(stream.0 as _, relaxed)
        })
    }

    fn end_capture(&self, stream: RawStream) -> Result<RawGraph> {
        let (doing, mut graph, mut executable) = ("finishing a capture", null_mut(), null_mut());
        // SAFETY: see the module's text.
        self.context.apart(|| unsafe {
            check(sys::cuStreamEndCapture(stream.0 as _, &mut graph), doing)?;
            let built = sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0);
            sys::cuGraphDestroy(graph);
            check(built, doing).map(|()| RawGraph(executable as usize))
        })
    }

    unsafe fn replay(&self, stream: RawStream, graph: RawGraph) -> Result<()> {
        // SAFETY: see the module's text.
        self.context.call("replaying a graph", || unsafe {
            sys::cuGraphLaunch(graph.0 as _, stream.0 as _)
        })
    }

    fn destroy_graph(&self, graph: RawGraph) {
        // SAFETY: see the module's text.
        self.context.apart(|| unsafe { sys::cuGraphExecDestroy(graph.0 as _) });
    }
}
