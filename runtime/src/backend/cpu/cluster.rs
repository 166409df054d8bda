//! Runs the threads of one cluster at a time as coroutines on one OS thread.
//!
//! A coroutine never moves to another OS thread. It runs one kernel thread after another until one
//! has to wait, so a kernel without barriers needs a single stack.

use std::cell::{Cell, RefCell, UnsafeCell};
use std::collections::VecDeque;
use std::panic::Location;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use onstream_simt::__private::{Executor, Lane, Meeting, Site, Touch};

use super::checker::Checker;
use super::grid::{Launch, Progress};
use super::meetings::Meetings;
use super::panics::{self, Failure};
use super::stacks::Stacks;

/// How many atomic accesses a thread makes before the others get a turn.
const TURN: u32 = 64;

/// Stands for "unspecified" in shared memory: a NaN in every float type, and a large index.
const UNWRITTEN: u128 = u128::MAX;

type Fibre = Coroutine<(), (), (), DefaultStack>;
type DelayedCopy = (*mut u8, Vec<u8>, At);
type At = &'static Location<'static>;

pub struct Runner<'a> {
    /// Boxed, since coroutines and lanes point to it.
    state: Box<State<'a>>,
    /// The coroutine of each thread that waits.
    parked: Vec<Option<Fibre>>,
    stacks: Stacks,
}

struct State<'a> {
    launch: &'a Launch,
    progress: &'a Progress,
    /// Each thread's position in its block, and its block's rank in the cluster.
    threads: Vec<([u32; 3], u32)>,
    shared: Box<[UnsafeCell<u128>]>,
    first_block: Cell<[u32; 3]>,
    lane: UnsafeCell<Lane>,
    running: Cell<u32>,
    yielder: Cell<*const Yielder<(), ()>>,
    started: Cell<u32>,
    turn: Cell<u32>,
    /// Threads that gave way, which run when nothing else can.
    polite: RefCell<VecDeque<u32>>,
    meetings: RefCell<Meetings>,
    checker: Option<RefCell<Checker>>,
    /// For each thread, its copies that have not landed.
    copies: RefCell<Vec<Vec<DelayedCopy>>>,
}

impl<'a> Runner<'a> {
    pub fn new(launch: &'a Launch, progress: &'a Progress) -> Self {
        panics::install_hook();
        let dimensions = &launch.dimensions;
        let ([width, height, _], blocks) = (dimensions.block, dimensions.cluster);
        let block_threads = dimensions.block_threads() as u32;
        let place = |thread: u32| {
            let rank = thread % block_threads;
            ([rank % width, rank / width % height, rank / (width * height)], thread / block_threads)
        };
        let threads: Vec<_> = (0..block_threads * blocks).map(place).collect();
        let shared_stride = (dimensions.shared_bytes as usize).next_multiple_of(16);
        let shared_bytes = shared_stride * blocks as usize;
        let (count, checked) = (threads.len(), if launch.checking { threads.len() } else { 0 });
        let state = Box::new(State {
            launch,
            progress,
            threads,
            shared: (0..shared_bytes / 16).map(|_| UnsafeCell::new(UNWRITTEN)).collect(),
            first_block: Cell::default(),
            lane: UnsafeCell::new(Lane {
                thread: [0; 3],
                block: [0; 3],
                block_dim: dimensions.block,
                grid_dim: dimensions.grid,
                cluster_rank: 0,
                cluster_size: blocks,
                shared: ptr::null_mut(),
                shared_stride,
                checking: launch.checking,
                executor: ptr::null::<State<'static>>(),
            }),
            running: Cell::new(0),
            yielder: Cell::new(ptr::null()),
            started: Cell::new(0),
            turn: Cell::new(0),
            polite: RefCell::default(),
            meetings: RefCell::new(Meetings::new(block_threads, blocks, launch.checking)),
            checker: launch.checking.then(|| RefCell::new(Checker::new(shared_bytes))),
            copies: RefCell::new(vec![Vec::new(); checked]),
        });
        Self { state, parked: (0..count).map(|_| None).collect(), stacks: Stacks::new(count) }
    }

    pub fn run(&mut self, cluster: usize) {
        let state = &*self.state;
        state.start_cluster(cluster);
        // Coroutines ask for `'static`. None outlives this call: each returns, or is reset below.
        let erased = ptr::from_ref(state).cast::<State<'static>>();
        // SAFETY: no lane is running. The state outlives the setting, which is undone below.
        unsafe {
            (*state.lane.get()).executor = erased;
            Lane::set_running(state.lane.get());
        }
        while !state.progress.failed.load(Relaxed) {
            let ready = state.meetings.borrow_mut().ready.pop_front();
            let unstarted = (state.started.get() as usize) < state.threads.len();
            let waiting = ready
                .or_else(|| if unstarted { None } else { state.polite.borrow_mut().pop_front() });
            let mut fibre = match waiting.and_then(|thread| self.parked[thread as usize].take()) {
                Some(fibre) => fibre,
                None if unstarted => match self.stacks.take() {
                    Ok(stack) => Fibre::with_stack(stack, move |yielder, ()| {
                        // SAFETY: see `erased`.
                        unsafe { &*erased }.run_threads(yielder)
                    }),
                    Err(error) => {
                        state.fail(
                            0,
                            Failure::at(Location::caller(), format!("no stack for it: {error}")),
                        );
                        break;
                    }
                },
                None => {
                    let deadlock = state.meetings.borrow().deadlock();
                    deadlock.into_iter().for_each(|(thread, failure)| state.fail(thread, failure));
                    break;
                }
            };
            match fibre.resume(()) {
                CoroutineResult::Yield(()) => {
                    self.parked[state.running.get() as usize] = Some(fibre)
                }
                CoroutineResult::Return(()) => self.stacks.put(fibre.into_stack()),
            }
        }
        // SAFETY: null is always valid.
        unsafe { Lane::set_running(ptr::null()) };
        if state.progress.failed.load(Relaxed) {
            for mut fibre in self.parked.iter_mut().filter_map(Option::take) {
                // SAFETY: as on a GPU, a stopped thread runs no destructors; nothing outside a
                // kernel's thread points into its stack.
                unsafe { fibre.force_reset() };
                self.stacks.put(fibre.into_stack());
            }
        }
    }
}

impl State<'_> {
    fn start_cluster(&self, cluster: usize) {
        let [width, height, _] = self.launch.dimensions.grid.map(|size| size as usize);
        let rank = cluster * self.launch.dimensions.cluster as usize;
        self.first_block.set(
            [rank % width, rank / width % height, rank / (width * height)].map(|at| at as u32),
        );
        self.started.set(0);
        self.meetings.borrow_mut().start_cluster();
        if let Some(checker) = &self.checker {
            checker.borrow_mut().start_cluster(&self.meetings.borrow());
            self.copies.borrow_mut().iter_mut().for_each(Vec::clear);
        }
    }

    fn shared_base(&self) -> *mut u8 {
        UnsafeCell::raw_get(self.shared.as_ptr()).cast()
    }

    /// The positions of a thread and of its block, and the block's rank in the cluster.
    #[inline]
    fn place(&self, thread: u32) -> ([u32; 3], [u32; 3], u32) {
        let ((position, rank), [x, y, z]) = (self.threads[thread as usize], self.first_block.get());
        (position, [x + rank, y, z], rank)
    }

    #[inline]
    fn become_thread(&self, thread: u32, yielder: *const Yielder<(), ()>) {
        self.running.set(thread);
        self.yielder.set(yielder);
        // SAFETY: `simt` keeps no reference to the lane across a call into the executor.
        let lane = unsafe { &mut *self.lane.get() };
        (lane.thread, lane.block, lane.cluster_rank) = self.place(thread);
        lane.shared =
            self.shared_base().wrapping_add(lane.cluster_rank as usize * lane.shared_stride);
    }

    fn run_threads(&self, yielder: &Yielder<(), ()>) {
        loop {
            let thread = self.started.replace(self.started.get() + 1);
            self.become_thread(thread, yielder);
            // SAFETY: the lane was just set.
            let ended = panics::catch(|| unsafe { self.launch.run_thread() });
            if let Err(failure) = ended.and_then(|()| self.meetings.borrow_mut().depart(thread)) {
                return self.fail(thread, failure);
            }
            // Waiting threads go first, which keeps few stacks in use.
            if self.started.get() as usize == self.threads.len()
                || !self.meetings.borrow().ready.is_empty()
            {
                return;
            }
        }
    }

    #[inline]
    fn suspend(&self) {
        // A destructor that waits while its thread unwinds must not leak that to other threads.
        if std::thread::panicking() {
            return;
        }
        let (thread, yielder) = (self.running.get(), self.yielder.get());
        // SAFETY: the running coroutine's own yielder, which is on its stack.
        unsafe { &*yielder }.suspend(());
        self.become_thread(thread, yielder);
    }

    #[cold]
    fn fail(&self, thread: u32, Failure { file, line, message }: Failure) {
        let (ticket, (thread, block, _)) = (self.launch.ticket(), self.place(thread));
        let (kernel, file, message) =
            (self.launch.kernel.name().as_bytes(), file.as_bytes(), message.as_bytes());
        let site = Site {
            sequence: ticket.sequence,
            kernel,
            file,
            line,
            block,
            thread,
            message,
            bounds: None,
        };
        // SAFETY: a ticket's record outlives its launch.
        unsafe { &*ticket.record }.report(site);
        self.progress.failed.store(true, Relaxed);
    }

    /// Reports the running thread's failure, and never resumes it.
    #[cold]
    fn stop(&self, failure: Failure) {
        if !std::thread::panicking() {
            self.fail(self.running.get(), failure);
            self.suspend();
        }
    }

    fn offsets(&self, address: *mut u8, bytes: usize) -> std::ops::Range<usize> {
        let start = address.addr().wrapping_sub(self.shared_base().addr());
        start..start.saturating_add(bytes)
    }
}

impl Executor for State<'_> {
    #[inline]
    fn meet(&self, meeting: Meeting, at: At) {
        let arrived = self.meetings.borrow_mut().arrive(self.running.get(), (meeting, at));
        match arrived {
            Ok(true) => self.suspend(),
            Ok(false) => {}
            Err(failure) => self.stop(failure),
        }
    }

    fn exchange(&self, lane: usize, word: u64, at: At) -> *const [u64; 32] {
        let words = self.meetings.borrow_mut().words(self.running.get());
        // SAFETY: the words live as long as the runner, and are only reached through this pointer.
        unsafe { (*words)[lane] = word };
        self.meet(Meeting::Exchange, at);
        words
    }

    fn give_way(&self) {
        if self.turn.replace(self.turn.get().wrapping_add(1)).is_multiple_of(TURN) {
            self.polite.borrow_mut().push_back(self.running.get());
            self.suspend();
        }
    }

    fn touch(&self, touch: Touch, address: *mut u8, bytes: usize, at: At) {
        let Some(checker) = &self.checker else { return };
        let access = (self.running.get(), touch, at);
        let checked = checker.borrow_mut().touch(
            &self.meetings.borrow(),
            access,
            self.offsets(address, bytes),
        );
        checked.unwrap_or_else(|failure| self.stop(failure));
    }

    fn delay_copy(&self, to: *mut u8, data: &[u8], at: At) {
        self.touch(Touch::Write, to, data.len(), at);
        self.checker
            .iter()
            .for_each(|checker| checker.borrow_mut().start_copy(self.offsets(to, data.len())));
        self.copies.borrow_mut()[self.running.get() as usize].push((to, data.into(), at));
    }

    fn land_copies(&self) {
        let copies = std::mem::take(&mut self.copies.borrow_mut()[self.running.get() as usize]);
        for (to, data, at) in copies {
            self.touch(Touch::Write, to, data.len(), at);
            // SAFETY: `simt` gave this address of shared memory for these bytes.
            unsafe { to.copy_from_nonoverlapping(data.as_ptr(), data.len()) };
        }
    }
}
