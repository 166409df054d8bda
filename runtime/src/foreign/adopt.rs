//! Makes another library's stream the current one, for a scope on one thread.
//!
//! # Note: nothing asks an adopted stream later
//! Its handle may be destroyed after the scope, and the per-thread default stream's means another
//! stream on each thread. So an operation on our own buffers is followed by an event at once, and
//! whoever has to wait for it later finds that event.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::backend::RawStream;
use crate::memory::{Allocation, Block, Held, Place};
use crate::order::{FaultSlot, Operation, Queue, StreamState};
use crate::scope::current::{self, Target};
use crate::{Device, Error, ErrorKind, Plain, Priority, Result, View, ViewMut, fork};

/// How many streams a thread remembers having adopted. PyTorch has 32 for each priority.
const REMEMBERED: usize = 80;

/// What a kernel's panic does on an adopted stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnPanic {
    /// Ends the CUDA context, as a device assert does, so that the framework cannot read garbage.
    /// The next call of onstream says where it happened.
    #[default]
    Trap,
    /// Leaves the context alive. The framework may read unfinished output, so call
    /// [`Adopted::check`] before trusting it, and [`Stream::recover`](crate::Stream::recover) after.
    Survive,
}

/// A stream of another library, to be adopted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Foreign {
    device: Device,
    /// `None` for the CPU device, where the other library's work is the calling thread itself.
    handle: Option<RawStream>,
    on_panic: OnPanic,
}

/// What a stream has in addition when it is adopted.
pub struct Adoption {
    foreign: Foreign,
    /// The back end's number for the stream, in case its handle is used again for another.
    identity: Option<u64>,
    /// The thread whose scope is open, or zero.
    thread: AtomicU64,
    capturing: AtomicBool,
    borrowed: Arc<Allocation>,
}

thread_local! {
    static ADOPTED: RefCell<Vec<Arc<StreamState>>> = const { RefCell::new(Vec::new()) };
}

impl Foreign {
    /// A `CUstream` or `cudaStream_t` of `device`'s primary context. This is the one way to ask for
    /// a default stream: pass null, or the per-thread handle.
    pub fn cuda(device: Device, stream: *mut c_void) -> Self {
        Self { device, handle: Some(RawStream(stream as usize)), on_panic: OnPanic::Trap }
    }

    /// The calling thread, as the stream of a library that computes on the host. Work on the CPU
    /// `device` is done, and its faults reported, when the scope ends.
    pub fn host(device: Device) -> Self {
        Self { device, handle: None, on_panic: OnPanic::Survive }
    }

    /// Chooses what a kernel's panic does.
    pub fn on_panic(self, on_panic: OnPanic) -> Self {
        Self { on_panic: if self.handle.is_some() { on_panic } else { self.on_panic }, ..self }
    }

    /// Calls `work` with this stream current. It does not move the other library's own operations.
    ///
    /// # Safety
    /// The handle must be a stream of the device that lives until this returns, and no capture of
    /// it may begin or end meanwhile.
    #[inline]
    pub unsafe fn adopt<R, E: From<Error>>(
        self,
        work: impl FnOnce(&Adopted) -> Result<R, E>,
    ) -> Result<R, E> {
        let scope = Adopted::open(self)?;
        let result = work(&scope);
        scope.close()?;
        result
    }

    fn state(self, identity: Option<u64>) -> Result<Arc<StreamState>> {
        let is_this = |state: &&Arc<StreamState>| {
            state.adoption.as_ref().is_some_and(|it| it.foreign == self && it.identity == identity)
        };
        let known = ADOPTED.try_with(|states| states.borrow().iter().rev().find(is_this).cloned());
        if let Ok(Some(state)) = known {
            return Ok(state);
        }
        let device = self.device;
        let queue = match self.handle {
            Some(handle) => Queue::new(device, handle, false),
            None => Queue::new(device, device.driver().create_stream(Priority::Normal)?, true),
        };
        let slot = if self.on_panic == OnPanic::Trap {
            FaultSlot::trapping(device)
        } else {
            FaultSlot::new(device)
        }?;
        let state = Arc::new_cyclic(|state| {
            let adoption = Adoption {
                foreign: self,
                identity,
                thread: AtomicU64::new(0),
                capturing: AtomicBool::new(false),
                borrowed: Allocation::new(device, Place::Borrowed(state.clone()), 0, 0),
            };
            StreamState::new(queue, slot, Some(adoption))
        });
        // A thread that is shutting down just does not remember it.
        let _ = ADOPTED.try_with(|states| {
            let mut states = states.borrow_mut();
            if states.len() == REMEMBERED {
                states.remove(0);
            }
            states.push(state.clone());
        });
        Ok(state)
    }
}

impl Adoption {
    #[inline]
    pub fn is_capturing(&self) -> bool {
        self.capturing.load(Relaxed)
    }

    /// Refuses what this stream cannot do now, and adapts the rest.
    #[inline]
    pub fn admit(&self, operation: &mut Operation<'_, '_>) -> Result<()> {
        let name = operation.name;
        if self.thread.load(Relaxed) != current::thread_number() {
            return Err(Error::invalid(format_args!(
                "`{name}` used an adopted stream outside its scope or its thread"
            )));
        }
        let mut ours = operation.accesses.iter().filter(|it| it.is_tracked());
        if !self.is_capturing() {
            operation.marked |= ours.next().is_some();
            return Ok(());
        }
        if !operation.capturable {
            let message = format!(
                "`{name}` cannot be captured, and the adopted stream is being captured in a graph"
            );
            return Err(Error::new(ErrorKind::Capture, message));
        }
        operation.marked = false;
        // We never learn when their graph is gone, so what it uses is never reused.
        ours.for_each(|access| std::mem::forget(access.allocation.this.upgrade()));
        Ok(())
    }
}

/// The scope in which a [`Foreign`] stream is current, and its library's memory can be borrowed.
pub struct Adopted {
    state: Arc<StreamState>,
    entry: Option<current::EntryId>,
    /// Who had the stream before: this thread, if scopes are nested, or nobody.
    outer: u64,
    not_send: std::marker::PhantomData<*const ()>,
}

impl Adopted {
    #[inline]
    fn open(foreign: Foreign) -> Result<Self> {
        fork::check()?;
        let device = foreign.device;
        if foreign.handle.is_some() != device.is_gpu() {
            let message = format!(
                "{device} cannot adopt that stream; use `Foreign::cuda` for a GPU and `Foreign::host` for the CPU"
            );
            return Err(Error::new(ErrorKind::WrongDevice, message));
        }
        device.state().fault_slots.check_trap()?;
        let identity =
            foreign.handle.map_or(Ok(Some(0)), |handle| device.driver().identify(handle))?;
        let state = foreign.state(identity)?;
        let entry = current::enter(Target { device, stream: Some(state.clone()) });
        let mut scope = Self { state, entry, outer: 0, not_send: std::marker::PhantomData };
        let adoption = scope.adoption();
        let outer = adoption.thread.load(Relaxed);
        adoption.thread.store(current::thread_number(), Relaxed);
        adoption.capturing.store(identity.is_none(), Relaxed);
        scope.outer = outer;
        Ok(scope)
    }

    #[inline]
    fn close(self) -> Result<()> {
        match self.adoption().foreign.handle {
            Some(_) => Ok(()),
            None => crate::Stream::<crate::backend::Any>::wrap(self.state.clone())
                .recover()?
                .map_or(Ok(()), Err),
        }
    }

    #[inline]
    fn adoption(&self) -> &Adoption {
        self.state.adoption.as_ref().expect("made by `Foreign::state`")
    }

    /// Whether the library is capturing the stream in a graph. Our buffers that such a graph uses
    /// are never reused, so pass workspace from the library's own allocator.
    pub fn is_capturing(&self) -> bool {
        self.adoption().is_capturing()
    }

    /// The panic of a kernel that has run on this stream so far, without waiting for any.
    pub fn check(&self) -> Result<()> {
        self.state.position().check()
    }

    /// `len` elements of the library's memory, for reading.
    ///
    /// They may be used on our other streams too. Each such operation waits for this stream's work
    /// so far, and this stream's later work waits for it; so the library sees the result, and can
    /// free the memory in this stream's order as usual.
    ///
    /// # Safety
    /// They must be memory of this device, which stays valid for all the work that is queued on this
    /// stream up to the end of the scope, and which nothing uses out of this stream's order.
    #[inline]
    pub unsafe fn borrow<T: Plain>(&self, first: *const T, len: usize) -> Result<View<'_, T>> {
        self.held(first, len).map(View::new)
    }

    /// As [`borrow`](Self::borrow), for writing too. Borrows may overlap: an operation that would
    /// write what it also reads or writes through another is an error.
    ///
    /// # Safety
    /// As for `borrow`.
    #[inline]
    pub unsafe fn borrow_mut<T: Plain>(&self, first: *mut T, len: usize) -> Result<ViewMut<'_, T>> {
        self.held(first, len).map(ViewMut::new)
    }

    #[inline]
    fn held<T: Plain>(&self, first: *const T, len: usize) -> Result<Held<T>> {
        // Libraries give null for an empty tensor, and a kernel's slice must not be.
        let first = if len == 0 { std::ptr::without_provenance(256) } else { first };
        if first.is_null()
            || !first.is_aligned()
            || first.addr().checked_add(Block::bytes_of::<T>(len)?).is_none()
        {
            let name = std::any::type_name::<T>();
            return Err(Error::invalid(format_args!("{first:p} is no address of {len} `{name}`s")));
        }
        // SAFETY: aligned; this allocation stands for all borrowed memory, and outlives the scope.
        Ok(unsafe { Held::new(&self.adoption().borrowed, first as usize, len) })
    }
}

impl Drop for Adopted {
    #[inline]
    fn drop(&mut self) {
        if self.adoption().foreign.handle.is_none() && !fork::happened() {
            // Also when unwinding, the host's memory must not be in use once its borrow ends.
            let _ = self.state.queue.synchronize(self.state.queue.submitted());
        }
        self.entry.into_iter().for_each(|entry| current::replace(entry, None));
        self.adoption().thread.store(self.outer, Relaxed);
    }
}
