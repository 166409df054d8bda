//! A compiled kernel instance.

use std::sync::{Mutex, OnceLock};

use onstream_simt::__private::Rules;

use crate::backend::RawFunction;
use crate::scope::current;
use crate::{Error, Result, lock};

/// An instance of a `#[kernel]` function. Its name is a type too, which implements this:
/// `gpu::saxpy::preload()`, `gpu::scale::<f32>::info()`.
///
/// Generic code that launches `scale::<T>` says `where gpu::scale<T>: Kernel`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an instance that the kernel lists",
    label = "this instance is not compiled",
    note = "add it to the kernel's attribute, as in `#[kernel(for T in [f32, f64])]`"
)]
pub trait Kernel {
    /// The instance's name and PTX.
    fn info() -> &'static KernelInfo;

    /// Loads the instance on the current device now, and not at its first launch.
    fn preload() -> Result<()> {
        Self::info().preload()
    }
}

/// An instance's entry name, its packed PTX, and the bytes of arguments that the PTX takes.
pub type Module = (&'static str, &'static [u8], usize);

/// What the runtime knows of a kernel instance.
pub struct KernelInfo {
    name: &'static str,
    rules: Rules,
    module: Module,
    run_thread: unsafe fn(*const u8),
    /// For each GPU.
    functions: OnceLock<Box<[OnceLock<RawFunction>]>>,
}

impl KernelInfo {
    #[doc(hidden)]
    pub const fn new<Packed>(
        name: &'static str,
        rules: Rules,
        module: Module,
        run_thread: unsafe fn(*const u8),
    ) -> Self {
        assert!(
            module.1.is_empty() || module.2 == size_of::<Packed>(),
            "this kernel's arguments differ between the host and the device; does a `cfg` change one?"
        );
        assert!(
            size_of::<Packed>() <= 4096,
            "a kernel takes at most 4 KiB of arguments; pass a buffer"
        );
        Self { name, rules, module, run_thread, functions: OnceLock::new() }
    }

    /// The kernel's name, with its generic arguments.
    #[inline]
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The PTX that a chip is given, by its compute capability without the dot.
    pub fn ptx(&self, arch: u32) -> Result<String> {
        let missing = || {
            Error::invalid(format_args!(
                "kernel `{}` has no PTX: it was built for documentation only",
                self.name
            ))
        };
        unpack_ptx(self.module.1, arch).ok_or_else(missing)
    }

    /// Loads the instance on the current device now, and not at its first launch.
    pub fn preload(&'static self) -> Result<()> {
        current::with_stream("preload", |stream| stream.device().driver().load(self).map(drop))
    }

    #[inline]
    pub(crate) fn rules(&self) -> &Rules {
        &self.rules
    }

    pub(crate) fn entry(&self) -> &'static str {
        self.module.0
    }

    /// # Safety
    /// `arguments` must be packed for this kernel, and a lane must be running.
    #[inline]
    pub(crate) unsafe fn run_thread(&self, arguments: *const u8) {
        // SAFETY: the caller's promise.
        unsafe { (self.run_thread)(arguments) }
    }

    /// The function for one of `devices` GPUs, from `load` the first time.
    #[inline]
    pub(crate) fn function(
        &self,
        ordinal: usize,
        devices: usize,
        load: impl FnOnce() -> Result<RawFunction>,
    ) -> Result<RawFunction> {
        static LOADING: Mutex<()> = Mutex::new(());
        let function =
            &self.functions.get_or_init(|| vec![OnceLock::new(); devices].into())[ordinal];
        if let Some(&function) = function.get() {
            return Ok(function);
        }
        let _loading = lock(&LOADING);
        function
            .get()
            .copied()
            .map_or_else(|| load().map(|loaded| *function.get_or_init(|| loaded)), Ok)
    }
}

/// The builder's PTX for a chip: of the forms between `//onstream:` marks it keeps those that the
/// chip can run, and raises the target as far as they need.
#[doc(hidden)]
pub fn unpack_ptx(packed: &[u8], arch: u32) -> Option<String> {
    let text = String::from_utf8(lz4_flex::decompress_size_prepended(packed).ok()?).ok()?;
    let (header, code) = text.split_once(".target sm_")?;
    let (target, code) = code.split_once('\n')?;
    let (mut target, mut kept, mut keeping) = (target.parse::<u32>().ok()?, String::new(), true);
    for line in code.split_inclusive('\n') {
        match line.strip_prefix("//onstream: ").map(str::trim_end) {
            Some("else") => keeping = !keeping,
            Some("end") => keeping = true,
            Some(mark) if mark.starts_with("if ") => {
                let needed = mark[3..].parse().ok().filter(|&needed| needed <= arch);
                (keeping, target) = (needed.is_some(), target.max(needed.unwrap_or(0)));
            }
            _ if keeping => kept.push_str(line),
            _ => {}
        }
    }
    // Clusters use `st.async`; older chips do without it, and so run on an older driver.
    let version = if target >= 90 { "8.1" } else { "8.0" };
    Some(format!("{header}.version {version}\n.target sm_{target}\n{kept}"))
}
