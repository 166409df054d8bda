//! Makes driver calls in a device's context, and leaves the thread as other libraries had it.

use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUresult, CUstreamCaptureMode};

use super::library::check;
use crate::Result;
use crate::backend::RawContext;

/// A device's primary context, which is retained for the life of the process.
#[derive(Clone, Copy)]
pub struct Context(pub RawContext);

impl Context {
    #[inline]
    pub fn activate(self) -> RawContext {
        let mut previous = null_mut();
        // SAFETY: a valid place to write, and a context that the driver checks. If these fail, the next call does too.
        unsafe {
            sys::cuCtxGetCurrent(&mut previous);
            if previous as usize != self.0.0 {
                sys::cuCtxSetCurrent(self.0.0 as _);
            }
        }
        RawContext(previous as usize)
    }

    #[inline]
    pub fn restore(previous: RawContext) {
        // Null, or a context that was current; the driver refuses one that has been destroyed.
        Self(previous).activate();
    }

    #[inline]
    pub fn within<R>(self, call: impl FnOnce() -> R) -> R {
        let previous = self.activate();
        let result = call();
        if previous != self.0 {
            Self::restore(previous);
        }
        result
    }

    /// For calls that queue work.
    #[inline]
    pub fn call(self, doing: &str, call: impl FnOnce() -> CUresult) -> Result<()> {
        check(self.within(call), doing)
    }

    /// For calls that allocate, query or wait. While any library captures a graph in global mode,
    /// the driver fails those, and that capture too, unless the thread says that they are apart.
    pub fn apart<R>(self, call: impl FnOnce() -> R) -> R {
        self.within(|| {
            let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
            // SAFETY: a valid mode, swapped with the thread's.
            unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
            let result = call();
            // SAFETY: as above.
            unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
            result
        })
    }
}
