//! Plain Rust in kernels: traits, closures, generics, helper modules and other crates.

use onstream::{Buffer, Grid, Result};
use onstream_test_shapes::Span;
use onstream_tests::setup;

mod gpu {
    use glam::{Quat, Vec3};
    use onstream::simt::prelude::*;
    use onstream_test_shapes::{Span, warp_span};

    use crate::language::helpers::{Area, Figure, fibonacci};

    static PRIMES: [u32; 4] = [2, 3, 5, 7];

    pub fn puzzle(n: u32, words: &[u32]) -> u32 {
        let figure =
            if n % 3 == 1 { Figure::Square(n) } else { Figure::Oblong { width: n, height: 2 } };
        let areas: [&dyn Area; 2] = [&figure, &PRIMES[n as usize % 4]];
        let odd: u32 =
            words.iter().take(n as usize).filter(|&&word| word % 2 == 1).map(|word| word * n).sum();
        let same = words[..n as usize % 4] == words[4..][..n as usize % 4];
        let wide = (u128::MAX / (u128::from(n) + 3)) as u32 % 1000;
        areas[n as usize % 2].area() + fibonacci(n % 9) + odd + u32::from(same) + wide
    }

    #[kernel]
    pub fn puzzles(words: &[u32], y: Disjoint<u32>) {
        y.per_thread().for_each(|(index, y)| *y = puzzle(index as u32, words));
    }

    #[kernel(block = 32)]
    pub fn rotate(angle: f32, points: Disjoint<[f32; 3]>) {
        for (_, point) in points.per_thread() {
            *point = (Quat::from_rotation_z(angle) * Vec3::from(*point)).normalize().into();
        }
    }

    #[kernel(block = 32)]
    pub fn spans(x: &[f32], y: Disjoint<Span>) {
        let span = warp_span(x[thread::global_rank()]);
        y.per_thread().for_each(|(_, y)| *y = span);
    }

    #[kernel(block = N, for (T, N) in [(f16, 32), (f64, 64)], for TWICE in [false, true])]
    pub fn block_size<T: Real, const N: usize, const TWICE: bool>(y: Disjoint<T>) {
        let mut sizes = [0; 4];
        unroll!(for index in 0..4 {
            sizes[index] = N * index;
        });
        let size = if TWICE { sizes[2] } else { block::threads() };
        y.per_thread().for_each(|(_, y)| *y = T::narrow(Float::from_usize(size)));
    }

    #[kernel(block = 32)]
    pub fn reverse_bits(y: RawMut<u32>) {
        let (index, reversed) = (thread::global_rank(), &mut 0_u32);
        if index < y.len() {
            // SAFETY: in bounds, one thread an element; and the instruction only computes.
            unsafe {
                let value = y.as_ptr().add(index).read();
                ptx!(gpu: ("brev.b32 {}, {};", out(reg32) *reversed, in(reg32) value), cpu: { *reversed = value.reverse_bits() });
                y.as_ptr().add(index).write(*reversed);
            }
        }
    }
}

#[test]
fn traits_enums_iterators_recursion_and_statics() -> Result<()> {
    let _fixture = setup()?;
    let (words, mut y) = ([1, 2, 9, 4, 1, 2, 3, 8], Buffer::zeros(40)?);
    gpu::puzzles(Grid::covering(40), &Buffer::from_slice(&words)?, &mut y)?;
    assert_eq!(y.to_vec()?, (0..40).map(|n| gpu::puzzle(n, &words)).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_no_std_crate_and_device_functions_of_another_crate() -> Result<()> {
    let _fixture = setup()?;
    let mut points = Buffer::from_slice(&[[3.0, 0.0, 4.0]])?;
    gpu::rotate(Grid::covering(1), std::f32::consts::FRAC_PI_2, &mut points)?;
    assert!(glam::Vec3::from(points.to_vec()?[0]).abs_diff_eq([0.0, 0.6, 0.8].into(), 1e-6));

    let (x, mut spans): (Vec<f32>, _) = ((0..64_u8).map(f32::from).collect(), Buffer::zeros(64)?);
    gpu::spans(Grid::covering(64), &Buffer::from_slice(&x)?, &mut spans)?;
    assert_eq!(
        spans.to_vec()?[31..33],
        [Span { low: 0.0, high: 31.0 }, Span { low: 32.0, high: 63.0 }]
    );
    Ok(())
}

#[test]
fn generic_instances() -> Result<()> {
    let _fixture = setup()?;
    let (mut half, mut double) = (Buffer::<onstream::f16>::zeros(1)?, Buffer::<f64>::zeros(1)?);
    gpu::block_size::<_, 32, false>(Grid::covering(1), &mut half)?;
    gpu::block_size::<_, 64, true>(Grid::covering(1), &mut double)?;
    assert_eq!((half.to_vec()?[0].to_f32(), double.to_vec()?[0]), (32.0, 128.0));
    assert_eq!(
        <gpu::block_size<f64, 64, true> as onstream::Kernel>::info().name(),
        "block_size<f64, 64, true>"
    );
    Ok(())
}

#[test]
fn raw_pointers_and_inline_ptx() -> Result<()> {
    let _fixture = setup()?;
    let mut y = Buffer::from_slice(&[1, 6])?;
    gpu::reverse_bits(Grid::covering(2), &mut y)?;
    assert_eq!(y.to_vec()?, [1 << 31, 3 << 29]);
    Ok(())
}
