//! A back end's stream, how far it has got, and the events that mark its progress.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

use crate::backend::{RawEvent, RawStream};
use crate::{Device, Error, Result, fork, lock};

/// With this many marks pending, recording another first looks whether the oldest is done.
const PENDING_MARKS: usize = 16;

pub struct OwnedEvent {
    device: Device,
    pub raw: RawEvent,
}

impl OwnedEvent {
    pub fn new(device: Device, timed: bool) -> Result<Self> {
        Ok(Self { device, raw: device.driver().create_event(timed)? })
    }
}

impl Drop for OwnedEvent {
    fn drop(&mut self) {
        if !fork::happened() {
            self.device.driver().destroy_event(self.raw);
        }
    }
}

pub struct Queue {
    pub device: Device,
    pub raw: RawStream,
    /// Never used again, unlike the handle.
    pub id: u64,
    /// Whether we created the stream. Only the thread that adopted another's may use its handle.
    pub owned: bool,
    submitted: AtomicU64,
    completed: AtomicU64,
    marked: AtomicU64,
    marks: Mutex<Marks>,
}

#[derive(Default)]
struct Marks {
    /// Events that are each reached when the operations up to a number are done, oldest first.
    pending: VecDeque<(u64, Arc<OwnedEvent>)>,
    spare: Vec<Arc<OwnedEvent>>,
}

impl Queue {
    pub fn new(device: Device, raw: RawStream, owned: bool) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let [submitted, completed, marked] = [0; 3].map(AtomicU64::new);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        Self { device, raw, id, owned, submitted, completed, marked, marks: Mutex::default() }
    }

    /// The number of the last operation that was given to the back end.
    #[inline]
    pub fn submitted(&self) -> u64 {
        self.submitted.load(Acquire)
    }

    #[inline]
    pub(super) fn publish(&self, sequence: u64) {
        self.submitted.store(sequence, Release);
    }

    /// Whether the operation is known to be done, without asking the back end.
    #[inline]
    pub fn has_completed(&self, sequence: u64) -> bool {
        self.completed.load(Acquire) >= sequence
    }

    pub fn note_completed(&self, sequence: u64) {
        self.completed.fetch_max(sequence, Release);
    }

    /// Whether one of our streams has work that no event follows.
    #[inline]
    pub fn has_new_work(&self) -> bool {
        self.owned && self.submitted() > self.marked.load(Relaxed)
    }

    /// Marks the work so far, if there is any new, so that a later wait need not include more.
    #[inline]
    pub fn mark_new_work(&self) {
        if self.has_new_work() && !fork::happened() {
            // A failure here comes back from the next operation, which can report it.
            let _ = self.mark(self.submitted());
        }
    }

    /// Records an event for the operations up to `sequence`, all of which the back end must have.
    pub(super) fn record(&self, sequence: u64) -> Result<Arc<OwnedEvent>> {
        self.record_into(&mut lock(&self.marks), sequence)
    }

    fn record_into(&self, marks: &mut Marks, sequence: u64) -> Result<Arc<OwnedEvent>> {
        if marks.pending.len() >= PENDING_MARKS {
            // Looking half way retires many for one query.
            let halfway = marks.pending[PENDING_MARKS / 2].0;
            self.query(marks, halfway)?;
        }
        self.retire(marks);
        let event = marks
            .spare
            .pop()
            .map_or_else(|| OwnedEvent::new(self.device, false).map(Arc::new), Ok)?;
        self.device.driver().record(event.raw, self.raw)?;
        marks.pending.push_back((sequence, event.clone()));
        self.marked.store(sequence, Relaxed);
        Ok(event)
    }

    fn retire(&self, marks: &mut Marks) {
        while let Some((_, event)) =
            marks.pending.pop_front_if(|(sequence, _)| self.has_completed(*sequence))
        {
            // One that somebody still holds must not be recorded again.
            if Arc::strong_count(&event) == 1 && marks.spare.len() < PENDING_MARKS {
                marks.spare.push(event);
            }
        }
    }

    fn first_covering(marks: &Marks, sequence: u64) -> Option<&(u64, Arc<OwnedEvent>)> {
        marks.pending.get(marks.pending.partition_point(|(marked, _)| *marked < sequence))
    }

    fn query(&self, marks: &Marks, sequence: u64) -> Result<()> {
        if let Some((marked, event)) = Self::first_covering(marks, sequence)
            && self.device.driver().is_done(event.raw)?
        {
            self.note_completed(*marked);
        }
        Ok(())
    }

    /// The earliest event that follows the operation, and the last operation before that event. If
    /// there is none it is recorded now. `None` if the operation is known to be done.
    pub fn mark(&self, sequence: u64) -> Result<Option<(u64, Arc<OwnedEvent>)>> {
        // Its thread has entered it in a history, and has only the back end's call left to make.
        while self.submitted() < sequence {
            std::thread::yield_now();
        }
        let mut marks = lock(&self.marks);
        if self.has_completed(sequence) {
            return Ok(None);
        }
        if let Some(mark) = Self::first_covering(&marks, sequence) {
            return Ok(Some(mark.clone()));
        }
        if !self.owned {
            return Err(Error::invalid(
                "work on an adopted stream cannot be waited for from outside its scope",
            ));
        }
        let submitted = self.submitted();
        Ok(Some((submitted, self.record_into(&mut marks, submitted)?)))
    }

    /// Whether the operation is done, by the events that there are already.
    pub fn poll_marks(&self, sequence: u64) -> bool {
        // A failed query means only that it is not known; whoever waits gets the error.
        self.has_completed(sequence)
            || self.query(&lock(&self.marks), sequence).is_ok() && self.has_completed(sequence)
    }

    /// Whether the operation is done.
    pub fn poll(&self, sequence: u64) -> Result<bool> {
        if let Some((marked, event)) = self.mark(sequence)?
            && self.device.driver().is_done(event.raw)?
        {
            self.note_completed(marked);
        }
        Ok(self.has_completed(sequence))
    }

    /// Blocks until the operation is done.
    pub fn synchronize(&self, sequence: u64) -> Result<()> {
        if let Some((marked, event)) = self.mark(sequence)? {
            self.device.driver().synchronize(event.raw)?;
            self.note_completed(marked);
        }
        Ok(())
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.owned && !fork::happened() {
            self.device.driver().destroy_stream(self.raw);
        }
    }
}
