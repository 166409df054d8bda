//! Finds races in shared memory, and reads of it before any write.

use std::ops::Range;
use std::panic::Location;

use onstream_simt::__private::Touch;

use super::meetings::Meetings;
use super::panics::Failure;

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    thread: u32,
    touch: Touch,
    time: u64,
    at: &'static Location<'static>,
}

/// The accesses to one byte that a later one could race with.
#[derive(Clone, Copy, Default, PartialEq)]
struct Shadow {
    write: Option<Stamp>,
    /// The latest read or atomic update, and an earlier one that was not ordered before it.
    others: [Option<Stamp>; 2],
    /// Whether `write` only started a copy.
    copying: bool,
}

pub struct Checker {
    bytes: Vec<Shadow>,
    /// Stamps from before this are of an earlier cluster.
    cluster_start: u64,
}

fn verb(touch: Touch) -> &'static str {
    match touch {
        Touch::Read => "read",
        Touch::Write => "write",
        Touch::Atomic => "atomic update",
    }
}

impl Checker {
    pub fn new(bytes: usize) -> Self {
        Self { bytes: vec![Shadow::default(); bytes], cluster_start: 0 }
    }

    pub fn start_cluster(&mut self, meetings: &Meetings) {
        self.cluster_start = meetings.clock;
    }

    /// Notes that the write just made to `bytes` has not landed yet.
    pub fn start_copy(&mut self, bytes: Range<usize>) {
        self.bytes[bytes].iter_mut().for_each(|shadow| shadow.copying = true);
    }

    pub fn touch(
        &mut self,
        meetings: &Meetings,
        (thread, touch, at): (u32, Touch, &'static Location<'static>),
        bytes: Range<usize>,
    ) -> Result<(), Failure> {
        let stamp = Stamp { thread, touch, time: meetings.clock, at };
        let Some(shadows) = self.bytes.get_mut(bytes) else {
            return Err(Failure::at(at, "an access past the end of shared memory".into()));
        };
        // The bytes of one value nearly always share their past, and so their future.
        let mut last: Option<(Shadow, Shadow)> = None;
        for shadow in shadows {
            let after = match last {
                Some((before, after)) if before.is(shadow) => after,
                _ => shadow.after(stamp, self.cluster_start, meetings)?,
            };
            last = Some((std::mem::replace(shadow, after), after));
        }
        Ok(())
    }
}

impl Shadow {
    /// Equality, without comparing the locations' file names.
    fn is(&self, other: &Self) -> bool {
        let key = |stamp: Option<Stamp>| {
            stamp.map(|it| (it.thread, it.touch, it.time, std::ptr::from_ref(it.at)))
        };
        key(self.write) == key(other.write)
            && self.others.map(key) == other.others.map(key)
            && self.copying == other.copying
    }

    fn after(&self, now: Stamp, cluster_start: u64, meetings: &Meetings) -> Result<Self, Failure> {
        let current = |stamp: Option<Stamp>| stamp.filter(|stamp| stamp.time >= cluster_start);
        let unordered =
            |stamp| current(stamp).filter(|it| !meetings.ordered(it.thread, it.time, now.thread));
        let [latest, earlier] = self.others.map(unordered);
        let conflicts = |other: &Stamp| other.touch != now.touch || now.touch == Touch::Write;
        if let Some(other) =
            [unordered(self.write), latest, earlier].into_iter().flatten().find(conflicts)
        {
            let (this, that, thread, at) =
                (verb(now.touch), verb(other.touch), other.thread, other.at);
            let message = format!(
                "a race in shared memory: no barrier orders this {this} after the {that} by thread {thread} at {at}"
            );
            return Err(Failure::at(now.at, message));
        }
        if now.touch == Touch::Write {
            return Ok(Self { write: Some(now), others: [None; 2], copying: false });
        }
        let complaint = match current(self.write) {
            None => "was never written".into(),
            Some(copy) if self.copying => format!(
                "the copy at {} may not have reached; call `block::wait_for_copies()`",
                copy.at
            ),
            Some(_) => {
                // One from another warp stays, since a warp barrier would not order it.
                let far = earlier.filter(|earlier| !meetings.same_warp(earlier.thread, now.thread));
                return Ok(Self { others: [Some(now), far.or(latest).or(earlier)], ..*self });
            }
        };
        Err(Failure::at(
            now.at,
            format!("this {} is of shared memory that {complaint}", verb(now.touch)),
        ))
    }
}
