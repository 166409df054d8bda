//! Sorts a kernel's parameters by how they cross to the device.

use proc_macro2::{Span, TokenStream};
use quote::quote_spanned;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Error, GenericArgument, Ident, Lifetime, PathArguments, Result, Type, parse_quote};

/// Parameter types whose lifetime may be left out. Any other is written `Name<'_>`.
const BORROWING: &[&str] =
    &["Atomics", "Cluster", "Disjoint", "Lines", "Matrix", "RawMut", "Scatter", "Shared"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Copied as it is.
    Value,
    /// Made from a host argument of another type.
    Memory,
    /// An `Option` of memory.
    OptionalMemory,
    /// An `Option` of a value.
    OptionalValue,
    /// Has no host argument.
    Implicit,
}

pub struct Parameter {
    pub name: Ident,
    /// The written type, with every lifetime `'static`.
    pub ty: Type,
    pub kind: Kind,
    pub span: Span,
}

impl Parameter {
    pub fn new(name: Ident, written: &Type) -> Result<Self> {
        let mut lifetimes = SetLifetimes { to: parse_quote!('static), found: false };
        let mut ty = written.clone();
        lifetimes.visit_type_mut(&mut ty);
        Ok(Self { name, kind: kind(written, lifetimes.found)?, ty, span: written.span() })
    }

    /// The type as a `Parameter`, to be followed by `::Item`.
    pub fn as_trait(&self) -> TokenStream {
        let ty = &self.ty;
        quote_spanned!(self.span=> <#ty as ::onstream::simt::Parameter>)
    }

    /// The type of what a launch carries for it.
    pub fn raw(&self) -> TokenStream {
        let (ty, as_trait) = (&self.ty, self.as_trait());
        match self.kind {
            Kind::Value => quote_spanned!(self.span=> #ty),
            _ => quote_spanned!(self.span=> #as_trait::Raw),
        }
    }

    /// The parameter, from the expression `raw` and a `scope` in reach.
    pub fn bind(&self, raw: TokenStream, scope: &TokenStream) -> TokenStream {
        let as_trait = self.as_trait();
        match self.kind {
            Kind::Value => raw,
            _ => quote::quote!(#as_trait::bind(#raw, #scope)),
        }
    }
}

/// The name and first type argument of a path type.
fn outermost(ty: &Type) -> Option<(String, Option<&Type>)> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last()?;
    let argument = match &last.arguments {
        PathArguments::AngleBracketed(list) => {
            list.args.iter().find_map(|argument| match argument {
                GenericArgument::Type(ty) => Some(ty),
                _ => None,
            })
        }
        _ => None,
    };
    Some((last.ident.to_string(), argument))
}

fn kind(ty: &Type, borrows: bool) -> Result<Kind> {
    let refuse = |message: &str| Err(Error::new_spanned(ty, message));
    match ty {
        Type::Group(group) => kind(&group.elem, borrows),
        Type::Paren(paren) => kind(&paren.elem, borrows),
        Type::Reference(reference) => match (&*reference.elem, reference.mutability) {
            (Type::Slice(_), None) => Ok(Kind::Memory),
            (Type::Slice(_), Some(_)) => refuse(
                "every thread would hold this `&mut`; write `Disjoint<T>`, which gives each its own \
                 elements, or `Scatter<T>`",
            ),
            (inner, _) => match outermost(inner) {
                Some((name, _)) if name == "Stream" => kind(inner, false),
                _ => refuse(
                    "a host reference cannot cross to the device; take the value itself, or `&[T]` \
                     for a buffer",
                ),
            },
        },
        Type::Ptr(_) => refuse(
            "a pointer does not say what is read and written; write `&[T]`, `Disjoint<T>` or \
             `RawMut<T>`",
        ),
        Type::ImplTrait(_) => refuse(
            "name this type as a generic parameter and list it: `#[kernel(for T in [f32, f64])]`",
        ),
        _ => match outermost(ty) {
            Some((name, None)) if name == "Stream" => refuse(
                "a kernel takes no stream: it runs on the current one; launch it inside \
                 `stream.run(|| ..)`",
            ),
            Some((name, Some(inner))) if name == "Option" => match kind(inner, borrows)? {
                Kind::Value => Ok(Kind::OptionalValue),
                Kind::Memory => Ok(Kind::OptionalMemory),
                _ => refuse("this cannot be optional; take it without the `Option`"),
            },
            Some((name, Some(Type::Slice(_)))) if name == "Shared" => Ok(Kind::Memory),
            Some((name, _)) if borrows && (name == "Shared" || name == "Cluster") => {
                Ok(Kind::Implicit)
            }
            _ => Ok(if borrows { Kind::Memory } else { Kind::Value }),
        },
    }
}

/// `ty` with every lifetime, written or left out, as `lifetime`.
pub fn with_lifetime(ty: &Type, lifetime: Lifetime) -> Type {
    let mut ty = ty.clone();
    SetLifetimes { to: lifetime, found: false }.visit_type_mut(&mut ty);
    ty
}

struct SetLifetimes {
    to: Lifetime,
    found: bool,
}

impl VisitMut for SetLifetimes {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        (*lifetime, self.found) = (self.to.clone(), true);
    }

    fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
        reference.lifetime = Some(self.to.clone());
        visit_mut::visit_type_reference_mut(self, reference);
    }

    fn visit_type_path_mut(&mut self, path: &mut syn::TypePath) {
        let lifetime = &self.to;
        if let Some(last) = path.path.segments.last_mut()
            && BORROWING.iter().any(|name| last.ident == name)
        {
            match &mut last.arguments {
                PathArguments::None if last.ident == "Cluster" => {
                    last.arguments = PathArguments::AngleBracketed(parse_quote!(<#lifetime>));
                }
                PathArguments::AngleBracketed(list)
                    if !matches!(list.args.first(), Some(GenericArgument::Lifetime(_))) =>
                {
                    list.args.insert(0, parse_quote!(#lifetime));
                }
                _ => {}
            }
        }
        visit_mut::visit_type_path_mut(self, path);
    }
}
