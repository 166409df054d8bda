//! Where a failed thread leaves its report, in host memory that the device can write.

use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicU32, Ordering};

/// The last argument of every launch.
///
/// Its alignment is the greatest that a parameter may have, so the packed arguments end with no
/// padding, as the driver expects.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Ticket {
    pub record: *const FaultRecord,
    /// The launch's place on its stream, with [`Ticket::TRAP`].
    pub sequence: u64,
}

impl Ticket {
    pub const BLANK: Self = Self { record: core::ptr::null(), sequence: 0 };
    /// Set in `sequence` if a failed thread must end the context.
    pub const TRAP: u64 = 1 << 63;
}

/// What failed, and where.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub sequence: u64,
    pub kernel: &'a [u8],
    pub file: &'a [u8],
    pub line: u32,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    pub message: &'a [u8],
    /// The index and the length, if an index was out of bounds.
    pub bounds: Option<[u64; 2]>,
}

#[repr(C)]
struct Text<const CAPACITY: usize> {
    len: u32,
    bytes: [u8; CAPACITY],
}

impl<const CAPACITY: usize> Text<CAPACITY> {
    fn set(&mut self, text: &[u8]) {
        self.len = text.len().min(CAPACITY) as u32;
        for (to, from) in self.bytes.iter_mut().zip(text) {
            crate::sys::keep_rolled();
            *to = *from;
        }
    }

    fn get(&self) -> &[u8] {
        &self.bytes[..CAPACITY.min(self.len as usize)]
    }
}

#[repr(C)]
struct Report {
    sequence: u64,
    bounds: [u64; 2],
    has_bounds: u32,
    line: u32,
    block: [u32; 3],
    thread: [u32; 3],
    kernel: Text<124>,
    file: Text<252>,
    message: Text<572>,
}

/// Holds the first fault that is reported to it. All zeros is an empty record.
#[repr(C)]
pub struct FaultRecord {
    state: AtomicU32,
    report: UnsafeCell<Report>,
}

const EMPTY: u32 = 0;
const CLAIMED: u32 = 1;
const WRITTEN: u32 = 2;

// SAFETY: one thread claims the report, and others read it only once it is published.
unsafe impl Sync for FaultRecord {}

impl FaultRecord {
    /// Stores `site`, unless another fault came first.
    #[inline]
    pub fn report(&self, site: Site<'_>) {
        if self.state.load(Ordering::Relaxed) != EMPTY
            || !crate::sys::claim(&self.state, EMPTY, CLAIMED)
        {
            return;
        }
        // SAFETY: this thread won the claim, and nobody reads before `WRITTEN`.
        let report = unsafe { &mut *self.report.get() };
        report.sequence = site.sequence & !Ticket::TRAP;
        report.bounds = site.bounds.unwrap_or_default();
        report.has_bounds = site.bounds.is_some().into();
        report.line = site.line;
        report.block = site.block;
        report.thread = site.thread;
        report.kernel.set(site.kernel);
        report.file.set(site.file);
        report.message.set(site.message);
        self.state.store(WRITTEN, Ordering::Release);
    }

    #[inline]
    pub fn is_written(&self) -> bool {
        self.state.load(Ordering::Acquire) == WRITTEN
    }

    #[inline]
    pub fn read(&self) -> Option<Site<'_>> {
        // SAFETY: a published report is never written again.
        let report = self.is_written().then(|| unsafe { &*self.report.get() })?;
        Some(Site {
            sequence: report.sequence,
            kernel: report.kernel.get(),
            file: report.file.get(),
            line: report.line,
            block: report.block,
            thread: report.thread,
            message: report.message.get(),
            bounds: (report.has_bounds != 0).then_some(report.bounds),
        })
    }
}
