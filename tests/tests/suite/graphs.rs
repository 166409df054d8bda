//! Capturing and replaying.

use onstream::{Buffer, Device, ErrorKind, Graph, GraphPool, Grid, Result};
use onstream_tests::{assert_error, assert_held_back, gpu, in_own_process, setup, stall};

const LEN: usize = 600;

#[test]
fn s12_a_graph_keeps_its_memory_and_is_ordered_like_a_launch() -> Result<()> {
    let fixture = setup()?;
    let [a] = fixture.streams();
    let mut x = Buffer::<u32>::zeros(LEN)?;
    let stalled = stall(&a)?;
    a.run(|| x.fill(5))?;
    let mut y = Buffer::<u32>::zeros(LEN)?;
    let (graph, ()) =
        Graph::capture(|| y.copy_from(&x).and(gpu::add(Grid::covering(LEN), 1, &mut y)))?;
    drop(x);
    let _would_take_its_place = a.run(|| Buffer::filled(9_u32, LEN))?;
    graph.replay()?;
    drop(graph);
    let _nor_now = a.run(|| Buffer::filled(9_u32, LEN))?;
    assert_held_back(&fixture.stream);
    stalled.open();
    assert_eq!(y.to_vec()?, [6; LEN]);
    assert_eq!(Buffer::filled(2_u32, LEN)?.to_vec()?, [2; LEN]);
    Ok(())
}

#[test]
fn s17_a_graph_holds_no_borrow_and_each_replay_is_fresh() -> Result<()> {
    let fixture = setup()?;
    let [copy, compute] = fixture.streams();
    let mut parameters = Buffer::<u32>::zeros(LEN)?;
    let (graph, result) = Graph::capture(|| {
        let mut sum = parameters.to_buffer()?;
        compute.run(|| gpu::add(Grid::covering(LEN), 10, &mut sum))?;
        sum.to_buffer()
    })?;
    for step in 0..20 {
        copy.run(|| parameters.upload(&[step; LEN]))?;
        compute.run(|| graph.replay())?;
        assert_eq!(result.to_vec()?, [step + 10; LEN]);
    }
    Ok(())
}

#[test]
fn capturing_runs_nothing_and_what_cannot_be_captured_is_an_error() -> Result<()> {
    let fixture = setup()?;
    let (mut y, elsewhere) = (Buffer::<u32>::zeros(4)?, Device::cpu(3)?.stream()?);
    let (graph, ()) = Graph::capture(|| {
        let capture = ErrorKind::Capture;
        assert_error(y.to_vec(), capture, &["`to_vec`", "cannot be captured"]);
        assert_error(y.upload(&[1; 4]), capture, &["`upload`"]);
        assert_error(fixture.stream.synchronize(), capture, &["synchronize"]);
        assert_error(fixture.stream.event(), capture, &["event"]);
        assert_error(Graph::capture(|| Ok(())), capture, &["inside another"]);
        assert_error(elsewhere.run(|| Buffer::<u8>::zeros(1)), capture, &["cpu:3"]);
        gpu::add(Grid::covering(4), 1, &mut y)
    })?;
    assert_eq!(y.to_vec()?, [0; 4]);
    assert_error(Graph::capture(|| y.fill(7).and(y.to_vec())), ErrorKind::Capture, &["to_vec"]);
    let panics =
        std::panic::AssertUnwindSafe(|| Graph::capture::<()>(|| panic!("planted")).is_ok());
    assert!(std::panic::catch_unwind(panics).is_err());
    graph.replay().and(graph.replay())?;
    assert_eq!(y.to_vec()?, [2; 4]);
    assert_error(elsewhere.run(|| graph.replay()), ErrorKind::WrongDevice, &["cpu:3"]);
    Ok(())
}

#[test]
fn graphs_share_temporaries_through_a_pool() -> Result<()> {
    if in_own_process(&[("ONSTREAM_POOL", "on")]).is_some() {
        return Ok(());
    }
    let fixture = setup()?;
    let (pool, streams) = (GraphPool::default(), fixture.streams::<2>());
    let (mut outputs, mut temporaries) =
        ([Buffer::<u32>::zeros(LEN)?, Buffer::zeros(LEN)?], Vec::new());
    let mut graphs = Vec::new();
    for (value, output) in (1..).zip(&mut outputs) {
        graphs.push(Graph::capture_in(&pool, || {
            let temporary = Buffer::filled(value, LEN)?;
            temporaries.push(temporary.address());
            output.copy_from(&temporary)
        })?);
    }
    assert_eq!(temporaries[0], temporaries[1]);
    assert_ne!(Buffer::<u32>::zeros(LEN)?.address(), temporaries[0]);

    let stalled = stall(&streams[0])?;
    streams.iter().zip(&graphs).try_for_each(|(stream, graph)| stream.run(|| graph.replay()))?;
    assert_held_back(&streams[1]);
    stalled.open();
    assert_eq!([outputs[0].to_vec()?, outputs[1].to_vec()?], [[1; LEN], [2; LEN]]);

    let mut kept = None;
    let escaping =
        Graph::capture_in(&pool, || Buffer::<u32>::zeros(LEN).map(|buffer| kept = Some(buffer)));
    assert_error(escaping, ErrorKind::Capture, &["outlives"]);
    drop((graphs, pool, outputs, kept));
    fixture.device.release_cache()?;
    assert_eq!(fixture.device.memory_stats().reserved, 0);
    Ok(())
}

#[test]
fn replays_from_several_threads_do_not_race_with_launches() -> Result<()> {
    let fixture = setup()?;
    let (mut x, mut y) = (Buffer::<u32>::zeros(LEN)?, Buffer::<u32>::zeros(LEN)?);
    let add = |buffer: &mut Buffer<u32>| gpu::add(Grid::covering(LEN), 1, buffer);
    let (graph, ()) = Graph::capture(|| add(&mut x).and(add(&mut y)))?;
    std::thread::scope(|scope| {
        for stream in fixture.streams::<3>() {
            let graph = &graph;
            scope.spawn(move || stream.run(|| (0..100).for_each(|_| graph.replay().unwrap())));
        }
        (0..100).try_for_each(|_| add(&mut y))
    })?;
    assert_eq!([x.to_vec()?, y.to_vec()?], [[300; LEN], [400; LEN]]);
    Ok(())
}

#[test]
fn a_fault_in_a_replay_poisons_its_results_and_the_graph() -> Result<()> {
    let fixture = setup()?;
    let mut y = Buffer::<u32>::zeros(8)?;
    let (graph, ()) = Graph::capture(|| gpu::fail_at(Grid::covering(8), 2, &mut y))?;
    let [other] = fixture.streams();
    graph.replay()?;
    assert_error(other.run(|| y.to_vec()), ErrorKind::Fault, &["planted"]);
    assert!(fixture.stream.recover()?.is_some());
    assert_error(graph.replay(), ErrorKind::Fault, &["planted"]);
    fixture.stream.synchronize()
}
