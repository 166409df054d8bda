//! Finds the PTX that the builder made for a kernel.

use std::path::Path;
use std::{env, fs};

use onstream_syntax::{Kernel, products};
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};

const NO_BUILD_SCRIPT: &str = "this package has no device build; add `onstream-build` to \
    `[build-dependencies]`, and write `fn main() { onstream_build::kernels(); }` in `build.rs`";

const NOT_SEEN: &str = "the device build did not see this kernel; write it as a `#[kernel]` \
    function directly in a module of this package, not in a function, a macro or a doctest";

/// `const __MODULES`, with an entry for each instance; or blank entries and the reason.
pub fn modules(kernel: &Kernel) -> TokenStream {
    let count = kernel.instances.len();
    let blank = quote!([("", &[], 0); #count]);
    let (modules, error) = match find(kernel) {
        Ok(Some(path)) => (quote!(::core::include!(#path)), None),
        Ok(None) => (blank, None),
        Err(message) => {
            let error = quote_spanned!(kernel.name().span()=> ::core::compile_error!(#message););
            // An editor expands text that has not been saved, and so not built.
            (
                blank,
                Some(
                    quote!(#[allow(unexpected_cfgs)] const _: () = { #[cfg(not(rust_analyzer))] #error };),
                ),
            )
        }
    };
    quote! {
        const __MODULES: [::onstream::__private::Module; #count] = #modules;
        #error
    }
}

fn find(kernel: &Kernel) -> Result<Option<String>, String> {
    let folder = env::var(products::FOLDER_VARIABLE).map_err(|_| NO_BUILD_SCRIPT)?;
    if folder == products::SKIPPED {
        return Ok(None);
    }
    let span = kernel.name().span().unwrap();
    let crate_name = env::var("CARGO_CRATE_NAME").map_err(|_| NOT_SEEN)?;
    let source = span.local_file().ok_or(NOT_SEEN)?;
    let stem = products::stem(&crate_name, &source, span.line(), &kernel.name().to_string());
    let stem = Path::new(&folder).join(stem.map_err(|_| NOT_SEEN)?);

    let modules = stem.with_extension("rs");
    if modules.exists() {
        return Ok(Some(modules.display().to_string()));
    }
    match fs::read_to_string(stem.with_extension("error")) {
        // Empty where another kernel reports the same failure.
        Ok(message) if message.is_empty() => Ok(None),
        Ok(message) => Err(message),
        Err(_) => Err(NOT_SEEN.into()),
    }
}
