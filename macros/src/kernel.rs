//! Expands `#[kernel]` for the host: the body, a type for its instances, and the wrapper.

use onstream_syntax::{Instance, Kernel, Parameter};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Ident, ItemFn, parse_quote};

use crate::{products, wrapper};

pub fn expand(attribute: TokenStream, item: ItemFn) -> TokenStream {
    match Kernel::parse(attribute, &item.sig) {
        Ok(kernel) => expand_valid(&kernel, &item),
        Err(error) => expand_refused(error, &item),
    }
}

/// The error, and a stub for the kernel's name, so that one mistake gives one message.
///
/// No function could take every call. An import that fails does, and since 1.95 rustc does not
/// report one from a module that holds a `compile_error!`.
fn expand_refused(error: syn::Error, item: &ItemFn) -> TokenStream {
    let (error, name, visibility) = (error.into_compile_error(), &item.sig.ident, &item.vis);
    // An `impl` block cannot hold a module.
    if item.sig.receiver().is_some() {
        return error;
    }
    let module = format_ident!("__{name}_refused");
    quote!(mod #module { #error } #visibility use #module::#name;)
}

fn expand_valid(kernel: &Kernel, item: &ItemFn) -> TokenStream {
    let (name, visibility) = (kernel.name(), &item.vis);
    let packed = format_ident!("__{name}_arguments");
    let slots: Vec<_> =
        (0..kernel.parameters.len()).map(|index| format_ident!("A{index}")).collect();

    let mut body = item.clone();
    body.vis = syn::Visibility::Inherited;
    body.sig.ident = format_ident!("__{name}_body");
    body.attrs.retain(|attribute| {
        !["doc", "deprecated"].iter().any(|name| attribute.path().is_ident(name))
    });
    body.attrs.insert(0, parse_quote!(#[allow(non_snake_case, clippy::too_many_arguments)]));

    let marker_generics = item.sig.generics.params.iter().map(|parameter| match parameter {
        syn::GenericParam::Type(syn::TypeParam { ident, .. }) => quote!(#ident),
        other => quote!(#other),
    });
    let types = item.sig.generics.type_params().map(|parameter| &parameter.ident);
    let about = format!("The instances of the kernel [`{name}()`], through `onstream::Kernel`.");

    let modules = products::modules(kernel);
    let instances = kernel.instances.iter().enumerate().map(|(index, instance)| {
        expand_instance(kernel, instance, index, &body.sig.ident, &packed)
    });
    let wrapper = wrapper::expand(kernel, item, &packed);
    quote! {
        #body
        #wrapper

        #[doc = #about]
        #[allow(non_camel_case_types, dead_code)]
        #visibility struct #name<#(#marker_generics),*> {
            types: ::core::marker::PhantomData<fn() -> (#(#types,)*)>,
        }

        #[allow(non_camel_case_types)]
        #[repr(C)]
        struct #packed<#(#slots),*>(::onstream::simt::__private::Anchors, #(#slots,)* ::onstream::simt::__private::Ticket);

        #[allow(unused_parens, unused_braces, clippy::all, clippy::pedantic)]
        const _: () = {
            #modules
            #(#instances)*
        };
    }
}

fn expand_instance(
    kernel: &Kernel,
    instance: &Instance,
    index: usize,
    body: &Ident,
    packed: &Ident,
) -> TokenStream {
    let (name, names, display_name) =
        (kernel.name(), kernel.generic_names(), kernel.display_name(instance));
    let (items, checks) = (kernel.instance_items(instance), kernel.instance_checks());
    let raws = kernel.parameters.iter().map(Parameter::raw);
    let fields = (1..).map(syn::Index::from).zip(&kernel.parameters);
    let bind = |(field, parameter): (_, &Parameter)| {
        parameter.bind(quote!(__packed.#field), &quote!(&__scope))
    };
    let run = kernel.run_thread(body, fields.map(bind));
    quote! {
        const _: () = {
            #items
            #checks
            type __Packed = #packed<#(#raws),*>;

            unsafe fn __run_thread(packed: *const u8) {
                // SAFETY: the runtime calls this for each thread, with the bytes that were packed.
                unsafe {
                    let __packed = packed.cast::<__Packed>().read();
                    let __anchors = __packed.0;
                    #run
                }
            }

            static __INFO: ::onstream::KernelInfo = ::onstream::KernelInfo::new::<__Packed>(
                #display_name, __RULES, __MODULES[#index], __run_thread,
            );

            impl ::onstream::Kernel for #name<#names> {
                #[inline]
                fn info() -> &'static ::onstream::KernelInfo {
                    &__INFO
                }
            }
        };
    }
}
