//! A shape on a device, and the strategies that rows and columns share.

use onstream::Properties;
use onstream::simt::lines::{Access, Form, Layout, Shape, Sizes, Tiling};

use super::{Alignment, Plan};

pub const KIB: usize = 1024;
/// The kernels' `max_block`.
pub const MAX_BLOCK: usize = 512;
/// The longest line that [`Problem::staged`] takes.
pub const MAX_STAGED: usize = 12 * 32;
/// The widest inner axis whose slabs are folded.
pub const MAX_FOLDED: usize = 1024;

/// A split spreads its tiles over this many blocks for each multiprocessor.
const SPLIT_BLOCKS: usize = 2;
/// Shorter lines are never split.
const SHORTEST_SPLIT: usize = 2048;

pub struct Problem<'a> {
    pub shape: Shape,
    pub sizes: Sizes,
    pub alignment: Alignment,
    pub device: &'a Properties,
}

/// A split has a few blocks for each multiprocessor, each with a summary for every line of a tile:
/// those of a folded slab, or up to 128.
pub fn most_workspace(Shape { outer, len, inner }: Shape, device: &Properties) -> usize {
    let blocks = SPLIT_BLOCKS * device.multiprocessors;
    let lines = if inner <= MAX_FOLDED { inner.next_power_of_two() } else { 128 };
    let tiles = outer.saturating_mul(inner.div_ceil(lines));
    if len < SHORTEST_SPLIT || tiles > blocks / 2 { 0 } else { blocks * lines * 16 }
}

pub const fn short(access: Access, loads: usize) -> Form {
    Form { access, loads, long: false }
}

pub const fn long(access: Access, loads: usize) -> Form {
    Form { access, loads, long: true }
}

/// The fewest threads along a line that have `needed`, in a team that has `across` columns.
#[inline]
pub fn along_for(needed: usize, across: usize) -> usize {
    let in_warp = needed.max(1).next_power_of_two();
    if across * in_warp <= 32 { in_warp } else { (across * needed).next_multiple_of(32) / across }
}

impl Problem<'_> {
    #[inline]
    pub fn elements(&self) -> usize {
        self.shape.outer * self.shape.len * self.shape.inner
    }

    /// So few bytes an element that the instructions for it, and not the memory, could be the limit.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.sizes.read() + self.sizes.written() <= 4
    }

    /// Two inputs, whose loads already take most of a thread's registers.
    #[inline]
    pub fn is_heavy(&self) -> bool {
        self.sizes.read() > self.sizes.written()
    }

    /// The smallest team for a ragged row, whose ends take a thread for each element.
    #[inline]
    pub fn fewest_for_ends(&self) -> usize {
        (2 * (short(Access::Ragged, 1).lanes(self.sizes) - 1)).next_power_of_two()
    }

    /// Too small to fill the chip, so that what counts is the time of one thread.
    #[inline]
    pub fn is_small(&self) -> bool {
        self.elements() <= 2048 * self.device.multiprocessors
    }

    /// Too small for the memory's rate alone to count.
    #[inline]
    pub fn is_medium(&self) -> bool {
        self.elements() <= 32 * 1024 * self.device.multiprocessors
    }

    /// [`Self::in_registers`], if a team has at most `most` threads, and the launch at most `times`
    /// as many as one that lets the next kernel start at once.
    #[inline]
    pub fn brief(
        &self,
        form: Form,
        (across, along): (usize, usize),
        most: usize,
        times: usize,
    ) -> Option<Plan> {
        let (team, limit) =
            (across * along, times * Layout::BRIEF_THREADS * self.device.multiprocessors);
        let block = if team > 32 { team } else { 128 };
        let tiling = Tiling { block, across, along, parts: 1, keep: 0 };
        (team <= most && self.tiles(form, across).0 * team <= limit).then_some(Plan {
            form,
            tiling,
            split: false,
        })
    }

    /// One team for each tile, which it holds in registers.
    #[inline]
    pub fn in_registers(&self, form: Form, across: usize, along: usize) -> Plan {
        let block = match across * along {
            team @ 33.. => team,
            _ if self.is_small() || form.access == Access::Apart && form.loads > 1 => 128,
            _ => 256,
        };
        Plan { form, tiling: Tiling { block, across, along, parts: 1, keep: 0 }, split: false }
    }

    /// Whole slabs through shared memory.
    pub fn staged(&self) -> Plan {
        let Shape { outer, len, inner } = self.shape;
        let team = |loads: usize| len.div_ceil(loads).next_power_of_two();
        // Each thread has a fixed cost of about four elements.
        let cost =
            |&loads: &usize| if team(loads) > 32 { usize::MAX } else { team(loads) * (loads + 4) };
        let loads = [2, 4, 8, 12].into_iter().min_by_key(cost).unwrap_or(12);
        let (block, along) = (128, team(loads));
        let teams = block / along;

        let slab_bytes = len * inner * (self.sizes.read() + self.sizes.written());
        let fitting = (if self.is_dense() { 24 } else { 18 }) * KIB / slab_bytes;
        let slabs = fitting
            .min(
                outer
                    .div_ceil(16 * self.device.multiprocessors)
                    .max(teams / inner)
                    .max(6 * KIB / slab_bytes),
            )
            .max(1);
        // Whole turns of the block's teams, or as nearly as whole slabs allow.
        let turn = teams >> teams.trailing_zeros().min(inner.trailing_zeros());
        let slabs = match slabs * inner {
            _ if slabs >= turn => slabs - slabs % turn,
            lines if lines >= 2 * teams => ((lines - lines % teams) / inner).max(1),
            _ => slabs,
        };
        let tiling = Tiling { block, across: 1, along, parts: 1, keep: slabs * slab_bytes };
        Plan { form: short(Access::Staged, loads), tiling, split: false }
    }

    /// Whether so few teams, and so large, do better as clusters of small blocks.
    pub fn prefers_cluster(&self, teams: usize, threads: usize) -> bool {
        threads > 256 && self.device.max_cluster > 1 && 2 * teams <= self.device.multiprocessors
    }

    /// How many tiles there are, and the bytes of input in one.
    #[inline]
    pub fn tiles(&self, form: Form, across: usize) -> (usize, usize) {
        let lines = form.lines_in_tile(self.sizes, across, self.shape.inner);
        (
            self.shape.outer * self.shape.inner.div_ceil(lines),
            self.shape.len * lines * self.sizes.read(),
        )
    }

    /// The largest cluster that pays for `tiles`. One of more than 8 blocks takes most of a group
    /// of multiprocessors, and not every group is that large.
    pub fn widest_cluster(&self, tiles: usize) -> usize {
        let Properties { max_cluster, multiprocessors, .. } = *self.device;
        if tiles == multiprocessors / max_cluster { max_cluster.min(8) } else { max_cluster }
    }

    /// How many blocks share a tile.
    pub fn parts(&self, (tiles, bytes): (usize, usize), wish: Wish) -> usize {
        let widest = self.widest_cluster(tiles);
        let mut parts = bytes.div_ceil(wish.share).next_power_of_two().min(widest);
        while 2 * parts <= widest && 2 * parts * tiles <= wish.blocks && bytes / parts > wish.least
        {
            parts *= 2;
        }
        parts
    }

    /// A block, or a cluster of `parts`, for each tile, which keeps what it can in shared memory.
    pub fn clustered(&self, form: Form, across: usize, parts: usize, block: usize) -> Plan {
        let (tiles, tile_bytes) = self.tiles(form, across);
        let (share, alone) = (tile_bytes / parts, tiles * parts <= self.device.multiprocessors);
        // Two blocks on a multiprocessor overlap their phases, which is worth a second read of a little.
        let [whole, half] = [1, 2].map(|blocks| self.room_for(blocks));
        let is_hopeless = share > whole && !self.is_heavy();
        let room = if !alone && (share <= half + half / 8 || is_hopeless) { half } else { whole };
        // The summaries that a team exchanges take shared memory too.
        let lines = form.lines_in_tile(self.sizes, across, self.shape.inner);
        let exchange = form.exchange_bytes(self.sizes, lines, block, parts);
        let keep = room.saturating_sub(exchange);
        Plan {
            form,
            tiling: Tiling { parts, keep, ..self.whole_block(form, across, block) },
            split: false,
        }
    }

    /// A team that is a block of up to `threads`.
    fn whole_block(&self, form: Form, across: usize, threads: usize) -> Tiling {
        let along = threads / across;
        let along = along - along % form.period(self.sizes, self.shape.inner);
        Tiling { block: (across * along).next_multiple_of(32), across, along, parts: 1, keep: 0 }
    }

    /// Two launches that spread the tiles over as many blocks as take one round each, up to `waves`
    /// for each multiprocessor; `None` if there are too many tiles.
    pub fn split(&self, form: Form, across: usize, block: usize, waves: usize) -> Option<Plan> {
        let (tiles, tile_bytes) = self.tiles(form, across);
        let team = self.whole_block(form, across, block);
        let round_bytes =
            across * team.along * form.loads * form.lanes(self.sizes) * self.sizes.read();
        let most = waves.min(SPLIT_BLOCKS) * self.device.multiprocessors / tiles;
        let parts = most.min(tile_bytes.div_ceil(round_bytes));
        let tiling = Tiling { parts, ..team };
        (parts > 1 && self.shape.len >= SHORTEST_SPLIT).then_some(Plan {
            form,
            tiling,
            split: true,
        })
    }

    /// Whether clusters would leave most of the chip idle while each block reads over `idle_share`
    /// bytes, or would have more than `share` bytes for each.
    pub fn wants_split(
        &self,
        (tiles, bytes): (usize, usize),
        idle_share: usize,
        share: usize,
    ) -> bool {
        let Properties { max_cluster, multiprocessors, .. } = *self.device;
        let is_idle = 2 * tiles * max_cluster <= multiprocessors;
        bytes > self.widest_cluster(tiles) * if is_idle { idle_share } else { share }
    }

    /// The shared memory that a block may take if `blocks` are to fit on a multiprocessor.
    fn room_for(&self, blocks: usize) -> usize {
        (self.device.shared_per_block / blocks).saturating_sub(3 * KIB)
    }
}

/// How finely to spread a tile over a cluster.
pub struct Wish {
    /// The most bytes for a block, if the cluster can be that large.
    pub share: usize,
    /// A share is halved while it is larger than this, ...
    pub least: usize,
    /// ... and the launch would have no more blocks than this.
    pub blocks: usize,
}
