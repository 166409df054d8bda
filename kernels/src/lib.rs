//! Softmax and log-softmax, forward and backward, over any axis of a contiguous tensor.
//!
//! ```
//! use onstream::{Buffer, Device};
//!
//! let _guard = Device::auto()?.stream()?.enter();
//! let x = Buffer::from_slice(&[0.0_f32, 0.0, 7.0, 7.0])?;
//! let y = onstream_kernels::softmax(&x, &[2, 2], -1)?;
//! assert_eq!(y.to_vec()?, [0.5; 4]);
//! # Ok::<(), onstream::Error>(())
//! ```
//!
//! Results follow PyTorch's, NaN and infinities included, and have the same bits in every run.
//! [`Softmax`] also writes into a given buffer or in place, and takes `f16` or `bf16` to `f32`.
#![forbid(unsafe_code)]

pub mod plan;
mod softmax;

use onstream::{Buffer, DeviceSlice, Result};
pub use softmax::{FORMS, Precision, Softmax};

/// `exp(x) / sum(exp(x))` along `axis` of a tensor of `shape`; a negative axis counts from the end.
#[inline]
pub fn softmax<T: Precision<T>>(
    x: &DeviceSlice<T>,
    shape: &[usize],
    axis: isize,
) -> Result<Buffer<T>> {
    Softmax::new(shape, axis)?.forward(x)
}

/// The logarithm of [`softmax()`], computed without its underflow.
#[inline]
pub fn log_softmax<T: Precision<T>>(
    x: &DeviceSlice<T>,
    shape: &[usize],
    axis: isize,
) -> Result<Buffer<T>> {
    Softmax::new(shape, axis)?.log(true).forward(x)
}

/// The gradient of [`softmax()`]'s input, from its output `y` and that output's gradient `dy`.
#[inline]
pub fn softmax_backward<T: Precision<T>>(
    y: &DeviceSlice<T>,
    dy: &DeviceSlice<T>,
    shape: &[usize],
    axis: isize,
) -> Result<Buffer<T>> {
    Softmax::new(shape, axis)?.backward(y, dy)
}

/// The gradient of [`log_softmax`]'s input, from its output `y` and that output's gradient `dy`.
#[inline]
pub fn log_softmax_backward<T: Precision<T>>(
    y: &DeviceSlice<T>,
    dy: &DeviceSlice<T>,
    shape: &[usize],
    axis: isize,
) -> Result<Buffer<T>> {
    Softmax::new(shape, axis)?.log(true).backward(y, dy)
}
