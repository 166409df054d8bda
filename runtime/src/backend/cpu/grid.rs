//! Spreads the clusters of a launch over the cores.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, RwLock};

use onstream_simt::__private::Ticket;

use super::cluster::Runner;
use crate::KernelInfo;
use crate::launch::Dimensions;

/// Fewer threads than this are not worth waking another core for.
const THREADS_PER_CORE: usize = 2048;

pub struct Launch {
    pub kernel: &'static KernelInfo,
    pub dimensions: Dimensions,
    pub checking: bool,
    /// In units that give the bytes their alignment; the last is the ticket.
    arguments: Box<[MaybeUninit<Ticket>]>,
}

// SAFETY: the arguments are values and device addresses, which any thread of the launch may use.
unsafe impl Send for Launch {}
// SAFETY: as above; they are only read.
unsafe impl Sync for Launch {}

/// One run of a launch: a graph makes many.
#[derive(Default)]
pub struct Progress {
    next_cluster: AtomicUsize,
    pub failed: AtomicBool,
    /// Each helper holds this for reading while it works.
    helping: RwLock<()>,
}

impl Launch {
    /// # Safety
    /// `arguments` must be the `len` bytes that `kernel` takes. What they point to must be valid
    /// whenever the launch is run.
    pub unsafe fn new(
        kernel: &'static KernelInfo,
        dimensions: Dimensions,
        (bytes, len): (*const u8, usize),
        checking: bool,
    ) -> Self {
        let mut arguments = Box::new_uninit_slice(len / size_of::<Ticket>());
        // SAFETY: the arguments end with a ticket, so their size is a multiple of its own.
        unsafe { bytes.copy_to_nonoverlapping(arguments.as_mut_ptr().cast(), len) };
        Self { kernel, dimensions, checking, arguments }
    }

    pub fn ticket(&self) -> Ticket {
        // SAFETY: the last argument is a ticket.
        unsafe { self.arguments[self.arguments.len() - 1].assume_init() }
    }

    /// # Safety
    /// The calling OS thread must have a lane of this launch set as running.
    pub unsafe fn run_thread(&self) {
        // SAFETY: the promise of `new`, and the caller's.
        unsafe { self.kernel.run_thread(self.arguments.as_ptr().cast()) }
    }

    fn clusters(&self) -> usize {
        self.dimensions.blocks() / self.dimensions.cluster as usize
    }

    pub fn run(self: &Arc<Self>, cores: usize) {
        let progress = Arc::<Progress>::default();
        let threads = self.dimensions.blocks() * self.dimensions.block_threads();
        for _ in 1..cores.min(self.clusters()).min(threads / THREADS_PER_CORE) {
            let (launch, progress) = (self.clone(), progress.clone());
            let help = move || {
                let _helping = progress.helping.read();
                launch.work(&progress);
            };
            blocking::unblock(help).detach();
        }
        self.work(&progress);
        // Waits for the helpers that took a cluster. One that starts later finds none.
        drop(progress.helping.write());
    }

    fn work(&self, progress: &Progress) {
        let mut runner = None;
        while !progress.failed.load(Relaxed) {
            let cluster = progress.next_cluster.fetch_add(1, Relaxed);
            if cluster >= self.clusters() {
                break;
            }
            runner.get_or_insert_with(|| Runner::new(self, progress)).run(cluster);
        }
    }
}
