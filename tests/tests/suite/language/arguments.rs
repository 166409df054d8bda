//! What a kernel can take, and what a launch refuses.

use onstream::{Buffer, ErrorKind::InvalidArgument, Grid, Result};
use onstream_tests::{assert_error, setup};

mod gpu {
    use onstream::simt::prelude::*;

    #[derive(Clone, Copy, Value)]
    #[repr(C)]
    pub struct Padded {
        pub small: u8,
        pub large: u64,
        pub last: u16,
    }

    #[derive(Clone, Copy, Value)]
    #[repr(u8)]
    pub enum Choice {
        Nothing,
        Scaled(f32),
    }

    #[kernel(block = 1)]
    pub fn echo(
        byte: u8,
        flag: bool,
        huge: u128,
        padded: Padded,
        x: &[u16],
        letter: char,
        choice: Choice,
        y: Scatter<u128>,
    ) {
        let scale = match choice {
            Choice::Nothing => 0,
            Choice::Scaled(scale) => u128::from(scale as u32),
        };
        let Padded { small, large, last } = padded;
        let all = [
            byte.into(),
            flag.into(),
            huge,
            small.into(),
            large.into(),
            last.into(),
            x[1].into(),
            x.len() as u128,
            letter.into(),
            scale,
        ];
        all.into_iter().zip(y.iter()).for_each(|(value, y)| y.set(value));
    }

    #[kernel]
    pub fn optional(
        scale: Option<f32>,
        bias: Option<&[f32]>,
        y: Disjoint<f32>,
        copy: Option<Scatter<f32>>,
    ) {
        for (index, y) in y.per_thread() {
            *y = *y * scale.unwrap_or(1.0) + bias.map_or(0.0, |bias| bias[index]);
            copy.iter().for_each(|copy| copy[index].set(*y));
        }
    }

    #[derive(Arguments)]
    pub struct Rotary<'a, T: Plain> {
        pub q: Disjoint<'a, T, Rows<PerThread>>,
        pub k: Disjoint<'a, T, Rows<PerThread>>,
        pub signs: &'a [T],
        pub times: u32,
        pub unused: Shared<'a, [u32; 4]>,
    }

    #[kernel(block = 32)]
    pub fn rotary(Rotary { q, k, signs, times, unused }: Rotary<'_, i32>) {
        let _ = unused;
        for (row, values) in q.rows().chain(k.rows()) {
            values.into_slice().iter_mut().for_each(|value| *value *= signs[row] * times as i32);
        }
    }

    #[kernel(max_block = 128)]
    pub fn anything(_scratch: Shared<[u64]>) {}

    #[kernel(block = 32, cluster = 2)]
    pub fn paired(_cluster: Cluster) {}
}

#[test]
fn g2_values_of_every_shape_come_back() -> Result<()> {
    let _fixture = setup()?;
    let (x, mut y) = (Buffer::from_slice(&[5, 6, 7])?, Buffer::zeros(10)?);
    let (huge, padded) =
        (u128::MAX - 12345, gpu::Padded { small: 3, large: u64::MAX - 1, last: 9 });
    gpu::echo(Grid::blocks(1), 250, true, huge, padded, &x, 'é', gpu::Choice::Scaled(4.0), &mut y)?;
    assert_eq!(y.to_vec()?, [250, 1, huge, 3, (u64::MAX - 1).into(), 9, 6, 3, 0xe9, 4]);
    gpu::echo(
        Grid::blocks(1),
        0,
        false,
        0,
        padded,
        &x.slice(1..)?,
        'a',
        gpu::Choice::Nothing,
        &mut y,
    )?;
    assert_eq!(y.to_vec()?, [0, 0, 0, 3, (u64::MAX - 1).into(), 9, 7, 2, 0x61, 0]);
    Ok(())
}

#[test]
fn optional_arguments() -> Result<()> {
    let _fixture = setup()?;
    let (bias, mut y, mut copy) =
        (Buffer::filled(1.0, 3)?, Buffer::filled(2.0, 3)?, Buffer::zeros(3)?);
    gpu::optional(Grid::covering(3), Some(3.0), None, &mut y, None)?;
    gpu::optional(Grid::covering(3), None, Some(&bias), &mut y, Some(&mut copy))?;
    assert_eq!([y.to_vec()?, copy.to_vec()?], [[7.0; 3]; 2]);
    Ok(())
}

#[test]
fn a_struct_of_buffers_writes_q_and_k_of_one_buffer() -> Result<()> {
    let _fixture = setup()?;
    let (mut qkv, signs) = (Buffer::filled(1, 2 * 6)?, Buffer::from_slice(&[1, -1])?);
    let (q, rest) = qkv.rows_mut(6)?.split_columns_at(2)?;
    gpu::rotary(
        Grid::covering(2),
        gpu::RotaryHost { q, k: rest.columns(..2)?, signs: &signs, times: 3 },
    )?;
    assert_eq!(qkv.to_vec()?, [3, 3, 3, 3, 1, 1, -3, -3, -3, -3, 1, 1]);
    Ok(())
}

#[test]
fn impossible_launches_are_errors_that_name_the_kernel() -> Result<()> {
    let fixture = setup()?;
    let one = Grid::blocks(1);
    gpu::anything(Grid::covering(0), 0).and(gpu::anything(one, 0))?;
    assert_error(
        gpu::anything(one.block(129), 0),
        InvalidArgument,
        &["`anything`", "1 to 128 threads"],
    );
    assert_error(gpu::anything(one.block(0), 0), InvalidArgument, &["1 to 128 threads"]);
    assert_error(gpu::anything(one, usize::MAX), InvalidArgument, &["shared memory"]);
    assert_error(gpu::anything(Grid::covering(usize::MAX), 0), InvalidArgument, &["at most"]);
    assert_error(gpu::anything(Grid::blocks(2).cluster(2), 0), InvalidArgument, &["no `Cluster`"]);
    if fixture.device.properties().arch < 90 {
        assert_error(gpu::paired(one), InvalidArgument, &["needs sm_90"]);
    } else {
        assert_error(gpu::paired(one), InvalidArgument, &["whole clusters of 2"]);
        assert_error(
            gpu::paired(Grid::blocks(2).block(64)),
            InvalidArgument,
            &["fixed at [32, 1, 1]"],
        );
        gpu::paired(Grid::covering(1))?;
    }
    fixture.stream.synchronize()
}
