//! The function that launches a kernel.

use onstream_syntax::{Kernel, Kind, Parameter};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Ident, ItemFn, Lifetime, parse_quote};

/// The type that the host passes, where it must be a single one. `None` if it passes nothing.
pub fn host_type(parameter: &Parameter, lifetime: &Lifetime) -> Option<TokenStream> {
    let ty = &parameter.ty;
    match parameter.kind {
        Kind::Implicit => None,
        Kind::Value | Kind::OptionalValue => Some(quote!(#ty)),
        Kind::Memory | Kind::OptionalMemory => {
            Some(quote_spanned!(parameter.span=> <#ty as ::onstream::HostForm>::Host<#lifetime>))
        }
    }
}

/// What the launch carries for the host's `argument`, which is declared to `launch`.
pub fn pack(parameter: &Parameter, argument: TokenStream, launch: TokenStream) -> TokenStream {
    let ty = &parameter.ty;
    match parameter.kind {
        Kind::Value => {
            quote_spanned!(parameter.span=> ::onstream::__private::value::<#ty>(#argument))
        }
        Kind::OptionalValue => quote!(::onstream::simt::__private::Maybe::from(#argument)),
        Kind::Implicit => quote!(::onstream::__private::implicit::<#ty>(#launch)),
        Kind::Memory | Kind::OptionalMemory => {
            quote!(::onstream::Argument::<#ty>::pack(#argument, #launch)?)
        }
    }
}

pub fn expand(kernel: &Kernel, item: &ItemFn, packed: &Ident) -> TokenStream {
    let (name, rank, names) = (kernel.name(), kernel.rank, kernel.generic_names());
    let (visibility, unsafety) = (&item.vis, &item.sig.unsafety);
    let attributes = item.attrs.iter().filter(|attribute| {
        ["doc", "deprecated", "allow"].iter().any(|kept| attribute.path().is_ident(kept))
            && matches!(attribute.style, syn::AttrStyle::Outer)
    });
    let (grid, launch) =
        (Ident::new("grid", Span::mixed_site()), Ident::new("launch", Span::mixed_site()));

    let mut generics = item.sig.generics.clone();
    if !generics.params.is_empty() {
        generics
            .make_where_clause()
            .predicates
            .push(parse_quote!(#name<#names>: ::onstream::Kernel));
    }
    let (generics, _, conditions) = generics.split_for_impl();

    let inputs =
        kernel.parameters.iter().filter_map(|parameter @ Parameter { name, ty, .. }| {
            let host = match parameter.kind {
                Kind::Memory => {
                    quote_spanned!(parameter.span=> impl ::onstream::Argument<#ty>)
                }
                _ => host_type(parameter, &parse_quote!('_))?,
            };
            Some(quote!(#name: #host))
        });
    let raws = kernel.parameters.iter().map(|parameter @ Parameter { name, .. }| {
        pack(parameter, quote!(#name), quote!(&mut #launch))
    });
    let rank = proc_macro2::Literal::usize_unsuffixed(rank);
    quote! {
        #(#attributes)*
        #[allow(clippy::too_many_arguments, clippy::unit_arg)]
        #visibility #unsafety fn #name #generics(
            #grid: ::onstream::Grid<#rank>,
            #(#inputs),*
        ) -> ::onstream::Result<()> #conditions {
            let mut #launch = ::onstream::__private::Launch::new(<#name<#names> as ::onstream::Kernel>::info());
            let packed = #packed(::onstream::simt::__private::Anchors::PACKED, #(#raws,)* ::onstream::simt::__private::Ticket::BLANK);
            // SAFETY: packed for this kernel, in the order of its signature, with the ticket last.
            unsafe { #launch.submit(#grid, packed) }
        }
    }
}
