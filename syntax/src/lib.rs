//! What `#[kernel]` and the derives mean. The macros expand it for the host and the builder for
//! the device, so the two cannot disagree. Nothing here is a stable interface.
#![allow(missing_docs)]

pub mod derive;
mod entry;
mod errors;
mod kernel;
mod options;
mod parameter;
pub mod products;

pub use kernel::{Instance, Kernel};
pub use parameter::{Kind, Parameter, with_lifetime};
