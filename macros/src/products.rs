//! Finds the PTX that the builder made for a kernel.

use std::path::Path;
use std::{env, fs};

use onstream_syntax::{Kernel, products};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};

const NO_BUILD_SCRIPT: &str = "this package has no device build; add `onstream-build` to \
    `[build-dependencies]`, and write `fn main() { onstream_build::kernels(); }` in `build.rs`";

const NOT_SEEN: &str = "the device build did not see this kernel; write it as a `#[kernel]` \
    function directly in a module of this package, not in a function, a macro or a doctest";

/// Why a kernel has no PTX.
enum Failure {
    Error(String),
    /// Shown only if nothing else stops the build.
    Fallback(String),
}

impl From<&str> for Failure {
    fn from(message: &str) -> Self {
        Self::Error(message.into())
    }
}

impl Failure {
    fn expand(&self, span: Span) -> TokenStream {
        let error = match self {
            Self::Error(message) => quote_spanned!(span=> ::core::compile_error!(#message);),
            // A generic function's constants are evaluated when its code is generated: after every
            // other check has passed, and always, since the static needs that code.
            Self::Fallback(message) => quote_spanned! {span=>
                const _: () = {
                    fn device_build<T>() {
                        const { ::core::panic!("{}", #message) }
                    }
                    #[used]
                    static DEVICE_BUILD: fn() = device_build::<()>;
                };
            },
        };
        // An editor expands text that has not been saved, and so not built.
        quote!(#[allow(unexpected_cfgs)] const _: () = { #[cfg(not(rust_analyzer))] #error };)
    }
}

/// `const __MODULES`, with an entry for each instance; or blank entries and the reason.
pub fn modules(kernel: &Kernel) -> TokenStream {
    let count = kernel.instances.len();
    let blank = quote!([("", &[], 0); #count]);
    let (modules, error) = match find(kernel) {
        Ok(Some(path)) => (quote!(::core::include!(#path)), None),
        Ok(None) => (blank, None),
        Err(failure) => (blank, Some(failure.expand(kernel.name().span()))),
    };
    quote! {
        const __MODULES: [::onstream::__private::Module; #count] = #modules;
        #error
    }
}

fn find(kernel: &Kernel) -> Result<Option<String>, Failure> {
    let folder = env::var(products::FOLDER_VARIABLE).map_err(|_| NO_BUILD_SCRIPT)?;
    if folder == products::SKIPPED {
        return Ok(None);
    }
    let span = kernel.name().span().unwrap();
    let crate_name = env::var("CARGO_CRATE_NAME").map_err(|_| NOT_SEEN)?;
    let source = span.local_file().ok_or(NOT_SEEN)?;
    let stem = products::stem(&crate_name, &source, span.line(), &kernel.name().to_string());
    let stem = Path::new(&folder).join(stem.map_err(|_| NOT_SEEN)?);

    let modules = stem.with_extension(products::MODULES);
    if modules.exists() {
        return Ok(Some(modules.display().to_string()));
    }
    let read = |extension| fs::read_to_string(stem.with_extension(extension));
    let failure = read(products::ERROR).map(Failure::Error);
    let failure = failure.or_else(|_| read(products::FALLBACK_ERROR).map(Failure::Fallback));
    Err(failure.map_err(|_| NOT_SEEN)?)
}
