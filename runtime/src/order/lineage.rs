//! What a result depends on, so that a fault found later can be traced to it.
//!
//! # Note: poison without a search
//! A kernel's panic is known only once the kernel has run, long after other streams may have queued
//! work on its output. So every stream carries the set of points whose data it has taken, directly
//! or not, and every write keeps the set that its stream had. When the host has waited for a point,
//! all of that set is done too, and the point is poisoned if one of them has a fault at or before it.

use std::sync::Arc;

use onstream_simt::__private::Ticket;

use super::{FaultSlot, Queue};
use crate::Result;

/// With more sources than this, the back end is asked which can be forgotten.
const FEW_SOURCES: usize = 16;

/// Work on one queue that reports to one slot: a stream between two recoveries, or a graph's replays.
pub struct Run {
    pub queue: Arc<Queue>,
    pub slot: Arc<FaultSlot>,
}

impl Run {
    #[inline]
    pub fn ticket(&self, sequence: u64) -> Ticket {
        Ticket {
            record: self.slot.record(),
            sequence: sequence | if self.slot.traps { Ticket::TRAP } else { 0 },
        }
    }

    #[inline]
    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.slot, &other.slot) && Arc::ptr_eq(&self.queue, &other.queue)
    }

    /// The fault of an operation up to `sequence`. A graph's kernels carry the number 0.
    #[inline]
    pub fn check(&self, sequence: u64) -> Result<()> {
        match self.slot.record().read() {
            Some(site) if site.sequence <= sequence || self.slot.traps => Err(site.into()),
            _ => Ok(()),
        }
    }

    fn is_clean(&self, sequence: u64) -> bool {
        self.queue.has_completed(sequence)
            && self.slot.record().read().is_none_or(|site| site.sequence > sequence)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.slot.outlive(&self.queue);
    }
}

/// A stream's own run, and the points of other runs that it depends on and that could have failed.
pub struct Lineage {
    pub run: Arc<Run>,
    sources: Vec<(Arc<Run>, u64)>,
}

impl Lineage {
    pub fn new(queue: Arc<Queue>, slot: Arc<FaultSlot>) -> Arc<Self> {
        Arc::new(Self { run: Arc::new(Run { queue, slot }), sources: Vec::new() })
    }

    #[inline]
    fn has(&self, run: &Run, sequence: u64) -> bool {
        self.run.is(run)
            || self.sources.iter().any(|(source, up_to)| source.is(run) && *up_to >= sequence)
    }

    /// Whether a fault behind `point` would show in this lineage too.
    #[inline]
    pub fn includes(&self, point: &Point) -> bool {
        self.has(&point.lineage.run, point.sequence)
            || point.runs().all(|(run, sequence)| run.is_clean(sequence) || self.has(run, sequence))
    }

    /// This lineage with more sources.
    pub fn with<'a>(&self, more: impl Iterator<Item = (&'a Arc<Run>, u64)>) -> Arc<Self> {
        let mut sources = self.sources.clone();
        for (run, sequence) in more.filter(|(run, _)| !self.run.is(run)) {
            match sources.iter_mut().find(|(source, _)| source.is(run)) {
                Some((_, up_to)) => *up_to = sequence.max(*up_to),
                None => sources.push((run.clone(), sequence)),
            }
        }
        if sources.len() > FEW_SOURCES {
            sources.iter().for_each(|(run, sequence)| _ = run.queue.poll_marks(*sequence));
        }
        sources.retain(|(run, sequence)| !run.is_clean(*sequence));
        Arc::new(Self { run: self.run.clone(), sources })
    }

    /// The run of a graph's replays on this stream.
    pub fn run_for(&self, slot: &Arc<FaultSlot>) -> Arc<Run> {
        let queue = &self.run.queue;
        let known = self
            .sources
            .iter()
            .find(|(run, _)| Arc::ptr_eq(&run.slot, slot) && Arc::ptr_eq(&run.queue, queue));
        known.map_or_else(
            || Arc::new(Run { queue: queue.clone(), slot: slot.clone() }),
            |(run, _)| run.clone(),
        )
    }
}

/// An operation on a stream, with all before it.
#[derive(Clone)]
pub struct Point {
    pub lineage: Arc<Lineage>,
    pub sequence: u64,
}

impl Point {
    #[inline]
    pub fn queue(&self) -> &Queue {
        &self.lineage.run.queue
    }

    /// All that the point depends on, the earliest causes first.
    pub fn runs(&self) -> impl Iterator<Item = (&Arc<Run>, u64)> {
        let sources = self.lineage.sources.iter().map(|(run, sequence)| (run, *sequence));
        sources.chain([(&self.lineage.run, self.sequence)])
    }

    /// Whether it is known to be done, without asking the back end.
    #[inline]
    pub fn has_completed(&self) -> bool {
        self.queue().has_completed(self.sequence)
    }

    /// The fault behind the point, among the work that has run.
    pub fn check(&self) -> Result<()> {
        self.runs().try_for_each(|(run, sequence)| run.check(sequence))
    }

    pub fn synchronize(&self) -> Result<()> {
        crate::fork::check()?;
        self.queue().synchronize(self.sequence)?;
        self.check()
    }

    pub fn poll(&self) -> Result<bool> {
        crate::fork::check()?;
        let done = self.queue().poll(self.sequence)?;
        self.check().map(|()| done)
    }
}
