//! Queues one operation on a stream, after all that it must follow.
//!
//! # Note: entering an operation in several histories
//! A graph's replay holds no borrow, so two threads can submit conflicting work at once. Each locks
//! all its histories, in address order, and either enters itself in all of them or unlocks and
//! waits. So an operation that is in a history needs nothing more from any other thread, and
//! waiting for it to reach the back end cannot deadlock.

use std::sync::Arc;

use onstream_simt::__private::Ticket;
use smallvec::SmallVec;

use super::{FaultSlot, History, Lineage, Point, Queue, Region};
use crate::backend::RawStream;
use crate::foreign::{self, Adoption};
use crate::memory::{Allocation, Place};
use crate::{Device, Error, ErrorKind, Result, SpinGuard, SpinLock, graph};

/// How many other streams a stream remembers having waited for.
const REMEMBERED_WAITS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Read,
    /// Writes, and may read or leave some of the region.
    Update,
    /// Writes all of the region without reading it.
    Overwrite,
}

#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub allocation: &'a Allocation,
    pub region: Region,
    pub mode: Mode,
}

impl Access<'_> {
    /// Whether the memory is ours, and so has a history.
    #[inline]
    pub fn is_tracked(&self) -> bool {
        !matches!(self.allocation.place, Place::Borrowed(_))
    }
}

pub struct Operation<'a, 'b> {
    /// The kernel or the function, for errors.
    pub name: &'a str,
    pub accesses: &'a mut [Access<'b>],
    /// Whether to record an event after it, as consumers on other streams are likely.
    pub marked: bool,
    /// Whether it may read memory of another device of the same back end.
    pub reads_peers: bool,
    /// Whether it can be part of a graph.
    pub capturable: bool,
    /// Another point that it follows, and whose faults it takes on.
    pub after: Option<&'a Point>,
    /// Where its kernels report, if it is a graph's replay.
    pub replays: Option<&'a Arc<FaultSlot>>,
}

impl<'a, 'b> Operation<'a, 'b> {
    #[inline]
    pub fn new(name: &'a str, accesses: &'a mut [Access<'b>]) -> Self {
        Self {
            name,
            accesses,
            marked: false,
            reads_peers: false,
            capturable: true,
            after: None,
            replays: None,
        }
    }

    /// One that involves the host, so that a graph cannot hold it.
    pub fn with_host(name: &'a str, accesses: &'a mut [Access<'b>]) -> Self {
        Self { marked: true, capturable: false, ..Self::new(name, accesses) }
    }
}

/// What all handles of a stream share.
pub struct StreamState {
    pub queue: Arc<Queue>,
    pub adoption: Option<Adoption>,
    /// Held while an operation is queued, so that sequence numbers are in the back end's order.
    /// Threads seldom share a stream, and a mutex's unlock is slow right after the driver's writes.
    head: SpinLock<Head>,
}

struct Head {
    lineage: Arc<Lineage>,
    /// Queues that this one has waited for, and up to which operation.
    waited: Vec<(u64, u64)>,
}

type Locked<'a> = SmallVec<[SpinGuard<'a, History>; 16]>;

/// Publishes a sequence number on every way out, since other threads may be waiting for it.
struct Publish<'a>(&'a Queue, u64);

impl Drop for Publish<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.publish(self.1);
    }
}

impl StreamState {
    pub fn new(queue: Queue, slot: Arc<FaultSlot>, adoption: Option<Adoption>) -> Self {
        let queue = Arc::new(queue);
        let head = Head { lineage: Lineage::new(queue.clone(), slot), waited: Vec::new() };
        Self { queue, adoption, head: SpinLock::new(head) }
    }

    #[inline]
    pub fn device(&self) -> Device {
        self.queue.device
    }

    /// Whether a framework is capturing this stream into a graph of its own.
    #[inline]
    pub fn in_foreign_capture(&self) -> bool {
        self.adoption.as_ref().is_some_and(Adoption::is_capturing)
    }

    /// The stream's operations so far. It knows nothing of a framework's.
    pub fn position(&self) -> Point {
        let head = self.head.lock();
        Point { lineage: head.lineage.clone(), sequence: self.queue.submitted() }
    }

    /// All the work on the stream so far, a framework's too, as something to wait for.
    pub fn end(&self, name: &str) -> Result<Point> {
        crate::fork::check()?;
        foreign::check_not_lending(name)?;
        if self.adoption.is_some() || graph::is_capturing(self.device()) {
            self.submit(Operation::with_host(name, &mut []), |_, _| Ok(()))?;
        }
        Ok(self.position())
    }

    /// Starts a new run, which knows of no fault.
    pub fn forget_faults(&self) -> Result<()> {
        let mut head = self.head.lock();
        if !head.lineage.run.slot.traps {
            head.lineage = Lineage::new(self.queue.clone(), FaultSlot::new(self.device())?);
        }
        Ok(())
    }

    /// Orders `operation`, and calls `issue` to give it to the back end.
    #[inline]
    pub fn submit(
        &self,
        mut operation: Operation<'_, '_>,
        issue: impl FnOnce(RawStream, Ticket) -> Result<()>,
    ) -> Result<()> {
        let borrows = self.check_places(&operation)?;
        if borrows {
            foreign::check_overlap(&operation)?;
        }
        if let Some(adoption) = &self.adoption {
            adoption.admit(&mut operation)?;
        }
        if let Some((stream, ticket)) = graph::capture(self, &operation)? {
            return issue(stream, ticket);
        }
        if borrows && let Some(lender) = foreign::other_lender(self, &operation)? {
            return foreign::submit_beside(&lender, self, operation, Box::new(issue));
        }
        self.enqueue(operation, issue)
    }

    /// Returns whether some of the memory is borrowed.
    #[inline]
    fn check_places(&self, operation: &Operation<'_, '_>) -> Result<bool> {
        let (device, mut borrows) = (self.device(), false);
        for Access { allocation, mode, .. } in &*operation.accesses {
            borrows |= matches!(allocation.place, Place::Borrowed(_));
            let reachable = || {
                let anywhere = matches!(allocation.place, Place::Pinned)
                    || operation.reads_peers && *mode == Mode::Read;
                anywhere && allocation.device.state().kind == device.state().kind
            };
            if allocation.device != device && !reachable() {
                return Err(wrong_device(operation.name, allocation.device, device));
            }
        }
        Ok(borrows)
    }

    #[inline]
    pub fn enqueue(
        &self,
        mut operation: Operation<'_, '_>,
        issue: impl FnOnce(RawStream, Ticket) -> Result<()>,
    ) -> Result<()> {
        let mut head = self.head.lock();
        let sequence = self.queue.submitted() + 1;
        self.enter(&mut head, &mut operation, sequence)?;
        let _publish = Publish(&self.queue, sequence);
        let issued = issue(self.queue.raw, head.lineage.run.ticket(sequence));
        if operation.marked {
            return issued.and(self.queue.record(sequence).map(drop));
        }
        issued
    }

    /// Makes the stream follow all that the operation conflicts with, and enters it in the histories.
    fn enter(
        &self,
        head: &mut Head,
        operation: &mut Operation<'_, '_>,
        sequence: u64,
    ) -> Result<()> {
        if let Some(point) = operation.after {
            self.follow(head, point, true)?;
        }
        if let Some(slot) = operation.replays {
            head.lineage = head.lineage.with([(&head.lineage.run_for(slot), sequence)].into_iter());
        }
        let (accesses, captured) = (&mut *operation.accesses, self.in_foreign_capture());
        accesses.sort_unstable_by_key(|access| std::ptr::from_ref(access.allocation));
        // Work that a framework captures does not run now, and we never see it run.
        let entered_as = (!captured).then_some(sequence);
        while let Some((point, takes_data)) = head.try_enter(accesses, entered_as) {
            self.follow(head, &point, takes_data)?;
        }
        if captured {
            head.waited.clear();
        } else if head.waited.len() > REMEMBERED_WAITS {
            head.waited.drain(..head.waited.len() - REMEMBERED_WAITS / 2);
        }
        Ok(())
    }

    /// Makes the stream wait, on the device, for `point`.
    #[cold]
    fn follow(&self, head: &mut Head, point: &Point, takes_data: bool) -> Result<()> {
        let other = point.queue();
        if !head.follows(point)
            && let Some((up_to, event)) = other.mark(point.sequence)?
        {
            let captured = self.in_foreign_capture();
            self.device().driver().wait(self.queue.raw, event.raw, captured)?;
            if captured {
                // Their graph refers to the event for as long as it lives.
                std::mem::forget(event);
            }
            head.waited.retain(|(id, _)| *id != other.id);
            head.waited.push((other.id, up_to));
        }
        if takes_data && !head.lineage.includes(point) {
            head.lineage = head.lineage.with(point.runs());
        }
        Ok(())
    }
}

impl Head {
    /// Enters sorted accesses in all their histories; or in none, and gives a point to follow first.
    #[inline]
    fn try_enter(&self, accesses: &[Access<'_>], sequence: Option<u64>) -> Option<(Point, bool)> {
        let met = |point: &Point, takes_data: bool| {
            self.follows(point) && (!takes_data || self.lineage.includes(point))
        };
        let (mut locked, mut previous) = (Locked::new(), std::ptr::null());
        for Access { allocation, region, mode } in accesses.iter().filter(|it| it.is_tracked()) {
            if !std::ptr::eq(std::mem::replace(&mut previous, *allocation), *allocation) {
                locked.push(allocation.history.lock());
            }
            if let unmet @ Some(_) =
                locked.last_mut()?.unmet((region, *mode), Some(&self.lineage), met)
            {
                return unmet;
            }
        }
        let (sequence, mut held) = (sequence?, 0);
        previous = std::ptr::null();
        for Access { allocation, region, mode } in accesses.iter().filter(|it| it.is_tracked()) {
            held += usize::from(!std::ptr::eq(
                std::mem::replace(&mut previous, *allocation),
                *allocation,
            ));
            locked[held - 1].record((region, *mode), &self.lineage, sequence);
        }
        None
    }

    /// Whether the stream's next operation will run after `point`.
    #[inline]
    fn follows(&self, point: &Point) -> bool {
        let id = point.queue().id;
        id == self.lineage.run.queue.id
            || point.has_completed()
            || self.waited.iter().any(|&(waited, up_to)| waited == id && up_to >= point.sequence)
    }
}

#[cold]
fn wrong_device(name: &str, memory: Device, stream: Device) -> Error {
    let message = format!(
        "`{name}` got memory of {memory}, but the current stream is on {stream}; enter a stream of \
         {memory}, or bring the data over with `copy_from_peer`"
    );
    Error::new(ErrorKind::WrongDevice, message)
}
