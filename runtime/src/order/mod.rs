//! Orders work across streams, and tracks which results depend on a failed kernel.
//!
//! Each operation has a *sequence number* on its stream's [`Queue`]. An allocation's [`History`]
//! lists the operations that may still matter to a later one. Before an operation is queued, its
//! stream waits for those that it conflicts with, and takes on the [`Lineage`] of those whose data
//! it uses. Nothing here knows which back end it drives.

mod faults;
mod history;
mod lineage;
mod queue;
mod region;
mod submit;

pub use faults::{FaultSlot, FaultSlots, trapped};
pub use history::History;
pub use lineage::{Lineage, Point};
pub use queue::{OwnedEvent, Queue};
pub use region::Region;
pub use submit::{Access, Mode, Operation, StreamState};
