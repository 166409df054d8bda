//! Buffers, views, fills, copies and the pool.

use onstream::{Buffer, ErrorKind, Grid, Plain, Result};
use onstream_tests::{assert_error, gpu, in_own_process, setup, stall};

const MIB: usize = 1 << 20;

fn fills<T: Plain + PartialEq + std::fmt::Debug>(value: T) -> Result<()> {
    for len in [0, 1, 2, 7, 1000] {
        let mut buffer = Buffer::<T>::zeros(len + 2)?;
        buffer.slice_mut(1..=len)?.fill(value)?;
        assert_eq!(
            buffer.to_vec()?,
            [vec![T::zeroed()], vec![value; len], vec![T::zeroed()]].concat()
        );
    }
    Ok(())
}

#[test]
fn fills_take_values_of_any_size() -> Result<()> {
    let _fixture = setup()?;
    fills(7_u8).and(fills(0x0102_u16)).and(fills(1.5_f32)).and(fills(std::f64::consts::PI))?;
    fills([1_u8, 2, 3]).and(fills([1_u16, 2, 3])).and(fills(u128::MAX / 7)).and(fills([2.5_f32; 3]))
}

#[test]
fn large_copies_go_through_in_pieces() -> Result<()> {
    let _fixture = setup()?;
    let data: Vec<u32> = (0..40 * MIB as u32 / 4 + 3).collect();
    let (buffer, mut back) = (Buffer::from_slice(&data)?, vec![0; data.len()]);
    buffer.download(&mut back)?;
    assert!(back == data && buffer.to_vec()? == data);
    Ok(())
}

#[test]
fn bad_ranges_and_lengths_are_errors() -> Result<()> {
    let _fixture = setup()?;
    let (mut x, invalid) =
        (Buffer::from_slice(&[1_u8, 0, 0, 0, 2, 0, 0, 0])?, ErrorKind::InvalidArgument);
    assert_eq!(x.cast::<[u8; 4]>()?.to_vec()?, [[1, 0, 0, 0], [2, 0, 0, 0]]);
    assert_error(x.slice(3..9), invalid, &["3..9", "8 elements"]);
    assert_error(x.split_at_mut(9), invalid, &["0..9"]);
    assert_error(x.slice(1..5)?.cast::<u32>(), invalid, &["aligned", "u32"]);
    assert_error(x.rows(3), invalid, &["8 elements", "rows of 3"]);
    assert_error(x.rows(4)?.columns(2..5), invalid, &["4 columns"]);
    assert_error(x.upload(&[0; 3]), invalid, &["3 elements into 8"]);
    assert_error(Buffer::<u64>::zeros(usize::MAX / 4), invalid, &["fit in no memory"]);
    assert_error(
        Buffer::<u8>::for_overwrite(1 << 50),
        ErrorKind::OutOfMemory,
        &["1125899906842624 bytes"],
    );
    Ok(())
}

#[test]
fn memory_is_reused_counted_and_released() -> Result<()> {
    if in_own_process(&[("ONSTREAM_POOL", "on")]).is_some() {
        return Ok(());
    }
    let device = setup()?.device;
    let _guard = device.stream()?.enter();
    let first = Buffer::<u8>::for_overwrite(MIB)?;
    assert_eq!(first.to_vec()?, vec![0; MIB], "new memory is zeroed");
    let address = first.address();
    drop(first);
    let second = Buffer::<u8>::zeros(MIB - 100)?;
    let stats = device.memory_stats();
    assert_eq!(
        (second.address(), stats.in_use, stats.reserved, stats.peak),
        (address, MIB, MIB, MIB)
    );
    drop(second);
    assert_eq!((device.memory_stats().in_use, device.memory_stats().reserved), (0, MIB));
    device.release_cache()?;
    assert_eq!((device.memory_stats().reserved, device.pinned_stats().reserved), (0, 0));
    Ok(())
}

#[test]
fn the_cache_does_not_grow_with_ever_new_sizes() -> Result<()> {
    let fixture = setup()?;
    for mebibytes in 1..64 {
        drop(Buffer::<u8>::for_overwrite(mebibytes * MIB)?);
        fixture.stream.synchronize()?;
    }
    let stats = fixture.device.memory_stats();
    assert!(stats.reserved <= 3 * stats.peak + 256 * MIB, "{stats:?}");
    Ok(())
}

#[test]
fn s15_deferred_frees_are_reclaimed_before_running_out() -> Result<()> {
    let fixture = setup()?;
    let [other] = fixture.streams();
    let before = fixture.device.memory_stats().reserved;
    fixture.device.set_memory_limit(Some(before + 9 * MIB));
    let mut large = Buffer::<u32>::zeros(2 * MIB)?;
    let stalled = stall(&other)?;
    other.run(|| gpu::add(Grid::blocks(1), 1, &mut large.slice_mut(..8)?))?;
    drop(large);
    let opener = std::thread::spawn(|| {
        std::thread::sleep(std::time::Duration::from_millis(30));
        stalled.open();
    });
    let next = Buffer::<u8>::zeros(4 * MIB);
    let refused = Buffer::<u8>::zeros(6 * MIB);
    fixture.device.set_memory_limit(None);

    assert!(other.query()?, "the allocation waited for the dropped buffer's work");
    assert_error(refused, ErrorKind::OutOfMemory, &["6291456 bytes", "4194304 in buffers"]);
    assert_eq!(next?.slice(..2)?.to_vec()?, [0, 0]);
    opener.join().unwrap();
    Ok(())
}
