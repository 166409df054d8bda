//! The CPU's form of the primitives. The runtime's executor runs each thread as a coroutine, and
//! is asked for whatever involves another thread.

mod atomic;
pub mod math;

use core::cell::Cell;
use core::panic::Location;

pub use atomic::{claim, fence, write_racing};

use super::{Packet, Route, Space};
use crate::Plain;
use crate::parameter::Rules;

/// A point where threads wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meeting {
    /// A shuffle or a vote, which orders no memory.
    Exchange,
    Warp,
    Block,
    Cluster,
}

/// A kind of access to shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Read,
    Write,
    Atomic,
}

/// What the runtime does for the running thread.
pub trait Executor {
    /// Waits for the other threads of the warp, block or cluster.
    fn meet(&self, meeting: Meeting, at: &'static Location<'static>);
    /// Offers `word` to the warp and waits for it. The result holds each lane's word, and is valid
    /// until this thread's next call.
    fn exchange(&self, lane: usize, word: u64, at: &'static Location<'static>) -> *const [u64; 32];
    /// Lets other threads run, since this one may be spinning.
    fn give_way(&self);
    /// Reports an access to the checker; called only when it is on.
    fn touch(&self, touch: Touch, address: *mut u8, bytes: usize, at: &'static Location<'static>);
    /// Keeps `data` back until [`Executor::land_copies`], so that a missing wait shows.
    fn delay_copy(&self, to: *mut u8, data: &[u8], at: &'static Location<'static>);
    fn land_copies(&self);
}

/// The running thread of a kernel.
#[derive(Clone, Copy)]
pub struct Lane {
    pub thread: [u32; 3],
    pub block: [u32; 3],
    pub block_dim: [u32; 3],
    pub grid_dim: [u32; 3],
    pub cluster_rank: u32,
    pub cluster_size: u32,
    /// This block's shared memory. That of the cluster's next block is `shared_stride` further.
    pub shared: *mut u8,
    pub shared_stride: usize,
    pub checking: bool,
    pub executor: *const dyn Executor,
}

std::thread_local! {
    static RUNNING: Cell<*const Lane> = const { Cell::new(core::ptr::null()) };
}

impl Lane {
    /// Makes `lane`, or nothing if it is null, the running thread of this OS thread.
    ///
    /// # Safety
    /// The lane, its executor and its shared memory must stay valid while it is set.
    #[inline]
    pub unsafe fn set_running(lane: *const Lane) {
        RUNNING.set(lane);
    }

    /// Whether this OS thread is inside a kernel.
    pub fn is_running() -> bool {
        !RUNNING.get().is_null()
    }
}

#[inline]
fn lane<'a>() -> &'a Lane {
    // SAFETY: the promise of `set_running`; callers do not keep the reference.
    unsafe { RUNNING.get().as_ref() }.expect("this function can only be called inside a kernel")
}

#[inline]
fn executor<'a>() -> &'a dyn Executor {
    // SAFETY: the promise of `set_running`.
    unsafe { &*lane().executor }
}

macro_rules! registers {
    ($($name:ident -> $type:ty = $field:ident;)*) => {$(
        #[inline]
        pub fn $name() -> $type {
            lane().$field
        }
    )*};
}
registers! {
    thread_index -> [u32; 3] = thread;
    block_index -> [u32; 3] = block;
    block_dim -> [u32; 3] = block_dim;
    grid_dim -> [u32; 3] = grid_dim;
    cluster_rank -> u32 = cluster_rank;
    cluster_size -> u32 = cluster_size;
    shared_base -> *mut u8 = shared;
}

#[inline]
pub unsafe fn assume_launch(_: Rules) {}

/// The executor keeps a cluster's shared memory until all its blocks are done.
#[inline]
pub fn enter_cluster(_cluster_use: u32) {}

#[inline]
pub fn leave_cluster(_cluster_use: u32) {}

#[inline]
pub fn keep_rolled() {}

#[inline]
pub fn warp_max(_value: f32) -> Option<f32> {
    None
}

#[inline]
pub fn release_next_kernel() {}

#[inline]
pub fn await_previous_kernel() {}

#[inline]
pub fn opaque(number: u32) -> u32 {
    number
}

#[inline]
pub fn anchored<T>(_anchor: *mut u8, address: *mut T) -> *mut T {
    address
}

/// The source of a copy is read at once, so it may be anywhere.
#[inline]
pub fn is_global(_: *const u8) -> bool {
    true
}

#[track_caller]
pub fn warp_sync() {
    executor().meet(Meeting::Warp, Location::caller());
}

#[track_caller]
pub fn block_sync() {
    executor().meet(Meeting::Block, Location::caller());
}

#[track_caller]
pub fn cluster_sync() {
    executor().meet(Meeting::Cluster, Location::caller());
}

#[inline]
pub unsafe fn open_mail() {}

#[inline]
pub unsafe fn announce_mail(_rank: u32, _bytes: u32) {}

#[inline]
pub unsafe fn send_mail(rank: u32, to: *mut u8, bytes: usize, packet: Packet) {
    // SAFETY: the caller gives an aligned place, which every block of the cluster has.
    unsafe { store_if(true, Space::Cluster, in_peer(to, rank), bytes, packet) }
}

pub use cluster_sync as await_mail;

#[track_caller]
#[inline]
pub fn shuffle<T: Plain>(mut value: T, route: Route, operand: u32) -> T {
    let own = crate::warp::lane() as u32;
    let from = match route {
        Route::From => Some(operand),
        Route::Xor => Some(own ^ operand),
        Route::Up => own.checked_sub(operand),
        Route::Down => Some(own + operand),
    };
    let from = from.filter(|&from| from < 32).unwrap_or(own) as usize;
    // SAFETY: a `T` is any initialised bytes.
    let bytes = unsafe { core::slice::from_raw_parts_mut((&raw mut value).cast(), size_of::<T>()) };
    for piece in bytes.chunks_mut(8) {
        let mut word = [0; 8];
        word[..piece.len()].copy_from_slice(piece);
        let words = executor().exchange(own as usize, u64::from_ne_bytes(word), Location::caller());
        // SAFETY: read before this thread's next call.
        piece.copy_from_slice(&unsafe { (*words)[from] }.to_ne_bytes()[..piece.len()]);
    }
    value
}

#[track_caller]
pub fn ballot(vote: bool) -> u32 {
    // SAFETY: read before this thread's next call.
    let votes =
        unsafe { *executor().exchange(crate::warp::lane(), vote.into(), Location::caller()) };
    (0..crate::warp::lanes()).fold(0, |mask, lane| mask | ((votes[lane] & 1) as u32) << lane)
}

#[inline]
pub fn in_peer(address: *mut u8, rank: u32) -> *mut u8 {
    let blocks = rank as isize - lane().cluster_rank as isize;
    address.wrapping_offset(blocks * lane().shared_stride as isize)
}

#[inline]
#[track_caller]
fn touch(space: Space, touch: Touch, address: *const u8, bytes: usize) {
    if space != Space::Global && lane().checking {
        executor().touch(touch, address.cast_mut(), bytes, Location::caller());
    }
}

#[inline]
#[track_caller]
pub fn touch_atomically(address: *mut u8, bytes: usize) {
    touch(Space::Shared, Touch::Atomic, address, bytes);
}

// A cluster runs on one OS thread, so accesses to shared memory never race on the host.

#[inline]
#[track_caller]
pub unsafe fn read<T: Plain>(space: Space, from: *const u8) -> T {
    touch(space, Touch::Read, from, size_of::<T>());
    // SAFETY: the caller gives the address of a `T`.
    unsafe { from.cast::<T>().read() }
}

#[inline]
#[track_caller]
pub unsafe fn write<T: Plain>(space: Space, to: *mut u8, value: T) {
    touch(space, Touch::Write, to, size_of::<T>());
    // SAFETY: the caller gives the address of a `T`.
    unsafe { to.cast::<T>().write(value) }
}

#[inline]
#[track_caller]
pub unsafe fn load_if(wanted: bool, space: Space, from: *const u8, bytes: usize) -> Packet {
    let mut packet = Packet::ZERO;
    if wanted {
        debug_assert!(bytes <= 16 && from.addr().is_multiple_of(bytes), "a misaligned load");
        touch(space, Touch::Read, from, bytes);
        // SAFETY: the caller gives the address of `bytes` bytes, at most a packet's.
        unsafe { from.copy_to_nonoverlapping((&raw mut packet).cast(), bytes) };
    }
    packet
}

#[inline]
#[track_caller]
pub unsafe fn store_if(wanted: bool, space: Space, to: *mut u8, bytes: usize, packet: Packet) {
    if !wanted {
        return;
    }
    debug_assert!(bytes <= 16 && to.addr().is_multiple_of(bytes), "a misaligned store");
    touch(space, Touch::Write, to, bytes);
    // SAFETY: the caller gives the address of `bytes` bytes, at most a packet's.
    unsafe { to.copy_from_nonoverlapping((&raw const packet).cast(), bytes) };
}

#[inline]
#[track_caller]
pub unsafe fn copy_async(to: *mut u8, from: *const u8, bytes: usize) {
    debug_assert!((to.addr() | from.addr()).is_multiple_of(bytes), "a misaligned copy");
    // SAFETY: the caller gives `bytes` bytes of global memory and as many of shared memory.
    unsafe {
        if lane().checking {
            let data = core::slice::from_raw_parts(from, bytes);
            executor().delay_copy(to, data, Location::caller());
        } else {
            to.copy_from_nonoverlapping(from, bytes);
        }
    }
}

#[inline]
pub fn wait_for_copies() {
    if lane().checking {
        executor().land_copies();
    }
}

#[inline]
pub fn end_copy_group() {}

/// Waiting for more than was asked is always right.
#[inline]
pub fn wait_for_copy_groups(_pending: u32) {
    wait_for_copies();
}

pub fn print(line: core::fmt::Arguments<'_>) {
    // Formatted first: a `Display` impl could reach a barrier while standard output is locked.
    let line = std::fmt::format(line);
    std::println!("{line}");
}
