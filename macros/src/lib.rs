//! `#[kernel]` and the derives. Use them through `onstream::simt::prelude`.

mod arguments;
mod kernel;
mod products;
mod wrapper;

use onstream_syntax::derive;
use proc_macro::TokenStream;
use syn::{DeriveInput, ItemFn, parse_macro_input};

/// Makes a function a kernel: its module is compiled for the GPU, and its name becomes a function
/// that launches it on the current stream, with a `Grid` as its first argument.
///
/// | option | meaning |
/// |---|---|
/// | `block = 256`, `block = (16, 16)` | a fixed block size; else it is chosen at launch |
/// | `max_block = 512` | the largest block that a launch may choose; fewer threads get more registers |
/// | `min_blocks = 2` | leaves registers for this many of the largest blocks on a multiprocessor |
/// | `grid = 2` | the grid's dimensions; by default those of `block`, or 1 |
/// | `cluster = 4` | a fixed cluster size; implies `arch = 90` |
/// | `arch = 80` | the oldest chip that may run it; by default 75 |
/// | `for T in [f32, f64]`, `for (T, N) in [(f32, 4), (f64, 2)]` | the instances of a generic kernel; several lists multiply |
///
/// The name is also a type that implements `onstream::Kernel` for each instance.
#[proc_macro_attribute]
pub fn kernel(attribute: TokenStream, item: TokenStream) -> TokenStream {
    kernel::expand(attribute.into(), parse_macro_input!(item as ItemFn)).into()
}

/// Lets a kernel take a `#[repr(C)]` struct, or an enum with an integer `repr`, by value.
#[proc_macro_derive(Value)]
pub fn value(input: TokenStream) -> TokenStream {
    run_derive(input, derive::value)
}

/// Lets buffers, shared memory and shuffles hold a `#[repr(C)]` struct of `Plain` fields without
/// padding. It implies `Value`.
#[proc_macro_derive(Plain)]
pub fn plain(input: TokenStream) -> TokenStream {
    run_derive(input, derive::plain)
}

/// Lets a kernel take a struct of parameters, written `Name<'_>`. The host passes a `NameHost`,
/// which has the same fields in their host types.
#[proc_macro_derive(Arguments)]
pub fn arguments(input: TokenStream) -> TokenStream {
    run_derive(input, arguments::expand)
}

fn run_derive(
    input: TokenStream,
    expand: fn(&DeriveInput) -> syn::Result<proc_macro2::TokenStream>,
) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    expand(&input).unwrap_or_else(syn::Error::into_compile_error).into()
}
