//! How many threads a launch has.

use onstream_simt::__private::Rules;

use crate::Properties;

/// The blocks of a launch, in `RANK` dimensions. Sizes go from x, which varies fastest, to z.
///
/// An empty grid launches nothing, and is no error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid<const RANK: usize = 1> {
    size: [usize; 3],
    /// Whether `size` counts threads, and not blocks.
    covering: bool,
    block: Option<[usize; 3]>,
    cluster: Option<usize>,
}

/// A size in `RANK` dimensions: a number, a tuple or an array.
#[diagnostic::on_unimplemented(
    message = "this kernel's grid has {RANK} dimension(s), and `{Self}` does not",
    label = "give {RANK} `usize` size(s)",
    note = "write `n`, `(width, height)` or `(width, height, depth)`; a kernel has the dimensions of its \
            `block`, or of `grid = ..` in `#[kernel]`"
)]
pub trait Extent<const RANK: usize> {
    /// The sizes along x, y and z; 1 for the dimensions that it lacks.
    fn sizes(self) -> [usize; 3];
}

macro_rules! extents {
    ($($rank:literal: $($type:ty = $pattern:pat),* => $sizes:expr;)*) => {$($(
        impl Extent<$rank> for $type {
            #[inline]
            fn sizes(self) -> [usize; 3] {
                let $pattern = self;
                $sizes
            }
        }
    )*)*};
}
extents! {
    1: usize = x => [x, 1, 1];
    2: (usize, usize) = (x, y), [usize; 2] = [x, y] => [x, y, 1];
    3: (usize, usize, usize) = (x, y, z), [usize; 3] = [x, y, z] => [x, y, z];
}

/// A launch as a back end takes it.
#[derive(Clone, Copy)]
pub(crate) struct Dimensions {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: u32,
    pub shared_bytes: u32,
}

impl Dimensions {
    pub fn blocks(&self) -> usize {
        self.grid.iter().map(|&size| size as usize).product()
    }

    pub fn block_threads(&self) -> usize {
        self.block.iter().map(|&size| size as usize).product()
    }
}

const MAX_BLOCKS: [usize; 3] = [(1 << 31) - 1, 65_535, 65_535];
/// Keeps a thread's number in the grid, plus a stride, from overflowing.
const MAX_TOTAL_BLOCKS: usize = 1 << 48;

impl<const RANK: usize> Grid<RANK> {
    /// The fewest blocks that have a thread for each of `size` places.
    #[inline]
    pub fn covering(size: impl Extent<RANK>) -> Self {
        Self { covering: true, ..Self::blocks(size) }
    }

    /// This many blocks.
    #[inline]
    pub fn blocks(size: impl Extent<RANK>) -> Self {
        Self { size: size.sizes(), covering: false, block: None, cluster: None }
    }

    /// Sets the threads of a block, for a kernel that does not fix them. The default is 256 in all.
    #[inline]
    pub fn block(self, size: impl Extent<RANK>) -> Self {
        Self { block: Some(size.sizes()), ..self }
    }

    /// Groups this many blocks along x into a cluster, for a kernel that takes a `Cluster`.
    #[inline]
    pub fn cluster(self, blocks: usize) -> Self {
        Self { cluster: Some(blocks), ..self }
    }

    #[inline]
    pub(super) fn erased(self) -> Grid<1> {
        Grid { size: self.size, covering: self.covering, block: self.block, cluster: self.cluster }
    }

    #[inline]
    fn block_for(&self, rank: usize, rules: &Rules) -> Result<[usize; 3], String> {
        let most = rules.max_block as usize;
        if let Some([x, y, z]) = rules.block {
            let fixed = [x as usize, y as usize, z as usize];
            return match self.block {
                Some(chosen) if chosen != fixed => {
                    Err(format!("its block is fixed at {fixed:?}, and {chosen:?} was asked for"))
                }
                _ => Ok(fixed),
            };
        }
        let block @ [x, y, z] = self.block.unwrap_or(match rank {
            1 => [most.min(256), 1, 1],
            2 => [16, 16, 1],
            _ => [8, 8, 4],
        });
        if !Rules::block_is_possible(block) || x * y * z > most {
            return Err(format!(
                "its block has 1 to {most} threads, at most 64 along z, and {block:?} was asked for"
            ));
        }
        Ok(block)
    }

    #[inline]
    fn cluster_for(&self, rules: &Rules, device: &Properties) -> Result<usize, String> {
        let fixed = rules.cluster.map(|fixed| fixed as usize);
        match self.cluster.or(fixed).unwrap_or(1) {
            chosen if fixed.is_some_and(|fixed| fixed != chosen) => {
                Err("its cluster size is fixed".into())
            }
            1 => Ok(1),
            _ if !rules.clustered() => {
                Err("it takes no `Cluster` parameter, so it cannot run in clusters".into())
            }
            chosen if (1..=device.max_cluster).contains(&chosen) => Ok(chosen),
            chosen => Err(format!(
                "a cluster on {} has 1 to {} blocks, not {chosen}",
                device.name, device.max_cluster
            )),
        }
    }

    /// `None` if the grid is empty; the error says what does not fit.
    #[inline]
    pub(super) fn resolve(
        &self,
        rank: usize,
        rules: &Rules,
        shared_bytes: usize,
        device: &Properties,
    ) -> Result<Option<Dimensions>, String> {
        let Properties { name, arch, shared_per_block, .. } = device;
        if rules.arch > *arch {
            return Err(format!("it needs sm_{}, and {name} is sm_{arch}", rules.arch));
        }
        if shared_bytes > *shared_per_block {
            return Err(format!(
                "it needs {shared_bytes} bytes of shared memory, and {name} has {shared_per_block}"
            ));
        }
        let [width, height, depth] = self.block_for(rank, rules)?;
        let cluster = self.cluster_for(rules, device)?;
        let blocks = |size: usize, threads: usize| {
            if self.covering && threads > 1 { size.div_ceil(threads) } else { size }
        };
        let (mut x, y, z) = (
            blocks(self.size[0], width),
            blocks(self.size[1], height),
            blocks(self.size[2], depth),
        );
        if x == 0 || y == 0 || z == 0 {
            return Ok(None);
        }
        if cluster > 1 && !x.is_multiple_of(cluster) {
            if !self.covering {
                return Err(format!("{x} blocks along x are not whole clusters of {cluster}"));
            }
            x = x.min(MAX_BLOCKS[0] + 1).next_multiple_of(cluster);
        }
        if x > MAX_BLOCKS[0]
            || y > MAX_BLOCKS[1]
            || z > MAX_BLOCKS[2]
            || x * y * z > MAX_TOTAL_BLOCKS
        {
            let grid = [x, y, z];
            return Err(format!(
                "a grid has at most {MAX_BLOCKS:?} blocks and 2^48 in all, and {grid:?} were asked for"
            ));
        }
        Ok(Some(Dimensions {
            grid: [x as u32, y as u32, z as u32],
            block: [width as u32, height as u32, depth as u32],
            cluster: cluster as u32,
            shared_bytes: shared_bytes as u32,
        }))
    }
}
