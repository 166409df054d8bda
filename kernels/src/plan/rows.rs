//! Plans for the last axis, whose lines are contiguous.

use onstream::simt::lines::Access;

use super::problem::{KIB, MAX_BLOCK, MAX_STAGED, Problem, along_for, long, short};
use super::{Alignment, Plan, columns};

#[inline]
pub fn choose(problem: &Problem<'_>) -> Plan {
    let (len, lanes) = (problem.shape.len, short(Access::Along, 1).lanes(problem.sizes));
    let vectors = len >> lanes.trailing_zeros();
    // The ends of a row take a thread for each element.
    let fewest = (2 * (lanes - 1)).next_power_of_two();
    let is_roomy =
        vectors >= 8 * fewest && problem.shape.outer >= 32 * problem.device.multiprocessors;
    if problem.device.emulated && is_roomy && problem.alignment != Alignment::Mixed {
        return problem.in_registers(long(Access::Ragged, 4), 1, fewest);
    }
    let whole_vectors = problem.alignment == Alignment::Aligned && vectors * lanes == len;
    if whole_vectors && let Some(plan) = aligned(problem, vectors) {
        return plan;
    }
    if problem.alignment != Alignment::Mixed
        && 2 * vectors > fewest * if lanes == 8 { 2 } else { 1 }
    {
        return ragged(problem, vectors, fewest);
    }
    if len <= MAX_STAGED && !problem.is_small() {
        problem.staged()
    } else {
        columns::direct(problem, Access::Single)
    }
}

/// Whether most of a team's loads exist; idle ones cost instructions.
#[inline]
fn is_full(vectors: usize, along: usize, loads: usize) -> bool {
    4 * vectors >= 3 * along * loads
}

#[inline]
fn aligned(problem: &Problem<'_>, vectors: usize) -> Option<Plan> {
    let (one, two) = (along_for(vectors, 1), along_for(vectors.div_ceil(2), 1));
    if one <= 32 && (is_full(vectors, one, 1) || problem.is_small()) {
        return Some(problem.in_registers(short(Access::Along, 1), 1, one));
    }
    let fits = two <= 16
        || two <= MAX_BLOCK && is_full(vectors, two, 2) && !(problem.is_small() && two == 64);
    fits.then(|| problem.in_registers(short(Access::Along, 2), 1, two))
}

#[inline]
fn ragged(problem: &Problem<'_>, vectors: usize, fewest: usize) -> Plan {
    let [two, four] = [2, 4].map(|loads| along_for(vectors.div_ceil(loads).max(fewest), 1));
    // One warp needs no barrier, which shows when the problem is small.
    let prefers_four =
        four < two && (!is_full(vectors, two, 2) || problem.is_small() && four == 32);
    if two <= MAX_BLOCK && !prefers_four {
        return problem.in_registers(short(Access::Ragged, 2), 1, two);
    }
    // Blocks this large overlap badly, unless they all run at once.
    if four <= MAX_BLOCK / 2
        || four <= MAX_BLOCK && problem.shape.outer <= 3 * problem.device.multiprocessors
    {
        return problem.in_registers(short(Access::Ragged, 4), 1, four);
    }
    in_rounds(problem)
}

fn in_rounds(problem: &Problem<'_>) -> Plan {
    let light = long(Access::Ragged, 2);
    let form = if problem.is_dense() { light } else { long(Access::Ragged, 4) };
    let split = problem.wants_split(light, 1).then(|| problem.split(light, 1)).flatten();
    if let Some(plan) =
        split.or_else(|| problem.spread(if problem.is_heavy() { light } else { form }, 1))
    {
        return plan;
    }
    let (bytes, third) = (problem.tiles(form, 1).1, problem.keep_for(3));
    let widest = problem.parts_of(bytes, 1, 16);
    let (parts, block) = if problem.is_heavy() {
        // Best of all is one round, which stays in registers.
        let parts = problem.parts_of(bytes, 16 * KIB, 16);
        let block = (bytes / parts).div_ceil(128).next_power_of_two().max(128);
        let fewer = problem.parts_of(bytes, 256 * KIB, 16);
        if block <= MAX_BLOCK { (parts, block) } else { (fewer, MAX_BLOCK) }
    } else if bytes <= third {
        (1, 256)
    } else if bytes <= 2 * third && !problem.is_dense() {
        (1, MAX_BLOCK)
    } else if bytes <= widest * third {
        (problem.parts_of(bytes, 52 * KIB, 8).max(problem.parts_of(bytes, third, 16)), 256)
    } else {
        (widest, MAX_BLOCK)
    };
    // Four loads of two 16-bit inputs take so many registers that only one such block would fit.
    if problem.is_heavy() && problem.sizes.read() == 4 && block == MAX_BLOCK {
        return problem.clustered(
            light,
            1,
            parts,
            if bytes <= parts * third { 256 } else { block },
        );
    }
    problem.clustered(form, 1, parts, block)
}
