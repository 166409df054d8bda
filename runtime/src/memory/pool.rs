//! Keeps dropped allocations, by size, until their work is done and somebody wants that size.
//!
//! An allocation comes back with its history. It is given out again at once on the stream that last
//! used it, and elsewhere only when its uses are done; and never while a graph holds it.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Allocation, Place};
use crate::order::{Operation, Queue, Region, StreamState};
use crate::{Device, Error, ErrorKind, Result, SpinLock, graph};

/// Sizes go up in this many steps from each power of two to the next.
const STEPS: usize = 16;
const SMALLEST: usize = 512;
/// The cache may hold this much beyond twice the most that was needed at once.
const SLACK: usize = 256 << 20;
/// With this much pinned memory of one size on its way, the host waits for some and pins no more.
const PINNED_IN_FLIGHT: usize = 128 << 20;
/// How many busy allocations are asked about before taking new memory.
const POLLED: usize = 4;

/// How much memory onstream holds, in bytes. Sizes are rounded up by at most 1/16.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// In live buffers.
    pub in_use: usize,
    /// The most that was ever in use.
    pub peak: usize,
    /// Taken from the driver: what is in use, waits for work to end, is held by graphs, or is cached.
    pub reserved: usize,
}

pub struct Pool {
    pinned: bool,
    /// Off, every buffer is an allocation of its exact size, so that tools can see overruns.
    reuse: bool,
    state: SpinLock<State>,
}

struct State {
    /// By size class, the most recently dropped last.
    bins: Vec<VecDeque<Arc<Allocation>>>,
    stats: MemoryStats,
    limit: usize,
    /// The most that was in use or waiting for work, as far as it has been seen.
    needed: usize,
}

/// The class of a size, and the largest size of that class.
#[inline]
fn class(bytes: usize) -> (usize, usize) {
    let last = bytes.max(SMALLEST) - 1;
    let step = last.ilog2() - STEPS.ilog2();
    (step as usize * STEPS + (last >> step) - STEPS, ((last >> step) + 1) << step)
}

impl State {
    #[inline]
    fn bin(&mut self, class: usize) -> &mut VecDeque<Arc<Allocation>> {
        if class >= self.bins.len() {
            self.bins.resize_with(class + 1, VecDeque::new);
        }
        &mut self.bins[class]
    }

    #[inline]
    fn count_in_use(&mut self, bytes: usize) {
        self.stats.in_use += bytes;
        self.stats.peak = self.stats.peak.max(self.stats.in_use);
    }
}

/// Whether no graph holds an allocation that is in a bin.
#[inline]
fn is_unheld(allocation: &Arc<Allocation>) -> bool {
    Arc::strong_count(allocation) == 1
}

impl Pool {
    pub fn for_device(reuse: bool) -> Self {
        let state =
            State { bins: Vec::new(), stats: MemoryStats::default(), limit: usize::MAX, needed: 0 };
        Self { pinned: false, reuse, state: SpinLock::new(state) }
    }

    /// Always reuses: a GPU's driver waits for every stream when pinned memory is freed.
    pub fn for_pinned() -> Self {
        Self { pinned: true, ..Self::for_device(true) }
    }

    pub fn stats(&self) -> MemoryStats {
        self.state.lock().stats
    }

    pub fn set_limit(&self, bytes: usize) {
        self.state.lock().limit = bytes;
    }

    #[inline]
    pub fn put(&self, allocation: Arc<Allocation>) {
        let mut state = self.state.lock();
        state.stats.in_use -= allocation.capacity;
        state.bin(class(allocation.capacity).0).push_back(allocation);
    }

    /// Whether the allocation's owner has dropped it.
    pub fn has(&self, allocation: &Arc<Allocation>) -> bool {
        self.state
            .lock()
            .bin(class(allocation.capacity).0)
            .iter()
            .any(|it| Arc::ptr_eq(it, allocation))
    }

    /// The most recently dropped allocation for `bytes` that is `suitable`.
    #[inline]
    pub fn take_if(
        &self,
        bytes: usize,
        suitable: impl FnMut(&Arc<Allocation>) -> bool,
    ) -> Option<Arc<Allocation>> {
        if !self.reuse {
            return None;
        }
        let mut state = self.state.lock();
        let bin = state.bin(class(bytes).0);
        let allocation = bin.remove(bin.iter().rposition(suitable)?)?;
        state.count_in_use(allocation.capacity);
        Some(allocation)
    }

    #[inline]
    fn take_free(&self, queue: Option<&Queue>, bytes: usize) -> Option<Arc<Allocation>> {
        self.take_if(bytes, |it| {
            is_unheld(it)
                && it.history.lock().hand_over(Region::contiguous(it.address, bytes), queue)
        })
    }

    /// Memory that `stream` may use next, or without one that the host may use now.
    #[inline]
    pub fn take(
        &self,
        device: Device,
        stream: Option<&StreamState>,
        bytes: usize,
    ) -> Result<Arc<Allocation>> {
        match stream {
            Some(stream) if stream.in_foreign_capture() => self.take_new(device, None, bytes),
            Some(_) if graph::is_capturing(device) => {
                graph::allocate(device, bytes, || self.take_for(device, None, bytes))
            }
            _ => self.take_for(device, stream, bytes),
        }
    }

    #[inline]
    fn take_for(
        &self,
        device: Device,
        stream: Option<&StreamState>,
        bytes: usize,
    ) -> Result<Arc<Allocation>> {
        let queue = stream.map(|stream| &*stream.queue);
        match self.take_free(queue, bytes) {
            Some(allocation) => Ok(allocation),
            None => {
                self.poll_oldest(bytes)?;
                self.take_free(queue, bytes)
                    .map_or_else(|| self.take_new(device, stream, bytes), Ok)
            }
        }
    }

    #[cold]
    fn poll_oldest(&self, bytes: usize) -> Result<()> {
        let (class, capacity) = class(bytes);
        let (oldest, busy): (Vec<_>, _) = {
            let mut state = self.state.lock();
            let unheld = state.bin(class).iter().filter(|it| is_unheld(it));
            (
                unheld.clone().take(POLLED).map(|it| it.history.lock().pending()).collect(),
                unheld.count(),
            )
        };
        if self.pinned && busy >= 2 && busy * capacity >= PINNED_IN_FLIGHT {
            return oldest[0]
                .iter()
                .try_for_each(|point| point.queue().synchronize(point.sequence));
        }
        oldest.iter().flatten().try_for_each(|point| point.queue().poll(point.sequence).map(drop))
    }

    #[cold]
    fn take_new(
        &self,
        device: Device,
        stream: Option<&StreamState>,
        bytes: usize,
    ) -> Result<Arc<Allocation>> {
        let capacity = if self.reuse { class(bytes).1 } else { bytes.max(1) };
        let (MemoryStats { reserved, peak, .. }, needed) = (self.stats(), self.state.lock().needed);
        if !self.reuse || reserved > 2 * peak.max(needed) + SLACK {
            self.release(device, false)?;
            let mut state = self.state.lock();
            state.needed = state.stats.reserved;
        }
        let mut address = self.reserve(device, stream, capacity)?;
        if address.is_none() {
            self.release(device, true)?;
            address = self.reserve(device, stream, capacity)?;
        }
        let address = address.ok_or_else(|| self.exhausted(device, bytes))?;
        self.state.lock().count_in_use(capacity);
        let allocation = Allocation::new(
            device,
            if self.pinned { Place::Pinned } else { Place::Device },
            address,
            capacity,
        );
        if let Some(stream) = stream {
            allocation.history.lock().start(Region::contiguous(address, bytes), stream.position());
        }
        Ok(allocation)
    }

    /// Takes memory from the back end, within the limit.
    fn reserve(
        &self,
        device: Device,
        stream: Option<&StreamState>,
        bytes: usize,
    ) -> Result<Option<usize>> {
        {
            let mut state = self.state.lock();
            if state.stats.reserved + bytes > state.limit {
                return Ok(None);
            }
            state.stats.reserved += bytes;
        }
        let mut address = None;
        let mut allocate = |on| {
            let driver = device.driver();
            address = if self.pinned {
                driver.allocate_pinned(bytes)
            } else {
                driver.allocate(on, bytes)
            }?;
            Ok(())
        };
        let result = match stream {
            Some(stream) => {
                let operation = Operation {
                    marked: stream.adoption.is_some(),
                    ..Operation::new("Buffer", &mut [])
                };
                stream.submit(operation, |raw, _| allocate(Some(raw)))
            }
            None => allocate(None),
        };
        if address.is_none() {
            self.state.lock().stats.reserved -= bytes;
        }
        result.map(|()| address)
    }

    fn exhausted(&self, device: Device, bytes: usize) -> Error {
        let (MemoryStats { in_use, reserved, .. }, limit) = (self.stats(), self.state.lock().limit);
        let kind = if self.pinned { "pinned memory" } else { "memory" };
        let limit =
            if limit == usize::MAX { String::new() } else { format!(", under a limit of {limit}") };
        let message = format!(
            "{device} is out of {kind}: {bytes} bytes were asked for, with {in_use} in buffers and {} \
             held by graphs{limit}",
            reserved.saturating_sub(in_use)
        );
        Error::new(ErrorKind::OutOfMemory, message)
    }

    /// Gives back the dropped allocations whose work is done; with `wait`, after waiting for all.
    pub fn release(&self, device: Device, wait: bool) -> Result<()> {
        let pending: Vec<_> = {
            let state = self.state.lock();
            state
                .bins
                .iter()
                .flatten()
                .filter(|it| is_unheld(it))
                .flat_map(|it| it.history.lock().pending())
                .collect()
        };
        for point in pending {
            let (queue, sequence) = (point.queue(), point.sequence);
            if wait { queue.synchronize(sequence)? } else { _ = queue.poll(sequence)? }
        }
        let mut idle = Vec::new();
        let mut state = self.state.lock();
        for bin in &mut state.bins {
            let is_idle =
                |it: &Arc<Allocation>| is_unheld(it) && it.history.lock().pending().is_empty();
            let (done, busy): (VecDeque<_>, _) = bin.drain(..).partition(is_idle);
            *bin = busy;
            idle.extend(done);
        }
        state.stats.reserved -= idle.iter().map(|it| it.capacity).sum::<usize>();
        drop(state);
        for allocation in idle {
            // SAFETY: nobody holds it, and its work is done.
            unsafe { device.driver().free(allocation.address, allocation.capacity, self.pinned) };
        }
        if wait { device.driver().trim() } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::{SMALLEST, class};

    #[test]
    fn a_class_has_one_size_that_wastes_little() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..100_000 {
            let bytes = random.usize(..1 << 50) >> random.u32(..50);
            let (index, size) = class(bytes);
            assert!(
                size >= bytes && size <= (bytes + bytes / 16).max(SMALLEST),
                "{bytes} gets {size}"
            );
            assert_eq!(class(size), (index, size));
            assert_eq!(class(size + 1).0, index + 1);
        }
    }
}
