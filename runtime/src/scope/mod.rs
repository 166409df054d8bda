//! Which stream and device are current on a thread, and the only ways to change that.

mod bound;
pub mod current;
mod guard;

pub use bound::OnStream;
pub use guard::{DeviceGuard, StreamGuard};
