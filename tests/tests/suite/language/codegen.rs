//! What the PTX must and must not hold.

use onstream::{Buffer, Grid, Kernel, Result};
use onstream_tests::setup;

mod gpu {
    use onstream::simt::prelude::*;

    fn sync_in_a_helper() -> u32 {
        for _ in 0..1 {
            block::sync();
        }
        0
    }

    #[inline(never)]
    fn sync_in_a_function() {
        block::sync();
    }

    /// The shape in which rustc copies a barrier into both sides of a branch.
    #[kernel(block = 64, for KIND in [0, 1, 2, 3, 4])]
    pub fn conditional<const KIND: u32>(x: &[u32], cluster: Cluster, y: Scatter<u32>) {
        let index = thread::rank();
        let value = if index < x.len() { Some(x[index]) } else { None };
        let mut extra = 0;
        match KIND {
            0 => block::sync(),
            1 => sync_in_a_function(),
            2 => extra = warp::shuffle(index as u32, 31),
            3 => cluster.sync(),
            _ => extra = sync_in_a_helper(),
        }
        if let Some(value) = value {
            y[index].set(value + extra);
        }
    }

    #[kernel(block = 128)]
    pub fn in_registers(x: &[f32], y: Disjoint<f32, Vectors<4>>) {
        let mut held = [0.0; 48];
        unroll!(for index in 0..48 {
            held[index] = x[index].exp();
        });
        let x = x.vectors::<4>().0;
        for (index, y) in y.vectors().0.per_thread() {
            let mut sum = x[index];
            for &value in &held {
                sum = Vector::from_fn(|lane| sum[lane].mul_add(value, 1.0));
            }
            *y = sum;
        }
    }
}

/// The entry's own text, without the functions that it calls.
fn entry<K: Kernel>() -> Result<String> {
    Ok(K::info().ptx(90)?.split_once(".entry").unwrap().1.into())
}

#[test]
fn g1_a_barrier_under_a_repeated_condition_is_not_copied() -> Result<()> {
    // Entering a cluster has a block barrier and a cluster barrier of its own.
    assert_eq!(entry::<gpu::conditional<0>>()?.matches("barrier.sync").count(), 2);
    assert_eq!(entry::<gpu::conditional<4>>()?.matches("barrier.sync").count(), 2);
    assert_eq!(entry::<gpu::conditional<2>>()?.matches("shfl.sync").count(), 1);
    assert_eq!(entry::<gpu::conditional<3>>()?.matches("barrier.cluster.arrive;").count(), 2);
    let with_function = entry::<gpu::conditional<1>>()?;
    assert_eq!(
        with_function.matches("sync_in_a_function").count()
            + with_function.matches("barrier.sync").count(),
        2
    );

    let _fixture = setup()?;
    let (x, mut y, grid) = (Buffer::filled(1, 40)?, Buffer::zeros(40)?, Grid::blocks(1));
    gpu::conditional::<0>(grid, &x, &mut y).and(gpu::conditional::<1>(grid, &x, &mut y))?;
    gpu::conditional::<3>(grid, &x, &mut y).and(gpu::conditional::<2>(grid, &x, &mut y))?;
    assert_eq!(y.to_vec()?[31..33], [32, 64]);
    Ok(())
}

#[test]
fn arrays_stay_in_registers_vectors_stay_whole_and_lines_are_the_users() -> Result<()> {
    let (ptx, entry) = (gpu::in_registers::info().ptx(75)?, entry::<gpu::in_registers>()?);
    assert!(entry.contains(".maxntid 128") && !entry.contains("ld.local"), "{entry}");
    assert!(entry.contains("ld.global.nc.v") && entry.contains("st.global.v"), "{entry}");
    assert!(entry.contains(".loc") && ptx.contains(file!()));
    assert_eq!(ptx.matches(".entry").count(), 1);
    Ok(())
}
