//! Device functions that kernels of another crate call.
#![no_std]

extern crate onstream_simt as onstream;

use onstream::simt::prelude::*;

/// The least and the greatest of some numbers.
#[derive(Clone, Copy, Debug, PartialEq, Plain)]
#[repr(C)]
pub struct Span {
    /// The least.
    pub low: f32,
    /// The greatest.
    pub high: f32,
}

/// The span of the warp's values.
pub fn warp_span(value: f32) -> Span {
    let join = |a: Span, b: Span| Span { low: a.low.min(b.low), high: a.high.max(b.high) };
    warp::reduce(Span { low: value, high: value }, join)
}
