//! Softmax against an f64 reference.

mod cases;
mod large;
mod oracle;
mod plans;
