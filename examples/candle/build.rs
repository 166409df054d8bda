//! Compiles this package's kernels.

fn main() {
    onstream_build::kernels();
}
