//! The operations on an allocation that a later one may have to follow.

use std::sync::Arc;

use super::{Lineage, Mode, Point, Queue, Region};

/// Past this many, uses are merged, which can only add waits.
const MANY_USES: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Read,
    Write,
    /// Must be followed by every later use, but its data is of no interest: it is from the memory's
    /// previous owner, or has been recovered.
    Stale,
}

struct Use {
    point: Point,
    region: Region,
    kind: Kind,
}

impl Use {
    /// Whether no later operation has to know of it.
    fn is_settled(&self) -> bool {
        self.point.has_completed() && (self.kind != Kind::Write || self.point.check().is_ok())
    }
}

#[derive(Default)]
pub struct History {
    uses: Vec<Use>,
}

impl History {
    /// The first use that an access conflicts with, and that `met(point, takes its data)` does not
    /// say is dealt with. Earlier uses by the same lineage need nothing, and cost one comparison.
    #[inline]
    pub fn unmet(
        &mut self,
        (region, mode): (&Region, Mode),
        lineage: Option<&Arc<Lineage>>,
        met: impl Fn(&Point, bool) -> bool,
    ) -> Option<(Point, bool)> {
        let mut index = 0;
        while let Some(earlier) = self.uses.get(index) {
            let conflicts = mode != Mode::Read || earlier.kind != Kind::Read;
            let own = lineage.is_some_and(|lineage| Arc::ptr_eq(&earlier.point.lineage, lineage));
            if !own && conflicts && earlier.region.overlaps(region) {
                if earlier.is_settled() {
                    self.uses.remove(index);
                    continue;
                }
                let takes_data = earlier.kind == Kind::Write && mode != Mode::Overwrite;
                if !met(&earlier.point, takes_data) {
                    return Some((earlier.point.clone(), takes_data));
                }
            }
            index += 1;
        }
        None
    }

    /// Adds an access that follows all the uses it conflicts with, and drops those it stands for.
    #[inline]
    pub fn record(
        &mut self,
        (region, mode): (&Region, Mode),
        lineage: &Arc<Lineage>,
        sequence: u64,
    ) {
        let kind = if mode == Mode::Read { Kind::Read } else { Kind::Write };
        // A loop on one stream repeats its last use, which has already dropped all that it could.
        let alone = self.uses.len() == 1;
        match self.uses.last_mut() {
            Some(last)
                if Arc::ptr_eq(&last.point.lineage, lineage)
                    && last.region == *region
                    && if kind == Kind::Read { last.kind == kind } else { alone } =>
            {
                (last.point.sequence, last.kind) = (sequence, kind);
            }
            _ => self.add(region, kind, lineage, sequence),
        }
    }

    #[inline(never)]
    fn add(&mut self, region: &Region, kind: Kind, lineage: &Arc<Lineage>, sequence: u64) {
        let superseded = |earlier: &Use| {
            let same_reader =
                || earlier.kind == Kind::Read && earlier.point.queue().id == lineage.run.queue.id;
            region.covers(&earlier.region) && (kind == Kind::Write || same_reader())
        };
        // Updating in place keeps a loop on one stream from touching any reference count.
        let mut updated = false;
        self.uses.retain_mut(|earlier| {
            if !superseded(earlier) {
                return true;
            }
            let reusable = !updated && Arc::ptr_eq(&earlier.point.lineage, lineage);
            if reusable {
                (earlier.point.sequence, earlier.region, earlier.kind, updated) =
                    (sequence, *region, kind, true);
            }
            reusable
        });
        if !updated {
            if self.uses.len() >= MANY_USES && self.uses.len().is_multiple_of(MANY_USES) {
                self.shorten();
            }
            self.uses.push(Use {
                point: Point { lineage: lineage.clone(), sequence },
                region: *region,
                kind,
            });
        }
    }

    /// Drops what is settled, and merges the older uses of each run.
    #[cold]
    fn shorten(&mut self) {
        self.uses.retain(|it| !(it.point.queue().poll_marks(it.point.sequence) && it.is_settled()));
        let newest = self.uses.split_off(self.uses.len().saturating_sub(MANY_USES / 3));
        for next in std::mem::take(&mut self.uses) {
            let alike = |it: &&mut Use| {
                it.kind == next.kind && Arc::ptr_eq(&it.point.lineage.run, &next.point.lineage.run)
            };
            match self.uses.iter_mut().find(alike) {
                Some(merged) => {
                    merged.region = merged.region.hull(&next.region);
                    if next.point.sequence > merged.point.sequence {
                        merged.point = next.point;
                    }
                }
                None => self.uses.push(next),
            }
        }
        self.uses.extend(newest);
    }

    /// Hands the memory to a new owner of `region`, if no use is left other than on `queue`.
    #[inline]
    pub fn hand_over(&mut self, region: Region, queue: Option<&Queue>) -> bool {
        let on_queue = |it: &Use| queue.is_some_and(|queue| it.point.queue().id == queue.id);
        if !self.uses.iter().all(|it| on_queue(it) || it.point.has_completed()) {
            return false;
        }
        // The new owner may go to another stream, which must then follow the last of them.
        let pending = self.uses.iter().enumerate().filter(|(_, it)| !it.point.has_completed());
        match pending.max_by_key(|(_, it)| it.point.sequence).map(|(index, _)| index) {
            Some(last) => {
                self.uses.swap(0, last);
                self.uses.truncate(1);
                (self.uses[0].region, self.uses[0].kind) = (region, Kind::Stale);
            }
            None => self.uses.clear(),
        }
        true
    }

    /// Makes every later use of `region` follow `point`.
    pub fn start(&mut self, region: Region, point: Point) {
        self.uses.push(Use { point, region, kind: Kind::Stale });
    }

    /// Stops the data in the allocation from passing on any fault.
    pub fn forgive(&mut self) {
        self.uses
            .iter_mut()
            .filter(|it| it.kind == Kind::Write)
            .for_each(|it| it.kind = Kind::Stale);
    }

    /// The uses that are not known to be done.
    pub fn pending(&self) -> Vec<Point> {
        self.uses
            .iter()
            .map(|it| &it.point)
            .filter(|point| !point.has_completed())
            .cloned()
            .collect()
    }
}
