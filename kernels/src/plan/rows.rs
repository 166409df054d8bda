//! Plans for the last axis, whose lines are contiguous.

use onstream::simt::lines::Access;

use super::problem::{KIB, MAX_BLOCK, MAX_STAGED, Problem, Wish, along_for, long, short};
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
    if four <= MAX_BLOCK && !problem.prefers_cluster(problem.shape.outer, four) {
        return problem.in_registers(short(Access::Ragged, 4), 1, four);
    }
    in_rounds(problem)
}

fn in_rounds(problem: &Problem<'_>) -> Plan {
    let [two, four] = [2, 4].map(|loads| long(Access::Ragged, loads));
    let tiles @ (rows, bytes) = problem.tiles(four, 1);
    let (multiprocessors, heavy) = (problem.device.multiprocessors, problem.is_heavy());
    let vectors = problem.shape.len.div_ceil(four.lanes(problem.sizes));
    // Four loads of 16-bit elements take so many registers that few threads fit.
    let is_wide = problem.sizes.written() > 2;

    if problem.wants_split(tiles, if heavy { 40 } else { 20 } * KIB, 400 * KIB) {
        let block = if vectors <= (multiprocessors / rows).min(128) * 4 * 128 { 128 } else { 256 };
        let one_round = rows * vectors <= 2 * multiprocessors * 4 * block;
        let form = if is_wide || !heavy || one_round { four } else { two };
        if let Some(plan) = problem.split(form, 1, block, 2) {
            return plan;
        }
    }

    let (share, blocks) =
        if heavy { (56 * KIB, 4 * multiprocessors) } else { (32 * KIB, 5 * multiprocessors / 2) };
    let mut parts = problem.parts(tiles, Wish { share, least: 8 * KIB, blocks });
    // One block on nearly every multiprocessor beats two.
    let halved = rows * parts / 2;
    if !heavy
        && parts > 1
        && bytes <= parts * share
        && (multiprocessors * 9 / 10..=multiprocessors).contains(&halved)
    {
        parts /= 2;
    }
    let (alone, vectors) = (rows * parts <= multiprocessors, vectors.div_ceil(parts));
    let block = match vectors {
        ..=512 => 128,
        513..=1024 if alone || is_wide => 256,
        513..=1792 if !alone && !is_wide => 128,
        _ if bytes <= parts * if alone && parts > 2 { 32 } else { 80 } * KIB => 256,
        _ => MAX_BLOCK,
    };
    let few_idle = 10 * vectors >= 9 * vectors.next_multiple_of(4 * block);
    let takes_four = match vectors.div_ceil(block) {
        ..=2 => false,
        // One round, which stays in registers.
        3..=4 => true,
        // A share that cannot be kept needs more loads in flight.
        _ if heavy => is_wide && bytes > parts * problem.device.shared_per_block,
        _ => is_wide && few_idle,
    };
    problem.clustered(if takes_four { four } else { two }, 1, parts, block)
}
