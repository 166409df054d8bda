//! Shuffles, votes, reductions, scans and atomics.

use onstream::{Buffer, Grid, Result};
use onstream_tests::setup;

mod gpu {
    use onstream::simt::prelude::*;

    /// Composes maps `x -> a * x + b`, which is associative but not commutative.
    pub fn then([a, b]: [u32; 2], [c, d]: [u32; 2]) -> [u32; 2] {
        [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
    }

    #[kernel]
    pub fn combine(
        x: &[[u32; 2]],
        scratch: Shared<[[u32; 2]; 32]>,
        whole_block: bool,
        y: Disjoint<[[u32; 2]; 2]>,
    ) {
        let own = x[thread::global_rank()];
        let results = match whole_block {
            true => [block::reduce(own, then, &scratch), block::scan(own, then, &scratch)],
            false => [warp::reduce(own, then), warp::scan(own, then)],
        };
        y.per_thread().for_each(|(_, y)| *y = results);
    }

    #[kernel(block = 64)]
    pub fn exchange(y: Disjoint<[u32; 8]>) {
        let own = thread::rank() as u32;
        let results = [
            warp::shuffle([own as u8; 11], 37)[10].into(),
            (warp::shuffle_xor(u128::from(own) << 70, 5) >> 70) as u32,
            warp::shuffle_up(own as u16, 3).into(),
            warp::shuffle_down(f64::from(own), 30) as u32,
            warp::ballot(own.is_multiple_of(3)),
            warp::any(own == 40).into(),
            warp::all(own < 40).into(),
            (warp::index() * 100 + warp::lane()) as u32,
        ];
        y.per_thread().for_each(|(_, y)| *y = results);
    }

    #[kernel(block = 128)]
    pub fn count(
        whole: Atomics<u32>,
        signed: Atomics<i64>,
        float: Atomics<f32>,
        double: Atomics<f64>,
    ) {
        let (own, relaxed) = (thread::global_rank() as u32, Ordering::Relaxed);
        whole[0].fetch_add(1, relaxed);
        whole[1].fetch_max(own, relaxed);
        whole[2].fetch_or(1 << (own % 20), Ordering::AcqRel);
        whole[3].fetch_xor(own + 1, Ordering::SeqCst);
        let mut seen = 0;
        while let Err(now) = whole[4].compare_exchange(seen, seen + u32::from(own < 100), relaxed) {
            seen = now;
        }
        signed[0].fetch_min(-i64::from(own), relaxed);
        signed[1].swap(-1, relaxed);
        signed[1].fetch_and(-1, relaxed);
        float[0].fetch_add(0.5, relaxed);
        double[0].fetch_add(0.25, relaxed);
    }

    /// The first thread spins until the last has published a value.
    #[kernel(block = 64)]
    pub fn hand_over(cells: Atomics<u32>) {
        if thread::rank() == 0 {
            while cells[0].load(Ordering::Acquire) == 0 {}
            cells[2].store(cells[1].load(Ordering::Relaxed), Ordering::Relaxed);
        } else if thread::rank() == 63 {
            cells[1].store(42, Ordering::Relaxed);
            cells[0].store(1, Ordering::Release);
        }
    }
}

#[test]
fn reductions_and_scans_keep_their_order() -> Result<()> {
    let _fixture = setup()?;
    let blocks = [1, 7, 32, 96, 1024].map(|block| (block, true));
    for (block, whole_block) in blocks.into_iter().chain([(5, false), (45, false), (64, false)]) {
        let x: Vec<_> = (0..2 * block as u32).map(|index| [2 * index + 3, index]).collect();
        let mut y = Buffer::zeros(x.len())?;
        gpu::combine(Grid::blocks(2).block(block), &Buffer::from_slice(&x)?, whole_block, &mut y)?;
        let groups =
            x.chunks(block).flat_map(|block| block.chunks(if whole_block { 1024 } else { 32 }));
        let fold = |values: &[[u32; 2]]| values.iter().copied().reduce(gpu::then).unwrap();
        let expected = groups
            .flat_map(|group| (1..=group.len()).map(move |end| [fold(group), fold(&group[..end])]));
        assert_eq!(y.to_vec()?, expected.collect::<Vec<_>>(), "a block of {block}");
    }
    Ok(())
}

#[test]
fn shuffles_and_votes() -> Result<()> {
    let _fixture = setup()?;
    let mut y = Buffer::zeros(64)?;
    gpu::exchange(Grid::blocks(1), &mut y)?;
    let y = y.to_vec()?;
    assert_eq!(y[1], [5, 4, 1, 31, 0x4924_9249, 0, 1, 1]);
    assert_eq!(y[42], [37, 47, 39, 42, 0x9249_2492, 1, 0, 110]);
    Ok(())
}

#[test]
fn g3_atomics_count_and_keep_their_ordering() -> Result<()> {
    let _fixture = setup()?;
    let (mut whole, mut signed) = (Buffer::zeros(5)?, Buffer::zeros(2)?);
    let (mut float, mut double) = (Buffer::zeros(1)?, Buffer::zeros(1)?);
    gpu::count(Grid::covering(4096), &mut whole, &mut signed, &mut float, &mut double)?;
    assert_eq!(whole.to_vec()?, [4096, 4095, (1 << 20) - 1, 4096, 100]);
    assert_eq!(
        (signed.to_vec()?, float.to_vec()?, double.to_vec()?),
        (vec![-4095, -1], vec![2048.0], vec![1024.0])
    );

    let mut cells = Buffer::zeros(3)?;
    gpu::hand_over(Grid::blocks(1), &mut cells)?;
    assert_eq!(cells.to_vec()?, [1, 42, 42]);

    use onstream::Kernel;
    let (handing, counting) = (gpu::hand_over::info().ptx(75)?, gpu::count::info().ptx(75)?);
    assert!(handing.contains("ld.acquire.gpu") && handing.contains("st.release.gpu"));
    let (before, after) = counting.split_once("atom.global.or").unwrap();
    assert!(
        before.contains("fence.acq_rel.gpu")
            && after.contains("fence.acq_rel.gpu")
            && after.contains("fence.sc.gpu")
    );
    Ok(())
}
