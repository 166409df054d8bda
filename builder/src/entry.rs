//! Expands `#[kernel]` and the derives for the device, where no procedural macro is available.

use onstream_syntax::{Instance, Kernel, derive};
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{DeriveInput, Item, Token};

use crate::source::Source;

/// The symbol and the one-line text of an entry point. It is compiled under `cfg(onstream_entry =
/// "number")`, so that several compilers can share a crate's entries.
pub fn expand(kernel: &Kernel, instance: &Instance, number: usize) -> (String, String) {
    let ascii = kernel.name().unraw().to_string().replace(|c: char| !c.is_ascii(), "_");
    let symbol = format!("onstream_{ascii}_{number}");
    let (mut inputs, mut arguments) = (Vec::new(), Vec::new());
    for (index, parameter) in kernel.parameters.iter().enumerate() {
        let (name, raw) = (format_ident!("__raw_{index}"), parameter.raw());
        inputs.push(quote!(#name: #raw));
        arguments.push(parameter.bind(quote!(#name), &quote!(&__scope)));
    }
    let (items, run) =
        (kernel.instance_items(instance), kernel.run_thread(kernel.name(), arguments.into_iter()));
    let (entry, number) = (format_ident!("{symbol}"), number.to_string());
    let code = quote! {
        #[cfg(onstream_entry = #number)]
        const _: () = {
            #items
            #[unsafe(no_mangle)]
            unsafe extern "ptx-kernel" fn #entry(
                __inputs: &[u8; 0],
                __outputs: *mut u8,
                #(#inputs,)*
                _: ::onstream::simt::__private::Ticket,
            ) {
                let __anchors = ::onstream::simt::__private::Anchors { inputs: __inputs.as_ptr(), outputs: __outputs };
                unsafe {
                    ::core::arch::asm!(
                        "//onstream: entry {} {} {} {}",
                        const __RULES.max_threads(), const __RULES.min_blocks,
                        const __RULES.cluster_use, const __RULES.arch,
                        options(nomem, nostack),
                    );
                    #run
                }
            }
        };
    };
    (symbol, code.to_string())
}

/// Takes our derives out of the item's lists, and adds what they expand to after it.
pub fn expand_derives(source: &mut Source, item: &Item) {
    let input: DeriveInput = match item {
        Item::Struct(item) => item.clone().into(),
        Item::Enum(item) => item.clone().into(),
        _ => return,
    };
    let conditions: Vec<_> = input.attrs.iter().filter(|it| it.path().is_ident("cfg")).collect();
    for attribute in input.attrs.iter().filter(|it| it.path().is_ident("derive")) {
        let Ok(names) =
            attribute.parse_args_with(Punctuated::<syn::Path, Token![,]>::parse_terminated)
        else {
            continue;
        };
        let mut others = Vec::new();
        for name in &names {
            match expand_derive(name, &input) {
                // The macro reports an invalid derive.
                Some(code) => {
                    let code = code.unwrap_or_default();
                    let code = quote!(#(#conditions)* const _: () = { #code };);
                    source.insert(item.span().byte_range().end, &code.to_string());
                }
                None => others.push(name.to_token_stream()),
            }
        }
        source.replace(attribute, &quote!(#[derive(#(#others),*)]).to_string());
    }
}

fn expand_derive(name: &syn::Path, input: &DeriveInput) -> Option<syn::Result<TokenStream>> {
    match name.segments.last()?.ident.to_string().as_str() {
        "Value" => Some(derive::value(input)),
        "Plain" => Some(derive::plain(input)),
        "Arguments" => Some(derive::Arguments::parse(input).map(|it| it.parameter_impl())),
        _ => None,
    }
}
