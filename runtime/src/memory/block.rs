//! An allocation from the back end, and the owner's handle that returns it to the pool.

use std::mem::ManuallyDrop;
use std::sync::{Arc, Weak};

use super::Pool;
use crate::order::{Access, History, Mode, Region, StreamState};
use crate::{Device, Error, Result, SpinLock, fork};

pub enum Place {
    Device,
    Pinned,
    /// Stands for all the memory that is borrowed under an adopted stream. It has no history: the
    /// framework orders that memory by that stream.
    Borrowed(Weak<StreamState>),
}

pub struct Allocation {
    pub device: Device,
    pub place: Place,
    pub address: usize,
    pub capacity: usize,
    pub history: SpinLock<History>,
    /// Lets a graph keep the allocation from being reused, given only a view of it.
    pub this: Weak<Self>,
}

impl Allocation {
    pub fn new(device: Device, place: Place, address: usize, capacity: usize) -> Arc<Self> {
        let history = SpinLock::new(History::default());
        Arc::new_cyclic(|this| Self {
            device,
            place,
            address,
            capacity,
            history,
            this: this.clone(),
        })
    }

    fn pool(&self) -> &'static Pool {
        let state = self.device.state();
        if matches!(self.place, Place::Pinned) { &state.pinned } else { &state.memory }
    }
}

/// The first `bytes` of an allocation, which nobody else may use.
pub struct Block {
    allocation: ManuallyDrop<Arc<Allocation>>,
    bytes: usize,
}

impl Block {
    /// The size of `len` elements.
    pub fn bytes_of<T>(len: usize) -> Result<usize> {
        const {
            assert!(
                size_of::<T>() > 0 && align_of::<T>() <= 256,
                "this type cannot be a buffer's element"
            )
        };
        let bytes = len.checked_mul(size_of::<T>()).filter(|&bytes| bytes < 1 << 56);
        bytes.ok_or_else(|| {
            Error::invalid(format_args!(
                "{len} elements of {} bytes fit in no memory",
                size_of::<T>()
            ))
        })
    }

    /// Device memory with unspecified contents, in the order of `stream`.
    #[inline]
    pub fn on_stream(stream: &StreamState, bytes: usize) -> Result<Self> {
        let device = stream.device();
        Ok(Self {
            allocation: ManuallyDrop::new(device.state().memory.take(
                device,
                Some(stream),
                bytes,
            )?),
            bytes,
        })
    }

    /// Pinned memory with unspecified contents, which the host may use at once.
    pub fn pinned(device: Device, bytes: usize) -> Result<Self> {
        Ok(Self {
            allocation: ManuallyDrop::new(device.state().pinned.take(device, None, bytes)?),
            bytes,
        })
    }

    #[inline]
    pub fn allocation(&self) -> &Arc<Allocation> {
        &self.allocation
    }

    pub fn device(&self) -> Device {
        self.allocation.device
    }

    #[inline]
    pub fn address(&self) -> usize {
        self.allocation.address
    }

    pub fn access(&self, mode: Mode) -> Access<'_> {
        Access {
            allocation: &self.allocation,
            region: Region::contiguous(self.address(), self.bytes),
            mode,
        }
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        if !fork::happened() {
            // SAFETY: the field is not used again.
            let allocation = unsafe { ManuallyDrop::take(&mut self.allocation) };
            allocation.pool().put(allocation);
        }
    }
}
