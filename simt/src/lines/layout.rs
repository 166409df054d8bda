//! Checks a tiling against a shape, on the host, and derives what the device needs from it.

use super::{Access, Form};

pub(super) const SUMMARY_BYTES: usize = 16;
/// The most summaries that a warp reads at once.
pub(super) const WARP_SOURCES: usize = 4 * 32;

/// A contiguous tensor, seen around one axis as `[outer, len, inner]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Shape {
    /// The product of the sizes before the axis: the number of *slabs*.
    pub outer: usize,
    /// The size of the axis: the length of a line.
    pub len: usize,
    /// The product of the sizes after the axis: the distance between a line's elements.
    pub inner: usize,
}

impl Shape {
    /// How many elements there are, unless that overflows.
    pub fn elements(self) -> Option<usize> {
        self.outer.checked_mul(self.len)?.checked_mul(self.inner)
    }
}

/// The operands' element sizes in bytes, and the number of inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    pub(super) input: usize,
    pub(super) output: usize,
    pub(super) inputs: usize,
}

impl Sizes {
    /// For `inputs` inputs of `I` and an output of `O`.
    pub const fn of<I: crate::Real, O: crate::Real>(inputs: usize) -> Self {
        Self { input: size_of::<I>(), output: size_of::<O>(), inputs }
    }

    /// The bytes of input behind one element of output.
    pub const fn read(self) -> usize {
        self.input * self.inputs
    }

    /// The bytes of one element of output.
    pub const fn written(self) -> usize {
        self.output
    }
}

/// How threads are laid over the lines. A team has `across * along` threads: either a power of two
/// up to 32, or the whole block. For a folded hold, it is the block's first `along` threads, whose
/// vectors must cover whole rows of a slab: `along` is a multiple of [`Form::period`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiling {
    /// Threads in a block: a multiple of 32.
    pub block: usize,
    /// Threads of a team that work on different lines: a power of two up to 32.
    pub across: usize,
    /// Threads of a team that share a line.
    pub along: usize,
    /// Blocks that share a line. With [`Pass::Whole`] they are a cluster.
    pub parts: usize,
    /// The most shared memory, in bytes, in which a block keeps its lines.
    pub keep: usize,
}

/// What one launch does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Pass {
    /// Everything.
    Whole,
    /// Leaves the summary of each part in the workspace.
    Summarise,
    /// Writes the output, from the summaries in the workspace. The inputs must not have changed
    /// since they were summarised.
    Finish,
}

/// A [`Tiling`] that has been checked against a shape.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Layout {
    pub(super) shape: Shape,
    pub(super) tiles_per_slab: usize,
    blocks: usize,
    workspace_bytes: usize,
    pub(super) pass: Pass,
    pub(super) rounds: u32,
    pub(super) block: u32,
    pub(super) across_shift: u32,
    pub(super) along: u32,
    pub(super) along_mask: u32,
    pub(super) team_shift: u32,
    pub(super) teams: u32,
    /// The lanes of one warp that belong to one team; for a folded hold, to one of its columns.
    pub(super) team_lanes: u32,
    /// The warps of one team.
    pub(super) team_warps: u32,
    pub(super) parts: u32,
    /// Whether each warp gives its summary of a row to the cluster, and not to its block first.
    pub(super) by_warp: u32,
    /// How many of the last rounds wait in shared memory.
    pub(super) kept_rounds: u32,
    /// Where in shared memory they do. The summaries that a team exchanges come before.
    pub(super) kept_at: u32,
    /// Staged: slabs in a block, and the bytes of shared memory that each input takes.
    pub(super) slabs: u32,
    pub(super) staged_bytes: u32,
    shared_bytes: u32,
}

fn require(condition: bool, otherwise: &'static str) -> Result<(), &'static str> {
    condition.then_some(()).ok_or(otherwise)
}

impl Layout {
    /// With at most this many threads for each multiprocessor, a launch lets the stream's next kernel
    /// start at once. After a grid that about fills the chip, that one's blocks would land unevenly.
    pub const BRIEF_THREADS: usize = 384;

    /// The most shared memory that a tiling may keep lines in; a device may have less.
    const MAX_KEEP: usize = 1 << 20;

    /// Lays `tiling` over `shape`, or says why it does not fit.
    #[inline]
    pub fn new(
        shape: Shape,
        sizes: Sizes,
        form: Form,
        tiling: Tiling,
        pass: Pass,
    ) -> Result<Self, &'static str> {
        Self::check(shape, sizes, form, tiling, pass)?;
        let Tiling { block, across, along, parts, keep } = tiling;
        let (team, lanes, folded) =
            (across * along, form.lanes(sizes), form.access == Access::Folded);
        let in_one_warp = team <= 32 && !folded;
        let teams = if in_one_warp { block >> team.ilog2() } else { 1 };
        let lines_in_tile = form.lines_in_tile(sizes, across, shape.inner);
        let tiles_per_slab =
            if folded { 1 } else { (shape.inner + lines_in_tile - 1) >> lines_in_tile.ilog2() };
        let tiles = shape.outer * tiles_per_slab;
        require(!form.long || form.is_flat() || tiles < 1 << 31, "too many tiles")?;

        let loads = if form.is_flat() { shape.len * shape.inner / lanes } else { shape.len };
        let loads_in_round = parts * along * form.loads;
        let rounds = if loads <= loads_in_round { 1 } else { loads.div_ceil(loads_in_round) };
        require(
            rounds <= if form.long { 1 << 30 } else { 1 },
            "the team cannot hold a whole line",
        )?;

        let team_warps = team.div_ceil(32);
        let peers = if pass == Pass::Whole && parts > 1 { parts } else { 0 };
        let by_warp = form.is_along() && peers > 0 && peers * team_warps <= WARP_SOURCES;
        let kept_at = if in_one_warp && peers == 0 {
            0
        } else {
            form.exchange_bytes(sizes, lines_in_tile, team, peers)
        };
        let round_bytes = block * form.loads * lanes * sizes.read();
        let kept_rounds = if rounds > 1 { rounds.min(keep / round_bytes) } else { 0 };

        let mut layout = Self {
            shape,
            tiles_per_slab,
            rounds: rounds as u32,
            blocks: tiles.div_ceil(teams).saturating_mul(parts),
            workspace_bytes: match pass {
                Pass::Whole => 0,
                _ => tiles.saturating_mul(parts * lines_in_tile * SUMMARY_BYTES),
            },
            pass,
            block: block as u32,
            across_shift: across.ilog2(),
            along: along as u32,
            along_mask: if in_one_warp { along as u32 - 1 } else { u32::MAX },
            team_shift: if in_one_warp { team.ilog2() } else { 31 },
            teams: teams as u32,
            team_lanes: if folded {
                1 << (block / shape.inner).clamp(1, 32).ilog2()
            } else {
                team.min(32) as u32
            },
            team_warps: team_warps as u32,
            parts: parts as u32,
            by_warp: by_warp.into(),
            kept_rounds: kept_rounds as u32,
            kept_at: kept_at as u32,
            slabs: 0,
            staged_bytes: 0,
            shared_bytes: (kept_at + kept_rounds * round_bytes) as u32,
        };
        if form.access == Access::Staged {
            layout.stage(sizes, keep)?;
        }
        Ok(layout)
    }

    #[inline]
    fn check(
        shape: Shape,
        sizes: Sizes,
        form: Form,
        Tiling { block, across, along, parts, keep }: Tiling,
        pass: Pass,
    ) -> Result<(), &'static str> {
        require(
            matches!(shape.elements(), Some(1..=0xffff_ffff_ffff)),
            "the shape is empty or too large",
        )?;
        require((1..=Form::MAX_LOADS).contains(&form.loads), "a thread holds 1 to 16 loads")?;
        require(matches!(block, 32..=1024) && block % 32 == 0, "a block is 1 to 32 whole warps")?;
        require(across.is_power_of_two() && across <= 32, "`across` is a power of two up to 32")?;
        require(matches!(parts, 1..=16384) && keep <= Self::MAX_KEEP, "too many parts or bytes")?;
        let team = across.saturating_mul(along);
        let whole_block =
            team == block || form.access == Access::Folded && (1..block).contains(&team);
        require(
            whole_block || team.is_power_of_two() && team <= 32,
            "a team is part of a warp, or a block",
        )?;
        let spread = parts > 1 || pass != Pass::Whole;
        require(
            !spread || form.long && whole_block,
            "only whole blocks of a long hold share lines",
        )?;
        require(!form.is_along() || shape.inner == 1 && across == 1, "this hold is for rows")?;
        let lanes = form.lanes(sizes);
        match form.access {
            Access::Along => require(shape.len.is_multiple_of(lanes), "a row is not whole vectors"),
            Access::Ragged => require(along >= 2 * (lanes - 1), "too few threads for a row's ends"),
            Access::Across => {
                require(shape.inner.is_multiple_of(lanes), "lines are not whole vectors")
            }
            Access::Folded => require(
                form.long
                    && across == 1
                    && whole_block
                    && along.is_multiple_of(form.period(sizes, shape.inner)),
                "a folded hold is long, and its block covers whole rows of a slab",
            ),
            Access::Single => Ok(()),
            Access::Apart => {
                require(across == 32 && !form.long, "short lines are held a warp apart")
            }
            Access::Staged => {
                require(across == 1 && along <= 32 && !form.long, "a staged line is short")
            }
        }
    }

    /// Gives each block as many slabs as fit in `keep` bytes, with their output.
    fn stage(&mut self, sizes: Sizes, keep: usize) -> Result<(), &'static str> {
        let slab = self.shape.len * self.shape.inner;
        let slabs = (keep / (slab * (sizes.read() + sizes.output))).min(self.shape.outer);
        require(slabs > 0, "a slab does not fit in shared memory")?;
        // One more vector, since a copy keeps the misalignment of its source.
        let bytes = |size: usize| (slabs * slab * size).next_multiple_of(16) + 16;
        self.slabs = slabs as u32;
        self.staged_bytes = bytes(sizes.input) as u32;
        self.shared_bytes = (sizes.inputs * bytes(sizes.input) + bytes(sizes.output)) as u32;
        self.blocks = self.shape.outer.div_ceil(slabs);
        Ok(())
    }

    /// How many blocks the launch has.
    pub fn blocks(&self) -> usize {
        self.blocks
    }

    /// How many threads a block has.
    pub fn block(&self) -> usize {
        self.block as usize
    }

    /// How many blocks a cluster has.
    pub fn cluster(&self) -> usize {
        if self.pass == Pass::Whole { self.parts as usize } else { 1 }
    }

    /// What the launch does.
    pub fn pass(&self) -> Pass {
        self.pass
    }

    /// How much shared memory a block needs.
    #[inline(always)]
    pub fn shared_bytes(&self) -> usize {
        self.shared_bytes as usize
    }

    /// How much workspace the two passes of a split line need.
    pub fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }
}
