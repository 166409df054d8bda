//! What a line is reduced to.

use crate::{Float, Plain};

/// What a kernel needs to know of a whole line, in at most 16 bytes.
pub trait Summary: Plain {
    /// The summary of several parts of a line, from theirs. The parts may be single elements, lanes
    /// of a warp, warps or blocks, and there may be none.
    fn of(parts: &impl Parts<Self>) -> Self;
}

/// Some summaries, wherever they are held.
pub trait Parts<S> {
    /// Combines `value` of each part by `op`, which must be associative and commutative, and leave
    /// a value as it is when combined with `identity`.
    fn reduce<A: Plain>(&self, identity: A, value: impl Fn(S) -> A, op: impl Fn(A, A) -> A) -> A;

    /// The greatest of `least` and `value` of each part, passing over NaN. It is quicker than
    /// [`reduce`](Self::reduce) where a warp has an instruction for it.
    #[inline(always)]
    fn max<A: Float>(&self, least: A, value: impl Fn(S) -> A) -> A {
        self.reduce(least, value, A::max)
    }
}

/// A number's summary is the sum.
impl<A: Float> Summary for A {
    #[inline(always)]
    fn of(parts: &impl Parts<A>) -> A {
        parts.reduce(A::ZERO, |part| part, A::add)
    }
}

/// Summaries that one thread holds.
impl<S: Copy, const N: usize> Parts<S> for [S; N] {
    #[inline(always)]
    fn reduce<A: Plain>(&self, identity: A, value: impl Fn(S) -> A, op: impl Fn(A, A) -> A) -> A {
        let mut total = identity;
        for &part in self {
            total = op(total, value(part));
        }
        total
    }
}
