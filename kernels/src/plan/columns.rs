//! Plans for an inner axis, where neighbouring lines are side by side in memory.

use onstream::simt::lines::{Access, Form, Shape};

use super::problem::{KIB, MAX_BLOCK, MAX_STAGED, Problem, along_for, long, short};
use super::{Alignment, Plan};

pub fn choose(problem: &Problem<'_>) -> Plan {
    let (Shape { len, inner, .. }, sizes) = (problem.shape, problem.sizes);
    let vectors = problem.alignment == Alignment::Aligned
        && inner.is_multiple_of(short(Access::Across, 1).lanes(sizes));
    // Direct loads would use little of each cache line.
    let narrow = inner * sizes.written() < if vectors { 64 } else { 256 };
    let slab_fits = len <= MAX_STAGED && len * inner * (sizes.read() + sizes.written()) <= 24 * KIB;
    if narrow && slab_fits && !problem.is_small() {
        return problem.staged();
    }
    direct(problem, if vectors { Access::Across } else { Access::Single })
}

/// The columns of a team whose loads cover `bytes` side by side, as far as there are lines.
fn across_for(problem: &Problem<'_>, form: Form, bytes: usize) -> usize {
    let lanes = form.lanes(problem.sizes);
    let wanted = bytes / (lanes * problem.sizes.written());
    wanted.min((problem.shape.inner / lanes).next_power_of_two()).clamp(1, 32)
}

/// Threads load from device memory, as vectors across lines or as single elements.
pub fn direct(problem: &Problem<'_>, access: Access) -> Plan {
    let len = problem.shape.len;
    let (few, many) = if access == Access::Across {
        (4, if problem.is_heavy() { 4 } else { 8 })
    } else {
        (4, 16)
    };
    let is_light = len <= 2 * few
        || problem.is_small()
            && len <= few * MAX_BLOCK / across_for(problem, short(access, few), 32);
    let form = short(access, if is_light { few } else { many });
    let needed = len.div_ceil(form.loads);
    let [narrow, usual, wide] = [32, 64, 256].map(|bytes| across_for(problem, form, bytes));

    // A warp's shuffles cost much less than a block's exchange.
    let along = needed.next_power_of_two();
    if along * if problem.is_dense() || problem.is_small() { narrow } else { usual } <= 32 {
        return problem.in_registers(form, wide.min(32 / along), along);
    }
    let exchange_is_cheap = !problem.is_dense() || access == Access::Single || problem.is_small();
    let choices = if problem.is_small() {
        [(usual, 128), (narrow, MAX_BLOCK), (narrow.div_ceil(4), MAX_BLOCK)]
    } else {
        [
            (wide, 256),
            (wide.min(2 * usual), 320),
            (usual, if problem.is_heavy() { 128 } else { MAX_BLOCK }),
        ]
    };
    let fitting = choices
        .into_iter()
        .find(|&(across, threads)| across * along_for(needed, across) <= threads);
    match fitting.filter(|_| exchange_is_cheap) {
        Some((across, _)) => problem.in_registers(form, across, along_for(needed, across)),
        None => in_rounds(problem, long(access, if access == Access::Across { 4 } else { 8 })),
    }
}

fn in_rounds(problem: &Problem<'_>, form: Form) -> Plan {
    let [usual, line, wide] = [64, 128, 512].map(|bytes| across_for(problem, form, bytes));
    let (bytes, third) = (|across| problem.tiles(form, across).1, problem.keep_for(3));
    let split = || problem.split(form, wide).or_else(|| problem.split(form, line));
    if let Some(plan) = problem
        .wants_split(form, usual)
        .then(split)
        .flatten()
        .or_else(|| problem.spread(form, usual))
    {
        return plan;
    }
    // A tile that a cluster can keep is read once. Each of its lines costs an exchange, so wide
    // tiles get small clusters.
    let block = if problem.is_heavy() { 128 } else { 256 };
    let narrow_parts = if problem.is_dense() { 4 } else { 8 };
    let choices =
        [(line, 2, third), (usual, narrow_parts, third), (usual, narrow_parts, 2 * third)];
    for (across, most, room) in choices.into_iter().take(if problem.is_heavy() { 3 } else { 2 }) {
        let parts = problem.parts_of(bytes(across), third, most);
        if bytes(across) <= parts * room {
            return problem.clustered(form, across, parts, block);
        }
    }
    split().unwrap_or_else(|| {
        let mut twice = problem.clustered(form, line, problem.parts_of(bytes(line), third, 2), 256);
        twice.tiling.keep = 0;
        twice
    })
}
