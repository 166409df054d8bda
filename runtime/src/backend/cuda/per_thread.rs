//! Waits for an adopted per-thread default stream before its thread ends.
//!
//! The driver does that too, just after. But driver 580 deadlocks there if the stream has allocated
//! and still has work, in CUDA C++ as well.

use std::cell::RefCell;

use cudarc::driver::sys;

use super::context::Context;
use crate::backend::RawStream;
use crate::fork;

/// `CU_STREAM_PER_THREAD`.
const HANDLE: RawStream = RawStream(2);

/// The contexts whose per-thread stream this thread has adopted.
struct Adopted(Vec<Context>);

thread_local! {
    static ADOPTED: RefCell<Adopted> = const { RefCell::new(Adopted(Vec::new())) };
}

#[inline]
pub fn note_adoption(context: Context, stream: RawStream) {
    if stream == HANDLE {
        // A thread that is already ending is past this help.
        let _ = ADOPTED.try_with(|adopted| {
            let contexts = &mut adopted.borrow_mut().0;
            if contexts.iter().all(|known| known.0 != context.0) {
                contexts.push(context);
            }
        });
    }
}

impl Drop for Adopted {
    fn drop(&mut self) {
        for context in self.0.iter().filter(|_| !fork::happened()) {
            // SAFETY: a handle that every thread has. A failure is for the stream's owner to find.
            context.apart(|| unsafe { sys::cuStreamSynchronize(HANDLE.0 as _) });
        }
    }
}
