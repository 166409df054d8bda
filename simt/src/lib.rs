//! What a kernel body calls. Each primitive has a PTX form and a CPU form behind one signature.
//!
//! A kernel module starts with `use onstream::simt::prelude::*;`. Its parameters say what it
//! touches:
//!
//! | parameter | is | the host passes |
//! |---|---|---|
//! | any [`Value`] | copied | the value |
//! | `&[T]` | read | `&buffer` |
//! | [`Matrix<T>`] | read | `buffer.rows(width)?` |
//! | [`Disjoint<T>`] | written, each element by one thread | `&mut buffer` |
//! | [`Disjoint<T, Rows>`], [`Disjoint<T, Tiles<R, C>>`] | the same | `buffer.rows_mut(width)?` |
//! | [`Scatter<T>`], [`Atomics<T>`], [`RawMut<T>`] | written anywhere | `&mut buffer` |
//! | [`Shared<[T; N]>`](Shared) | shared memory | nothing |
//! | [`Shared<[T]>`](Shared) | shared memory | its length |
//! | [`Cluster`] | the block's cluster | nothing |
//! | [`lines::Lines`] | inputs and an output, line by line | `onstream::LineOperands` |
//! | `Option<P>` | optional | `Some(..)` or `None` |
#![no_std]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(abi_unadjusted, asm_experimental_arch, core_intrinsics, link_llvm_intrinsics),
    allow(internal_features)
)]

#[cfg(target_arch = "nvptx64")]
extern crate onstream_libm as libm;
#[cfg(not(target_arch = "nvptx64"))]
extern crate std;

mod atomic;
pub mod block;
mod cluster;
#[allow(missing_docs)]
mod fault;
mod float;
pub mod grid;
#[cfg(target_arch = "nvptx64")]
mod half;
pub mod lines;
mod macros;
mod matrix;
mod output;
mod parameter;
mod plain;
mod shared;
#[allow(missing_docs)]
mod sys;
pub mod thread;
pub mod warp;

pub use atomic::{Atomic, AtomicInteger, AtomicNumber, Atomics, fence};
pub use cluster::{Cluster, Remote};
pub use float::{Float, Real};
pub use grid::Dim;
pub use half::{bf16, f16};
pub use matrix::Matrix;
#[cfg(not(onstream_without_macros))]
pub use onstream_macros::{Arguments, Plain, Value, kernel};
pub use output::*;
pub use parameter::Parameter;
pub use plain::{Plain, Value, Vector, Vectorize, Width};
pub use shared::{Shared, SharedLayout, Slot};

/// The builder expands these itself in device builds; only the names must resolve.
#[cfg(onstream_without_macros)]
pub use {crate::__private as Arguments, crate::__private as kernel};

/// Lets this crate stand in for `onstream` in device builds, and in crates of device functions
/// that say `extern crate onstream_simt as onstream;`.
#[doc(hidden)]
pub use crate as simt;

/// All that a kernel module usually needs.
pub mod prelude {
    pub use crate::{
        Arguments, Atomics, Cluster, Dim, Disjoint, Float, Matrix, Patches, PerBlock, PerThread,
        PerWarp, Plain, RawMut, Real, Rows, Scatter, Shared, Tiles, Value, Vector, Vectorize,
        Vectors, bf16, block, f16, grid, kernel, kernel_println, ptx, thread, unroll, warp,
    };
    pub use core::sync::atomic::Ordering;
}

/// For generated code and the runtime.
#[doc(hidden)]
pub mod __private {
    pub use crate::fault::{FaultRecord, Site, Ticket};
    pub use crate::macros::unrolled;
    pub use crate::matrix::RawMatrix;
    pub use crate::parameter::{Anchors, Maybe, RawSlice, Rules, Scope, shared_limit};
    pub use crate::sys::print;
    #[cfg(not(target_arch = "nvptx64"))]
    pub use crate::sys::{Executor, Lane, Meeting, Touch};
}
