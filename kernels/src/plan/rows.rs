//! Plans for the last axis, whose lines are contiguous.

use onstream::simt::lines::Access;

use super::problem::{MAX_BLOCK, MAX_STAGED, Problem, along_for, long, short};
use super::{Alignment, Plan, columns};

#[inline]
pub fn choose(problem: &Problem<'_>) -> Plan {
    let (len, lanes) = (problem.shape.len, short(Access::Along, 1).lanes(problem.sizes));
    let vectors = len >> lanes.trailing_zeros();
    let whole_vectors = problem.alignment == Alignment::Aligned && vectors * lanes == len;
    if whole_vectors && let Some(plan) = aligned(problem, vectors) {
        return plan;
    }
    // The ends of a row take a thread for each element.
    let fewest = (2 * (lanes - 1)).next_power_of_two();
    if problem.alignment != Alignment::Mixed
        && 2 * vectors > fewest * if problem.is_dense() { 2 } else { 1 }
    {
        return ragged(problem, vectors, fewest);
    }
    if len <= MAX_STAGED && !problem.is_small() {
        problem.staged()
    } else {
        columns::direct(problem, Access::Single)
    }
}

/// Whether most of a team's loads exist, if idle ones would cost time.
#[inline]
fn is_full(problem: &Problem<'_>, vectors: usize, along: usize, loads: usize) -> bool {
    !problem.is_dense() || 4 * vectors >= 3 * along * loads
}

#[inline]
fn aligned(problem: &Problem<'_>, vectors: usize) -> Option<Plan> {
    let (one, two) = (along_for(vectors, 1), along_for(vectors.div_ceil(2), 1));
    if one <= 32 && (is_full(problem, vectors, one, 1) || problem.is_small()) {
        return Some(problem.in_registers(short(Access::Along, 1), 1, one));
    }
    let fits = two <= 16
        || two <= MAX_BLOCK
            && is_full(problem, vectors, two, 2)
            && !(problem.is_small() && two == 64);
    fits.then(|| problem.in_registers(short(Access::Along, 2), 1, two))
}

#[inline]
fn ragged(problem: &Problem<'_>, vectors: usize, fewest: usize) -> Plan {
    let [two, four] = [2, 4].map(|loads| along_for(vectors.div_ceil(loads).max(fewest), 1));
    // One warp needs no barrier, which shows when the problem is small.
    let prefers_four =
        four < two && (!is_full(problem, vectors, two, 2) || problem.is_small() && four == 32);
    if two <= MAX_BLOCK && !prefers_four {
        return problem.in_registers(short(Access::Ragged, 2), 1, two);
    }
    // Blocks this large overlap badly, unless they all run at once.
    if four <= MAX_BLOCK / 2
        || four <= MAX_BLOCK && problem.shape.outer <= 3 * problem.device.multiprocessors
    {
        return problem.in_registers(short(Access::Ragged, 4), 1, four);
    }
    let form = long(Access::Ragged, if problem.is_dense() { 2 } else { 4 });
    let split = problem.wants_split(form, 1).then(|| problem.split(form, 1)).flatten();
    split.unwrap_or_else(|| problem.clustered(form, 1))
}
