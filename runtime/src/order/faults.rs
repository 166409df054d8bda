//! The records in pinned memory where kernels report their panics.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use onstream_simt::__private::FaultRecord;

use super::Queue;
use crate::{Device, Error, ErrorKind, Result, fork, lock};

const RECORDS_PER_ALLOCATION: usize = 64;

/// The records of streams on which a panic ends the context: one for each device.
static TRAPS: Mutex<Vec<Arc<FaultSlot>>> = Mutex::new(Vec::new());

/// The panic that ended a context, if one did.
pub fn trapped() -> Option<Error> {
    lock(&TRAPS).iter().find_map(|slot| slot.record().read().map(Error::from))
}

type Retired = (Arc<FaultSlot>, Arc<Queue>, u64);

/// A device's records. Their memory is never given back, but they are used again.
#[derive(Default)]
pub struct FaultSlots {
    free: Mutex<Vec<usize>>,
    /// Slots that nobody will read, but that a queue's work up to a number may still write.
    retired: Mutex<VecDeque<Retired>>,
    trap: OnceLock<Arc<FaultSlot>>,
}

impl FaultSlots {
    /// The panic that has ended this device's context, if one has.
    #[inline]
    pub fn check_trap(&self) -> Result<()> {
        self.trap
            .get()
            .and_then(|slot| slot.record().read())
            .map_or(Ok(()), |site| Err(site.into()))
    }
}

pub struct FaultSlot {
    device: Device,
    address: usize,
    pub traps: bool,
}

impl FaultSlot {
    pub fn new(device: Device) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { device, address: Self::take(device)?, traps: false }))
    }

    /// The device's slot for streams on which a panic ends the context.
    pub fn trapping(device: Device) -> Result<Arc<Self>> {
        let slots = &device.state().fault_slots;
        if let Some(slot) = slots.trap.get() {
            return Ok(slot.clone());
        }
        let new = Arc::new(Self { device, address: Self::take(device)?, traps: true });
        let slot = slots.trap.get_or_init(|| new).clone();
        lock(&TRAPS).push(slot.clone());
        Ok(slot)
    }

    fn take(device: Device) -> Result<usize> {
        let free = &device.state().fault_slots.free;
        if let Some(address) = lock(free).pop() {
            return Ok(address);
        }
        let first =
            device.driver().allocate_pinned(RECORDS_PER_ALLOCATION * size_of::<FaultRecord>())?;
        let first = first.ok_or_else(|| {
            Error::new(ErrorKind::OutOfMemory, "no pinned memory is left for a stream")
        })?;
        lock(free).extend(
            (1..RECORDS_PER_ALLOCATION).map(|index| first + index * size_of::<FaultRecord>()),
        );
        Ok(first)
    }

    #[inline]
    pub fn record(&self) -> &FaultRecord {
        // SAFETY: zeroed pinned memory that is never freed, and is cleared only when this is dropped.
        unsafe { &*(self.address as *const FaultRecord) }
    }

    /// Keeps the slot from being used again until the queue's work so far is done.
    pub(super) fn outlive(self: &Arc<Self>, queue: &Arc<Queue>) {
        let sequence = queue.submitted();
        if self.traps || fork::happened() || queue.has_completed(sequence) {
            return;
        }
        if !queue.owned {
            // We cannot ask another's stream, so this record stays out of use.
            return std::mem::forget(self.clone());
        }
        queue.mark_new_work();
        let mut retired = lock(&self.device.state().fault_slots.retired);
        retired.push_back((self.clone(), queue.clone(), sequence));
        // Two for each one added keeps the list short; one that is stalled goes to the back.
        for _ in 0..2.min(retired.len()) {
            let oldest =
                retired.pop_front().filter(|(_, queue, sequence)| !queue.poll_marks(*sequence));
            retired.extend(oldest);
        }
    }
}

impl Drop for FaultSlot {
    fn drop(&mut self) {
        if !fork::happened() {
            // SAFETY: `outlive` kept the slot until no launch could write it, and nobody else has it.
            unsafe { (self.address as *mut FaultRecord).write_bytes(0, 1) };
            lock(&self.device.state().fault_slots.free).push(self.address);
        }
    }
}
