//! Atomics as assembly: LLVM drops the ordering of a read-modify-write on this target.

use core::arch::asm;
use core::sync::atomic::AtomicU32;

use super::memory::in_space;
use crate::sys::{AtomicBits, AtomicOp, Space};

#[inline(always)]
pub fn fence(sequential: bool) {
    // SAFETY: only orders memory.
    unsafe {
        if sequential {
            asm!("fence.sc.gpu;", options(nostack));
        } else {
            asm!("fence.acq_rel.gpu;", options(nostack));
        }
    }
}

/// Changes a word of host memory from `free` to `taken`, against this device's threads alone. LLVM's
/// own atomics are system-wide, which few hosts allow.
#[inline(always)]
pub fn claim(word: &AtomicU32, free: u32, taken: u32) -> bool {
    // SAFETY: an atomic word.
    unsafe { u32::exchange_if(word.as_ptr(), free, taken) == free }
}

#[inline(always)]
pub fn touch_atomically(_: *mut u8, _: usize) {}

macro_rules! atomic_bits {
    ($($number:ty: $reg:ident, bits $bits:literal, add $add:literal, order $order:literal;)*) => {$(
        impl AtomicBits for $number {
            #[inline(always)]
            unsafe fn update(space: Space, op: AtomicOp, at: *mut Self, value: Self) -> Self {
                let old: Self;
                macro_rules! atom {
                    ($op:literal, $type:literal) => {
                        in_space!(
                            space, at, "atom", concat!($op, $type, " {0}, [{at}], {1};"),
                            out($reg) old, in($reg) value,
                        )
                    };
                }
                // SAFETY: the trait's contract.
                unsafe {
                    match op {
                        AtomicOp::Add => atom!(".add", $add),
                        AtomicOp::Swap => atom!(".exch", $bits),
                        AtomicOp::Min => atom!(".min", $order),
                        AtomicOp::Max => atom!(".max", $order),
                        AtomicOp::And => atom!(".and", $bits),
                        AtomicOp::Or => atom!(".or", $bits),
                        AtomicOp::Xor => atom!(".xor", $bits),
                    }
                }
                old
            }

            #[inline(always)]
            unsafe fn exchange_if(at: *mut Self, current: Self, new: Self) -> Self {
                let old: Self;
                // SAFETY: the trait's contract.
                unsafe {
                    asm!(
                        concat!("atom.global.cas", $bits, " {}, [{}], {}, {};"),
                        out($reg) old, in(reg64) at, in($reg) current, in($reg) new,
                        options(nostack),
                    );
                }
                old
            }

            #[inline(always)]
            unsafe fn load(at: *mut Self, acquire: bool) -> Self {
                let value: Self;
                macro_rules! load {
                    ($semantics:literal) => {
                        asm!(
                            concat!("ld", $semantics, ".gpu.global", $bits, " {}, [{}];"),
                            out($reg) value, in(reg64) at, options(nostack),
                        )
                    };
                }
                // SAFETY: the trait's contract.
                unsafe { if acquire { load!(".acquire") } else { load!(".relaxed") } };
                value
            }

            #[inline(always)]
            unsafe fn store(at: *mut Self, value: Self, release: bool) {
                macro_rules! store {
                    ($semantics:literal) => {
                        asm!(
                            concat!("st", $semantics, ".gpu.global", $bits, " [{}], {};"),
                            in(reg64) at, in($reg) value, options(nostack),
                        )
                    };
                }
                // SAFETY: the trait's contract.
                unsafe { if release { store!(".release") } else { store!(".relaxed") } };
            }
        }
    )*};
}
atomic_bits! {
    u32: reg32, bits ".b32", add ".u32", order ".u32";
    i32: reg32, bits ".b32", add ".u32", order ".s32";
    f32: reg32, bits ".b32", add ".f32", order ".f32";
    u64: reg64, bits ".b64", add ".u64", order ".u64";
    i64: reg64, bits ".b64", add ".u64", order ".s64";
    f64: reg64, bits ".b64", add ".f64", order ".f64";
}
