//! Compiles a package's `#[kernel]` functions to PTX, with the rustc that builds the package.
//!
//! ```no_run
//! // build.rs
//! fn main() {
//!     onstream_build::kernels();
//! }
//! ```
//!
//! A module that holds a kernel is device code, with its submodules. To let it use more, name that
//! in `Cargo.toml`:
//!
//! ```toml
//! [package.metadata.onstream]
//! modules = ["geometry", "util::math"]
//! crates.glam = { default-features = false, features = ["libm"] }
//! ```
#![allow(clippy::needless_doctest_main)]

mod cfg;
mod compile;
mod crates;
mod diagnosis;
mod entry;
mod package;
mod ptx;
mod scan;
mod source;
mod toolchain;
mod watch;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use onstream_syntax::products;

use crate::package::Package;
use crate::toolchain::Toolchain;

/// Compiles the kernels of every target of this package.
///
/// An error in device code is kept for the target that has it. Anything else, such as a missing
/// `rust-src`, fails the build at once.
pub fn kernels() {
    if let Err(error) = build() {
        for line in format!("onstream: {error:#}").lines() {
            println!("cargo::error={line}");
        }
    }
}

fn build() -> Result<()> {
    // Documentation hosts have no `rust-src`, and need no PTX.
    if watch::variable("DOCS_RS").is_some() {
        println!("cargo::rustc-env={}={}", products::FOLDER_VARIABLE, products::SKIPPED);
        return Ok(());
    }
    let work = cargo_path("OUT_DIR")?.join("onstream");
    let products = work.join("products");
    println!("cargo::rustc-env={}={}", products::FOLDER_VARIABLE, products.display());
    if products.exists() {
        fs::remove_dir_all(&products)?;
    }
    fs::create_dir_all(&products)?;

    let package = Package::read(cargo_path("CARGO_MANIFEST_DIR")?)?;
    package.watch(&work.join("watched"))?;
    let units = package.targets.iter().flat_map(|target| scan::units(&package, target));
    let units: Vec<_> = units.collect();
    if units.is_empty() {
        return Ok(());
    }
    let toolchain = Toolchain::prepare(&work)?;
    let crates = crates::build(&package, &toolchain, &work.join("crates"))?;
    compile::all(&units, &package, &toolchain, &crates, &work)
}

fn cargo_path(variable: &str) -> Result<PathBuf> {
    let value = env::var_os(variable).map(PathBuf::from);
    value.with_context(|| format!("{variable} is not set; call this from a build script"))
}

/// A file name that stands for `value`.
fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
