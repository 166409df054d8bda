//! Plans for the CPU device, where each thread and each shuffle costs as much as dozens of elements.

use onstream::simt::lines::{Access, Shape, Tiling};

use super::problem::{MAX_BLOCK, Problem, along_for, long};
use super::{Alignment, Plan};

/// A smaller tensor takes a GPU's plan, so that tests without a GPU run those.
const FEWEST_ELEMENTS: usize = 1 << 17;
/// A thread adds about this many rounds in a row at most, since their rounding errors add up too.
const ROUNDS: usize = 32;

/// As few threads as will give every core a warp; `None` if a GPU's plan has as few.
#[cold]
pub fn choose(problem: &Problem<'_>) -> Option<Plan> {
    let (Shape { len, inner, .. }, sizes) = (problem.shape, problem.sizes);
    if problem.elements() < FEWEST_ELEMENTS || len <= 16 {
        return None;
    }
    let (ragged, across) = (long(Access::Ragged, 4), long(Access::Across, 4));
    let (form, fewest) = match problem.alignment {
        Alignment::Aligned if inner.is_multiple_of(across.lanes(sizes)) => (across, 1),
        Alignment::Aligned | Alignment::Shifted if inner == 1 && len >= 512 => {
            (ragged, problem.fewest_for_ends())
        }
        _ => (long(Access::Single, 8), 1),
    };
    let across = (inner / form.lanes(sizes)).next_power_of_two().min(32);
    let in_round = form.loads * if form.is_along() { form.lanes(sizes) } else { 1 };
    let along = along_for(fewest.max(len / (in_round * ROUNDS)), across).min(MAX_BLOCK / across);
    let block = (across * along).max(32);
    let whole =
        Plan { form, tiling: Tiling { block, across, along, parts: 1, keep: 0 }, split: false };
    // A long hold counts its tiles in 31 bits.
    (problem.tiles(form, across).0 < 1 << 31)
        .then(|| problem.split(form, across, block, 2).unwrap_or(whole))
}
