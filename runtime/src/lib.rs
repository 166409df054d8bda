//! GPU kernels in ordinary Rust that always run on the stream you are on.
//!
//! Kernels, copies, fills and allocations take the thread's current [`Stream`]; with none they are
//! an error. [`Buffer`]s order themselves across streams, and a kernel's panic comes back as an
//! [`Error`]. The same program runs on the CPU when there is no GPU.
//!
//! ```
//! use onstream::{Buffer, Device};
//!
//! let device = Device::auto()?;
//! let (copy, compute) = (device.stream()?, device.stream()?);
//! let x = copy.run(|| Buffer::from_slice(&[1.0_f32, 2.0]))?;
//!
//! let _guard = compute.enter();
//! let y = x.to_buffer()?; // on `compute`, after the upload
//! drop(x); // its memory is not reused until the copy is done
//! assert_eq!(y.to_vec()?, [1.0, 2.0]);
//! # Ok::<(), onstream::Error>(())
//! ```
//!
//! Kernels are written with [`simt`].

pub mod backend;
mod device;
mod error;
mod event;
mod foreign;
mod fork;
mod graph;
mod launch;
mod memory;
mod order;
mod scope;
mod settings;
mod stream;

pub use device::{CpuOptions, Device, Properties};
pub use error::{Error, ErrorKind, Fault, Result};
pub use event::{Completion, Event, Gate};
pub use foreign::{Adopted, Foreign, Lent, Loan, OnPanic};
#[cfg(feature = "cudarc")]
pub use foreign::{CudarcMemory, CudarcScope};
pub use graph::{Graph, GraphPool};
pub use launch::{Argument, Extent, Grid, HostForm, Kernel, KernelInfo, LineOperands};
pub use memory::{
    Buffer, DeviceSlice, MemoryStats, PinnedBuffer, RowsView, RowsViewMut, View, ViewMut,
};
pub use onstream_simt as simt;
pub use onstream_simt::{Plain, Value, bf16, f16, kernel};
pub use scope::{DeviceGuard, OnStream, StreamGuard};
pub use stream::{Priority, Stream};

/// For generated code.
#[doc(hidden)]
pub mod __private {
    pub use crate::launch::{Launch, Module, implicit, unpack_ptx, value};
}

/// Locks a mutex whose data stays consistent if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// For hot paths: it unlocks with a plain store, and a waiter yields its core.
type SpinLock<T> = spin::mutex::SpinMutex<T, spin::Yield>;
type SpinGuard<'a, T> = spin::mutex::SpinMutexGuard<'a, T, spin::Yield>;
