//! Plans for long lines on a narrow inner axis, where a team folds a whole slab.

use onstream::simt::lines::{Access, Form, Shape};

use super::problem::{KIB, MAX_BLOCK, MAX_FOLDED, Problem, Wish, long};
use super::{Alignment, Plan};

const FORM: Form = long(Access::Folded, 4);

/// `None` where merging a summary for each line would cost too much beside the loads.
pub fn choose(problem: &Problem<'_>) -> Option<Plan> {
    let (Shape { outer, len, inner }, device) = (problem.shape, problem.device);
    let period = FORM.period(problem.sizes, inner);
    if problem.alignment == Alignment::Mixed || inner > MAX_FOLDED || period > MAX_BLOCK {
        return None;
    }
    // Each block that shares a slab reads a row of summaries from every other.
    let is_long = len >= device.multiprocessors.div_ceil(outer).pow(2);
    if len < 64 || len * inner < 2048 || inner > 128 && (problem.is_medium() || !is_long) {
        return None;
    }
    let plan = split(problem).unwrap_or_else(|| clustered(problem));
    let peers = if plan.split { 0 } else { plan.tiling.parts };
    let exchange = FORM.exchange_bytes(problem.sizes, inner, plan.tiling.block, peers);
    (exchange <= device.shared_per_block).then_some(plan)
}

fn split(problem: &Problem<'_>) -> Option<Plan> {
    let (tiles @ (slabs, bytes), multiprocessors) =
        (problem.tiles(FORM, 1), problem.device.multiprocessors);
    if 4 * slabs > multiprocessors || !problem.wants_split(tiles, 24 * KIB, 64 * KIB) {
        return None;
    }
    let is_large = slabs * bytes > multiprocessors * 128 * KIB;
    let (block, waves) =
        if problem.shape.inner < 8 { (256, 2) } else { (MAX_BLOCK, 1 + usize::from(is_large)) };
    problem.split(FORM, 1, block, waves)
}

fn clustered(problem: &Problem<'_>) -> Plan {
    let (tiles @ (slabs, bytes), Shape { len, inner, .. }) =
        (problem.tiles(FORM, 1), problem.shape);
    let multiprocessors = problem.device.multiprocessors;
    let wish =
        Wish { share: (56 + 2 * inner) * KIB, least: 4 * KIB, blocks: 3 * multiprocessors / 2 };
    let parts = problem.parts(tiles, wish);
    let (share, alone) = (bytes / parts, slabs * parts <= multiprocessors);
    // A larger share is better read twice by blocks that overlap.
    let keeps = share <= if alone { 100 } else { 80 } * KIB;
    let block = match len * inner / FORM.lanes(problem.sizes) / parts {
        _ if inner > 128 => MAX_BLOCK,
        ..=512 if alone => 128,
        ..=1024 if alone => 256,
        _ if alone || !keeps => MAX_BLOCK,
        ..=1280 => 128,
        _ if inner <= 32 && share <= 48 * KIB => 128,
        _ => 256,
    };
    let mut plan = problem.clustered(FORM, 1, parts, block);
    plan.tiling.keep *= usize::from(keeps);
    plan
}
