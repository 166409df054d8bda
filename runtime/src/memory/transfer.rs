//! Fills and copies. Each takes the current stream.

use super::{Buffer, DeviceSlice, PinnedBuffer, View, ViewMut};
use crate::backend::{Driver, RawStream, Transfer};
use crate::order::{Mode, Operation};
use crate::scope::current;
use crate::{Completion, Error, Plain, Result};

/// Ordinary host memory goes through pinned pieces of at most this size.
const STAGING_BYTES: usize = 16 << 20;

pub(super) fn same_length(name: &str, to: usize, from: usize) -> Result<()> {
    if to != from {
        return Err(Error::invalid(format_args!(
            "`{name}` was asked to copy {from} elements into {to}"
        )));
    }
    Ok(())
}

/// Queues a copy that `operation` declares both ends of.
pub(super) fn copy(operation: Operation<'_, '_>, transfer: Transfer) -> Result<()> {
    current::with_stream(operation.name, |stream| {
        if transfer.width == 0 || transfer.rows == 0 {
            return Ok(());
        }
        // SAFETY: the operation's accesses keep both ends alive and ordered.
        stream.submit(operation, |raw, _| unsafe { stream.device().driver().copy(raw, transfer) })
    })
}

impl<T: Plain> DeviceSlice<T> {
    const STAGED: usize = STAGING_BYTES.div_ceil(size_of::<T>());

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<()> {
        // SAFETY: a `Plain` value has no padding.
        let bytes =
            unsafe { std::slice::from_raw_parts((&raw const value).cast::<u8>(), size_of::<T>()) };
        current::with_stream("fill", |stream| {
            if self.is_empty() {
                return Ok(());
            }
            let (driver, unit) = (stream.device().driver(), align_of::<T>().min(4));
            // SAFETY: the access keeps the elements alive and ordered.
            let issue =
                |raw, _| unsafe { fill(driver, raw, (self.address(), self.bytes()), bytes, unit) };
            stream.submit(Operation::new("fill", &mut [self.access(Mode::Overwrite)]), issue)
        })
    }

    /// Copies the elements of `source`, which is on the same device.
    pub fn copy_from(&mut self, source: &Self) -> Result<()> {
        self.copy_from_device("copy_from", source, false)
    }

    /// Copies the elements of `source`, which may be on another device. The current stream must be
    /// on this one's. Between a GPU and the CPU device it blocks until the source is ready.
    pub fn copy_from_peer(&mut self, source: &Self) -> Result<()> {
        if source.device().state().kind == self.device().state().kind {
            return self.copy_from_device("copy_from_peer", source, true);
        }
        same_length("copy_from_peer", self.len(), source.len())?;
        self.upload(&source.device().stream()?.run(|| source.to_vec())?)
    }

    fn copy_from_device(&mut self, name: &str, source: &Self, reads_peers: bool) -> Result<()> {
        same_length(name, self.len(), source.len())?;
        let accesses = &mut [self.access(Mode::Overwrite), source.access(Mode::Read)];
        let operation = Operation { marked: true, reads_peers, ..Operation::new(name, accesses) };
        copy(operation, Transfer::contiguous(self.address(), source.address(), self.bytes()))
    }

    /// A copy in a new buffer on the same device.
    pub fn to_buffer(&self) -> Result<Buffer<T>> {
        let mut buffer = Buffer::for_overwrite(self.len())?;
        buffer.copy_from(self).map(|()| buffer)
    }

    /// Copies `elements` from the host. They are staged in pinned memory before this returns, so it
    /// waits for the stream only when more than 128 MiB are on their way.
    pub fn upload(&mut self, elements: &[T]) -> Result<()> {
        same_length("upload", self.len(), elements.len())?;
        current::with_stream("upload", |_| Ok(()))?;
        let pieces = elements.chunks(Self::STAGED);
        for (piece, start) in pieces.zip((0..).step_by(Self::STAGED)) {
            ViewMut::new(self.part(start..start + piece.len()))
                .upload_as("upload", &PinnedBuffer::from_slice(piece)?)?;
        }
        // One write of the whole supersedes what the pieces could not: an earlier, poisoned one.
        if elements.len() > Self::STAGED {
            let accesses = &mut [self.access(Mode::Overwrite)];
            current::with_stream("upload", |stream| {
                stream.submit(Operation::with_host("upload", accesses), |_, _| Ok(()))
            })?;
        }
        Ok(())
    }

    /// Queues a copy from pinned memory, and returns at once.
    pub fn upload_pinned(&mut self, source: &PinnedBuffer<T>) -> Result<()> {
        self.upload_as("upload_pinned", source)
    }

    fn upload_as(&mut self, name: &str, source: &PinnedBuffer<T>) -> Result<()> {
        same_length(name, self.len(), source.len())?;
        let accesses = &mut [self.access(Mode::Overwrite), source.access(Mode::Read)];
        copy(
            Operation::with_host(name, accesses),
            Transfer::contiguous(self.address(), source.address(), self.bytes()),
        )
    }

    /// Queues a copy to pinned memory, and returns at once.
    pub fn download_pinned(&self, target: &mut PinnedBuffer<T>) -> Result<()> {
        self.download_as("download_pinned", target)
    }

    fn download_as(&self, name: &str, target: &mut PinnedBuffer<T>) -> Result<()> {
        same_length(name, target.len(), self.len())?;
        let accesses = &mut [target.access(Mode::Overwrite), self.access(Mode::Read)];
        copy(
            Operation::with_host(name, accesses),
            Transfer::contiguous(target.address(), self.address(), self.bytes()),
        )
    }

    /// Copies the elements to the host and waits for them. It is an error, and `target` is left as
    /// it was, if they or the current stream depend on a failed kernel.
    pub fn download(&self, target: &mut [T]) -> Result<()> {
        same_length("download", target.len(), self.len())?;
        let mut done = 0;
        self.download_pieces("download", |piece| {
            target[done..][..piece.len()].copy_from_slice(piece);
            done += piece.len();
        })
    }

    /// The elements, as [`download`](Self::download) gets them.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut elements = Vec::with_capacity(self.len());
        self.download_pieces("to_vec", |piece| elements.extend_from_slice(piece)).map(|()| elements)
    }

    fn download_pieces(&self, name: &str, mut take: impl FnMut(&[T])) -> Result<()> {
        // Reading all of it first makes the first piece show a fault behind any.
        current::with_stream(name, |stream| match self.len() > Self::STAGED {
            true => stream
                .submit(Operation::with_host(name, &mut [self.access(Mode::Read)]), |_, _| Ok(())),
            false => Ok(()),
        })?;
        let mut previous: Option<PinnedBuffer<T>> = None;
        for start in (0..self.len()).step_by(Self::STAGED) {
            let piece = View::new(self.part(start..self.len().min(start + Self::STAGED)));
            let mut staged = PinnedBuffer::for_overwrite(piece.len())?;
            piece.download_as(name, &mut staged)?;
            // The host empties one piece while the device fills the next.
            previous.replace(staged).iter().try_for_each(|it| it.as_slice().map(&mut take))?;
        }
        previous.iter().try_for_each(|it| it.as_slice().map(&mut take))
    }

    /// Queues a download now, and gives the elements when it is done, without blocking or spinning.
    /// The future borrows nothing, and needs no current stream.
    pub fn to_vec_async(&self) -> impl Future<Output = Result<Vec<T>>> + Send + use<T> {
        let name = "to_vec_async";
        let queued: Result<_> = (|| {
            let stream = current::with_stream(name, |stream| Ok(stream.clone()))?;
            let mut staged = PinnedBuffer::for_overwrite(self.len())?;
            self.download_as(name, &mut staged)?;
            Ok((Completion::new(&stream, stream.end(name)), staged))
        })();
        async move {
            let (completion, staged) = queued?;
            completion.await?;
            staged.as_slice().map(<[T]>::to_vec)
        }
    }
}

/// Repeats `value` over `bytes` bytes at `address`, which is a multiple of `unit`.
///
/// # Safety
/// As for [`Driver::fill`].
unsafe fn fill(
    driver: &dyn Driver,
    stream: RawStream,
    (address, bytes): (usize, usize),
    value: &[u8],
    unit: usize,
) -> Result<()> {
    // SAFETY: every write and copy below is within the caller's bytes.
    unsafe {
        for period in [1, unit] {
            if value.chunks(period).all(|piece| piece == &value[..period]) {
                return driver.fill(stream, address, &value[..period], bytes / period);
            }
        }
        // A back end repeats at most four bytes. So write one value, and keep doubling it.
        for (index, piece) in value.chunks(unit).enumerate() {
            driver.fill(stream, address + index * unit, piece, 1)?;
        }
        let mut done = value.len();
        while done < bytes {
            driver.copy(
                stream,
                Transfer::contiguous(address + done, address, done.min(bytes - done)),
            )?;
            done *= 2;
        }
    }
    Ok(())
}
