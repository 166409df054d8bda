//! Host memory that a device copies to and from while the host goes on.

use std::marker::PhantomData;

use super::Block;
use crate::order::{Access, Mode};
use crate::scope::current;
use crate::{Plain, Result, fork};

/// Elements in pinned host memory, for [`DeviceSlice::upload_pinned`](crate::DeviceSlice) and
/// `download_pinned`.
///
/// Reading or writing it on the host waits for the copies that conflict. It can be dropped at any
/// time; its memory is not reused before they are done.
pub struct PinnedBuffer<T> {
    block: Block,
    len: usize,
    elements: PhantomData<T>,
}

impl<T: Plain> PinnedBuffer<T> {
    /// A buffer with unspecified elements, for the current stream's back end.
    pub fn for_overwrite(len: usize) -> Result<Self> {
        let device = current::with_stream("PinnedBuffer", |stream| Ok(stream.device()))?;
        Ok(Self {
            block: Block::pinned(device, Block::bytes_of::<T>(len)?)?,
            len,
            elements: PhantomData,
        })
    }

    /// A buffer of zeros.
    pub fn zeros(len: usize) -> Result<Self> {
        let mut buffer = Self::for_overwrite(len)?;
        buffer.as_mut_slice()?.fill(T::zeroed());
        Ok(buffer)
    }

    /// A buffer of these elements.
    pub fn from_slice(elements: &[T]) -> Result<Self> {
        let mut buffer = Self::for_overwrite(elements.len())?;
        buffer.as_mut_slice()?.copy_from_slice(elements);
        Ok(buffer)
    }

    /// How many elements there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The elements, once the downloads into them are done. It is an error if those depend on a
    /// failed kernel.
    pub fn as_slice(&self) -> Result<&[T]> {
        self.wait(Mode::Read)?;
        // SAFETY: initialised memory that no copy writes; queueing one needs `&mut self`.
        Ok(unsafe { std::slice::from_raw_parts(self.block.address() as *const T, self.len) })
    }

    /// The elements, once all copies to and from them are done.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        self.wait(Mode::Update)?;
        // SAFETY: initialised memory that no copy uses; queueing one needs a borrow of `self`.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.block.address() as *mut T, self.len) })
    }

    /// Accepts the contents as they are, although they depend on a failed kernel.
    pub fn recover(&mut self) {
        self.block.allocation().history.lock().forgive();
    }

    fn wait(&self, mode: Mode) -> Result<()> {
        fork::check()?;
        let Access { allocation, region, .. } = self.access(mode);
        loop {
            let unmet = allocation.history.lock().unmet((&region, mode), None, |_, _| false);
            match unmet {
                Some((point, true)) => point.synchronize()?,
                Some((point, false)) => point.queue().synchronize(point.sequence)?,
                None => return Ok(()),
            }
        }
    }

    pub(super) fn address(&self) -> usize {
        self.block.address()
    }

    pub(super) fn access(&self, mode: Mode) -> Access<'_> {
        self.block.access(mode)
    }
}
