//! What a formula of `simt::lines` is told, beyond what softmax uses.

use onstream::simt::lines::{Across, Folded, Hold, Long, Pass, Ragged, Shape, Staged, Tiling};
use onstream::{Buffer, Kernel, LineOperands, Result};
use onstream_tests::setup;

mod gpu {
    use onstream::simt::lines::{Across, Folded, Hold, Lines, Long, Ragged, Staged};
    use onstream::simt::prelude::*;

    #[kernel(max_block = 64, for H in [Long<Ragged<2>>, Long<Across<2>>, Long<Folded<2>>, Staged<4>])]
    pub fn sum_plus_position<H: Hold>(lines: Lines<f32, f32, H, 1>) {
        lines.map(|[x]| x, |sum| move |_, position| sum + position as f32);
    }
}

fn check<H: Hold>([outer, len, inner]: [usize; 3], across: usize, along: usize) -> Result<()>
where
    gpu::sum_plus_position<H>: Kernel,
{
    let line = |index: usize| (index / (len * inner) * inner + index % inner) as f32;
    let indices = 0..outer * len * inner;
    let mut y = Buffer::from_slice(&indices.clone().map(line).collect::<Vec<_>>())?;
    let tiling = Tiling { block: 64, across, along, parts: 1, keep: 4096 };
    let how = (H::FORM, tiling, Pass::Whole);
    let lines = LineOperands::new([None], &mut y, Shape { outer, len, inner }, how, None)?;
    gpu::sum_plus_position::<H>(lines.grid(), lines)?;
    let expected = indices.map(|index| line(index) * len as f32 + (index / inner % len) as f32);
    assert_eq!(y.to_vec()?, expected.collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_formula_gets_its_lines_summary_and_its_position() -> Result<()> {
    let _fixture = setup()?;
    check::<Long<Ragged<2>>>([5, 1501, 1], 1, 64)?;
    check::<Long<Across<2>>>([2, 101, 12], 4, 16)?;
    check::<Long<Folded<2>>>([5, 301, 7], 1, 63)?;
    check::<Long<Folded<2>>>([5, 301, 2], 1, 64)?;
    check::<Staged<4>>([50, 7, 3], 1, 2)
}
