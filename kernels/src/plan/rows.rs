//! Plans for the last axis, whose lines are contiguous.

use onstream::simt::lines::Access;

use super::problem::{KIB, MAX_BLOCK, MAX_STAGED, Problem, Wish, along_for, long, short};
use super::{Alignment, Plan, columns};

#[inline]
pub fn choose(problem: &Problem<'_>) -> Plan {
    let (len, lanes) = (problem.shape.len, short(Access::Along, 1).lanes(problem.sizes));
    let vectors = len >> lanes.trailing_zeros();
    let fewest = problem.fewest_for_ends();
    let whole_vectors = problem.alignment == Alignment::Aligned && vectors * lanes == len;
    let shortest_ragged = if lanes == 8 { fewest } else { fewest / 2 + 1 };
    let is_ragged = problem.alignment != Alignment::Mixed && vectors >= shortest_ragged;

    // Where few threads hold everything, the time of one counts: the least work for each comes first.
    let brief = |access, loads, most, times| {
        let needed = match access {
            Access::Single => len.div_ceil(loads),
            Access::Along if whole_vectors => vectors.div_ceil(loads),
            Access::Ragged if is_ragged => vectors.div_ceil(loads).max(fewest),
            _ => return None,
        };
        problem.brief(short(access, loads), (1, along_for(needed, 1)), most, times)
    };
    if let Some(plan) = brief(Access::Single, 4, 32, 1)
        .or_else(|| brief(Access::Along, 1, 32, 1))
        .or_else(|| brief(Access::Along, 2, 64, 1))
        .or_else(|| brief(Access::Ragged, 2, 32, 1))
        .or_else(|| brief(Access::Ragged, 4, 32, 1))
        .or_else(|| brief(Access::Along, 2, 32, 6).filter(|_| vectors > 1))
        .or_else(|| whole_vectors.then(|| aligned(problem, vectors))?)
    {
        return plan;
    }
    if is_ragged {
        return brief(Access::Ragged, 2, 32, 6).unwrap_or_else(|| ragged(problem, vectors, fewest));
    }
    match brief(Access::Single, 4, 32, 6)
        .filter(|plan| len <= 4 || is_full(len, plan.tiling.along, 4))
    {
        Some(plan) => plan,
        None if len <= MAX_STAGED => problem.staged(),
        None => columns::direct(problem, Access::Single),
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
    if one <= 32 && is_full(vectors, one, 1) {
        return Some(problem.in_registers(short(Access::Along, 1), 1, one));
    }
    let fits = two <= 16 || two <= MAX_BLOCK && is_full(vectors, two, 2);
    fits.then(|| problem.in_registers(short(Access::Along, 2), 1, two))
}

#[inline]
fn ragged(problem: &Problem<'_>, vectors: usize, fewest: usize) -> Plan {
    let [two, four] = [2, 4].map(|loads| along_for(vectors.div_ceil(loads).max(fewest), 1));
    let prefers_four = four < two && !is_full(vectors, two, 2);
    if two <= MAX_BLOCK && !prefers_four {
        return problem.in_registers(short(Access::Ragged, 2), 1, two);
    }
    if four <= MAX_BLOCK && !problem.prefers_cluster(problem.shape.outer, four) {
        return problem.in_registers(short(Access::Ragged, 4), 1, four);
    }
    in_rounds(problem)
}

/// Too long for the registers of one block.
fn in_rounds(problem: &Problem<'_>) -> Plan {
    let form = long(Access::Ragged, 4);
    let tiles @ (rows, _) = problem.tiles(form, 1);
    let vectors = problem.shape.len.div_ceil(form.lanes(problem.sizes));
    let idle_share = match rows {
        _ if problem.is_heavy() => 40,
        ..=2 => 20,
        _ => 32,
    };
    let wants_split = problem.wants_split(tiles, idle_share * KIB, 400 * KIB);
    let split = wants_split.then(|| split(problem, vectors)).flatten();
    split.unwrap_or_else(|| clustered(problem, tiles, vectors))
}

/// Four loads of 16-bit elements take so many registers that few threads fit.
fn is_wide(problem: &Problem<'_>) -> bool {
    problem.sizes.written() > 2
}

fn split(problem: &Problem<'_>, vectors: usize) -> Option<Plan> {
    let (rows, multiprocessors) = (problem.shape.outer, problem.device.multiprocessors);
    let (loads, block) = if vectors <= (multiprocessors / rows).min(128) * 2 * 256 {
        (2, 256)
    } else if rows * vectors <= 2 * multiprocessors * 4 * 256 {
        (4, 256)
    } else {
        (if is_wide(problem) { 4 } else { 2 }, if problem.is_heavy() { 256 } else { MAX_BLOCK })
    };
    problem.split(long(Access::Ragged, loads), 1, block, 2)
}

/// How many blocks share a row.
fn parts(problem: &Problem<'_>, tiles @ (rows, bytes): (usize, usize), vectors: usize) -> usize {
    let multiprocessors = problem.device.multiprocessors;
    if problem.is_heavy() {
        let wish = Wish { share: 56 * KIB, least: 8 * KIB, blocks: 4 * multiprocessors };
        return problem.parts(tiles, wish);
    }
    // Nothing beats small blocks that hold all the rows in registers at once.
    let in_registers = vectors.div_ceil(4 * 128).next_power_of_two();
    // Four blocks of 16-bit elements fill a multiprocessor, and clusters may not reach every one.
    let most = if is_wide(problem) { 4 } else { 3 } * multiprocessors;
    if in_registers <= problem.widest_cluster(rows) && rows * in_registers <= most {
        return in_registers;
    }
    let share = 32 * KIB;
    let parts =
        problem.parts(tiles, Wish { share, least: 8 * KIB, blocks: 5 * multiprocessors / 2 });
    // One block on nearly every multiprocessor beats two, but larger clusters cannot reach them all.
    let fills = (multiprocessors * 9 / 10..=multiprocessors).contains(&(rows * parts / 2));
    if fills && matches!(parts, 2 | 4) && bytes <= parts * share { parts / 2 } else { parts }
}

fn clustered(problem: &Problem<'_>, tiles @ (rows, bytes): (usize, usize), vectors: usize) -> Plan {
    let (heavy, is_wide) = (problem.is_heavy(), is_wide(problem));
    let parts = parts(problem, tiles, vectors);
    let (blocks, vectors) = (rows * parts, vectors.div_ceil(parts));
    let multiprocessors = problem.device.multiprocessors;
    let alone = blocks <= multiprocessors;
    // Small blocks leave room for the next kernel's.
    let in_pairs = !alone && !heavy && blocks <= 2 * multiprocessors;
    let block = match vectors {
        257..=512 if alone && !is_wide && !heavy => 256,
        ..=512 => 128,
        513..=1024 if alone || is_wide => 256,
        513..=1792 if !alone && !is_wide => 128,
        1537..=2048 if alone && !is_wide && !heavy => MAX_BLOCK,
        1025..=2048 if in_pairs && is_wide => 128,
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
        _ => is_wide && (few_idle || block == 128 || alone && block == MAX_BLOCK),
    };
    problem.clustered(long(Access::Ragged, if takes_four { 4 } else { 2 }), 1, parts, block)
}
