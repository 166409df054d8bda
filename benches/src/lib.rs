//! What the benchmarks share.

use onstream::simt::Real;
use onstream::{Buffer, Graph, Result, Stream};

/// The middle of some measurements.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// `len` numbers from -4 to 4. A random block is repeated on the device, which is quick.
pub fn random<T: Real>(len: usize) -> Result<Buffer<T>> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    let block: Vec<T> =
        (0..len.min(1_000_003)).map(|_| T::narrow((random.f32() * 8.0 - 4.0).into())).collect();
    let (block, mut all) = (Buffer::from_slice(&block)?, Buffer::for_overwrite(len)?);
    for start in (0..len).step_by(block.len().max(1)) {
        let count = block.len().min(len - start);
        all.slice_mut(start..start + count)?.copy_from(&*block.slice(..count)?)?;
    }
    Ok(all)
}

/// Microseconds of device time for one `call(index)`: the median of `replays` of a graph of `calls`.
pub fn device_time(
    calls: usize,
    replays: usize,
    call: impl FnMut(usize) -> Result<()>,
) -> Result<f64> {
    let (graph, ()) = Graph::capture(|| (0..calls).try_for_each(call))?;
    let stream = Stream::current()?;
    let replay = |_| graph.replay().and_then(|()| stream.timed_event());
    let ends = (0..=replays).map(replay).collect::<Result<Vec<_>>>()?;
    let times = ends
        .windows(2)
        .map(|pair| Ok(pair[1].elapsed_since(&pair[0])?.as_secs_f64() * 1e6 / calls as f64));
    Ok(median(times.collect::<Result<_>>()?))
}
