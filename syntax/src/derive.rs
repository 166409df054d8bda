//! The derives, as far as the device needs them.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Field, Fields, Ident, Meta, Result, Token, parse_quote};

use crate::errors::Errors;
use crate::{Parameter, with_lifetime};

fn representations(input: &DeriveInput) -> Vec<String> {
    let lists = input.attrs.iter().filter(|attribute| attribute.path().is_ident("repr"));
    lists
        .filter_map(|list| {
            list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated).ok()
        })
        .flatten()
        .filter_map(|meta| meta.path().get_ident().map(Ident::to_string))
        .collect()
}

/// The fields of a type whose layout the language fixes.
fn fixed_fields(input: &DeriveInput) -> Result<Vec<&Field>> {
    let reprs = representations(input);
    let refuse = |message| Err(Error::new_spanned(&input.ident, message));
    match &input.data {
        Data::Struct(data) if reprs.iter().any(|repr| repr == "C" || repr == "transparent") => {
            Ok(data.fields.iter().collect())
        }
        Data::Struct(_) => {
            refuse("add `#[repr(C)]`, so that the host and the device agree on the layout")
        }
        Data::Enum(data) if reprs.iter().any(|repr| repr.starts_with(['u', 'i'])) => {
            Ok(data.variants.iter().flat_map(|variant| &variant.fields).collect())
        }
        Data::Enum(_) => {
            refuse("add `#[repr(u32)]`, so that the host and the device agree on the layout")
        }
        Data::Union(_) => refuse("a union cannot cross to the device; use a struct or an enum"),
    }
}

/// `unsafe impl bound for input`, where each field must be `bound` too.
fn implement(input: &DeriveInput, fields: &[&Field], bound: TokenStream) -> TokenStream {
    let mut generics = input.generics.clone();
    for Field { ty, .. } in fields {
        let predicate = quote_spanned!(ty.span()=> #ty: ::onstream::simt::#bound);
        generics.make_where_clause().predicates.push(parse_quote!(#predicate));
    }
    let (name, (parameters, arguments, conditions)) = (&input.ident, generics.split_for_impl());
    quote! {
        #[automatically_derived]
        unsafe impl #parameters ::onstream::simt::#bound for #name #arguments #conditions {}
    }
}

pub fn value(input: &DeriveInput) -> Result<TokenStream> {
    Ok(implement(input, &fixed_fields(input)?, quote!(Value)))
}

pub fn plain(input: &DeriveInput) -> Result<TokenStream> {
    let name = &input.ident;
    if !matches!(input.data, Data::Struct(_)) {
        let message = "only a struct is valid for every bit pattern; store the number instead";
        return Err(Error::new_spanned(name, message));
    }
    let fields = fixed_fields(input)?;
    let types: Vec<_> = fields.iter().map(|field| &field.ty).collect();
    let no_padding = if input.generics.params.is_empty() {
        quote_spanned! {name.span()=>
            #[allow(clippy::identity_op)]
            const _: () = ::core::assert!(
                ::core::mem::size_of::<#name>() == 0 #(+ ::core::mem::size_of::<#types>())*,
                "this struct has padding; reorder its fields, or fill the gaps with fields",
            );
        }
    } else {
        let texts: Vec<_> = types.iter().map(|ty| quote!(#ty).to_string()).collect();
        if texts.iter().any(|text| *text != texts[0])
            || representations(input).contains(&"align".into())
        {
            let message = "a generic struct could have padding; give all its fields one type, \
                           and no `repr(align)`";
            return Err(Error::new_spanned(name, message));
        }
        TokenStream::new()
    };
    let (value, plain) = (value(input)?, implement(input, &fields, quote!(Plain)));
    Ok(quote!(#value #plain #no_padding))
}

/// A struct of kernel parameters.
pub struct Arguments<'a> {
    pub input: &'a DeriveInput,
    pub fields: Vec<(&'a Field, Parameter)>,
    /// The generic struct that a launch carries for it.
    pub raw: Ident,
}

impl<'a> Arguments<'a> {
    pub fn parse(input: &'a DeriveInput) -> Result<Self> {
        let mut errors = Errors::default();
        if input.generics.lifetimes().count() != 1 {
            let message = "give this struct one lifetime, as in `struct Cache<'a> { keys: &'a [f32] }`; \
                           for plain values derive `Value`";
            errors.at(&input.ident, message);
        }
        let mut fields = Vec::new();
        match &input.data {
            Data::Struct(syn::DataStruct { fields: Fields::Named(named), .. }) => {
                for (field, name) in named.named.iter().filter_map(|f| Some((f, f.ident.clone()?)))
                {
                    fields.extend(errors.keep(Parameter::new(name, &field.ty)).map(|p| (field, p)));
                }
            }
            _ => errors.at(&input.ident, "derive `Arguments` on a struct with named fields"),
        }
        errors.finish()?;
        Ok(Self { input, fields, raw: format_ident!("__{}Raw", input.ident) })
    }

    /// The struct's type with its lifetime as `lifetime`.
    pub fn ty(&self, lifetime: syn::Lifetime) -> syn::Type {
        let (name, arguments) = (&self.input.ident, self.input.generics.split_for_impl().1);
        with_lifetime(&parse_quote!(#name #arguments), lifetime)
    }

    /// Its generic parameters other than the lifetime.
    pub fn type_generics(&self) -> syn::Generics {
        let mut generics = self.input.generics.clone();
        generics.params = generics.params.into_iter().skip(1).collect();
        generics
    }

    pub fn parameter_impl(&self) -> TokenStream {
        let (name, visibility, raw) = (&self.input.ident, &self.input.vis, &self.raw);
        let parameters = || self.fields.iter().map(|(_, parameter)| parameter);
        let slots: Vec<_> = (0..self.fields.len()).map(|index| format_ident!("F{index}")).collect();
        let raws = parameters().map(Parameter::raw);
        let traits: Vec<_> = parameters().map(Parameter::as_trait).collect();
        let bound_fields = parameters().enumerate().map(|(index, parameter)| {
            let (field, index) = (&parameter.name, syn::Index::from(index));
            let bound = parameter.bind(quote!(raw.#index), &quote!(scope));
            quote!(#field: #bound)
        });
        let (this, bound) = (self.ty(parse_quote!('_)), self.ty(parse_quote!('bound)));
        let generics = self.type_generics();
        let (generics, _, conditions) = generics.split_for_impl();
        quote! {
            #[doc(hidden)]
            #[derive(Clone, Copy)]
            #[repr(C)]
            #visibility struct #raw<#(#slots),*>(#(#slots),*);

            #[automatically_derived]
            unsafe impl #generics ::onstream::simt::Parameter for #this #conditions {
                type Raw = #raw<#(#raws),*>;
                type Bound<'bound> = #bound;
                const STATIC_SHARED: usize = 0 #(+ #traits::STATIC_SHARED)*;
                const CLUSTER_USE: u32 = 0 #(+ #traits::CLUSTER_USE)*;

                #[inline(always)]
                #[allow(unused_unsafe, unused_variables)]
                unsafe fn bind(raw: Self::Raw, scope: &::onstream::simt::__private::Scope) -> Self::Bound<'_> {
                    unsafe { #name { #(#bound_fields),* } }
                }
            }
        }
    }
}
