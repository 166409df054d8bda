//! What Rust code needs around it on a GPU: a panic handler, printing and byte comparison.

use core::arch::asm;
use core::ffi::c_int;
use core::fmt::{self, Write};
use core::panic::{Location, PanicInfo};

use super::memory::tagged;
use super::{await_previous_kernel, block_index, leave_cluster, thread_index};
use crate::fault::{FaultRecord, Site, Ticket};
use crate::sys::{AtomicBits, AtomicOp, Space};

// Offsets in `onstream_control`, a shared array that the builder declares. A function cannot read
// its kernel's parameters, so the builder copies the launch's ticket there before each call.
const TICKET: usize = 0;
pub(super) const THREADS_LEFT: usize = 16;
pub(super) const BLOCKS_LEFT: usize = 20;
pub(super) const MAILBOX: usize = 24;

#[inline(always)]
pub(super) fn control(offset: usize) -> *mut u8 {
    let base: u32;
    // SAFETY: reads an address.
    unsafe {
        asm!("mov.u32 {}, onstream_control;", out(reg32) base, options(pure, nomem, nostack))
    };
    tagged(base).wrapping_add(offset)
}

/// The builder defines `onstream_name` in each module: a length byte, then the text.
#[inline(always)]
fn kernel_name() -> &'static [u8] {
    let name: *const u8;
    // SAFETY: as said above.
    unsafe {
        asm!("cvta.global.u64 {}, onstream_name;", out(reg64) name, options(pure, nomem, nostack));
        core::slice::from_raw_parts(name.add(1), name.read().into())
    }
}

/// Reports a fault and ends this thread, which leaves the context usable.
#[inline(never)]
fn fail(at: &Location<'_>, message: &str, out_of_bounds: bool, index: usize, len: usize) -> ! {
    // SAFETY: the builder stored the ticket, whose record outlives the launch.
    let (record, sequence) = unsafe {
        let read = |at| u64::update(Space::Shared, AtomicOp::Or, control(at).cast(), 0);
        let (record, sequence) = (read(TICKET), read(TICKET + 8));
        (&*core::ptr::with_exposed_provenance::<FaultRecord>(record as usize), sequence)
    };
    // Hidden from the optimiser, which would otherwise change `panic_bounds_check`'s parameters.
    let mut at = core::ptr::from_ref(at);
    // SAFETY: leaves the pointer as it is.
    let at = unsafe {
        asm!("// {}", inout(reg64) at, options(nostack));
        &*at
    };
    record.report(Site {
        sequence,
        kernel: kernel_name(),
        file: at.file().as_bytes(),
        line: at.line(),
        block: block_index(),
        thread: thread_index(),
        message: message.as_bytes(),
        bounds: out_of_bounds.then_some([index as u64, len as u64]),
    });
    if sequence & Ticket::TRAP != 0 {
        // A trap ends every thread, so the one that claimed the record must finish first.
        while !record.is_written() {}
        // SAFETY: ends the kernel.
        unsafe { asm!("trap;", options(noreturn)) }
    }
    let cluster_use: u32;
    // SAFETY: only reads a number, which the builder puts in place of this name.
    unsafe {
        asm!("mov.u32 {}, onstream_cluster_use;", out(reg32) cluster_use, options(nomem, nostack))
    };
    // As in `Scope::leave`.
    await_previous_kernel();
    leave_cluster(cluster_use);
    // SAFETY: ends the thread; barriers and shuffles do not wait for threads that have exited.
    unsafe { asm!("exit;", options(noreturn)) }
}

/// Only a constant message is kept: formatting one would put `core::fmt` in every module.
#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    let message = info.message().as_str().unwrap_or_default();
    fail(info.location().unwrap_or(Location::caller()), message, false, 0, 0)
}

/// The builder calls this in place of `core`'s `panic_bounds_check`, whose message is formatted.
#[unsafe(no_mangle)]
extern "C" fn onstream_out_of_bounds(index: usize, len: usize, at: &Location<'_>) -> ! {
    fail(at, "", true, index, len)
}

/// One more caller of `panic_bounds_check`, so that no argument of it is the same for all.
#[unsafe(no_mangle)]
extern "C" fn onstream_keep_bounds_check(index: usize, slice: &&[u8]) -> u8 {
    slice[index]
}

/// LLVM calls this to compare slices, and link-time optimisation leaves `compiler_builtins` out.
#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, len: usize) -> c_int {
    for index in 0..len {
        // SAFETY: both have `len` bytes. Volatile keeps the loop from becoming a call of `memcmp`.
        let (a, b) = unsafe { (left.add(index).read_volatile(), right.add(index).read_volatile()) };
        if a != b {
            return c_int::from(a) - c_int::from(b);
        }
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bcmp(left: *const u8, right: *const u8, len: usize) -> c_int {
    // SAFETY: the same contract.
    unsafe { memcmp(left, right, len) }
}

/// A C string that is cut when it is full.
struct Line {
    bytes: [u8; 256],
    len: usize,
}

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for (to, from) in self.bytes[..255].iter_mut().skip(self.len).zip(text.bytes()) {
            *to = from;
            self.len += 1;
        }
        Ok(())
    }
}

pub fn print(text: fmt::Arguments<'_>) {
    unsafe extern "C" {
        fn vprintf(format: *const u8, arguments: *const *const u8) -> c_int;
    }
    let mut line = Line { bytes: [0; 256], len: 0 };
    // Only a `Display` impl can fail; what it wrote until then is still printed.
    let _ = line.write_fmt(text);
    // SAFETY: the format takes one C string, and the line's last byte is always zero.
    unsafe { vprintf(c"%s\n".as_ptr().cast(), &line.bytes.as_ptr()) };
}
