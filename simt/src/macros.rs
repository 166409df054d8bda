//! Unrolling, printing and inline PTX.

/// A loop that is always unrolled, so that arrays indexed by it stay in registers:
/// `unroll!(for i in 0..N { .. })`, for a constant `N` of at most 64.
///
/// The body is a closure's: `return` skips to the next turn, and there is no `break`. A plain loop
/// of up to 64 constant turns is unrolled too, unless its body is very large.
#[macro_export]
macro_rules! unroll {
    (for $index:pat in 0..$count:tt $body:block) => {
        $crate::__private::unrolled::<$count>(
            #[inline(always)]
            |$index: usize| $body,
        )
    };
}

#[doc(hidden)]
#[inline(always)]
pub fn unrolled<const N: usize>(mut turn: impl FnMut(usize)) {
    const { assert!(N <= 64, "`unroll!` takes at most 64 turns") };
    macro_rules! turns {
        ($($index:literal)*) => {$( if const { $index < N } { turn($index); } )*};
    }
    if cfg!(target_arch = "nvptx64") {
        turns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);
        turns!(32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59);
        turns!(60 61 62 63);
    } else {
        (0..N).for_each(turn);
    }
}

/// Prints a line to the host's standard output, with `println!`'s syntax. On a GPU the line is cut
/// at 255 bytes, and shows once the host has waited for the kernel. It is for debugging: such a
/// kernel takes seconds to load, and raises the stack of every thread on the device to 6 KiB.
#[macro_export]
macro_rules! kernel_println {
    ($($format:tt)+) => {
        $crate::__private::print(::core::format_args!($($format)+))
    };
}

/// Inline PTX, with what the CPU device does in its place. It needs an `unsafe` block.
///
/// `ptx!(gpu: (/* asm! arguments */), cpu: { /* Rust */ })`, where registers are `reg16`, `reg32`
/// and `reg64`. Do not synchronise in it: the compiler may copy it into divergent branches.
#[cfg(not(target_arch = "nvptx64"))]
#[macro_export]
macro_rules! ptx {
    (gpu: ($($asm:tt)*), cpu: $cpu:block $(,)?) => {{
        // Asks for the `unsafe` block that the other form needs.
        ::core::hint::assert_unchecked(true);
        $cpu
    }};
}

/// Inline PTX; see the host's form.
#[cfg(target_arch = "nvptx64")]
#[macro_export]
macro_rules! ptx {
    (gpu: ($($asm:tt)*), cpu: $cpu:block $(,)?) => {
        ::core::arch::asm!($($asm)*)
    };
}
