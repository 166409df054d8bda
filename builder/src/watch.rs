//! Tells Cargo when to run the build script again.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use filetime::FileTime;

pub fn variable(name: &str) -> Option<OsString> {
    println!("cargo::rerun-if-env-changed={name}");
    std::env::var_os(name).filter(|value| !value.is_empty())
}

pub fn path(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// Watches for the creation of `paths`.
///
/// Naming a missing path to Cargo would run the script on every build. But Cargo follows the links
/// in a watched folder and passes over broken ones, so `folder` gets a link to each.
pub fn creation(paths: &[PathBuf], folder: &Path) -> io::Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder)?;
    let long_ago = FileTime::from_unix_time(1, 0);
    #[cfg(unix)]
    for (index, missing) in paths.iter().enumerate() {
        std::os::unix::fs::symlink(missing, folder.join(index.to_string()))?;
    }
    filetime::set_file_mtime(folder, long_ago)?;
    path(folder);
    Ok(())
}
