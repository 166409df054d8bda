//! The bytes that an operation touches.

/// `rows` runs of `width` bytes that start `stride` apart. It is never empty, and with more than
/// one row, `width < stride`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Region {
    start: usize,
    end: usize,
    width: usize,
    /// Zero for a single run.
    stride: usize,
}

impl Region {
    #[inline]
    pub fn contiguous(start: usize, bytes: usize) -> Self {
        Self { start, end: start + bytes, width: bytes, stride: 0 }
    }

    #[inline]
    pub fn rows(start: usize, width: usize, stride: usize, rows: usize) -> Self {
        match rows <= 1 || width == stride || width == 0 {
            true => Self::contiguous(start, width * rows),
            false => Self { start, end: start + (rows - 1) * stride + width, width, stride },
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.width == 0
    }

    /// One run that holds both.
    pub fn hull(&self, other: &Self) -> Self {
        let start = self.start.min(other.start);
        Self::contiguous(start, self.end.max(other.end) - start)
    }

    /// True only if every byte of `other` is in `self`.
    #[inline]
    pub fn covers(&self, other: &Self) -> bool {
        if self.stride == 0 {
            self.start <= other.start && other.end <= self.end
        } else {
            self == other
        }
    }

    /// Whether they share a byte. For two different strides it may say so when they do not.
    #[inline]
    pub fn overlaps(&self, other: &Self) -> bool {
        if self.end <= other.start || other.end <= self.start {
            return false;
        }
        let (rows, run) = if self.stride != 0 { (self, other) } else { (other, self) };
        if rows.stride == 0 || run.stride != 0 && run.stride != rows.stride {
            return true;
        }
        // Where the other's runs start, counted from the start of one of these rows.
        let offset =
            (run.start % rows.stride + rows.stride - rows.start % rows.stride) % rows.stride;
        offset < rows.width || offset + run.width > rows.stride
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::Region;

    fn random(random: &mut fastrand::Rng) -> (Region, BTreeSet<usize>) {
        let (start, stride, rows) = (random.usize(..40), random.usize(1..9), random.usize(1..6));
        let width = random.usize(1..=stride);
        let bytes =
            (0..rows).flat_map(|row| (0..width).map(move |byte| start + row * stride + byte));
        (Region::rows(start, width, stride, rows), bytes.collect())
    }

    #[test]
    fn agrees_with_sets_of_bytes() {
        let mut source = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let ((a, a_bytes), (b, b_bytes)) = (random(&mut source), random(&mut source));
            let overlap = !a_bytes.is_disjoint(&b_bytes);
            let exact = a.stride == 0 || b.stride == 0 || a.stride == b.stride;
            assert!(a.overlaps(&b) == overlap || !exact && !overlap, "{a:?} and {b:?}");
            assert!(!a.covers(&b) || a_bytes.is_superset(&b_bytes), "{a:?} and {b:?}");
            assert!(a.covers(&a) && a.hull(&b).covers(&a) && a.hull(&b).covers(&b));
        }
    }
}
