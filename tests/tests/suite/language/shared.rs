//! Shared memory, asynchronous copies and clusters.

use onstream::{Buffer, Grid, Result};
use onstream_tests::setup;

mod gpu {
    use onstream::simt::prelude::*;

    /// Reverses `x` through launch-sized memory that lies between two static pieces.
    #[kernel(block = 256)]
    pub fn reverse(
        x: &[u32],
        before: Shared<u8>,
        staged: Shared<[u32]>,
        after: Shared<[[u64; 3]; 2]>,
        y: Disjoint<u32>,
    ) {
        if thread::rank() == 0 {
            before.set(1);
            after[1][2].set(2);
        }
        block::stride(x.len()).for_each(|index| staged[index].set(x[index]));
        block::sync();
        let extra = u32::from(before.get()) + after[1][2].get() as u32;
        y.per_thread().for_each(|(index, y)| *y = staged[staged.len() - 1 - index].get() + extra);
    }

    #[kernel(block = 64)]
    pub fn large_static(tile: Shared<[u32; 15_000]>, y: Disjoint<u32>) {
        tile[14_999 - thread::rank()].set(thread::rank() as u32);
        block::sync();
        y.per_thread().for_each(|(index, y)| *y = tile[14_936 + index].get());
    }

    #[kernel(block = 32, for T in [u16, u32, [u64; 3], Vector<f32, 4>])]
    pub fn copy<T: Plain>(x: &[T], staged: Shared<[T; 32]>, y: Disjoint<T>) {
        let local = x[0];
        staged[thread::rank()].copy_async(if thread::rank() == 0 {
            &local
        } else {
            &x[thread::rank()]
        });
        block::wait_for_copies();
        warp::sync();
        y.per_thread().for_each(|(index, y)| *y = staged[31 - index].get());
    }

    /// Each block sums the ranks of its cluster, which it reads from its peers.
    #[kernel(block = 32)]
    pub fn sum_ranks(cluster: Cluster, own: Shared<u32>, y: Disjoint<u32>) {
        if thread::rank() == 0 {
            own.set(block::rank() as u32);
        }
        cluster.sync();
        let sum = (0..cluster.blocks()).map(|rank| cluster.peer(rank, &own).get()).sum();
        y.per_thread().for_each(|(_, y)| *y = sum);
    }
}

#[test]
fn static_and_launch_sized_memory_past_48_kib() -> Result<()> {
    let fixture = setup()?;
    for len in [1, 777, (fixture.device.properties().shared_per_block - 64) / 4] {
        let (x, mut y): (Vec<u32>, _) = ((0..len as u32).collect(), Buffer::zeros(len)?);
        gpu::reverse(Grid::blocks(2), &Buffer::from_slice(&x)?, len, &mut y)?;
        assert_eq!(y.to_vec()?, x.iter().rev().map(|x| x + 3).collect::<Vec<_>>());
    }
    let mut y = Buffer::zeros(64)?;
    gpu::large_static(Grid::blocks(1), &mut y)?;
    assert_eq!(y.to_vec()?, (0..64).rev().collect::<Vec<_>>());
    Ok(())
}

#[test]
fn asynchronous_copies_of_every_size() -> Result<()> {
    fn reverses<T: onstream::Plain>() -> Result<()>
    where
        gpu::copy<T>: onstream::Kernel,
    {
        let bytes: Vec<u8> = (0..32 * size_of::<T>()).map(|index| (index % 251) as u8).collect();
        let (x, mut y) = (Buffer::from_slice(&bytes)?, Buffer::<u8>::zeros(bytes.len())?);
        gpu::copy(Grid::blocks(1), &x.cast::<T>()?, &mut y.cast_mut()?)?;
        assert_eq!(y.to_vec()?, bytes.rchunks(size_of::<T>()).collect::<Vec<_>>().concat());
        Ok(())
    }
    let _fixture = setup()?;
    reverses::<u16>().and(reverses::<u32>()).and(reverses::<[u64; 3]>())?;
    reverses::<onstream::simt::Vector<f32, 4>>()?;
    let ptx = |arch| <gpu::copy<u32> as onstream::Kernel>::info().ptx(arch);
    assert!(ptx(80)?.contains("cp.async") && !ptx(75)?.contains("cp.async"));
    Ok(())
}

#[test]
fn blocks_of_a_cluster_read_each_others_memory() -> Result<()> {
    let fixture = setup()?;
    for blocks in [1, 2, 6, 16]
        .into_iter()
        .filter(|&blocks| blocks <= fixture.device.properties().max_cluster)
    {
        let mut y = Buffer::zeros(48 * 32)?;
        gpu::sum_ranks(Grid::blocks(48).cluster(blocks), &mut y)?;
        let sum = |index: usize| {
            (0..blocks).map(|rank| (index / 32 / blocks * blocks + rank) as u32).sum()
        };
        assert_eq!(y.to_vec()?, (0..48 * 32).map(sum).collect::<Vec<u32>>());
    }
    Ok(())
}
