//! Where the builder leaves what it made, and the macro finds it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

/// Set by the builder for the package's targets: the folder of its products, or [`SKIPPED`].
pub const FOLDER_VARIABLE: &str = "ONSTREAM_PRODUCTS";

/// Says that the build is only for documentation or type checks, and kernels have no PTX.
pub const SKIPPED: &str = "skipped";

/// The extension of an array of `(entry name, packed PTX, argument bytes)`, one for each instance.
pub const MODULES: &str = "rs";

/// The extension of a message that says why a kernel has no PTX.
pub const ERROR: &str = "error";

/// As [`ERROR`], for a message that is shown only if nothing else stops the host's build.
pub const FALLBACK_ERROR: &str = "fallback";

/// The file, without its extension, for the kernel whose name is on `line` of `source`.
pub fn stem(crate_name: &str, source: &Path, line: usize, kernel: &str) -> std::io::Result<String> {
    let mut hasher = DefaultHasher::new();
    (crate_name, source.canonicalize()?, line, kernel).hash(&mut hasher);
    Ok(format!("{:016x}", hasher.finish()))
}
