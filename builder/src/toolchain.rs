//! Runs rustc for the GPU, and builds what every device crate needs: `core`, `libm` and `simt`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use anyhow::{Context, Result, bail};

use crate::{digest, watch};

pub const TARGET: &str = "nvptx64-nvidia-cuda";

/// The names that the sources of `core` and `simt` get in panics and line information.
pub const LIBRARY_PREFIXES: [&str; 2] = ["rust-src", "onstream-simt"];

const FLAGS: &[&str] = &[
    "-Ctarget-cpu=sm_75",
    "-Copt-level=3",
    "-Cpanic=abort",
    "-Ccodegen-units=1",
    // This pass copies barriers into divergent branches.
    "-Zmir-enable-passes=-JumpThreading",
    // LLVM would copy calls of functions that hold one. It drops this mark from those that do not.
    "-Cllvm-args=-force-attribute=convergent",
];

/// NVPTX has no use for its helpers, and link-time optimisation would leave them out.
const BUILTINS: &str = "#![no_std] #![feature(compiler_builtins)] #![compiler_builtins]";

pub struct Toolchain {
    rustc: OsString,
    /// Shared by the packages of a target folder.
    pub cache: PathBuf,
    sysroot: PathBuf,
    pub simt: PathBuf,
}

/// Runs `command` and returns what it printed, or its complaints as the error.
pub fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().with_context(|| format!("running {program}"))?;
    if !output.status.success() {
        let complaints = String::from_utf8_lossy(&output.stderr);
        bail!(
            "{}",
            if complaints.is_empty() { output.status.to_string().into() } else { complaints }
        );
    }
    Ok(String::from_utf8(output.stdout)?)
}

pub fn remap(from: &Path, to: &str) -> OsString {
    ["--remap-path-prefix=".as_ref(), from.as_os_str(), "=".as_ref(), to.as_ref()]
        .into_iter()
        .collect()
}

impl Toolchain {
    pub fn prepare(work: &Path) -> Result<Self> {
        let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
        let is_target_folder =
            |at: &&Path| ["CACHEDIR.TAG", ".rustc_info.json"].iter().any(|it| at.join(it).exists());
        // The folder of a profile is at most this far up, even with `--target`.
        let cache =
            work.ancestors().take(8).find(is_target_folder).unwrap_or(work).join("onstream");
        let version = run(Command::new(&rustc).arg("-vV"))?;
        let sysroot = cache.join(format!("sysroot-{}", digest((version, FLAGS))));

        let source =
            ["DEP_ONSTREAM_SIMT_SOURCE", "DEP_ONSTREAM_SOURCE"].into_iter().find_map(env::var_os);
        let source =
            source.context("add `onstream` to [dependencies]; a dev-dependency is not enough")?;
        let source = Path::new(&source).join("src");
        watch::path(&source);
        let simt_folder = sysroot.join(format!("simt-{}", digest(contents(&source)?)));
        let toolchain =
            Self { rustc, cache, sysroot, simt: simt_folder.join("libonstream_simt.rlib") };

        fs::create_dir_all(&toolchain.sysroot)?;
        let lock = File::create(toolchain.sysroot.join("lock"))?;
        lock.lock()?;
        once(&toolchain.sysroot, || toolchain.build_sysroot())?;
        once(&simt_folder, || {
            let mut rustc =
                toolchain.library("onstream_simt", &source.join("lib.rs"), "2024", &simt_folder);
            let rustc =
                rustc.arg("--cfg=onstream_without_macros").arg(remap(&source, LIBRARY_PREFIXES[1]));
            run(rustc).map(drop).context("compiling onstream-simt for the GPU")
        })?;
        Ok(toolchain)
    }

    /// What every device crate is compiled with.
    pub fn flags(&self) -> impl Iterator<Item = OsString> {
        let sysroot = ["--sysroot=".as_ref(), self.sysroot.as_os_str()].into_iter().collect();
        FLAGS.iter().map(OsString::from).chain([sysroot])
    }

    pub fn rustc(&self) -> Command {
        let mut rustc = Command::new(&self.rustc);
        // Unlocks the PTX calling convention and intrinsics, for this child process alone.
        rustc.env("RUSTC_BOOTSTRAP", "1").args(["--target", TARGET]).args(self.flags());
        // The host's compiler has linted the same code.
        rustc.arg("--cap-lints=allow");
        rustc
    }

    fn library(&self, name: &str, root: &Path, edition: &str, folder: &Path) -> Command {
        let mut rustc = self.rustc();
        rustc.args(["--crate-type=rlib", "--crate-name", name, "--edition", edition]);
        rustc.arg(root).arg("--out-dir").arg(folder);
        rustc
    }

    fn build_sysroot(&self) -> Result<()> {
        let library = self.rust_src()?;
        let folder = self.sysroot.join("lib/rustlib").join(TARGET).join("lib");
        let builtins = self.sysroot.join("builtins.rs");
        fs::create_dir_all(&folder)?;
        fs::write(&builtins, BUILTINS)?;
        let libm = library.join("compiler-builtins/libm/src/lib.rs");
        for (name, root, edition, flag) in [
            ("core", library.join("core/src/lib.rs"), "2024", "-Zforce-unstable-if-unmarked"),
            ("compiler_builtins", builtins, "2024", "-Zforce-unstable-if-unmarked"),
            ("onstream_libm", libm, "2021", "--cfg=intrinsics_enabled"),
        ] {
            let mut rustc = self.library(name, &root, edition, &folder);
            run(rustc.arg(flag).arg(remap(&library, LIBRARY_PREFIXES[0])))
                .with_context(|| format!("compiling {} for the GPU", root.display()))?;
        }
        Ok(())
    }

    /// The `library` folder of the compiler's source.
    fn rust_src(&self) -> Result<PathBuf> {
        if let Some(given) = watch::variable("ONSTREAM_RUST_SRC") {
            return Ok(given.into());
        }
        let host = run(Command::new(&self.rustc).arg("--print=sysroot"))?;
        let installed = Path::new(host.trim_end()).join("lib/rustlib/src/rust/library");
        if installed.join("core").is_dir() {
            return Ok(installed);
        }
        let Some(fetch) = watch::variable("ONSTREAM_FETCH_RUST_SRC") else {
            bail!(
                "compiling kernels needs the source of Rust's `core`. Run:\n    \
                 rustup component add rust-src\n\
                 Without rustup, set ONSTREAM_RUST_SRC to the `library` folder of this compiler's rust-src."
            );
        };
        let mut fetch = Command::new(fetch);
        let printed = run(fetch.arg(self.sysroot.join("rust-src"))).context("fetching rust-src")?;
        Ok(printed.trim_end().into())
    }
}

/// Runs `build` unless it has finished for `folder` before.
fn once(folder: &Path, build: impl FnOnce() -> Result<()>) -> Result<()> {
    let done = folder.join("done");
    if !done.exists() {
        build()?;
        fs::write(done, "")?;
    }
    Ok(())
}

/// The bytes of every file under `path`, in a fixed order.
fn contents(path: &Path) -> io::Result<Vec<Vec<u8>>> {
    if !path.is_dir() {
        return Ok(vec![fs::read(path)?]);
    }
    let mut entries =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    Ok(entries.iter().map(|entry| contents(entry)).collect::<io::Result<Vec<_>>>()?.concat())
}
