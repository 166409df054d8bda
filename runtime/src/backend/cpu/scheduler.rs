//! Runs the queues of all CPU streams.
//!
//! An ordinary stream gets a thread whenever it can make progress. A hostile one gets none: whoever
//! waits runs single steps of such streams, by priorities that change at random.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use crate::backend::RawStream;
use crate::lock;

/// A point of a stream, and when the stream got there.
pub type Moment = OnceLock<Instant>;
pub type Work = Arc<dyn Fn() + Send + Sync>;

pub enum Step {
    Run(Work),
    Once(Box<dyn FnOnce() + Send>),
    Signal(Arc<Moment>),
    Wait(Arc<Moment>),
    Gate(&'static AtomicU32),
}

/// A host that is this far ahead waits, as it does for a GPU.
const MAX_QUEUED: usize = 1 << 14;

struct Queue {
    steps: VecDeque<Step>,
    running: bool,
    /// Set for a hostile stream.
    priority: Option<u32>,
}

impl Queue {
    fn can_step(&self) -> bool {
        match self.steps.front() {
            Some(Step::Wait(moment)) => moment.get().is_some(),
            Some(Step::Gate(flag)) => flag.load(Ordering::Acquire) == 1,
            other => other.is_some(),
        }
    }
}

struct State {
    /// Only the streams that have work.
    queues: BTreeMap<usize, Queue>,
    random: fastrand::Rng,
    sleepers: usize,
}

type Locked = MutexGuard<'static, State>;

static STATE: std::sync::LazyLock<Mutex<State>> = std::sync::LazyLock::new(|| {
    Mutex::new(State { queues: BTreeMap::new(), random: fastrand::Rng::with_seed(0), sleepers: 0 })
});
static CHANGED: Condvar = Condvar::new();

pub fn seed(seed: u64) {
    lock(&STATE).random.seed(seed);
}

pub fn push(stream: RawStream, step: Step, hostile: bool) {
    let is_full =
        |state: &State| state.queues.get(&stream.0).is_some_and(|it| it.steps.len() >= MAX_QUEUED);
    let mut state = help_while(lock(&STATE), is_full);
    let priority = hostile.then(|| state.random.u32(..));
    let queue = state.queues.entry(stream.0).or_insert(Queue {
        steps: VecDeque::new(),
        running: false,
        priority,
    });
    queue.steps.push_back(step);
    start(stream.0, queue);
}

pub fn wait_for(moment: &Moment) {
    drop(help_while(lock(&STATE), |_| moment.get().is_none()));
}

/// Lets hostile streams make a little progress, so that polling ends.
pub fn nudge() {
    let mut state = lock(&STATE);
    for _ in 0..state.random.u32(..3) {
        state = hostile_step(state).0;
    }
}

/// Looks again at the streams that could not step.
pub fn wake() {
    changed(&mut lock(&STATE));
}

fn changed(state: &mut State) {
    state.queues.iter_mut().for_each(|(&stream, queue)| start(stream, queue));
    if state.sleepers > 0 {
        CHANGED.notify_all();
    }
}

fn start(stream: usize, queue: &mut Queue) {
    if queue.priority.is_none() && !queue.running && queue.can_step() {
        queue.running = true;
        let drain = move || {
            let mut state = lock(&STATE);
            while state.queues.get(&stream).is_some_and(Queue::can_step) {
                state = step(state, stream);
            }
            stop(&mut state, stream);
        };
        blocking::unblock(drain).detach();
    }
}

fn stop(state: &mut State, stream: usize) {
    match state.queues.get_mut(&stream) {
        Some(queue) if !queue.steps.is_empty() => queue.running = false,
        _ => drop(state.queues.remove(&stream)),
    }
    changed(state);
}

/// Runs the next step of a queue that this thread has marked as running.
fn step(mut state: Locked, stream: usize) -> Locked {
    let Some(queue) = state.queues.get_mut(&stream) else { return state };
    let has_room_again = queue.steps.len() == MAX_QUEUED / 2;
    let step = queue.steps.pop_front();
    if let Some(Step::Signal(moment)) = &step {
        moment.get_or_init(Instant::now);
    }
    if has_room_again || matches!(step, Some(Step::Signal(_))) {
        changed(&mut state);
    }
    drop(state);
    match step {
        Some(Step::Run(work)) => work(),
        Some(Step::Once(work)) => work(),
        _ => {}
    }
    lock(&STATE)
}

/// Runs one step of the most urgent hostile stream, and says whether there was one.
fn hostile_step(mut state: Locked) -> (Locked, bool) {
    let State { queues, random, .. } = &mut *state;
    let ready =
        queues.iter_mut().filter(|(_, it)| it.priority.is_some() && !it.running && it.can_step());
    let Some((&stream, queue)) = ready.max_by_key(|(_, queue)| queue.priority) else {
        return (state, false);
    };
    queue.running = true;
    if random.u32(..8) == 0 {
        queue.priority = Some(random.u32(..));
    }
    let mut state = step(state, stream);
    stop(&mut state, stream);
    (state, true)
}

fn help_while(mut state: Locked, condition: impl Fn(&State) -> bool) -> Locked {
    while condition(&state) {
        let stepped;
        (state, stepped) = hostile_step(state);
        if !stepped {
            state.sleepers += 1;
            state = CHANGED.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.sleepers -= 1;
        }
    }
    state
}
