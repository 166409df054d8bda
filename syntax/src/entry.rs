//! The code around an instance's body that is the same on the host and the device.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{GenericParam, Ident};

use crate::kernel::{block_dimensions, generic_name};
use crate::{Instance, Kernel, Kind};

impl Kernel {
    /// `T, N`: the generic parameters, or within [`Kernel::instance_items`] the instance's arguments.
    pub fn generic_names(&self) -> TokenStream {
        let names = self.signature.generics.params.iter().filter_map(generic_name);
        quote!(#(#names),*)
    }

    /// Items that bind the generic parameters' names to an instance, and `__RULES` to its rules.
    pub fn instance_items(&self, instance: &Instance) -> TokenStream {
        let aliases =
            self.signature.generics.params.iter().zip(&instance.0).map(|pair| match pair {
                (GenericParam::Const(syn::ConstParam { ident, ty, .. }), value) => {
                    quote!(const #ident: #ty = #value;)
                }
                (parameter, ty) => {
                    let name = generic_name(parameter);
                    quote!(type #name = #ty;)
                }
            });
        let optional = |value: Option<TokenStream>| match value {
            Some(value) => quote!(::core::option::Option::Some(#value)),
            None => quote!(::core::option::Option::None),
        };
        let block = optional(self.block(quote!(u32)));
        let cluster =
            optional(self.options.cluster.as_ref().map(|blocks| quote!((#blocks) as u32)));
        let max_block =
            self.options.max_block.as_ref().map_or(quote!(1024), |max| quote!((#max) as u32));
        let min_blocks =
            self.options.min_blocks.as_ref().map_or(quote!(0), |min| quote!((#min) as u32));
        let (rank, arch, traits) = (self.rank, self.arch, self.parameter_traits());
        quote! {
            #(#aliases)*
            const __RULES: ::onstream::simt::__private::Rules = ::onstream::simt::__private::Rules {
                rank: #rank,
                block: #block,
                max_block: #max_block,
                min_blocks: #min_blocks,
                cluster: #cluster,
                cluster_use: 0 #(+ #traits::CLUSTER_USE)*,
                arch: #arch,
            };
        }
    }

    /// The three sizes of a fixed block, as an array of `integer`.
    fn block(&self, integer: TokenStream) -> Option<TokenStream> {
        self.options.block.as_ref()?;
        let given =
            block_dimensions(&self.options).into_iter().map(|size| quote!((#size) as #integer));
        let sizes = given.chain(std::iter::repeat(quote!(1))).take(3);
        Some(quote!([#(#sizes),*]))
    }

    fn parameter_traits(&self) -> Vec<TokenStream> {
        let memory = self.parameters.iter().filter(|parameter| parameter.kind != Kind::Value);
        memory.map(|parameter| parameter.as_trait()).collect()
    }

    /// Free constants that fail `cargo check` for an instance that could never be launched.
    pub fn instance_checks(&self) -> TokenStream {
        let check = |span: Span, condition: TokenStream, message: &str| quote_spanned!(span=> const _: () = ::core::assert!(#condition, #message););
        let private = quote!(::onstream::simt::__private);
        let (options, traits, arch) = (&self.options, self.parameter_traits(), self.arch);
        let mut checks = TokenStream::new();
        if let Some(block) = self.block(quote!(usize)) {
            let message = "a block has 1 to 1024 threads, with at most 64 along z";
            checks.extend(check(
                options.block.span(),
                quote!(#private::Rules::block_is_possible(#block)),
                message,
            ));
        }
        if let Some(max) = &options.max_block {
            let possible = quote!(#private::Rules::block_is_possible([(#max) as usize, 1, 1]));
            checks.extend(check(max.span(), possible, "a block has 1 to 1024 threads"));
        }
        if let Some(blocks) = &options.cluster {
            let possible = quote!(::core::matches!(#blocks, 1..=16));
            checks.extend(check(blocks.span(), possible, "a cluster has 1 to 16 blocks"));
            let message = "a kernel that runs in clusters takes a `cluster: Cluster` parameter";
            checks.extend(check(blocks.span(), quote!(__RULES.clustered()), message));
        }
        let shared = self.parameters.iter().rfind(|parameter| parameter.kind == Kind::Implicit);
        checks.extend(check(
            shared.map_or(self.name().span(), |parameter| parameter.span),
            quote!(0 #(+ #traits::STATIC_SHARED)* <= #private::shared_limit(#arch)),
            "too much shared memory: a block has just under 64 KiB, or 99 KiB with \
             `#[kernel(arch = 80)]`, or 227 KiB with `arch = 90`",
        ));
        for parameter in &self.parameters {
            let raw = parameter.raw();
            let message = "an argument may be aligned to at most 16 bytes; lower its `repr(align)`";
            checks.extend(check(
                parameter.span,
                quote!(::core::mem::align_of::<#raw>() <= 16),
                message,
            ));
        }
        checks
    }

    /// Runs one thread of the instance, given an expression for each argument, which may use
    /// `__scope`, with `__anchors` defined. It belongs in an `unsafe` block, within [`Kernel::instance_items`].
    pub fn run_thread(
        &self,
        body: &Ident,
        arguments: impl Iterator<Item = TokenStream>,
    ) -> TokenStream {
        let generics = self.generic_names();
        quote! {
            let __scope = ::onstream::simt::__private::Scope::enter(__RULES, __anchors);
            #body::<#generics>(#(#arguments),*);
            __scope.leave();
        }
    }
}
