//! An NCCL all-reduce of gradients on a side stream, with one process for each GPU. It needs NCCL.
//!
//! Run it alone, or once for each rank as `all_reduce RANK RANKS FILE`, where `FILE` is a path that
//! does not exist yet and that all ranks can reach.

use std::time::Duration;
use std::{env, fs, ptr, thread};

use anyhow::{Context, Result, anyhow, bail};
use cudarc::nccl::result::{self as nccl, NcclError};
use cudarc::nccl::sys::{ncclDataType_t, ncclRedOp_t, ncclUniqueId};
use onstream::{Buffer, Device, Loan, Priority};
use onstream_kernels::softmax;

fn failed(NcclError(code): NcclError) -> anyhow::Error {
    anyhow!("NCCL failed with {code:?}")
}

/// Rank 0 makes the communicator's identity, and the others read it from `file`.
fn identity(rank: i32, file: Option<&str>) -> Result<ncclUniqueId> {
    if rank == 0 {
        let id = nccl::get_uniqueid().map_err(failed)?;
        if let Some(file) = file {
            let created = fs::File::create_new(file).with_context(|| format!("creating {file}"))?;
            std::io::Write::write_all(&mut &created, &id.internal.map(|byte| byte as u8))?;
        }
        return Ok(id);
    }
    for _ in 0..600 {
        if let Some(bytes) = file.and_then(|file| <[u8; 128]>::try_from(fs::read(file).ok()?).ok())
        {
            return Ok(ncclUniqueId { internal: bytes.map(|byte| byte as _) });
        }
        thread::sleep(Duration::from_millis(100));
    }
    bail!("rank 0 did not write {file:?} within a minute")
}

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let (rank, ranks, file) = match &arguments[..] {
        [] => (0, 1, None),
        [rank, ranks, file] => (rank.parse()?, ranks.parse()?, Some(file.as_str())),
        _ => bail!("usage: all_reduce [RANK RANKS FILE]"),
    };
    let device = Device::cuda(usize::try_from(rank)?)?;
    let (compute, side) = (device.stream()?, device.stream_with_priority(Priority::High)?);
    let _guard = compute.enter();
    let mut communicator = ptr::null_mut();
    // SAFETY: a valid place to write; the guard has made this rank's GPU the current one.
    unsafe { nccl::comm_init_rank(&mut communicator, ranks, identity(rank, file)?, rank) }
        .map_err(failed)?;

    let mut sums = Vec::new();
    for width in [256, 1024, 4096] {
        let gradient = softmax(&Buffer::<f32>::zeros(64 * width)?, &[64, width], -1)?;
        // This layer's reduction overlaps the next layer's kernels, and keeps `gradient` alive.
        let _on_side = side.enter();
        let (mut sum, mut loan) =
            (Buffer::<f32>::for_overwrite(gradient.len())?, Loan::new("ncclAllReduce"));
        let (from, to) = (loan.read(&gradient).cast(), loan.write(&mut sum).cast());
        let (float, add) = (ncclDataType_t::ncclFloat32, ncclRedOp_t::ncclSum);
        // SAFETY: a live communicator, and two buffers of this length.
        let reduce = |lent: &onstream::Lent| unsafe {
            nccl::all_reduce(
                from,
                to,
                gradient.len(),
                float,
                add,
                communicator,
                lent.cu_stream().cast(),
            )
        };
        loan.call(reduce)?.map_err(failed)?;
        sums.push((width, sum));
    }
    for (width, sum) in sums {
        assert_eq!(sum.to_vec()?, vec![ranks as f32 / width as f32; 64 * width]);
    }
    // SAFETY: its work is done, and it is not used again.
    unsafe { nccl::comm_destroy(communicator) }.map(drop).map_err(failed)
}
