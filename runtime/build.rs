//! Passes the place of `onstream-simt`'s source on to the build scripts of our dependents.

fn main() -> Result<(), std::env::VarError> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=source={}", std::env::var("DEP_ONSTREAM_SIMT_SOURCE")?);
    Ok(())
}
