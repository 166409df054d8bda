//! Tells the builder where this crate's source is, so that it can compile it for the GPU.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(onstream_without_macros)");
    println!("cargo::metadata=source={}", env!("CARGO_MANIFEST_DIR"));
}
