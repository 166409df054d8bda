//! Evaluates `#[cfg]` as the host's compiler will, from what Cargo tells a build script.

use std::env;

use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, ExprLit, Lit, Meta, Token};

/// Whether an item with these attributes is compiled, with or without `cfg(test)`.
pub fn is_on(attributes: &[Attribute], test: bool) -> bool {
    let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.filter_map(|condition| condition.parse_args().ok()).all(|meta| holds(&meta, test))
}

/// The package's enabled features.
pub fn features() -> Vec<String> {
    values("feature").unwrap_or_default()
}

fn values(name: &str) -> Option<Vec<String>> {
    let list = env::var(format!("CARGO_CFG_{}", name.to_uppercase())).ok()?;
    Some(list.split(',').filter(|value| !value.is_empty()).map(str::to_owned).collect())
}

fn holds(meta: &Meta, test: bool) -> bool {
    let name = meta.path().get_ident().map(ToString::to_string).unwrap_or_default();
    match meta {
        Meta::Path(_) if name == "test" => test,
        Meta::Path(_) => values(&name).is_some(),
        Meta::NameValue(pair) => match &pair.value {
            Expr::Lit(ExprLit { lit: Lit::Str(value), .. }) => {
                values(&name).is_some_and(|values| values.contains(&value.value()))
            }
            _ => false,
        },
        Meta::List(list) => {
            let inner = list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
            let mut inner = inner.into_iter().flatten().map(|meta| holds(&meta, test));
            match name.as_str() {
                "all" => inner.all(|holds| holds),
                "any" => inner.any(|holds| holds),
                _ => !inner.all(|holds| holds),
            }
        }
    }
}
