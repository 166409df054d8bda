//! Atomics on the CPU, where blocks run on several OS threads.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::executor;
use crate::Plain;
use crate::sys::{AtomicBits, AtomicOp, Space};

#[inline]
pub fn fence(_sequential: bool) {
    core::sync::atomic::fence(SeqCst);
}

#[inline]
pub fn claim(word: &AtomicU32, free: u32, taken: u32) -> bool {
    word.compare_exchange(free, taken, Relaxed, Relaxed).is_ok()
}

/// Writes in atomic pieces, so that two threads that write one element do not race on the host.
#[inline]
pub unsafe fn write_racing<T: Plain>(to: *mut T, value: T) {
    macro_rules! in_pieces {
        ($atomic:ty, $bits:ty) => {
            for piece in 0..size_of::<T>() / size_of::<$bits>() {
                // SAFETY: `T`'s alignment is a multiple of the piece's size and it has no padding.
                // Every write to this element uses the same pieces.
                unsafe {
                    let bits = (&raw const value).cast::<$bits>().add(piece).read();
                    <$atomic>::from_ptr(to.cast::<$bits>().add(piece)).store(bits, Relaxed);
                }
            }
        };
    }
    match align_of::<T>() {
        1 => in_pieces!(AtomicU8, u8),
        2 => in_pieces!(AtomicU16, u16),
        4 => in_pieces!(AtomicU32, u32),
        _ => in_pieces!(AtomicU64, u64),
    }
}

macro_rules! atomic_bits {
    ($($number:ty as $bits:ty, $atomic:ty: |$a:ident, $b:ident| $add:expr;)*) => {$(
        const _: () = {
            fn bits(number: $number) -> $bits {
                <$bits>::from_ne_bytes(number.to_ne_bytes())
            }

            fn number(bits: $bits) -> $number {
                <$number>::from_ne_bytes(bits.to_ne_bytes())
            }

            /// Gives way before an access that could be the test of a spin loop.
            unsafe fn cell<'a>(at: *mut $number, may_spin: bool) -> &'a $atomic {
                if may_spin {
                    executor().give_way();
                }
                // SAFETY: the trait's contract.
                unsafe { <$atomic>::from_ptr(at.cast()) }
            }

            impl AtomicBits for $number {
                unsafe fn update(_: Space, op: AtomicOp, at: *mut Self, $b: Self) -> Self {
                    let apply = |old| {
                        let $a = number(old);
                        match op {
                            AtomicOp::Add => bits($add),
                            AtomicOp::Swap => bits($b),
                            AtomicOp::Min => bits($a.min($b)),
                            AtomicOp::Max => bits($a.max($b)),
                            AtomicOp::And => old & bits($b),
                            AtomicOp::Or => old | bits($b),
                            AtomicOp::Xor => old ^ bits($b),
                        }
                    };
                    // SAFETY: the trait's contract.
                    let cell = unsafe { cell(at, op != AtomicOp::Add || bits($b) == 0) };
                    let mut old = cell.load(Relaxed);
                    while let Err(seen) = cell.compare_exchange_weak(old, apply(old), Relaxed, Relaxed) {
                        old = seen;
                    }
                    number(old)
                }

                unsafe fn exchange_if(at: *mut Self, current: Self, new: Self) -> Self {
                    // SAFETY: the trait's contract.
                    let cell = unsafe { cell(at, true) };
                    let (Ok(old) | Err(old)) =
                        cell.compare_exchange(bits(current), bits(new), Relaxed, Relaxed);
                    number(old)
                }

                unsafe fn load(at: *mut Self, _acquire: bool) -> Self {
                    // SAFETY: the trait's contract.
                    number(unsafe { cell(at, true) }.load(Acquire))
                }

                unsafe fn store(at: *mut Self, value: Self, _release: bool) {
                    // SAFETY: the trait's contract.
                    unsafe { cell(at, false) }.store(bits(value), Release);
                }
            }
        };
    )*};
}
atomic_bits! {
    u32 as u32, AtomicU32: |a, b| a.wrapping_add(b);
    i32 as u32, AtomicU32: |a, b| a.wrapping_add(b);
    f32 as u32, AtomicU32: |a, b| a + b;
    u64 as u64, AtomicU64: |a, b| a.wrapping_add(b);
    i64 as u64, AtomicU64: |a, b| a.wrapping_add(b);
    f64 as u64, AtomicU64: |a, b| a + b;
}
