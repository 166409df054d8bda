//! Expands `#[derive(Arguments)]`: the struct that the host passes, and its packing.

use onstream_syntax::derive::Arguments;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{DeriveInput, Lifetime, parse_quote};

use crate::wrapper::{host_type, pack};

pub fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    let arguments = Arguments::parse(input)?;
    let (visibility, raw) = (&input.vis, &arguments.raw);
    let host = format_ident!("{}Host", input.ident);
    let about = format!("What the host passes for a [`{}`].", input.ident);
    let lifetime: Lifetime = parse_quote!('host);

    let fields = arguments.fields.iter().filter_map(|(field, parameter)| {
        let (name, visibility, ty) =
            (&parameter.name, &field.vis, host_type(parameter, &lifetime)?);
        let docs = field.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
        Some(quote!(#(#docs)* #visibility #name: #ty))
    });
    let raws = arguments.fields.iter().map(|(_, parameter)| {
        let name = &parameter.name;
        pack(parameter, quote!(self.#name), quote!(launch))
    });

    let (device, parameter_impl) =
        (arguments.ty(parse_quote!('static)), arguments.parameter_impl());
    let type_generics = arguments.type_generics();
    let mut host_generics = type_generics.clone();
    host_generics.params.insert(0, parse_quote!(#lifetime));
    let (type_generics, _, conditions) = type_generics.split_for_impl();
    let (host_generics, host_arguments, _) = host_generics.split_for_impl();
    Ok(quote! {
        #parameter_impl

        #[cfg(not(target_arch = "nvptx64"))]
        #[doc = #about]
        #visibility struct #host #host_generics #conditions { #(#fields),* }

        #[cfg(not(target_arch = "nvptx64"))]
        #[automatically_derived]
        impl #type_generics ::onstream::HostForm for #device #conditions {
            type Host<#lifetime> = #host #host_arguments;
        }

        #[cfg(not(target_arch = "nvptx64"))]
        #[automatically_derived]
        unsafe impl #host_generics ::onstream::Argument<#device> for #host #host_arguments #conditions {
            #[inline]
            fn pack<'launch>(
                self,
                launch: &mut ::onstream::__private::Launch<'launch>,
            ) -> ::onstream::Result<<#device as ::onstream::simt::Parameter>::Raw>
            where
                Self: 'launch,
            {
                ::core::result::Result::Ok(#raw(#(#raws),*))
            }
        }
    })
}
