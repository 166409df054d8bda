//! Random programs over several streams and threads must equal their sequential result.
//!
//! On the CPU they run under a scheduler that picks hostile orders. `ONSTREAM_PROGRAMS` sets how
//! many there are.

use std::ops::Range;

use fastrand::Rng;
use onstream::{
    Buffer, CpuOptions, Device, Graph, Grid, PinnedBuffer, Result, Stream, StreamGuard,
};
use onstream_tests::{gpu, gpu_turn};

const WIDTH: usize = 8;
const STEPS: usize = 40;

/// A buffer, and what it holds once all the work so far has run in order.
struct Known {
    buffer: Buffer<u32>,
    values: Vec<u32>,
}

/// One thread's part of a program. It may read what all threads share.
struct Part<'a> {
    random: Rng,
    streams: &'a [Stream],
    shared: &'a [Known],
    own: Vec<Known>,
    /// Checked at the end, so that the host does not wait in between.
    downloads: Vec<(PinnedBuffer<u32>, Vec<u32>)>,
}

fn range(random: &mut Rng, len: usize) -> Range<usize> {
    let start = if random.bool() { 0 } else { random.usize(..len) };
    start..if random.bool() { len } else { random.usize(start + 1..=len) }
}

impl Part<'_> {
    fn run(&mut self, steps: usize) -> Result<()> {
        let mut guards: Vec<StreamGuard> = Vec::new();
        let _first = self.streams[self.random.usize(..self.streams.len())].enter();
        for _ in 0..steps {
            let stream = &self.streams[self.random.usize(..self.streams.len())];
            let guard = self.random.usize(..guards.len().max(1));
            match self.random.u32(..8) {
                0 if !guards.is_empty() => drop(guards.remove(guard)),
                1 if !guards.is_empty() => guards[guard].set(stream),
                2 | 3 => guards.push(stream.enter()),
                _ => {}
            }
            self.step()?;
        }
        Ok(())
    }

    fn allocate(&mut self) -> Result<()> {
        // Few sizes, so that memory is reused often.
        let (len, seed) = (WIDTH * [2, 40][self.random.usize(..2)], self.random.u32(..));
        let known = match self.random.bool() {
            true => Known { buffer: Buffer::filled(seed, len)?, values: vec![seed; len] },
            false => {
                let values: Vec<_> = (0..len as u32).map(|index| seed ^ index).collect();
                Known { buffer: Buffer::from_slice(&values)?, values }
            }
        };
        self.own.push(known);
        Ok(())
    }

    fn step(&mut self) -> Result<()> {
        if self.own.len() < 2 || self.random.u32(..6) == 0 {
            return self.allocate();
        }
        let random = &mut self.random;
        let mut target = self.own.swap_remove(random.usize(..self.own.len()));
        let sources: Vec<_> = self.own.iter().chain(self.shared).collect();
        let [a, b] = [(); 2].map(|()| sources[random.usize(..sources.len())]);
        let (part, value) = (range(random, target.values.len()), random.u32(..));
        match random.u32(..16) {
            0..=2 => return Ok(()),
            3 => {
                target.buffer.slice_mut(part.clone())?.fill(value)?;
                target.values[part].fill(value);
            }
            4 | 5 => {
                gpu::add(Grid::blocks(1), value, &mut target.buffer.slice_mut(part.clone())?)?;
                target.values[part].iter_mut().for_each(|it| *it = it.wrapping_add(value));
            }
            6 | 7 => {
                let len = part.len().min(a.values.len());
                let (to, from) =
                    (part.start..part.start + len, a.values.len() - len..a.values.len());
                target.buffer.slice_mut(to.clone())?.copy_from(&*a.buffer.slice(from.clone())?)?;
                target.values[to].copy_from_slice(&a.values[from]);
            }
            8 | 9 => {
                let mut pinned = PinnedBuffer::for_overwrite(part.len())?;
                target.buffer.slice(part.clone())?.download_pinned(&mut pinned)?;
                self.downloads.push((pinned, target.values[part].to_vec()));
            }
            10 if random.u32(..4) == 0 => assert_eq!(target.buffer.to_vec()?, target.values),
            11 => {
                let (graph, ()) = Graph::capture(|| {
                    let mut temporary = target.buffer.to_buffer()?;
                    gpu::add(Grid::blocks(1), 1, &mut temporary)?;
                    target.buffer.copy_from(&temporary)
                })?;
                for _ in 0..2 {
                    self.streams[random.usize(..self.streams.len())].run(|| graph.replay())?;
                }
                target.values.iter_mut().for_each(|it| *it = it.wrapping_add(2));
            }
            _ => mix(random, a, b, &mut target)?,
        }
        self.own.push(target);
        Ok(())
    }
}

/// A kernel on some columns of `target`, from some columns of `a` and some elements of `b`.
fn mix(random: &mut Rng, a: &Known, b: &Known, target: &mut Known) -> Result<()> {
    let (read, written, part) =
        (range(random, WIDTH), range(random, WIDTH), range(random, b.values.len()));
    let y = target.buffer.rows_mut(WIDTH)?.columns(written.clone())?;
    gpu::mix(
        Grid::blocks(1),
        a.buffer.rows(WIDTH)?.columns(read.clone())?,
        &b.buffer.slice(part.clone())?,
        y,
    )?;
    let (a_rows, b): (Vec<_>, _) =
        (a.values.chunks(WIDTH).map(|row| &row[read.clone()]).collect(), &b.values[part]);
    for (row, values) in target.values.chunks_mut(WIDTH).enumerate() {
        for (column, y) in values[written.clone()].iter_mut().enumerate() {
            *y = gpu::mixed(
                *y,
                a_rows[row % a_rows.len()][column % read.len()],
                b[(row + column) % b.len()],
            );
        }
    }
    Ok(())
}

/// One thread works alone, then several at once on what it made, then one on all that is left.
fn program(device: Device, seed: u64) -> Result<()> {
    let mut random = Rng::with_seed(seed);
    let streams = (0..random.usize(2..=4)).map(|_| device.stream()).collect::<Result<Vec<_>>>()?;
    let mut part = |shared, own| Part {
        random: random.fork(),
        streams: &streams,
        shared,
        own,
        downloads: Vec::new(),
    };

    let mut first = part(&[], Vec::new());
    first.run(STEPS)?;
    let shared = first.own.split_off(first.own.len() / 2);
    let parts = [part(&shared, first.own), part(&shared, Vec::new())];
    let parts = std::thread::scope(|scope| {
        parts
            .map(|mut part| scope.spawn(move || part.run(STEPS / 2).map(|()| part)))
            .map(|it| it.join().unwrap())
    });
    let (mut own, mut downloads) = (Vec::new(), first.downloads);
    for part in parts {
        let part = part?;
        own.extend(part.own);
        downloads.extend(part.downloads);
    }
    own.extend(shared);

    let mut last = Part { random, streams: &streams, shared: &[], own, downloads };
    last.run(STEPS / 2)?;
    for (known, stream) in last.own.iter().zip(streams.iter().cycle()) {
        assert_eq!(stream.run(|| known.buffer.to_vec())?, known.values, "program {seed}");
    }
    for (pinned, values) in &last.downloads {
        assert_eq!(pinned.as_slice()?, values, "program {seed}");
    }
    Ok(())
}

#[test]
fn random_programs_equal_their_sequential_result_and_leak_nothing() -> Result<()> {
    let programs =
        std::env::var("ONSTREAM_PROGRAMS").map_or(400, |count| count.parse().expect("a count"));
    let device = match Device::auto()? {
        gpu if gpu.is_gpu() => gpu,
        _ => Device::cpu_with(CpuOptions { checking: false, hostile_seed: Some(1) })?,
    };
    let _turn = gpu_turn(device);
    let held = || {
        device
            .release_cache()
            .map(|()| [device.memory_stats(), device.pinned_stats()].map(|it| it.reserved))
    };
    let before = held()?;
    for seed in 0..programs {
        program(device, seed)?;
        if seed % 100 == 99 {
            assert_eq!(held()?, before, "after program {seed}");
        }
    }
    assert_eq!(held()?, before);
    Ok(())
}
