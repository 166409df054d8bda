//! The CPU device's checks: a planted bug for each. Every other test runs under them too.

use onstream::{Buffer, CpuOptions, Device, ErrorKind, Grid, Result, Stream};
use onstream_tests::{assert_error, setup_cpu};

use self::planted::Bug;

mod planted {
    use onstream::simt::prelude::*;

    #[derive(Clone, Copy, Value)]
    #[repr(u32)]
    pub enum Bug {
        None,
        ReadAfterWrite,
        WriteAfterRead,
        TwoWrites,
        AtomicAndRead,
        WarpBarrierOnly,
        BlockBarrierOnly,
        Unwritten,
        CopyNotAwaited,
        ReturnBeforeBarrier,
        TwoBarriers,
        HalfAShuffle,
        ShuffleAndBarrier,
    }

    /// Each bug is on the line that ends with its name.
    #[kernel(block = 64)]
    #[rustfmt::skip]
    pub fn run(bug: Bug, x: &[u32], cluster: Cluster, tile: Shared<[u32; 64]>, fresh: Shared<u32>) {
        let (own, other) = (&tile[thread::rank()], &tile[63 - thread::rank()]);
        let first_half = thread::rank() % 32 < 16;
        own.set(1);
        cluster.sync();
        match bug {
            Bug::None => { other.get(); block::sync(); own.fetch_add(1); other.fetch_add(1); }
            Bug::ReadAfterWrite => { if thread::rank() == 0 { own.set(2) } block_free_wait(); other.get(); } // ReadAfterWrite
            Bug::WriteAfterRead => { other.get(); own.set(2); } // WriteAfterRead
            Bug::TwoWrites => tile[0].set(2), // TwoWrites
            Bug::AtomicAndRead => { tile[0].fetch_add(1); tile[0].get(); } // AtomicAndRead
            Bug::WarpBarrierOnly => { own.set(2); warp::sync(); other.get(); } // WarpBarrierOnly
            Bug::BlockBarrierOnly => { own.set(2); block::sync(); cluster.peer(1 - cluster.rank(), own).get(); } // BlockBarrierOnly
            Bug::Unwritten => { fresh.get(); } // Unwritten
            Bug::CopyNotAwaited => { own.copy_async(&x[0]); block::sync(); other.get(); } // CopyNotAwaited
            Bug::ReturnBeforeBarrier => if first_half { block::sync() }, // ReturnBeforeBarrier
            Bug::TwoBarriers => if first_half { block::sync() } else { block::sync(); own.get(); }, // TwoBarriers
            Bug::HalfAShuffle => if first_half { warp::shuffle(1, 0); }, // HalfAShuffle
            Bug::ShuffleAndBarrier => if first_half { warp::any(true); } else { block::sync() }, // ShuffleAndBarrier
        }
    }

    /// Lets time pass without ordering memory.
    fn block_free_wait() {
        warp::any(true);
    }
}

fn run(bug: Bug) -> Result<()> {
    planted::run(Grid::blocks(4).cluster(2), bug, &Buffer::zeros(1)?)?;
    Stream::current()?.recover()?.map_or(Ok(()), Err)
}

#[test]
fn each_planted_bug_is_reported_at_its_line() -> Result<()> {
    let _fixture = setup_cpu()?;
    run(Bug::None)?;
    let cases: [(Bug, &str, &[&str]); 12] = [
        (Bug::ReadAfterWrite, "ReadAfterWrite", &["a race", "the write by thread 0", "checks.rs"]),
        (Bug::WriteAfterRead, "WriteAfterRead", &["a race"]),
        (Bug::TwoWrites, "TwoWrites", &["this write after the write"]),
        (Bug::AtomicAndRead, "AtomicAndRead", &["this atomic update after the read"]),
        (Bug::WarpBarrierOnly, "WarpBarrierOnly", &["a race"]),
        (Bug::BlockBarrierOnly, "BlockBarrierOnly", &["a race"]),
        (Bug::Unwritten, "Unwritten", &["never written"]),
        (Bug::CopyNotAwaited, "CopyNotAwaited", &["wait_for_copies"]),
        (
            Bug::ReturnBeforeBarrier,
            "ReturnBeforeBarrier",
            &["only some threads", "block barrier", "returned"],
        ),
        (Bug::TwoBarriers, "TwoBarriers", &["only some threads", "wait at the block barrier at"]),
        (Bug::HalfAShuffle, "HalfAShuffle", &["only some threads", "shuffle"]),
        (Bug::ShuffleAndBarrier, "ShuffleAndBarrier", &["shuffle or vote", "block barrier"]),
    ];
    for (bug, name, words) in cases {
        let line = include_str!("checks.rs")
            .lines()
            .position(|line| line.ends_with(&format!("// {name}")));
        let place = format!("failed at {}:{},", file!(), line.unwrap() + 1);
        assert_error(run(bug), ErrorKind::Fault, &[words, &[&place]].concat());
    }
    Ok(())
}

#[test]
fn a_deadlock_is_reported_even_without_the_checks() -> Result<()> {
    let _guard = Device::cpu_with(CpuOptions::default())?.stream()?.enter();
    run(Bug::TwoWrites).and(run(Bug::ReturnBeforeBarrier))?;
    assert_error(run(Bug::ShuffleAndBarrier), ErrorKind::Fault, &["only some threads"]);
    Ok(())
}
