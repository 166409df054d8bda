//! Buffers order work across streams. Stalling a stream makes each race certain.

use std::ops::DerefMut;

use onstream::{Buffer, Device, DeviceSlice, ErrorKind, Grid, PinnedBuffer, Priority, Result};
use onstream_kernels::{softmax, softmax_backward};
use onstream_tests::{assert_error, assert_held_back, gpu, setup, stall};

const LEN: usize = 1000;

fn add(amount: u32, y: &mut DeviceSlice<u32>) -> Result<()> {
    gpu::add(Grid::covering(y.len()), amount, y)
}

#[test]
fn s1_everything_runs_on_the_current_stream() -> Result<()> {
    let fixture = setup()?;
    let work = || -> Result<_> {
        let (mut counts, x) = (Buffer::filled(7_u32, LEN)?, Buffer::filled(3.0_f32, 8)?);
        add(1, &mut counts)?;
        let (y, dy) =
            (softmax(&x, &[2, 4], 1)?, Buffer::from_slice(&[4.0, 0.0, 0.0, 0.0].repeat(2))?);
        Ok((counts.to_buffer()?, softmax_backward(&y, &dy, &[2, 4], 1)?))
    };
    let _loaded = work()?;
    let [stream] = fixture.streams();
    let stalled = stall(&stream)?;
    let (counts, dx) = stream.run(work)?;
    assert_held_back(&stream);
    stalled.open();
    stream.synchronize()?;
    assert_eq!(counts.to_vec()?, [8; LEN]);
    assert_eq!(dx.to_vec()?, [0.75, -0.25, -0.25, -0.25].repeat(2));
    Ok(())
}

#[test]
fn s7_dropped_memory_is_not_reused_while_another_stream_reads_it() -> Result<()> {
    struct Batch {
        _first: Buffer<u32>,
        second: Buffer<u32>,
    }
    let fixture = setup()?;
    let [b] = fixture.streams();
    for (offset, elsewhere) in [(0, false), (13, false), (0, true)] {
        let batch = Batch { _first: Buffer::zeros(LEN)?, second: Buffer::from_slice(&[1; LEN])? };
        let stalled = stall(&b)?;
        let copy = b.run(|| batch.second.slice(offset..)?.to_buffer())?;
        match elsewhere {
            true => std::thread::spawn(|| drop(batch)).join().unwrap(),
            false => drop(batch),
        }
        let _nines = [Buffer::filled(9_u32, LEN)?, Buffer::filled(9_u32, LEN)?];
        fixture.stream.synchronize()?;
        stalled.open();
        assert_eq!(copy.to_vec()?, vec![1; LEN - offset]);
    }
    Ok(())
}

#[test]
fn s8_a_writer_waits_for_all_readers_and_readers_not_for_each_other() -> Result<()> {
    let fixture = setup()?;
    let [a, b, c] = fixture.streams();
    for (slow, quick) in [(&a, &b), (&b, &a)] {
        let mut x = Buffer::filled(1_u32, LEN)?;
        let stalled = stall(slow)?;
        let copies = [a.run(|| x.to_buffer())?, b.run(|| x.to_buffer())?];
        quick.synchronize()?;
        c.run(|| x.fill(2))?;
        assert_held_back(&c);
        stalled.open();
        assert_eq!(
            [copies[0].to_vec()?, copies[1].to_vec()?, x.to_vec()?],
            [[1; LEN], [1; LEN], [2; LEN]]
        );
    }
    Ok(())
}

#[test]
fn reads_and_writes_wait_for_a_write() -> Result<()> {
    let fixture = setup()?;
    let [a, b, c] = fixture.streams();
    let mut x = Buffer::<u32>::zeros(LEN)?;
    let stalled = stall(&a)?;
    a.run(|| add(1, &mut x))?;
    let copy = b.run(|| x.slice(..10)?.to_buffer())?;
    c.run(|| x.slice_mut(10..)?.fill(5))?;
    assert_held_back(&b);
    assert_held_back(&c);
    stalled.open();
    assert_eq!(copy.to_vec()?, [1; 10]);
    assert_eq!(x.to_vec()?[8..12], [1, 1, 5, 5]);
    Ok(())
}

#[test]
fn a_consumer_does_not_wait_for_what_its_producer_queued_after_leaving() -> Result<()> {
    let fixture = setup()?;
    let [a] = fixture.streams();
    let x = a.run(|| Buffer::filled(4_u32, LEN))?;
    let stalled = stall(&a)?;
    assert_eq!(x.to_vec()?, [4; LEN]);
    stalled.open();
    Ok(())
}

#[test]
fn s9_pinned_memory_is_not_reused_during_its_upload() -> Result<()> {
    let fixture = setup()?;
    let [stream] = fixture.streams();
    let (mut x, mut ordinary) = (Buffer::<u32>::zeros(LEN)?, Buffer::<u32>::zeros(LEN)?);
    let stalled = stall(&stream)?;
    stream.run(|| x.upload_pinned(&PinnedBuffer::from_slice(&[3; LEN])?))?;
    stream.run(|| ordinary.upload(&[4; LEN]))?;
    let _fives =
        [PinnedBuffer::from_slice(&[5_u32; LEN])?, PinnedBuffer::from_slice(&[5_u32; LEN])?];
    stalled.open();
    assert_eq!([x.to_vec()?, ordinary.to_vec()?], [[3; LEN], [4; LEN]]);
    Ok(())
}

#[test]
fn the_host_waits_for_copies_before_it_touches_pinned_memory() -> Result<()> {
    let fixture = setup()?;
    let (mut x, mut pinned) = (Buffer::<u32>::zeros(LEN)?, PinnedBuffer::from_slice(&[3; LEN])?);
    let open_soon = |stalled: onstream_tests::Stall| {
        std::thread::spawn(|| {
            std::thread::sleep(std::time::Duration::from_millis(30));
            stalled.open();
        })
    };
    let opener = open_soon(stall(&fixture.stream)?);
    x.upload_pinned(&pinned)?;
    pinned.as_mut_slice()?.fill(8);
    opener.join().unwrap();

    let opener = open_soon(stall(&fixture.stream)?);
    x.download_pinned(&mut pinned)?;
    assert_eq!(pinned.as_slice()?, [3; LEN]);
    opener.join().unwrap();
    Ok(())
}

#[test]
fn s10_disjoint_halves_and_columns_overlap_in_time() -> Result<()> {
    let fixture = setup()?;
    let [a, b] = fixture.streams();
    let (mut x, mut grid) = (Buffer::<u32>::zeros(LEN)?, Buffer::<u32>::zeros(12)?);
    let ones = Buffer::filled(1_u32, 12)?;
    let (mut left, mut right) = x.split_at_mut(LEN / 2)?;
    let (mut first, mut rest) = grid.rows_mut(4)?.split_columns_at(1)?;

    let stalled = stall(&a)?;
    a.run(|| add(1, &mut left).and(first.copy_from(ones.rows(4)?.columns(..1)?)))?;
    b.run(|| {
        add(2, &mut right).and(gpu::mix(Grid::blocks(2), ones.rows(4)?, &ones, rest.reborrow()))
    })?;
    b.synchronize()?;
    assert_held_back(&a);
    stalled.open();
    assert_eq!(x.to_vec()?, [[1; LEN / 2], [2; LEN / 2]].concat());
    let mixed = gpu::mixed(0, 1, 1);
    assert_eq!(grid.to_vec()?, [1, mixed, mixed, mixed].repeat(3));
    Ok(())
}

#[test]
fn many_small_views_stay_ordered() -> Result<()> {
    let fixture = setup()?;
    let [a, b] = fixture.streams();
    let mut x = Buffer::<u32>::zeros(400)?;
    let stalled = stall(&a)?;
    a.run(|| {
        (0..200).try_for_each(|index| {
            add(index as u32, x.slice_mut(2 * index..=2 * index)?.deref_mut())
        })
    })?;
    let early = b.run(|| x.slice(6..7)?.to_buffer())?;
    assert_held_back(&b);
    stalled.open();
    assert_eq!(early.to_vec()?, [3]);
    assert_eq!(x.to_vec()?, (0..200).flat_map(|index| [index, 0]).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn explicit_events_order_streams_and_time_them() -> Result<()> {
    let fixture = setup()?;
    let (a, b) = (fixture.device.stream_with_priority(Priority::High)?, &fixture.stream);
    let start = a.timed_event()?;
    start.synchronize()?;
    let stalled = stall(&a)?;
    let (end, untimed) = (a.timed_event()?, a.event()?);
    b.wait(&untimed)?;
    assert!(!end.query()?);
    assert_held_back(b);
    stalled.open();
    b.synchronize()?;
    assert!(end.query()? && a.query()?);
    // The gate was closed for 30 ms.
    assert!(end.elapsed_since(&start)?.as_millis() >= 20);
    assert_error(untimed.elapsed_since(&start), ErrorKind::InvalidArgument, &["timed_event"]);
    Ok(())
}

#[test]
fn memory_of_another_device_is_an_error_until_it_is_copied() -> Result<()> {
    let fixture = setup()?;
    let other = Device::cpu(1)?.stream()?;
    let mut theirs = other.run(|| Buffer::filled(6_u32, LEN))?;
    let names = ["cpu:1", &fixture.device.to_string(), "copy_from_peer"];
    assert_error(add(1, &mut theirs), ErrorKind::WrongDevice, &names);
    assert_error(theirs.to_buffer(), ErrorKind::WrongDevice, &names);

    let mut ours = Buffer::for_overwrite(LEN)?;
    ours.copy_from_peer(&theirs)?;
    other.run(|| theirs.fill(0))?;
    assert_eq!(ours.to_vec()?, [6; LEN]);
    Ok(())
}
