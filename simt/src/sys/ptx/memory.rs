//! Loads and stores that name their address space.
//!
//! They are assembly so that the optimiser takes a value that raced as just some value. A shared
//! address is its 32-bit offset with bit 32 set, which keeps references to it from being null.

use core::arch::asm;

use crate::Plain;
use crate::parameter::Anchors;
use crate::sys::{Packet, Space};

const SHARED_TAG: usize = 1 << 32;

#[inline(always)]
pub(super) fn tagged(offset: u32) -> *mut u8 {
    core::ptr::with_exposed_provenance_mut(SHARED_TAG + offset as usize)
}

#[inline(always)]
pub fn shared_base() -> *mut u8 {
    let offset: u32;
    // SAFETY: reads the address of an array that the builder declares in each module.
    unsafe {
        asm!("mov.u32 {}, onstream_shared;", out(reg32) offset, options(pure, nomem, nostack))
    };
    tagged(offset)
}

#[inline(always)]
pub fn anchored<T>(anchor: *mut u8, address: *mut T) -> *mut T {
    let pointer = anchor.wrapping_add(address.addr().wrapping_sub(Anchors::ADDRESS));
    // SAFETY: the runtime passes no null address.
    unsafe { core::hint::assert_unchecked(!pointer.is_null()) };
    pointer.cast()
}

#[inline(always)]
pub fn is_global(pointer: *const u8) -> bool {
    unsafe extern "unadjusted" {
        #[link_name = "llvm.nvvm.isspacep.global"]
        safe fn in_global_space(pointer: *const u8) -> bool;
    }
    in_global_space(pointer)
}

/// Emits `$before.space$after` with the operands, and `{at}` as the address.
macro_rules! in_space {
    ($space:expr, $at:expr, $before:literal, $after:expr, $($operands:tt)*) => {
        match $space {
            Space::Global => asm!(
                concat!($before, ".global", $after),
                $($operands)* at = in(reg64) $at, options(nostack),
            ),
            Space::Shared => asm!(
                concat!($before, ".shared", $after),
                $($operands)* at = in(reg32) $at.addr() as u32, options(nomem, nostack),
            ),
            Space::Cluster => asm!(
                per_chip!(
                    "cluster",
                    concat!($before, ".shared::cluster", $after),
                    concat!($before, ".shared", $after)
                ),
                $($operands)* at = in(reg32) $at.addr() as u32, options(nomem, nostack),
            ),
        }
    };
}
pub(super) use in_space;

/// Loads `bytes` bytes if they are wanted, and gives zeros if not. The condition is a predicate, so
/// that a run of loads is issued together.
#[inline(always)]
pub unsafe fn load_if(wanted: bool, space: Space, from: *const u8, bytes: usize) -> Packet {
    let [mut a, mut b, mut c, mut d] = [0_u32; 4];
    macro_rules! load {
        ($form:literal $(, $word:ident)*) => {
            in_space!(
                space, from, "{{ .reg .pred p; setp.ne.u32 p, {wanted}, 0; @p ld",
                concat!($form, ", [{at}]; }}"),
                $(inout(reg32) $word,)* wanted = in(reg32) u32::from(wanted),
            )
        };
    }
    // SAFETY: if they are wanted, the caller gives the aligned address of `bytes` bytes.
    unsafe {
        match bytes {
            1 => load!(".u8 {0}", a),
            2 => load!(".u16 {0}", a),
            4 => load!(".b32 {0}", a),
            8 => load!(".v2.b32 {{{0}, {1}}}", a, b),
            _ => load!(".v4.b32 {{{0}, {1}, {2}, {3}}}", a, b, c, d),
        }
    }
    Packet([a, b, c, d])
}

#[inline(always)]
pub unsafe fn store_if(
    wanted: bool,
    space: Space,
    to: *mut u8,
    bytes: usize,
    Packet([a, b, c, d]): Packet,
) {
    macro_rules! store {
        ($form:literal $(, $word:ident)*) => {
            in_space!(
                space, to, "{{ .reg .pred p; setp.ne.u32 p, {wanted}, 0; @p st", concat!($form, " }}"),
                $(in(reg32) $word,)* wanted = in(reg32) u32::from(wanted),
            )
        };
    }
    // SAFETY: as in `load_if`.
    unsafe {
        match bytes {
            1 => store!(".u8 [{at}], {0};", a),
            2 => in_space!(
                space, to, "{{ .reg .pred p; setp.ne.u32 p, {wanted}, 0; @p st", ".b16 [{at}], {0}; }}",
                in(reg16) a as u16, wanted = in(reg32) u32::from(wanted),
            ),
            4 => store!(".b32 [{at}], {0};", a),
            8 => store!(".v2.b32 [{at}], {{{0}, {1}}};", a, b),
            _ => store!(".v4.b32 [{at}], {{{0}, {1}, {2}, {3}}};", a, b, c, d),
        }
    }
}

#[inline(always)]
pub unsafe fn read<T: Plain>(space: Space, from: *const u8) -> T {
    let (mut value, step) = (T::zeroed(), align_of::<T>().min(16));
    for offset in (0..size_of::<T>() / step).map(|piece| piece * step) {
        // SAFETY: the caller gives the address of a `T`, which is valid for any bits.
        unsafe {
            let packet = load_if(true, space, from.wrapping_add(offset), step);
            let piece = (&raw mut value).cast::<u8>().add(offset);
            piece.copy_from_nonoverlapping((&raw const packet).cast(), step);
        }
    }
    value
}

#[inline(always)]
pub unsafe fn write<T: Plain>(space: Space, to: *mut u8, value: T) {
    let step = align_of::<T>().min(16);
    for offset in (0..size_of::<T>() / step).map(|piece| piece * step) {
        let mut packet = Packet::ZERO;
        // SAFETY: the caller gives the address of a `T`, which has no padding.
        unsafe {
            let piece = (&raw const value).cast::<u8>().add(offset);
            piece.copy_to_nonoverlapping((&raw mut packet).cast(), step);
            store_if(true, space, to.wrapping_add(offset), step, packet);
        }
    }
}

#[inline(always)]
pub unsafe fn write_racing<T: Plain>(to: *mut T, value: T) {
    // SAFETY: the caller gives a valid address. Nothing reads it, so a race is only between stores.
    unsafe { to.write(value) }
}

#[inline(always)]
pub unsafe fn copy_async(to: *mut u8, from: *const u8, bytes: usize) {
    macro_rules! copy {
        ($cache:literal, $bytes:literal, $type:literal) => {
            asm!(
                per_chip!(
                    "80",
                    concat!("cp.async.", $cache, ".shared.global.L2::128B [{to}], [{from}], ", $bytes, ";"),
                    concat!(
                        "{{ .reg ", $type, " t; ld.global", $type, " t, [{from}]; ",
                        "st.shared", $type, " [{to}], t; }}"
                    )
                ),
                to = in(reg32) to.addr() as u32,
                from = in(reg64) from,
                options(nostack, readonly),
            )
        };
    }
    // SAFETY: the caller gives `bytes` aligned bytes of global memory and as many of shared memory.
    unsafe {
        match bytes {
            16 => copy!("cg", 16, ".v4.b32"),
            8 => copy!("ca", 8, ".b64"),
            4 => copy!("ca", 4, ".b32"),
            _ => {
                store_if(true, Space::Shared, to, bytes, load_if(true, Space::Global, from, bytes))
            }
        }
    }
}

#[inline(always)]
pub fn wait_for_copies() {
    // SAFETY: only waits.
    unsafe { asm!(per_chip!("80", "cp.async.wait_all;", ""), options(nostack)) };
}

/// Ends a group of copies, which can then be waited for apart from later ones.
#[inline(always)]
pub fn end_copy_group() {
    // SAFETY: only groups copies.
    unsafe { asm!(per_chip!("80", "cp.async.commit_group;", ""), options(nomem, nostack)) };
}

/// Waits until at most the last `pending` groups are unfinished. The instruction takes a constant,
/// so this may wait for more.
#[inline(always)]
pub fn wait_for_copy_groups(pending: u32) {
    macro_rules! wait {
        ($($below:literal => $groups:literal),*) => {
            asm!(
                per_chip!("80", concat!(
                    "{{ .reg .pred p; cp.async.wait_group 8;",
                    $(" setp.lt.u32 p, {0}, ", $below, "; @p cp.async.wait_group ", $groups, ";",)* " }}"
                ), ""),
                in(reg32) pending,
                options(nostack),
            )
        };
    }
    // SAFETY: only waits.
    unsafe { wait!(8 => 5, 5 => 3, 3 => 2, 2 => 1, 1 => 0) };
}
