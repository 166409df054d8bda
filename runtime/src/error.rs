//! Errors, and the report of a failed kernel.

use std::fmt::{self, Display};
use std::sync::Arc;

use onstream_simt::__private::Site;

/// The result of anything that can fail in onstream.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in words that say what was being done.
#[derive(Clone)]
pub struct Error(Arc<Inner>);

struct Inner {
    kind: ErrorKind,
    message: String,
    fault: Option<Fault>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The thread has no current stream.
    NoStream,
    /// The thread is shutting down, and its current stream is gone.
    ThreadExiting,
    /// There is no such device, or no NVIDIA driver.
    NoDevice,
    /// The driver is broken or too old, or a call to it failed.
    Driver,
    /// The device, or the host's pinned memory, has no room.
    OutOfMemory,
    /// A kernel panicked, or the CPU device's checks found a fault in it; see [`Error::fault`].
    Fault,
    /// An argument, a shape or a setting is not valid.
    InvalidArgument,
    /// Memory or an event belongs to another device.
    WrongDevice,
    /// The operation cannot be part of a graph.
    Capture,
    /// The process was forked after it first used a device.
    Forked,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Arc::new(Inner { kind, message: message.to_string(), fault: None }))
    }

    /// An error of kind [`ErrorKind::InvalidArgument`], for libraries built on onstream.
    #[cold]
    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Which kernel failed and where, if one did.
    pub fn fault(&self) -> Option<&Fault> {
        self.0.fault.as_ref()
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.message)
    }
}

/// The message, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {}

/// The first thread of a kernel that failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The kernel, with its generic arguments.
    pub kernel: String,
    /// The source file.
    pub file: String,
    /// The line in it.
    pub line: u32,
    /// The block's position in the grid.
    pub block: [u32; 3],
    /// The thread's position in the block.
    pub thread: [u32; 3],
    /// The message. A GPU gives it only if it is a constant, or says that an index is out of bounds.
    pub message: Option<String>,
}

impl Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kernel, file, line, block, thread, message } = self;
        let message =
            message.as_deref().unwrap_or("a formatted message, which the CPU device would show");
        write!(
            formatter,
            "kernel `{kernel}` failed at {file}:{line}, in block {block:?}, thread {thread:?}: {message}"
        )
    }
}

impl From<Site<'_>> for Error {
    #[cold]
    fn from(site: Site<'_>) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let message = match site.bounds {
            Some([index, len]) => {
                format!("index out of bounds: the len is {len} but the index is {index}")
            }
            None => text(site.message),
        };
        let Site { line, block, thread, .. } = site;
        let message = Some(message).filter(|message| !message.is_empty());
        let fault = Fault {
            kernel: text(site.kernel),
            file: text(site.file),
            line,
            block,
            thread,
            message,
        };
        Self(Arc::new(Inner {
            kind: ErrorKind::Fault,
            message: fault.to_string(),
            fault: Some(fault),
        }))
    }
}
