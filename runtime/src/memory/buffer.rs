//! Owned device memory.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::{Block, DeviceSlice, Held};
use crate::scope::current;
use crate::{Plain, Result};

/// Elements that live on the device of the stream that was current when they were allocated.
///
/// A buffer orders its own uses: a stream that uses it first waits, on the device, for conflicting
/// work on other streams. It can be dropped at any time, on any thread, without waiting; its memory
/// is not reused before that work is done. Most methods are those of [`DeviceSlice`].
pub struct Buffer<T> {
    slice: Held<T>,
    block: Block,
}

impl<T: Plain> Buffer<T> {
    #[inline]
    fn allocate(name: &str, len: usize) -> Result<Self> {
        let bytes = Block::bytes_of::<T>(len)?;
        let block = current::with_stream(name, |stream| Block::on_stream(stream, bytes))?;
        // SAFETY: the block has these bytes, aligned for any element, and is kept with the slice.
        Ok(Self { slice: unsafe { Held::new(block.allocation(), block.address(), len) }, block })
    }

    /// A buffer that is about to be written, at no cost for a fill. Until then its elements are
    /// unspecified: zeros, or what an earlier buffer of this process held.
    #[inline]
    pub fn for_overwrite(len: usize) -> Result<Self> {
        Self::allocate("Buffer::for_overwrite", len)
    }

    /// A buffer of zeros.
    pub fn zeros(len: usize) -> Result<Self> {
        let mut buffer = Self::allocate("Buffer::zeros", len)?;
        buffer.fill(T::zeroed()).map(|()| buffer)
    }

    /// A buffer of copies of `value`.
    pub fn filled(value: T, len: usize) -> Result<Self> {
        let mut buffer = Self::allocate("Buffer::filled", len)?;
        buffer.fill(value).map(|()| buffer)
    }

    /// A buffer of these elements; see [`DeviceSlice::upload`].
    pub fn from_slice(elements: &[T]) -> Result<Self> {
        let mut buffer = Self::allocate("Buffer::from_slice", elements.len())?;
        buffer.upload(elements).map(|()| buffer)
    }

    /// Accepts the contents as they are, although work that depends on a failed kernel wrote them.
    /// Using the buffer then no longer poisons a stream.
    pub fn recover(&mut self) {
        self.block.allocation().history.lock().forgive();
    }
}

impl<T> Deref for Buffer<T> {
    type Target = DeviceSlice<T>;

    #[inline]
    fn deref(&self) -> &DeviceSlice<T> {
        &self.slice
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut DeviceSlice<T> {
        &mut self.slice
    }
}

impl<T: Plain> fmt::Debug for Buffer<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(formatter)
    }
}
