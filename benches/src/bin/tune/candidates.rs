//! The plans that are worth timing for a shape.

use onstream::Properties;
use onstream::simt::lines::{Access, Form, Layout, Shape, Sizes, Tiling};
use onstream_kernels::plan::Plan;

const KIB: usize = 1024;

pub fn all(shape: Shape, sizes: Sizes, device: &Properties) -> Vec<Plan> {
    let mut plans = Vec::new();
    for &form in onstream_kernels::FORMS.iter().filter(|form| suits(**form, shape)) {
        let loads =
            if form.is_flat() { shape.len * shape.inner / form.lanes(sizes) } else { shape.len };
        let needed = loads.div_ceil(form.loads).max(1);
        let columns = (shape.inner / form.side_by_side(sizes)).next_power_of_two();
        for across in [1, 2, 4, 8, 16, 32] {
            let mut search = Search { shape, sizes, form, across, needed, plans: &mut plans };
            match form.access {
                Access::Staged if across == 1 => search.staged(),
                Access::Folded if across == 1 => search.in_rounds(device),
                Access::Staged | Access::Folded => {}
                _ if across > columns || across < columns.min(4) => {}
                _ if form.long => search.in_rounds(device),
                _ => search.in_registers(),
            }
        }
    }
    plans.dedup();
    plans.retain(|plan| {
        plan.tiling.block <= 512
            && Layout::new(shape, sizes, plan.form, plan.tiling, plan.passes()[0]).is_ok()
    });
    plans
}

/// Leaves out what seldom wins. Single elements beat vectors only where few threads have work.
fn suits(form: Form, Shape { outer, len, inner }: Shape) -> bool {
    let has_vectors = if inner == 1 { len > 2048 } else { inner.is_multiple_of(4) };
    match form.access {
        _ if form.long && len < 32 => false,
        Access::Across => inner.is_multiple_of(4),
        Access::Folded => inner > 1,
        Access::Single if form.long && inner < 128 => false,
        Access::Single | Access::Apart => !has_vectors || len == 1 || outer * len * inner < 1 << 20,
        Access::Along | Access::Ragged => inner == 1,
        Access::Staged => true,
    }
}

/// The tilings of one form, for teams that have `across` columns.
struct Search<'a> {
    shape: Shape,
    sizes: Sizes,
    form: Form,
    across: usize,
    /// The threads that would hold a line in one round.
    needed: usize,
    plans: &'a mut Vec<Plan>,
}

impl Search<'_> {
    fn add(&mut self, block: usize, along: usize, parts: usize, keep: usize, split: bool) {
        let tiling = Tiling { block, across: self.across, along, parts, keep };
        self.plans.push(Plan { form: self.form, tiling, split });
    }

    fn staged(&mut self) {
        for (block, keeps) in [(64, &[4, 8][..]), (128, &[4, 8, 16, 24]), (256, &[16, 32, 48])] {
            for keep in keeps {
                self.add(block, self.needed.next_power_of_two(), 1, keep * KIB, false);
            }
        }
    }

    fn in_registers(&mut self) {
        let along = self.needed.next_power_of_two();
        if self.across * along <= 32 {
            [64, 128, 256, 512].into_iter().for_each(|block| self.add(block, along, 1, 0, false));
        } else {
            let block = (self.across * self.needed).next_multiple_of(32);
            self.add(block, block / self.across, 1, 0, false);
        }
    }

    fn in_rounds(&mut self, device: &Properties) {
        let Self { shape, sizes, form, across, needed, .. } = *self;
        let tiles =
            shape.outer * shape.inner.div_ceil(form.lines_in_tile(sizes, across, shape.inner));
        let period = form.period(sizes, shape.inner);
        for threads in [64, 128, 256, 512].into_iter().filter(|&threads| threads >= period) {
            let along = threads / across / period * period;
            let block = (across * along).next_multiple_of(32);
            let round_bytes = block * form.loads * form.lanes(sizes) * sizes.read();
            for parts in [1, 2, 4, 8, 16].into_iter().filter(|parts| parts * along < 2 * needed) {
                let bytes = needed.div_ceil(parts * along) * round_bytes;
                for keep in [0, 100 * KIB, 200 * KIB] {
                    let keep = if bytes > round_bytes { keep.min(bytes) } else { 0 };
                    if bytes <= 512 * KIB || parts == 16 {
                        self.add(block, along, parts, keep, false);
                    }
                }
            }
            for waves in [1, 2, 3, 4, 8] {
                let parts = (waves * device.multiprocessors / tiles).min(needed.div_ceil(along));
                if parts > 1 {
                    self.add(block, along, parts, 0, true);
                }
                if parts > 1 && needed > parts * along {
                    self.add(block, along, parts, 110 * KIB / waves, true);
                }
            }
        }
    }
}
