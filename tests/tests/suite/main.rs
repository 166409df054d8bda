//! The tests that run on either back end. A name such as `s7_` or `m4_` groups the tests of one
//! kind of fault: streams, frameworks, softmax ("m") and code generation.

mod checks;
mod faults;
mod foreign;
mod futures;
mod graphs;
mod guards;
mod language;
mod memory;
mod ordering;
mod process;
mod programs;
mod softmax;
