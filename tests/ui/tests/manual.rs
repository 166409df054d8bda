//! Every Rust block of the manual is an excerpt of a file that is compiled, so none can go stale.

use std::fs;
use std::path::{Path, PathBuf};

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found =
        paths.flat_map(|path| if path.is_dir() { files(&path, extension) } else { vec![path] });
    found.filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

/// Without spacing, and without the visibility that lets benchmarks reach an example's kernels.
fn squeezed(code: &str) -> String {
    code.replace("pub(crate) ", "").split_whitespace().collect()
}

#[test]
fn the_manuals_code_is_compiled() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let folders = ["examples", "kernels", "python/example", "tests/tests"];
    let sources = folders.iter().flat_map(|folder| files(&root.join(folder), "rs"));
    let compiled: String =
        sources.map(|path| squeezed(&fs::read_to_string(path).unwrap())).collect();
    let mut blocks = 0;
    for page in files(&root.join("docs"), "md").into_iter().chain([root.join("README.md")]) {
        for block in fs::read_to_string(&page).unwrap().split("```rust\n").skip(1) {
            let code = block.split("```").next().unwrap();
            assert!(
                compiled.contains(&squeezed(code)),
                "{page:?} has code that no source has:\n{code}"
            );
            blocks += 1;
        }
    }
    assert!(blocks >= 8, "only {blocks} blocks were found");
}
