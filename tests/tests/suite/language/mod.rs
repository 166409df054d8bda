//! The kernel language, on either back end.

mod arguments;
mod codegen;
mod collectives;
mod helpers;
mod lines;
mod math;
mod outputs;
mod rust;
mod shared;
