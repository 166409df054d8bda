//! A kernel's panic is an ordinary error.

use onstream::simt::lines::{Folded, Hold, Long, Pass, Ragged, Shape, Tiling};
use onstream::{Buffer, ErrorKind, Fault, Grid, LineOperands, Result};
use onstream_tests::{assert_error, gpu, setup, setup_unchecked};

mod kernels {
    use onstream::simt::lines::{Folded, Hold, Lines, Long, Ragged};
    use onstream::simt::prelude::*;

    pub const GATHER_LINE: u32 = line!() + 4;
    #[kernel(block = (4, 4, 2))]
    pub fn gather(x: &[u32], at: usize) {
        if thread::global_index() == (Dim { x: 5, y: 2, z: 3 }) {
            core::hint::black_box(x[at]);
        }
    }

    #[kernel(block = 32)]
    pub fn formatted(divisor: u32, y: Disjoint<u32>) {
        for (index, y) in y.per_thread() {
            assert_ne!(index, 7, "at {divisor}");
            *y /= divisor;
        }
    }

    /// Threads from `first` up to `end` fail at `stage`, while the others go on through barriers.
    #[kernel(block = 96)]
    pub fn fail_among_barriers(
        stage: u32,
        first: usize,
        end: usize,
        cluster: Cluster,
        inbox: Shared<[u32; 96]>,
        scratch: Shared<[u32; 32]>,
        y: Disjoint<u32>,
    ) {
        let mut value = 1;
        for turn in 0..4 {
            assert!(turn != stage || !(first..end).contains(&thread::global_rank()), "planted");
            value = block::reduce(warp::shuffle_xor(value, 1), u32::wrapping_add, &scratch);
            cluster
                .peer((cluster.rank() + 1) % cluster.blocks(), &inbox[thread::rank()])
                .set(value);
            cluster.sync();
            value = inbox[thread::rank()].get();
            cluster.sync();
        }
        y.per_thread().for_each(|(_, y)| *y = value);
    }

    /// Divides by a row's sum. Threads from `first` up to `end` fail before, in or after summing.
    #[kernel(max_block = 64, for H in [Long<Ragged<2>>, Long<Folded<2>>])]
    pub fn fail_in_lines<H: Hold>(
        stage: u32,
        first: usize,
        end: usize,
        lines: Lines<f32, f32, H, 1>,
    ) {
        let reach = move |now| {
            assert!(now != stage || !(first..end).contains(&thread::global_rank()), "planted");
        };
        reach(0);
        lines.map(
            |[x]| {
                reach(1);
                x
            },
            |sum| {
                reach(2);
                move |[x], _| x / sum
            },
        );
    }

    /// The same sums, in a kernel that has another use for its cluster.
    #[kernel(max_block = 64, for H in [Long<Ragged<2>>, Long<Folded<2>>])]
    pub fn lines_and_a_barrier<H: Hold>(lines: Lines<f32, f32, H, 1>, cluster: Cluster) {
        cluster.sync();
        lines.map(|[x]| x, |sum| move |[x], _| x / sum);
    }

    /// Block 0 returns at once, and the others keep writing to its shared memory.
    #[kernel(block = 64)]
    pub fn outlive_a_peer(cluster: Cluster, inbox: Shared<[u32; 16]>, done: Atomics<u32>) {
        if cluster.rank() == 0 {
            return;
        }
        for turn in 0..200 {
            if thread::rank() == 0 {
                cluster.peer(0, &inbox[cluster.rank()]).set(turn);
            }
            cluster.sync();
        }
        done[0].fetch_add(1, Ordering::Relaxed);
    }
}

fn fault<T>(result: Result<T>) -> Fault {
    result.err().expect("a fault").fault().expect("a kernel's fault").clone()
}

#[test]
fn a_panic_says_where_and_the_device_goes_on() -> Result<()> {
    let fixture = setup()?;
    let mut y = Buffer::zeros(1000)?;
    gpu::fail_at(Grid::covering(1000), 200, &mut y)?;
    let Fault { kernel, file, line, block, thread, message, .. } = fault(y.to_vec());
    assert_eq!((&*kernel, &*file, line), ("fail_at", "tests/src/gpu.rs", gpu::FAIL_LINE));
    assert_eq!((block, thread, message.as_deref()), ([3, 0, 0], [8, 0, 0], Some("planted")));

    assert_error(Buffer::<u8>::zeros(1)?.to_vec(), ErrorKind::Fault, &["fail_at"]);
    assert!(fixture.stream.recover()?.is_some() && fixture.stream.recover()?.is_none());
    assert_eq!(Buffer::filled(3_u8, 1)?.to_vec()?, [3]);
    Ok(())
}

#[test]
fn a_bad_index_and_other_panics_of_core() -> Result<()> {
    let fixture = setup()?;
    kernels::gather(Grid::blocks((2, 2, 2)), &Buffer::zeros(10)?, 12)?;
    let Fault { file, line, block, thread, message, .. } = fault(fixture.stream.synchronize());
    assert_eq!(
        (&*file, line, block, thread),
        (file!(), kernels::GATHER_LINE, [1, 0, 1], [1, 2, 1])
    );
    assert_eq!(message.unwrap(), "index out of bounds: the len is 10 but the index is 12");

    fixture.stream.recover()?;
    kernels::formatted(Grid::blocks(1), 0, &mut Buffer::zeros(1)?)?;
    assert_eq!(fault(fixture.stream.synchronize()).message.unwrap(), "attempt to divide by zero");

    fixture.stream.recover()?;
    kernels::formatted(Grid::blocks(1), 2, &mut Buffer::zeros(8)?)?;
    let Fault { file, thread, message, .. } = fault(fixture.stream.synchronize());
    assert_eq!((&*file, thread), (file!(), [7, 0, 0]));
    assert_eq!(message.is_some_and(|message| message.contains("at 2")), !fixture.device.is_gpu());
    Ok(())
}

#[test]
fn poison_follows_the_data_and_nothing_else() -> Result<()> {
    let fixture = setup()?;
    let [a, b, c, unrelated] = fixture.streams();
    let (earlier, mut y) = (a.run(|| Buffer::filled(4_u32, 8))?, Buffer::zeros(8)?);
    a.run(|| gpu::fail_at(Grid::covering(8), 1, &mut y))?;
    let later = a.run(|| Buffer::filled(5_u32, 8))?;
    let mut second_hand = b.run(|| y.to_buffer())?;
    let mut third_hand = c.run(|| second_hand.to_buffer())?;

    let read = |buffer: &Buffer<u32>| fixture.device.stream()?.run(|| buffer.to_vec());
    for poisoned in [&third_hand, &second_hand, &later, &y] {
        assert_error(read(poisoned), ErrorKind::Fault, &["fail_at"]);
    }
    assert_eq!(unrelated.run(|| earlier.to_vec())?, [4; 8]);
    unrelated.wait(&b.event()?)?;
    for stream in [&a, &b, &c, &unrelated] {
        assert_error(stream.synchronize(), ErrorKind::Fault, &["fail_at"]);
        assert_error(stream.query(), ErrorKind::Fault, &["fail_at"]);
        assert!(stream.recover()?.is_some());
    }

    assert_error(read(&y), ErrorKind::Fault, &["fail_at"]);
    y.slice_mut(..4)?.fill(0)?;
    assert_error(read(&y), ErrorKind::Fault, &["fail_at"]);
    second_hand.fill(6)?;
    third_hand.recover();
    assert_eq!((read(&second_hand)?, read(&third_hand)?.len()), (vec![6; 8], 8));
    drop(y);
    assert_eq!(
        a.run(|| Buffer::<u32>::for_overwrite(8)?.to_vec())?.len(),
        8,
        "reused memory is clean"
    );
    Ok(())
}

#[test]
fn poison_survives_a_long_chain_of_streams() -> Result<()> {
    let fixture = setup()?;
    let mut y = Buffer::zeros(8)?;
    gpu::fail_at(Grid::covering(8), 1, &mut y)?;
    for _ in 0..200 {
        y = fixture.device.stream()?.run(|| y.to_buffer())?;
    }
    assert_error(fixture.device.stream()?.run(|| y.to_vec()), ErrorKind::Fault, &["fail_at"]);
    Ok(())
}

#[test]
fn every_thread_of_a_large_grid_may_fail() -> Result<()> {
    let fixture = setup()?;
    kernels::formatted(Grid::blocks(4096), 0, &mut Buffer::zeros(4096 * 32)?)?;
    assert_eq!(fault(fixture.stream.synchronize()).kernel, "formatted");
    Ok(())
}

#[test]
fn nothing_hangs_at_a_barrier_in_a_block_or_a_cluster() -> Result<()> {
    let fixture = setup()?;
    let mut y = Buffer::zeros(8 * 96)?;
    for cluster in
        [1, 4].into_iter().filter(|&blocks| blocks <= fixture.device.properties().max_cluster)
    {
        let grid = Grid::blocks(8).cluster(cluster);
        // One thread, a warp, a whole block, and all.
        for (first, end) in [(100, 101), (128, 160), (96, 192), (0, 8 * 96)] {
            for stage in [0, 2] {
                kernels::fail_among_barriers(grid, stage, first, end, &mut y)?;
                assert_eq!(fault(fixture.stream.synchronize()).message.unwrap(), "planted");
                fixture.stream.recover()?;
                y.recover();
            }
        }
        kernels::fail_among_barriers(grid, 9, 0, 0, &mut y)?;
        assert_eq!(y.to_vec()?, [96_u32.pow(4); 8 * 96]);
    }
    Ok(())
}

fn fail_in_the_exchange<H: Hold>(inner: usize) -> Result<()>
where
    kernels::fail_in_lines<H>: onstream::Kernel,
    kernels::lines_and_a_barrier<H>: onstream::Kernel,
{
    let fixture = setup()?;
    let (shape, parts) = (
        Shape { outer: 2, len: 4096 / inner, inner },
        fixture.device.properties().max_cluster.min(4),
    );
    let tiling = Tiling { block: 64, across: 1, along: 64, parts, keep: 0 };
    let how = (H::FORM, tiling, Pass::Whole);
    let (x, mut y) = (Buffer::filled(3.0_f32, 2 * 4096)?, Buffer::zeros(2 * 4096)?);
    // One thread, a warp, a whole block, and all.
    for (first, end) in [(70, 71), (64, 96), (64, 128), (0, 512)] {
        for stage in 0..3 {
            let lines = LineOperands::new([Some(&x)], &mut y, shape, how, None)?;
            kernels::fail_in_lines::<H>(lines.grid(), stage, first, end, lines)?;
            assert_eq!(fault(fixture.stream.synchronize()).message.unwrap(), "planted");
            fixture.stream.recover()?;
            y.recover();
        }
    }
    for with_barrier in [false, true] {
        y.fill(0.0)?;
        let lines = LineOperands::new([Some(&x)], &mut y, shape, how, None)?;
        match with_barrier {
            false => kernels::fail_in_lines::<H>(lines.grid(), 9, 0, 0, lines)?,
            true => kernels::lines_and_a_barrier::<H>(lines.grid(), lines)?,
        }
        assert_eq!(y.to_vec()?, [1.0 / shape.len as f32; 2 * 4096]);
    }
    Ok(())
}

#[test]
fn nothing_hangs_in_the_exchange_of_a_line() -> Result<()> {
    fail_in_the_exchange::<Long<Ragged<2>>>(1)?;
    fail_in_the_exchange::<Long<Folded<2>>>(2)
}

#[test]
fn a_block_that_returns_early_stays_for_its_peers() -> Result<()> {
    let fixture = setup_unchecked()?;
    let (mut done, cluster) = (Buffer::zeros(1)?, fixture.device.properties().max_cluster.min(4));
    kernels::outlive_a_peer(Grid::blocks(16).cluster(cluster), &mut done)?;
    assert_eq!(done.to_vec()?, [64 * (16 - 16 / cluster as u32)]);
    Ok(())
}
