//! Builds the `no_std` dependencies that a package names for its device code, through Cargo.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{env, fs};

use anyhow::{Context, Result};
use toml::{Table, Value};

use crate::package::{Package, lookup};
use crate::toolchain::{self, TARGET, Toolchain};
use crate::watch;

/// The libraries that a device crate is linked with.
#[derive(Hash)]
pub struct Crates {
    /// Names and files, each with the time it was built.
    libraries: Vec<(String, PathBuf, SystemTime)>,
    folders: Vec<PathBuf>,
}

impl Crates {
    fn add(&mut self, name: &str, file: PathBuf) -> Result<()> {
        let (name, built) = (name.replace('-', "_"), file.metadata()?.modified()?);
        self.libraries.retain(|library| library.0 != name);
        self.libraries.push((name, file, built));
        Ok(())
    }

    pub fn flags(&self) -> impl Iterator<Item = OsString> {
        let flag =
            |start: String, path: &Path| [start.as_ref(), path.as_os_str()].into_iter().collect();
        let libraries = self
            .libraries
            .iter()
            .map(move |(name, file, _)| flag(format!("--extern={name}="), file));
        libraries.chain(self.folders.iter().map(move |folder| flag("-Ldependency=".into(), folder)))
    }
}

pub fn build(package: &Package, toolchain: &Toolchain, work: &Path) -> Result<Crates> {
    let mut crates = Crates { libraries: Vec::new(), folders: Vec::new() };
    crates.add("onstream_simt", toolchain.simt.clone())?;
    if package.crates.is_empty() {
        return Ok(crates);
    }
    let mut dependencies = Table::new();
    for (name, changes) in &package.crates {
        dependencies.insert(name.clone(), dependency(package, name, changes)?.into());
    }
    let messages = run_cargo(package, toolchain, &dependencies, work)
        .context("compiling the crates of [package.metadata.onstream] for the GPU")?;

    for message in messages.lines().filter_map(|line| line.parse::<serde_json::Value>().ok()) {
        let (Some(library), Some(file)) =
            (message["target"]["name"].as_str(), message["filenames"][0].as_str())
        else {
            continue;
        };
        let file = PathBuf::from(file);
        crates.folders.extend(file.parent().map(Path::to_owned));
        if library == "device_crates" || !file.components().any(|part| part.as_os_str() == TARGET) {
            continue;
        }
        if message["package_id"].as_str().is_some_and(|id| id.starts_with("path+")) {
            let sources =
                message["target"]["src_path"].as_str().and_then(|root| Path::new(root).parent());
            sources.into_iter().for_each(watch::path);
        }
        // A crate of device functions brings its own `simt`, which kernels must then share.
        if library == "onstream_simt" {
            crates.add(library, file.clone())?;
        }
        for (name, settings) in &dependencies {
            if settings.get("package").and_then(Value::as_str).unwrap_or(name).replace('-', "_")
                == library
            {
                crates.add(name, file.clone())?;
            }
        }
    }
    crates.folders.sort();
    crates.folders.dedup();
    Ok(crates)
}

/// The package's own declaration of a dependency, made to work from another folder.
fn dependency(package: &Package, name: &str, changes: &Value) -> Result<Table> {
    let own = ["dependencies", "dev-dependencies"]
        .iter()
        .find_map(|kind| lookup(&package.manifest, &[kind, name]));
    let own = own.with_context(|| {
        format!("`{name}` is named for device code, but is not in [dependencies]")
    })?;
    let mut settings = rooted(own, &package.folder);
    if settings.remove("workspace").is_some() {
        let (folder, manifest) = &package.root;
        let shared = lookup(manifest, &["workspace", "dependencies", name]);
        let mut shared = rooted(shared.context("a workspace dependency is missing")?, folder);
        let features = [&shared, &settings].map(|it| it.get("features").and_then(Value::as_array));
        let features: Vec<_> = features.into_iter().flatten().flatten().cloned().collect();
        shared.insert("features".into(), features.into());
        settings = shared;
    }
    settings.remove("optional");
    settings.extend(rooted(changes, &package.folder));
    Ok(settings)
}

/// A dependency's settings as a table, with its path made absolute.
fn rooted(settings: &Value, folder: &Path) -> Table {
    let mut table = settings
        .as_table()
        .cloned()
        .unwrap_or_else(|| Table::from_iter([("version".into(), settings.clone())]));
    if let Some(Value::String(path)) = table.get_mut("path") {
        *path = folder.join(&*path).display().to_string();
    }
    table
}

fn run_cargo(
    package: &Package,
    toolchain: &Toolchain,
    dependencies: &Table,
    work: &Path,
) -> Result<String> {
    let (root, root_manifest) = &package.root;
    let mut patches =
        root_manifest.get("patch").and_then(Value::as_table).cloned().unwrap_or_default();
    for (_, source) in &mut patches {
        for (_, settings) in source.as_table_mut().into_iter().flatten() {
            *settings = rooted(settings, root).into();
        }
    }
    let mut manifest = toml::toml! {
        package = { name = "device-crates", edition = "2024" }
        lib = { path = "lib.rs" }
        workspace = {}
    };
    manifest.insert("dependencies".into(), dependencies.clone().into());
    manifest.insert("patch".into(), patches.into());
    fs::create_dir_all(work)?;
    fs::write(work.join("Cargo.toml"), manifest.to_string())?;
    fs::write(work.join("lib.rs"), "#![no_std]")?;
    let lock = root.join("Cargo.lock");
    if lock.exists() {
        watch::path(&lock);
        fs::write(work.join("Cargo.lock"), fs::read(lock)?)?;
    }

    let flags = toolchain.flags().collect::<Vec<_>>().join("\x1f".as_ref());
    let output = toolchain.cache.join("crates");
    // Run from the package's folder, so that its Cargo configuration, such as vendoring, applies.
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--release", "--offline", "--message-format=json-render-diagnostics"]);
    cargo.args(["--target", TARGET, "--manifest-path"]).arg(work.join("Cargo.toml"));
    cargo.env("CARGO_TARGET_DIR", &output).env("CARGO_BUILD_BUILD_DIR", &output);
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags).env("RUSTC_BOOTSTRAP", "1");
    toolchain::run(cargo.env_remove("RUSTC_WORKSPACE_WRAPPER"))
}
