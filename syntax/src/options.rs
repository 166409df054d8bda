//! The arguments of `#[kernel(..)]`.

use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, GenericArgument, Ident, LitInt, Result, Token, bracketed, parenthesized};

#[derive(Default)]
pub struct Options {
    pub block: Option<Expr>,
    pub max_block: Option<Expr>,
    pub min_blocks: Option<Expr>,
    pub cluster: Option<Expr>,
    pub grid: Option<LitInt>,
    pub arch: Option<LitInt>,
    pub lists: Vec<InstanceList>,
}

/// `for (T, N) in [(f32, 4), (f64, 2)]`. A kernel's instances are the product of its lists.
pub struct InstanceList {
    pub names: Vec<Ident>,
    pub rows: Vec<Vec<GenericArgument>>,
}

impl Parse for Options {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut options = Self::default();
        while !input.is_empty() {
            if input.peek(Token![for]) {
                options.lists.push(input.parse()?);
            } else {
                let name: Ident = input.parse()?;
                match name.to_string().as_str() {
                    "block" => set(&mut options.block, &name, input)?,
                    "max_block" => set(&mut options.max_block, &name, input)?,
                    "min_blocks" => set(&mut options.min_blocks, &name, input)?,
                    "cluster" => set(&mut options.cluster, &name, input)?,
                    "grid" => set(&mut options.grid, &name, input)?,
                    "arch" => set(&mut options.arch, &name, input)?,
                    _ => {
                        let message = "unknown option; write `block`, `max_block`, `min_blocks`, \
                                       `grid`, `cluster`, `arch`, or `for T in [..]`";
                        return Err(Error::new(name.span(), message));
                    }
                }
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(options)
    }
}

fn set<T: Parse>(option: &mut Option<T>, name: &Ident, input: ParseStream) -> Result<()> {
    input.parse::<Token![=]>()?;
    match option.replace(input.parse()?) {
        Some(_) => Err(Error::new(name.span(), format!("`{name}` is given twice; keep one"))),
        None => Ok(()),
    }
}

impl Parse for InstanceList {
    fn parse(input: ParseStream) -> Result<Self> {
        input.parse::<Token![for]>()?;
        let grouped = input.peek(syn::token::Paren);
        let names: Vec<Ident> = one_or_group(input, grouped)?;
        input.parse::<Token![in]>()?;
        let list;
        let brackets = bracketed!(list in input);
        let mut rows = Vec::new();
        while !list.is_empty() {
            let start = list.span();
            let row = one_or_group(&list, grouped)?;
            if row.len() != names.len() {
                return Err(Error::new(start, format!("give {} arguments here", names.len())));
            }
            rows.push(row);
            if !list.is_empty() {
                list.parse::<Token![,]>()?;
            }
        }
        if rows.is_empty() {
            return Err(Error::new(brackets.span.join(), "list at least one instance"));
        }
        Ok(Self { names, rows })
    }
}

fn one_or_group<T: Parse>(input: ParseStream, grouped: bool) -> Result<Vec<T>> {
    if !grouped {
        return Ok(vec![input.parse()?]);
    }
    let group;
    parenthesized!(group in input);
    Ok(group.parse_terminated(T::parse, Token![,])?.into_iter().collect())
}
