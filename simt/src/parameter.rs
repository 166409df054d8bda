//! How the bytes of a launch become a kernel's parameters.

use core::cell::Cell;
use core::mem::MaybeUninit;

use crate::{Plain, Value, sys};

/// A type that may stand in a kernel's signature. Derive `Arguments` for a struct of them.
///
/// # Safety
/// `Raw` must have the same layout on the host and the device, and `bind` must hand out only what
/// every thread of the grid may hold at once.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a kernel parameter",
    note = "take a `Value`, `&[T]`, `Disjoint<T>` or its kin, or a struct with `#[derive(Arguments)]`"
)]
pub unsafe trait Parameter {
    /// What the launch carries.
    #[doc(hidden)]
    type Raw: Copy;
    /// `Self`, living as long as one thread's call.
    #[doc(hidden)]
    type Bound<'a>;
    /// Bytes of shared memory known at compile time.
    #[doc(hidden)]
    const STATIC_SHARED: usize = 0;
    /// How blocks reach each other's shared memory through it; see [`Rules::cluster_use`].
    #[doc(hidden)]
    const CLUSTER_USE: u32 = 0;

    /// # Safety
    /// `raw` must have been packed by the runtime for the running launch, and each thread must bind
    /// each parameter once, in the order of the signature.
    #[doc(hidden)]
    unsafe fn bind(raw: Self::Raw, scope: &Scope) -> Self::Bound<'_>;
}

// SAFETY: a value's layout is fixed, and each thread gets a copy.
unsafe impl<T: Value> Parameter for T {
    type Raw = T;
    type Bound<'a> = T;

    #[inline(always)]
    unsafe fn bind(raw: T, _: &Scope) -> T {
        raw
    }
}

/// A device address and a length in elements.
#[doc(hidden)]
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RawSlice<T> {
    pub first: *mut T,
    pub len: usize,
}

// SAFETY: the runtime orders the launch after every writer and refuses an overlapping output.
unsafe impl<T: Plain> Parameter for &[T] {
    type Raw = RawSlice<T>;
    type Bound<'a> = &'a [T];

    #[inline(always)]
    unsafe fn bind(raw: RawSlice<T>, scope: &Scope) -> &[T] {
        // SAFETY: the runtime keeps these elements alive and unwritten during the launch.
        unsafe { core::slice::from_raw_parts(scope.input(raw.first), raw.len) }
    }
}

/// An `Option` with a fixed layout.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Maybe<T: Copy> {
    value: MaybeUninit<T>,
    present: bool,
}

impl<T: Copy> From<Option<T>> for Maybe<T> {
    fn from(value: Option<T>) -> Self {
        let present = value.is_some();
        Self { value: value.map_or(MaybeUninit::zeroed(), MaybeUninit::new), present }
    }
}

// SAFETY: as for `P`.
unsafe impl<P: Parameter> Parameter for Option<P> {
    type Raw = Maybe<P::Raw>;
    type Bound<'a> = Option<P::Bound<'a>>;
    const STATIC_SHARED: usize = P::STATIC_SHARED;
    const CLUSTER_USE: u32 = P::CLUSTER_USE;

    #[inline(always)]
    unsafe fn bind(raw: Self::Raw, scope: &Scope) -> Self::Bound<'_> {
        // SAFETY: `present` says that the value was written; the rest is the caller's promise.
        raw.present.then(|| unsafe { P::bind(raw.value.assume_init(), scope) })
    }
}

/// The most shared memory that a block may have on every chip from `arch` on, less what onstream
/// keeps for itself.
pub const fn shared_limit(arch: u32) -> usize {
    let kibibytes = match arch {
        ..80 => 64,
        80..90 => 99,
        90.. => 227,
    };
    kibibytes * 1024 - Scope::RESERVED_SHARED
}

/// What a kernel's attribute and signature ask of a launch.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Rules {
    /// How many dimensions the grid has.
    pub rank: usize,
    pub block: Option<[u32; 3]>,
    pub max_block: u32,
    /// Zero leaves the number of registers to `ptxas`.
    pub min_blocks: u32,
    pub cluster: Option<u32>,
    /// The sum over the parameters: 0 for no clusters, [`Rules::ONE_EXCHANGE`], or more for any use.
    pub cluster_use: u32,
    pub arch: u32,
}

impl Rules {
    pub const ONE_EXCHANGE: u32 = 1;
    pub const ANY_USE: u32 = 2;

    pub const fn clustered(&self) -> bool {
        self.cluster_use > 0
    }

    pub const fn block_is_possible([x, y, z]: [usize; 3]) -> bool {
        x <= 1024 && y <= 1024 && z <= 64 && matches!(x * y * z, 1..=1024)
    }

    pub const fn max_threads(&self) -> u32 {
        match self.block {
            Some([x, y, z]) => x * y * z,
            None => self.max_block,
        }
    }
}

/// The first two arguments of every launch, which hold [`Anchors::ADDRESS`].
///
/// LLVM knows that a pointer is to global memory only if it comes from a pointer parameter of the
/// entry, and that nothing writes its data only if that is a reference. So each buffer's pointer is
/// made as an offset from one of these, which lets loads pass stores.
///
/// A launch that has no such pointer may make `outputs` null, and its kernel then does not wait for
/// the previous one on entry; see the note in the builder's `ptx::entry`.
#[doc(hidden)]
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Anchors {
    pub inputs: *const u8,
    pub outputs: *mut u8,
}

impl Anchors {
    pub const ADDRESS: usize = 256;
    pub const PACKED: Self = Self { inputs: Self::ADDRESS as _, outputs: Self::ADDRESS as _ };
}

/// One thread's call of a kernel. Parameters borrow from it, so none outlives the call.
#[doc(hidden)]
pub struct Scope {
    anchors: Anchors,
    shared_used: Cell<usize>,
    pub(crate) cluster_use: u32,
    /// Whether the thread has taken part in its kernel's one exchange.
    pub(crate) exchanged: Cell<bool>,
    /// Whether a parameter is yet to wait for the previous kernel, in place of the entry.
    pub(crate) owes_wait: Cell<bool>,
}

impl Scope {
    /// The control words, and the gap that aligns what follows them.
    pub const RESERVED_SHARED: usize = 128;

    /// # Safety
    /// The running launch must follow `rules`, and every thread must call this first.
    #[inline(always)]
    pub unsafe fn enter(rules: Rules, anchors: Anchors) -> Self {
        // SAFETY: the caller's promise.
        unsafe { sys::assume_launch(rules) };
        if rules.clustered() {
            sys::enter_cluster(rules.cluster_use);
        }
        Self {
            anchors,
            shared_used: Cell::new(0),
            cluster_use: rules.cluster_use,
            exchanged: Cell::new(false),
            owes_wait: Cell::new(false),
        }
    }

    #[inline(always)]
    pub fn leave(&self) {
        // The next kernel waits for this one alone, which therefore may not end before the previous.
        if self.owes_wait.get() {
            sys::await_previous_kernel();
        }
        if self.cluster_use > u32::from(self.exchanged.get()) {
            sys::leave_cluster(self.cluster_use);
        }
    }

    #[inline(always)]
    pub(crate) fn input<T>(&self, address: *mut T) -> *mut T {
        sys::anchored(self.anchors.inputs.cast_mut(), address)
    }

    #[inline(always)]
    pub(crate) fn output<T>(&self, address: *mut T) -> *mut T {
        sys::anchored(self.anchors.outputs, address)
    }

    /// Where the next piece of shared memory starts. The host lays pieces out with this too.
    #[inline(always)]
    pub const fn next_shared(used: usize) -> usize {
        used.next_multiple_of(16)
    }

    #[inline(always)]
    pub(crate) fn take_shared(&self, bytes: usize) -> *mut u8 {
        let start = Self::next_shared(self.shared_used.get());
        self.shared_used.set(start + bytes);
        sys::shared_base().wrapping_add(start)
    }
}
