//! Compiles device crates, and leaves the result for the macro.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow};
use onstream_syntax::products;

use crate::crates::Crates;
use crate::package::Package;
use crate::scan::Unit;
use crate::toolchain::{self, Toolchain};
use crate::{cfg, diagnosis, digest, ptx};

const FLAGS: &[&str] = &[
    // Needs no linker; and without `link`, `core` would not be merged in.
    "--crate-type=staticlib",
    "--emit=asm,link",
    "-Clto=fat",
    "-Cdebuginfo=line-directives-only",
    "-Zcrate-attr=no_std",
    "-Zcrate-attr=feature(abi_ptx, asm_experimental_arch)",
    // An array stays in registers only if the loops over it are unrolled.
    "-Cllvm-args=-unroll-threshold=8000",
    "-Cllvm-args=-unroll-full-max-count=64",
    // A load that sinks below a bounds check no longer overlaps the loads before it.
    "-Cllvm-args=-instcombine-code-sinking=false",
    "-Cllvm-args=-disable-machine-sink",
    // A pointer of its own for each address in a loop takes registers that more blocks need.
    "-Cllvm-args=-disable-lsr",
    // `ptxas` unrolls other loops where that pays.
    "-Cllvm-args=-unroll-runtime=false",
    // There is no library to call for converting a 128-bit integer to a float.
    "-Cllvm-args=-expand-fp-convert-bits=64",
    // Copying a loop for each way of a uniform branch only makes the driver's compiler slower.
    "-Cllvm-args=-enable-nontrivial-unswitch=false",
];

/// Fewer entries than this are not worth another compiler.
const ENTRIES_PER_JOB: usize = 32;

/// Some entries of a unit, for one run of the compiler.
struct Job<'a> {
    unit: &'a Unit,
    /// Each entry's number, symbol and name.
    entries: Vec<(usize, &'a str, &'a str)>,
    /// Named after all that goes in, so an unchanged job is not run again.
    folder: PathBuf,
}

pub fn all(
    units: &[Unit],
    package: &Package,
    toolchain: &Toolchain,
    crates: &Crates,
    work: &Path,
) -> Result<()> {
    let threads = env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or(1);
    let (builds, builder) = (work.join("builds"), env::current_exe()?.metadata()?.modified()?);
    let mut jobs = Vec::new();
    for unit in units {
        let entries: Vec<_> =
            unit.kernels.iter().flat_map(|kernel| &kernel.entries).enumerate().collect();
        let shares = entries.len().div_ceil(ENTRIES_PER_JOB).min(threads);
        for share in 0..shares {
            let entries = entries.iter().skip(share).step_by(shares);
            let entries: Vec<_> =
                entries.map(|(number, (symbol, name))| (*number, &**symbol, &**name)).collect();
            let inputs =
                (&unit.files, &entries, crates, &package.edition, cfg::features(), builder);
            let folder = builds.join(format!("{}-{}", unit.crate_name, digest(inputs)));
            jobs.push(Job { unit, entries, folder });
        }
    }
    for old in fs::read_dir(&builds).into_iter().flatten().flatten() {
        if jobs.iter().all(|job| job.folder != old.path()) {
            fs::remove_dir_all(old.path())?;
        }
    }

    let (waiting, failures) = (Mutex::new(jobs.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().expect("no job panics").next();
    thread::scope(|scope| {
        for _ in 0..threads.min(jobs.len()) {
            scope.spawn(|| {
                while let Some(job) = next() {
                    if let Err(error) = job.run(package, toolchain, crates) {
                        failures.lock().expect("no job panics").push((job.unit, error));
                    }
                }
            });
        }
    });
    let failures = failures.into_inner().expect("no job panics");
    for unit in units {
        let failure = failures.iter().find(|(failed, _)| std::ptr::eq(*failed, unit));
        let jobs: Vec<_> = jobs.iter().filter(|job| std::ptr::eq(job.unit, unit)).collect();
        write_products(unit, &jobs, failure.map(|(_, error)| error), &work.join("products"))?;
    }
    Ok(())
}

/// Where `path` goes under a copy of the file system.
fn mirrored(path: &Path) -> PathBuf {
    path.components()
        .filter(|part| !matches!(part, Component::Prefix(_) | Component::RootDir))
        .collect()
}

impl Job<'_> {
    fn run(&self, package: &Package, toolchain: &Toolchain, crates: &Crates) -> Result<()> {
        let done = self.folder.join("done");
        if done.exists() {
            return Ok(());
        }
        if let Some(refusal) = self.unit.refusal {
            return Err(anyhow!(refusal));
        }
        let scratch = self.folder.join("scratch");
        for (path, bytes) in &self.unit.files {
            let copy = scratch.join(mirrored(path));
            fs::create_dir_all(copy.with_file_name(""))?;
            fs::write(copy, bytes)?;
        }

        let mut rustc = toolchain.rustc();
        rustc.current_dir(&scratch).args(FLAGS).args(crates.flags()).arg(mirrored(&self.unit.root));
        rustc.args(["--crate-name=device", "--edition", &package.edition]);
        // File names come out as the host's compiler gives them: from the workspace's folder.
        rustc.args([&scratch, &mirrored(&package.root.0)].map(|from| toolchain::remap(from, "")));
        rustc.args(cfg::features().iter().map(|feature| format!("--cfg=feature={feature:?}")));
        rustc.args(
            self.entries.iter().map(|(number, ..)| format!("--cfg=onstream_entry=\"{number}\"")),
        );
        toolchain::run(&mut rustc).map_err(|complaints| {
            let heading = diagnosis::heading(&complaints.to_string());
            complaints.context(heading)
        })?;

        let assembly = fs::read_to_string(scratch.join("device.s"))?;
        let program = ptx::Program::parse(&assembly);
        for (_, symbol, name) in &self.entries {
            let module = program.module(symbol, name)?;
            let packed = self.folder.join(format!("{symbol}.ptx.lz4"));
            fs::write(&packed, lz4_flex::compress_prepend_size(module.text.as_bytes()))?;
            let (path, bytes) = (
                packed.to_str().context("the target folder's path is not UTF-8")?,
                module.argument_bytes,
            );
            let row = format!("({symbol:?}, ::core::include_bytes!({path:?}), {bytes})");
            fs::write(self.folder.join(symbol), row)?;
        }
        fs::remove_dir_all(scratch)?;
        Ok(fs::write(done, "")?)
    }
}

fn write_products(
    unit: &Unit,
    jobs: &[&Job],
    failure: Option<&anyhow::Error>,
    folder: &Path,
) -> Result<()> {
    let message = failure
        .map(|error| error.chain().map(ToString::to_string).collect::<Vec<_>>().join(":\n\n"));
    let mut seen = BTreeSet::new();
    for (index, kernel) in unit.kernels.iter().enumerate() {
        let stem =
            folder.join(products::stem(&unit.crate_name, &kernel.file, kernel.line, &kernel.name)?);
        if let Some(message) = &message {
            let (extension, message) = match index {
                0 if diagnosis::host_will_repeat(message) => (products::FALLBACK_ERROR, &**message),
                0 => (products::ERROR, &**message),
                // A `cfg` that the scan cannot see may hide the first kernel from the host.
                _ => (products::FALLBACK_ERROR, "other device code of this crate does not compile"),
            };
            fs::write(stem.with_extension(extension), message)?;
        } else if !seen.insert(stem.clone()) {
            fs::remove_file(stem.with_extension(products::MODULES)).ok();
            fs::write(
                stem.with_extension(products::ERROR),
                "this file is two modules of one crate; declare it once",
            )?;
        } else {
            let mut rows = String::new();
            for (symbol, _) in &kernel.entries {
                let row =
                    jobs.iter().find_map(|job| fs::read_to_string(job.folder.join(symbol)).ok());
                write!(
                    rows,
                    "{},",
                    row.context("a compiled kernel is missing; run `cargo clean`")?
                )?;
            }
            fs::write(stem.with_extension(products::MODULES), format!("[{rows}]"))?;
        }
    }
    Ok(())
}
