//! Device memory and pinned host memory: owning it, viewing it, and copying it.

mod block;
mod buffer;
mod pinned;
mod pool;
mod rows;
mod slice;
mod transfer;

pub use block::{Allocation, Block, Place};
pub use buffer::Buffer;
pub use pinned::PinnedBuffer;
pub use pool::{MemoryStats, Pool};
pub use rows::{RowsView, RowsViewMut};
pub(crate) use slice::Held;
pub use slice::{DeviceSlice, View, ViewMut};
