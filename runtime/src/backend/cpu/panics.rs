//! Catches a kernel's panic with its location, and keeps it off standard error.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use onstream_simt::__private::Lane;

/// What a thread did wrong, and where.
pub struct Failure {
    pub file: String,
    pub line: u32,
    pub message: String,
}

impl Failure {
    pub fn at(location: &panic::Location<'_>, message: String) -> Self {
        Self { file: location.file().into(), line: location.line(), message }
    }
}

thread_local! {
    static LATEST: Cell<Option<Failure>> = const { Cell::new(None) };
}

/// Only a panic hook is told the location. Other panics go on to the hook that was there.
pub fn install_hook() {
    static ONCE: Once = Once::new();
    // Without unwinding the panic ends the process, and should be printed as usual.
    if cfg!(panic = "unwind") && !std::thread::panicking() {
        ONCE.call_once(|| {
            let other = panic::take_hook();
            panic::set_hook(Box::new(move |info| match info.location() {
                Some(location) if Lane::is_running() => {
                    LATEST.set(Some(Failure::at(
                        location,
                        info.payload_as_str().unwrap_or_default().into(),
                    )));
                }
                _ => other(info),
            }));
        });
    }
}

#[inline]
pub fn catch(thread: impl FnOnce()) -> Result<(), Failure> {
    panic::catch_unwind(AssertUnwindSafe(thread)).map_err(|_| {
        let message = "a panic, which the program's own panic hook took".into();
        LATEST.take().unwrap_or(Failure { file: "?".into(), line: 0, message })
    })
}
