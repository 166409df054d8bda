//! The package being built, from its manifest.
//!
//! `cargo metadata` would say the same, but fails under `cargo package` and in vendored sources.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use toml::{Table, Value};

use crate::watch;

/// The kinds of target that Cargo finds by folder.
const TARGET_FOLDERS: [(&str, &str); 4] =
    [("bin", "src/bin"), ("example", "examples"), ("test", "tests"), ("bench", "benches")];

pub struct Package {
    pub folder: PathBuf,
    pub manifest: Table,
    /// The workspace's folder and manifest: the package's own if it is in none.
    pub root: (PathBuf, Table),
    pub edition: String,
    pub targets: Vec<Target>,
    /// Helper modules, as paths from a crate's root.
    pub modules: Vec<String>,
    /// Dependencies that device code uses, with changes to their settings.
    pub crates: Table,
}

pub struct Target {
    pub crate_name: String,
    pub root: PathBuf,
}

fn read_manifest(folder: &Path) -> Result<Table> {
    let path = folder.join("Cargo.toml");
    let parse = || anyhow::Ok(fs::read_to_string(&path)?.parse()?);
    parse().with_context(|| format!("reading {}", path.display()))
}

/// The value at a path of keys.
pub fn lookup<'a>(table: &'a Table, keys: &[&str]) -> Option<&'a Value> {
    keys[1..].iter().try_fold(table.get(keys[0])?, |value, key| value.get(key))
}

impl Package {
    pub fn read(folder: PathBuf) -> Result<Self> {
        let manifest = read_manifest(&folder)?;
        let manifests =
            folder.ancestors().filter_map(|at| Some((at.into(), read_manifest(at).ok()?)));
        let root = { manifests }.find(|(_, manifest)| manifest.contains_key("workspace"));
        let root = root.unwrap_or_else(|| (folder.clone(), manifest.clone()));

        let edition = match lookup(&manifest, &["package", "edition"]) {
            Some(Value::Table(_)) => lookup(&root.1, &["workspace", "package", "edition"]),
            own => own,
        };
        let edition = edition.and_then(Value::as_str).unwrap_or("2015").to_owned();

        let (mut modules, mut crates) = (Vec::new(), Table::new());
        let settings =
            lookup(&manifest, &["package", "metadata", "onstream"]).and_then(Value::as_table);
        for (key, value) in settings.into_iter().flatten() {
            match (key.as_str(), value) {
                ("modules", Value::Array(names)) if names.iter().all(Value::is_str) => {
                    let names = names.iter().filter_map(Value::as_str);
                    modules = names.map(|name| name.trim_start_matches("crate::").into()).collect();
                }
                ("crates", Value::Table(table)) if table.values().all(Value::is_table) => {
                    crates = table.clone();
                }
                _ => bail!(
                    "cannot use `{key}` in [package.metadata.onstream]; it takes \
                     `modules = [\"name\"]` and `crates.name = {{}}`"
                ),
            }
        }
        let targets = targets(&folder, &manifest);
        Ok(Self { folder, manifest, root, edition, targets, modules, crates })
    }

    /// Watches all that could bring a new target. The scan watches the files that it reads.
    pub fn watch(&self, scratch: &Path) -> Result<()> {
        let places = TARGET_FOLDERS.map(|(_, folder)| folder);
        let places = places.iter().chain(&["Cargo.toml", "src/lib.rs", "src/main.rs"]);
        let (present, missing): (Vec<_>, Vec<_>) =
            places.map(|place| self.folder.join(place)).partition(|path| path.exists());
        present.iter().for_each(|path| watch::path(path));
        Ok(watch::creation(&missing, scratch)?)
    }
}

fn targets(folder: &Path, manifest: &Table) -> Vec<Target> {
    let text = |value: &Value, key| value.get(key).and_then(Value::as_str).map(str::to_owned);
    let package =
        manifest.get("package").and_then(|package| text(package, "name")).unwrap_or_default();
    let library = |key| manifest.get("lib").and_then(|library| text(library, key));
    let mut found = vec![
        (
            library("name").unwrap_or(package.clone()),
            folder.join(library("path").unwrap_or("src/lib.rs".into())),
        ),
        (package, folder.join("src/main.rs")),
    ];
    for (kind, place) in TARGET_FOLDERS {
        for listed in manifest.get(kind).and_then(Value::as_array).into_iter().flatten() {
            if let (Some(name), Some(path)) = (text(listed, "name"), text(listed, "path")) {
                let path = folder.join(path);
                found.retain(|(_, other)| *other != path);
                found.push((name, path));
            }
        }
        for entry in fs::read_dir(folder.join(place)).into_iter().flatten().flatten() {
            let path = entry.path();
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let root = if path.is_dir() { path.join("main.rs") } else { path };
            if root.extension().is_some_and(|it| it == "rs") && found.iter().all(|it| it.1 != root)
            {
                found.push((name, root));
            }
        }
    }
    let found = found.into_iter().filter(|(_, root)| root.is_file());
    found.map(|(name, root)| Target { crate_name: name.replace('-', "_"), root }).collect()
}
