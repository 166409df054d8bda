//! A validated `#[kernel]` function.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident};
use syn::{
    Expr, FnArg, GenericArgument, GenericParam, Ident, Pat, Result, ReturnType, Signature, Type,
};

use crate::Parameter;
use crate::errors::Errors;
use crate::options::Options;

pub struct Kernel {
    pub signature: Signature,
    pub parameters: Vec<Parameter>,
    pub instances: Vec<Instance>,
    /// How many dimensions the grid has.
    pub rank: usize,
    pub arch: u32,
    pub(crate) options: Options,
}

/// One argument for each generic parameter, in the order of the signature.
pub struct Instance(pub Vec<GenericArgument>);

impl Kernel {
    pub fn parse(attribute: TokenStream, signature: &Signature) -> Result<Self> {
        let mut errors = Errors::default();
        let options = errors.keep(syn::parse2::<Options>(attribute));
        check_signature(signature, &mut errors);
        let parameters = parameters(signature, &mut errors);
        let instances = options.as_ref().map(|options| instances(signature, options, &mut errors));
        let options = options.unwrap_or_default();

        let block_rank = block_dimensions(&options).len();
        if block_rank > 3 || block_rank == 0 && options.block.is_some() {
            errors.at(&options.block, "a block has one to three dimensions");
        }
        if options.block.is_some() && options.max_block.is_some() {
            errors.at(&options.max_block, "`block` already fixes the size; remove `max_block`");
        }
        let mut number = |literal: &Option<syn::LitInt>, valid: &[u32], message| {
            let literal = literal.as_ref()?;
            let value = literal.base10_parse().ok().filter(|value| valid.contains(value));
            value.or_else(|| {
                errors.at(literal, message);
                None
            })
        };
        let rank = number(&options.grid, &[1, 2, 3], "a grid has 1, 2 or 3 dimensions");
        let rank = rank.map_or(block_rank.clamp(1, 3), |rank| rank as usize);
        let arch = number(&options.arch, &[75, 80, 86, 89, 90], "write 75, 80, 86, 89 or 90");
        let arch = arch.unwrap_or(if options.cluster.is_some() { 90 } else { 75 });

        errors.finish()?;
        let instances = instances.unwrap_or_default();
        Ok(Self { signature: signature.clone(), parameters, instances, rank, arch, options })
    }

    pub fn name(&self) -> &Ident {
        &self.signature.ident
    }

    /// The name that errors give an instance, such as `scale<f32, 4>`.
    pub fn display_name(&self, instance: &Instance) -> String {
        let name = syn::ext::IdentExt::unraw(self.name());
        let compact =
            |argument: &GenericArgument| argument.to_token_stream().to_string().replace(' ', "");
        let arguments: Vec<_> = instance.0.iter().map(compact).collect();
        if arguments.is_empty() {
            name.to_string()
        } else {
            format!("{name}<{}>", arguments.join(", "))
        }
    }
}

pub(crate) fn block_dimensions(options: &Options) -> Vec<&Expr> {
    match &options.block {
        Some(Expr::Tuple(tuple)) => tuple.elems.iter().collect(),
        Some(Expr::Array(array)) => array.elems.iter().collect(),
        other => other.iter().collect(),
    }
}

pub(crate) fn generic_name(parameter: &GenericParam) -> Option<&Ident> {
    match parameter {
        GenericParam::Type(ty) => Some(&ty.ident),
        GenericParam::Const(constant) => Some(&constant.ident),
        GenericParam::Lifetime(_) => None,
    }
}

fn check_signature(signature: &Signature, errors: &mut Errors) {
    if let Some(token) = &signature.asyncness {
        errors.at(token, "a kernel cannot be `async`; remove it, and await `stream.completion()`");
    }
    if let Some(token) = &signature.constness {
        errors.at(token, "a kernel cannot be `const`; remove it");
    }
    if let Some(abi) = &signature.abi {
        errors.at(abi, "a kernel's ABI is chosen for it; remove this");
    }
    if let ReturnType::Type(_, ty) = &signature.output
        && !matches!(&**ty, Type::Tuple(unit) if unit.elems.is_empty())
    {
        errors.at(ty, "a kernel returns nothing; write its result to a `Disjoint<T>` parameter");
    }
    for lifetime in signature.generics.lifetimes() {
        errors.at(lifetime, "a kernel's parameters live as long as its call; write `'_` for this");
    }
}

fn parameters(signature: &Signature, errors: &mut Errors) -> Vec<Parameter> {
    let mut parameters = Vec::new();
    for (index, input) in signature.inputs.iter().enumerate() {
        let FnArg::Typed(typed) = input else {
            errors.at(input, "a kernel is a free function; take `self`'s type as a parameter");
            continue;
        };
        if let Some(cfg) = typed.attrs.iter().find(|attribute| attribute.path().is_ident("cfg")) {
            errors.at(cfg, "put `cfg` on the whole kernel, not on a parameter");
        }
        let name = match &*typed.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("argument_{index}"),
        };
        parameters.extend(errors.keep(Parameter::new(name, &typed.ty)));
    }
    parameters
}

fn instances(signature: &Signature, options: &Options, errors: &mut Errors) -> Vec<Instance> {
    let generics: Vec<&Ident> = signature.generics.params.iter().filter_map(generic_name).collect();
    let listed: Vec<&Ident> = options.lists.iter().flat_map(|list| &list.names).collect();
    for (index, name) in listed.iter().enumerate() {
        if !generics.contains(name) {
            errors.at(name, format!("the kernel has no generic parameter `{name}`"));
        } else if listed[..index].contains(name) {
            errors.at(name, format!("`{name}` is listed twice; keep one list"));
        }
    }
    for name in generics.iter().filter(|name| !listed.contains(name)) {
        errors.at(name, format!("list the instances to compile: `#[kernel(for {name} in [..])]`"));
    }

    let mut product = vec![Vec::new()];
    for list in &options.lists {
        let extend = |start: &Vec<_>| -> Vec<_> {
            list.rows.iter().map(|row| [&start[..], row].concat()).collect()
        };
        product = product.iter().flat_map(extend).collect();
    }
    let order: Vec<_> = generics
        .iter()
        .filter_map(|name| listed.iter().position(|listed| listed == name))
        .collect();
    let arrange =
        |row: Vec<GenericArgument>| Instance(order.iter().map(|&at| row[at].clone()).collect());
    product.into_iter().map(arrange).collect()
}
