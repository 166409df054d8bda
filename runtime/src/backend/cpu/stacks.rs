//! Stacks for coroutines, within a budget for the process.
//!
//! Each takes two of the roughly 65,000 mappings that Linux allows. A cluster reserves all that it
//! could need at once, so that two clusters never wait for each other's.

use std::sync::{Condvar, Mutex, PoisonError};

use corosensei::stack::DefaultStack;

use crate::lock;

const BUDGET: usize = 20_000;
const KEPT_BETWEEN_LAUNCHES: usize = 4096;
/// Address space only. A GPU thread has up to 512 KiB of local memory.
const STACK_BYTES: usize = 1 << 20;

struct Spare(DefaultStack);

// SAFETY: no coroutine is on a spare stack, so it is plain memory.
unsafe impl Send for Spare {}

static RESERVED: Mutex<usize> = Mutex::new(0);
static RELEASED: Condvar = Condvar::new();
static SPARE: Mutex<Vec<Spare>> = Mutex::new(Vec::new());

/// The stacks of one OS thread's clusters.
pub struct Stacks {
    free: Vec<DefaultStack>,
    taken: usize,
    threads: usize,
}

impl Stacks {
    pub fn new(threads: usize) -> Self {
        Self { free: Vec::new(), taken: 0, threads }
    }

    pub fn take(&mut self) -> std::io::Result<DefaultStack> {
        if let Some(stack) = self.free.pop() {
            return Ok(stack);
        }
        // Threads that never wait for each other all run on the first.
        if self.taken == 1 {
            let full = |reserved: &mut usize| *reserved + self.threads > BUDGET;
            *RELEASED.wait_while(lock(&RESERVED), full).unwrap_or_else(PoisonError::into_inner) +=
                self.threads;
        }
        self.taken += 1;
        lock(&SPARE).pop().map_or_else(|| DefaultStack::new(STACK_BYTES), |spare| Ok(spare.0))
    }

    pub fn put(&mut self, stack: DefaultStack) {
        self.free.push(stack);
    }
}

impl Drop for Stacks {
    fn drop(&mut self) {
        let mut spare = lock(&SPARE);
        let room = KEPT_BETWEEN_LAUNCHES.saturating_sub(spare.len());
        spare.extend(self.free.drain(..).take(room).map(Spare));
        if self.taken > 1 {
            *lock(&RESERVED) -= self.threads;
            RELEASED.notify_all();
        }
    }
}
