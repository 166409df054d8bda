//! Plans for an inner axis, where neighbouring lines are side by side in memory.

use onstream::simt::lines::{Access, Form, Shape};

use super::problem::{KIB, MAX_BLOCK, MAX_STAGED, Problem, Wish, along_for, long, short};
use super::{Alignment, Plan, slabs};

pub fn choose(problem: &Problem<'_>) -> Plan {
    let (Shape { len, inner, .. }, sizes) = (problem.shape, problem.sizes);
    let vectors = problem.alignment == Alignment::Aligned
        && inner.is_multiple_of(short(Access::Across, 1).lanes(sizes));
    if let Some(plan) = brief(problem) {
        return plan;
    }
    // Direct loads would use little of each cache line.
    let narrow = inner * sizes.written() < if vectors { 32 } else { 256 };
    let slab_fits = len <= MAX_STAGED && len * inner * (sizes.read() + sizes.written()) <= 24 * KIB;
    let pays = if vectors && len > 4 { !problem.is_medium() } else { !problem.is_small() };
    if narrow && slab_fits && pays {
        return problem.staged();
    }
    let plan = match vectors && len > 1 {
        true => in_registers(problem, Access::Across)
            .or_else(|| (inner <= 128).then(|| slabs::choose(problem))?),
        false => slabs::choose(problem).or_else(|| apart(problem)),
    };
    plan.unwrap_or_else(|| direct(problem, if vectors { Access::Across } else { Access::Single }))
}

/// Where so few threads hold everything that the time of one counts: single elements, and few.
fn brief(problem: &Problem<'_>) -> Option<Plan> {
    let len = problem.shape.len;
    let with = |loads, most| {
        let form = short(Access::Single, loads);
        let across = across_for(problem, form, (4, 8), 70);
        problem.brief(form, (across, along_for(len.div_ceil(loads), across)), most, 1)
    };
    with(4, MAX_BLOCK).or_else(|| with(16, 256).filter(|_| len > 4))
}

/// Short lines, of which a thread needs several to have enough loads in flight.
fn apart(problem: &Problem<'_>) -> Option<Plan> {
    let Shape { len, inner, .. } = problem.shape;
    let loads = match len {
        1..=2 => len,
        3..=4 | 9..=32 => 4,
        5..=8 => 8,
        33..=64 if !problem.is_medium() => 8,
        _ => return None,
    };
    let form = short(Access::Apart, loads);
    is_filled(inner, 32 * form.side_by_side(problem.sizes), 50)
        .then(|| problem.in_registers(form, 32, len.div_ceil(loads)))
}

/// Whether `count` things make up `percent` of the whole tiles of `width` that hold them.
fn is_filled(count: usize, width: usize, percent: usize) -> bool {
    100 * count >= percent * count.next_multiple_of(width)
}

/// The columns of a team: `most`, or fewer as far down as `least` if too many would have no line.
fn across_for(
    problem: &Problem<'_>,
    form: Form,
    (least, most): (usize, usize),
    percent: usize,
) -> usize {
    let columns = problem.shape.inner / form.lanes(problem.sizes);
    let mut across = most.min(columns.next_power_of_two());
    while across > least && !is_filled(columns, across, percent) {
        across /= 2;
    }
    across
}

/// Threads load from device memory, as vectors across lines or as single elements.
pub fn direct(problem: &Problem<'_>, access: Access) -> Plan {
    in_registers(problem, access).unwrap_or_else(|| in_rounds(problem, access))
}

fn in_registers(problem: &Problem<'_>, access: Access) -> Option<Plan> {
    let len = problem.shape.len;
    let many = match access {
        Access::Across if problem.is_heavy() => 4,
        Access::Across => 8,
        _ => 16,
    };
    let load_bytes = short(access, 4).lanes(problem.sizes) * problem.sizes.written();
    // The columns whose loads cover a sector of memory.
    let sector = 32 / load_bytes;
    let form =
        short(access, if len <= 4 || len <= 8 && access == Access::Single { 4 } else { many });
    let largest = if access == Access::Single { MAX_BLOCK } else { 384 };
    // The most columns and threads of a team, in the order of preference.
    let teams =
        [(32, 256), (8 * sector, 256), (4 * sector, 384), (2 * sector, largest), (sector, largest)];
    teams.into_iter().find_map(|(most, threads)| {
        let across = across_for(problem, form, (sector.max(4), most.clamp(1, 32)), 80);
        let along = along_for(len.div_ceil(form.loads), across);
        let is_slow = problem.prefers_cluster(problem.tiles(form, across).0, across * along);
        (across * along <= threads && !is_slow).then(|| problem.in_registers(form, across, along))
    })
}

fn in_rounds(problem: &Problem<'_>, access: Access) -> Plan {
    let vectors = access == Access::Across;
    let form = long(access, if vectors { 4 } else { 8 });
    let bytes = |across| problem.tiles(form, across).1;
    // Single 16-bit elements cannot be copied to shared memory without waiting for them.
    let keeps = vectors || problem.sizes.written() > 2;
    let cluster = problem.device.max_cluster;
    let across = match vectors {
        true if bytes(8) <= cluster * 80 * KIB => across_for(problem, form, (4, 8), 90),
        true => across_for(problem, form, (4, 4), 0),
        false => across_for(problem, form, (8, 32), 60),
    };
    let tiles = problem.tiles(form, across);
    let multiprocessors = problem.device.multiprocessors;
    if problem.wants_split(tiles, 32 * KIB, if keeps { 100 } else { 256 } * KIB) {
        let across = across_for(problem, form, (across, 32), 70);
        let waves = if keeps && tiles.0 * tiles.1 > multiprocessors * 256 * KIB { 2 } else { 1 };
        let split = |waves| problem.split(form, across, MAX_BLOCK, waves);
        if let Some(plan) = split(waves).or_else(|| split(2)) {
            return plan;
        }
    }
    let wish = match (vectors, keeps) {
        (true, _) => Wish {
            share: if problem.sizes.read() > 4 { 80 } else { 44 } * KIB,
            least: 4 * KIB,
            blocks: 3 * multiprocessors / 2,
        },
        (false, true) => Wish { share: 80 * KIB, least: 4 * KIB, blocks: 3 * multiprocessors },
        _ if across <= 8 => Wish { share: 48 * KIB, least: 2 * KIB, blocks: 5 * multiprocessors },
        _ => Wish { share: 256 * KIB, least: 2 * KIB, blocks: 2 * multiprocessors },
    };
    let parts = problem.parts(tiles, wish);
    let is_crowded = !vectors && tiles.0 * parts > 2 * multiprocessors;
    let block = match (tiles.1 / parts).div_ceil(KIB) {
        ..=16 if vectors => 128,
        ..=4 if across <= 4 => 128,
        101.. if keeps => MAX_BLOCK,
        ..=48 if is_crowded && across <= 8 => 128,
        _ => 256,
    };
    let mut plan = problem.clustered(form, across, parts, block);
    plan.tiling.keep *= usize::from(keeps);
    plan
}
