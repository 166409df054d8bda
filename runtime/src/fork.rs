//! Notices `fork`, after which the child has neither the driver's threads nor the CPU device's.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{Error, ErrorKind, Result};

static FORKED: AtomicBool = AtomicBool::new(false);

/// Called before the first device is made: a fork before that does no harm.
pub fn watch() {
    static ONCE: Once = Once::new();
    #[cfg(unix)]
    ONCE.call_once(|| {
        extern "C" fn in_child() {
            FORKED.store(true, Relaxed);
        }
        // SAFETY: the handler only stores to an atomic, which is allowed after `fork`.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    });
}

/// If so, destructors leave everything alone: a lock may be held by a thread that is gone.
#[inline]
pub fn happened() -> bool {
    FORKED.load(Relaxed)
}

#[inline]
pub fn check() -> Result<()> {
    if happened() {
        let message = "a device cannot be used after `fork` if the parent had used one; start the \
                       child with `exec` or `spawn`, or fork before the first use";
        return Err(Error::new(ErrorKind::Forked, message));
    }
    Ok(())
}
