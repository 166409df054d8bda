//! The thread's stack of live guards.
//!
//! The current device is that of the newest entry, and a device's current stream is that of the
//! newest entry that has one on it. A guard only ever removes its own entry, so leaving restores
//! everything, in whatever order guards end.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::backend::RawContext;
use crate::order::StreamState;
use crate::{Device, Error, ErrorKind, Result, foreign, fork};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct EntryId(u64);

#[derive(Clone)]
pub struct Target {
    pub device: Device,
    pub stream: Option<Arc<StreamState>>,
}

struct Entry {
    id: EntryId,
    target: Target,
    /// What other libraries saw as the back end's current context before this entry.
    displaced: RawContext,
}

struct Stack {
    entries: Vec<Entry>,
    next_id: u64,
}

thread_local! {
    static STACK: RefCell<Stack> = const { RefCell::new(Stack { entries: Vec::new(), next_id: 0 }) };
}

/// A number that no other thread has had, and that is never zero.
#[inline]
pub fn thread_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    thread_local! {
        static NUMBER: u64 = NEXT.fetch_add(1, Relaxed);
    }
    NUMBER.with(|number| *number)
}

impl Stack {
    #[inline]
    fn newest_stream(&self, wanted: impl Fn(Device) -> bool) -> Option<&Arc<StreamState>> {
        let targets = self.entries.iter().rev().map(|entry| &entry.target);
        targets.filter(|target| wanted(target.device)).find_map(|target| target.stream.as_ref())
    }

    #[inline]
    fn stream(&self) -> Option<&Arc<StreamState>> {
        let current = self.entries.last()?.target.device;
        self.newest_stream(|device| device == current)
    }

    #[inline]
    fn push(&mut self, id: EntryId, target: Target) {
        let displaced =
            if fork::happened() { RawContext(0) } else { target.device.driver().activate() };
        self.entries.push(Entry { id, target, displaced });
    }

    #[inline]
    fn pop(&mut self) -> Option<(EntryId, Target)> {
        let Entry { id, target, displaced } = self.entries.pop()?;
        if !fork::happened() {
            target.device.driver().restore(displaced);
        }
        Some((id, target))
    }

    /// Takes off the entries newer than `id`, oldest last. `None` if it is not there.
    fn pop_above(&mut self, id: EntryId) -> Option<Vec<(EntryId, Target)>> {
        let above = self.entries.iter().rev().position(|entry| entry.id == id)?;
        Some((0..above).filter_map(|_| self.pop()).collect())
    }
}

/// Changes the stack. If that leaves a stream that has new work, an event marks the place.
/// `None` while the thread is shutting down.
fn change<R>(edit: impl FnOnce(&mut Stack) -> R) -> Option<R> {
    let changed = STACK.try_with(|stack| {
        let mut stack = stack.borrow_mut();
        let before = stack.stream().filter(|stream| stream.queue.has_new_work()).cloned();
        let result = edit(&mut stack);
        if let Some(before) =
            before.filter(|it| stack.stream().is_none_or(|now| !Arc::ptr_eq(it, now)))
        {
            before.queue.mark_new_work();
        }
        result
    });
    changed.ok()
}

pub fn enter(target: Target) -> Option<EntryId> {
    change(|stack| {
        stack.next_id += 1;
        let id = EntryId(stack.next_id);
        stack.push(id, target);
        id
    })
}

/// Points an entry elsewhere, or removes it. Newer entries stay in force.
pub fn replace(id: EntryId, target: Option<Target>) {
    change(|stack| {
        if target.is_none() && stack.entries.last().is_some_and(|newest| newest.id == id) {
            return stack.pop();
        }
        let above = stack.pop_above(id)?;
        let old = stack.pop();
        target.into_iter().for_each(|target| stack.push(id, target));
        above.into_iter().rev().for_each(|(id, target)| stack.push(id, target));
        old
    });
}

/// Guards that a future holds across an `await`, while it is not being polled.
#[derive(Default)]
pub struct Suspended(Vec<(EntryId, Target)>, u64);

impl Suspended {
    /// Takes away the entries newer than `id`.
    pub fn take_above(id: EntryId) -> Self {
        Self(change(|stack| stack.pop_above(id)).flatten().unwrap_or_default(), thread_number())
    }

    pub fn resume(self) {
        // A future that holds a guard is not `Send`; on another thread these were leaked guards.
        if !self.0.is_empty() && self.1 == thread_number() {
            change(|stack| {
                self.0.into_iter().rev().for_each(|(id, target)| stack.push(id, target))
            });
        }
    }
}

pub fn device() -> Option<Device> {
    STACK
        .try_with(|stack| stack.borrow().entries.last().map(|entry| entry.target.device))
        .ok()
        .flatten()
}

pub fn newest_stream(wanted: impl Fn(Device) -> bool) -> Option<Arc<StreamState>> {
    STACK.try_with(|stack| stack.borrow().newest_stream(wanted).cloned()).ok().flatten()
}

/// Calls `operation` with the current stream. It must not enter or leave a guard.
#[inline]
pub fn with_stream<R>(
    name: &str,
    operation: impl FnOnce(&Arc<StreamState>) -> Result<R>,
) -> Result<R> {
    fork::check()?;
    foreign::check_not_lending(name)?;
    let result = STACK.try_with(|stack| match stack.borrow().stream() {
        Some(stream) => operation(stream),
        None => Err(no_stream(name)),
    });
    result.unwrap_or_else(|_| {
        Err(Error::new(
            ErrorKind::ThreadExiting,
            format_args!("`{name}` was called while its thread is shutting down"),
        ))
    })
}

#[cold]
fn no_stream(name: &str) -> Error {
    let place = device().map_or("this thread".into(), |device| format!("{device} on this thread"));
    let message = format!(
        "`{name}` needs a current stream, and {place} has none; call it inside `stream.run(|| ..)`, \
         after `let _guard = stream.enter();`, or in a future given to `stream.bind(..)`"
    );
    Error::new(ErrorKind::NoStream, message)
}
