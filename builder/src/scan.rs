//! Walks a target's modules and cuts them down to a device crate.
//!
//! The crate is a copy of the user's files in which host code is blanked, so module paths, file
//! names and line numbers stay what they are.

use std::path::{Path, PathBuf};

use onstream_syntax::Kernel;
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{Attribute, Expr, ExprLit, Item, ItemFn, ItemMod, Lit, Meta};

use crate::package::{Package, Target};
use crate::source::Source;
use crate::{cfg, entry, watch};

/// One device crate.
pub struct Unit {
    pub crate_name: String,
    pub root: PathBuf,
    pub files: Vec<(PathBuf, Vec<u8>)>,
    pub kernels: Vec<Found>,
    /// Why it cannot be compiled, if the scan can tell.
    pub refusal: Option<&'static str>,
}

pub struct Found {
    pub name: String,
    pub file: PathBuf,
    pub line: usize,
    /// Each instance's entry in the PTX, and its name for people.
    pub entries: Vec<(String, String)>,
}

/// The target's device crate, and another for the kernels that only exist under `cfg(test)`.
pub fn units(package: &Package, target: &Target) -> Vec<Unit> {
    let first = Scan::run(package, target, false);
    let second = first.saw_test_code.then(|| Scan::run(package, target, true));
    let units = [Some(first), second].into_iter().flatten().map(|scan| scan.unit);
    units.filter(|unit| !unit.kernels.is_empty()).collect()
}

struct Scan<'a> {
    package: &'a Package,
    test: bool,
    saw_test_code: bool,
    entries: usize,
    unit: Unit,
}

/// Where a module is, and what its ancestors say about it.
#[derive(Clone)]
struct Place {
    /// From the crate's root, as `a::b`.
    path: String,
    /// Where the files of its submodules are.
    folder: PathBuf,
    /// What a `#[path]` in it is relative to.
    path_base: PathBuf,
    device: bool,
    /// Whether the host compiles it in this scan, and whether it does without `cfg(test)`.
    on: bool,
    on_without_test: bool,
}

/// What a module turned out to hold, with its submodules.
#[derive(Clone, Copy, Default)]
struct Holds {
    kernels: bool,
    device_code: bool,
}

fn kernel_attribute(function: &ItemFn) -> Option<&Attribute> {
    let is_kernel =
        |it: &&Attribute| it.path().segments.last().is_some_and(|last| last.ident == "kernel");
    function.attrs.iter().find(is_kernel)
}

fn path_attribute(module: &ItemMod) -> Option<String> {
    module.attrs.iter().find_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("path") => match &pair.value {
            Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) => Some(path.value()),
            _ => None,
        },
        _ => None,
    })
}

impl<'a> Scan<'a> {
    fn run(package: &'a Package, target: &Target, test: bool) -> Self {
        let (crate_name, root) = (target.crate_name.clone(), target.root.clone());
        let unit = Unit { crate_name, root, files: Vec::new(), kernels: Vec::new(), refusal: None };
        let mut scan = Self { package, test, saw_test_code: false, entries: 0, unit };
        let folder = target.root.parent().unwrap_or(&package.folder).to_owned();
        let (path, path_base) = (String::new(), folder.clone());
        let place =
            Place { path, folder, path_base, device: false, on: true, on_without_test: true };
        scan.file(&target.root, &place);
        scan
    }

    fn under(&self, place: &Place, attributes: &[Attribute]) -> Place {
        Place {
            on: place.on && cfg::is_on(attributes, self.test),
            on_without_test: place.on_without_test && cfg::is_on(attributes, false),
            ..place.clone()
        }
    }

    fn file(&mut self, path: &Path, place: &Place) -> Holds {
        let Some((mut source, file)) = Source::parse(path) else { return Holds::default() };
        let (end, is_root) = (source.len(), place.path.is_empty());
        let holds = self.items(&mut source, &file.items, end, &self.under(place, &file.attrs));
        if is_root || !place.device {
            file.attrs.iter().for_each(|attribute| source.remove(attribute));
        }
        if is_root {
            source.insert(
                end,
                "extern crate onstream_simt as onstream; extern crate onstream_simt as half;",
            );
        }
        if holds.device_code {
            let (path, text) = source.finish();
            self.unit.files.push((path, text.into_bytes()));
        }
        holds
    }

    /// Edits the items of one module, whose text ends at `end`.
    fn items(&mut self, source: &mut Source, items: &[Item], end: usize, place: &Place) -> Holds {
        let mut holds = Holds::default();
        for item in items {
            if let Item::Fn(function) = item
                && let Some(attribute) = kernel_attribute(function)
            {
                holds.kernels |= self.kernel(source, function, attribute, end, place);
            }
        }
        let device = place.device || holds.kernels || self.package.modules.contains(&place.path);
        holds.device_code = device;
        for item in items {
            match item {
                Item::Mod(module) => {
                    let inner = self.module(source, module, &Place { device, ..place.clone() });
                    holds.kernels |= inner.kernels;
                    holds.device_code |= inner.device_code;
                }
                _ if !device => source.remove(item),
                Item::Fn(main) if main.sig.ident == "main" && place.path.is_empty() => {
                    self.unit.refusal = Some(
                        "a module that holds a kernel is device code, and this one holds `main`; \
                         move the kernel into a module of its own: `mod gpu { .. }`",
                    );
                }
                _ => {
                    entry::expand_derives(source, item);
                    self.included_files(&source.path, item.to_token_stream());
                }
            }
        }
        holds
    }

    /// Returns whether the kernel is part of this scan.
    fn kernel(
        &mut self,
        source: &mut Source,
        function: &ItemFn,
        attribute: &Attribute,
        end: usize,
        place: &Place,
    ) -> bool {
        let place = self.under(place, &function.attrs);
        self.saw_test_code |= !place.on;
        let options = attribute.meta.require_list().map(|list| list.tokens.clone());
        // The macro reports an invalid kernel.
        let kernel = Kernel::parse(options.unwrap_or_default(), &function.sig).ok();
        let Some(kernel) = kernel.filter(|_| place.on) else {
            source.remove(function);
            return false;
        };
        for other in function
            .attrs
            .iter()
            .filter(|it| it.path().is_ident("cfg") || it.path().is_ident("inline"))
        {
            source.remove(other);
        }
        source.replace(attribute, "#[inline(always)]");
        if self.test && place.on_without_test {
            return true;
        }
        let mut entries = Vec::new();
        for instance in &kernel.instances {
            let (symbol, code) = entry::expand(&kernel, instance, self.entries);
            source.insert(end, &code);
            entries.push((symbol, kernel.display_name(instance)));
            self.entries += 1;
        }
        let (name, line) = (kernel.name().to_string(), kernel.name().span().start().line);
        self.unit.kernels.push(Found { name, file: source.path.clone(), line, entries });
        true
    }

    fn module(&mut self, source: &mut Source, module: &ItemMod, parent: &Place) -> Holds {
        let name = module.ident.unraw().to_string();
        let given = path_attribute(module).map(|path| parent.path_base.join(path));
        let mut place = self.under(parent, &module.attrs);
        place.path =
            if parent.path.is_empty() { name.clone() } else { format!("{}::{name}", parent.path) };
        place.folder = parent.folder.join(&name);

        let holds = if let Some((braces, items)) = &module.content {
            place.folder = given.unwrap_or(place.folder);
            place.path_base = place.folder.clone();
            self.items(source, items, braces.span.close().byte_range().start, &place)
        } else {
            let beside = parent.folder.join(format!("{name}.rs"));
            let usual = if beside.is_file() { beside } else { place.folder.join("mod.rs") };
            let file = given.as_ref().unwrap_or(&usual);
            place.path_base = file.parent().unwrap_or(&parent.folder).to_owned();
            if given.is_some() {
                place.folder = place.path_base.clone();
            }
            self.file(file, &place)
        };

        if !parent.device && (!holds.device_code || !place.on) {
            source.remove(module);
            return Holds::default();
        }
        // What leads to a kernel is compiled, whatever its conditions come to on the device.
        if !parent.device || holds.kernels {
            let kept =
                |it: &&Attribute| it.path().is_ident("path") || it.path().is_ident("macro_use");
            module
                .attrs
                .iter()
                .filter(|it| !kept(it))
                .for_each(|attribute| source.remove(attribute));
        }
        holds
    }

    /// Copies the files that `include!` and its kin name.
    fn included_files(&mut self, from: &Path, tokens: TokenStream) {
        let mut includes = false;
        for token in tokens {
            match token {
                TokenTree::Ident(name) => includes = name.to_string().starts_with("include"),
                TokenTree::Group(group) => match syn::parse2::<syn::LitStr>(group.stream()) {
                    Ok(name) if includes => {
                        let path = from.with_file_name("").join(name.value());
                        if let Ok(bytes) = std::fs::read(&path) {
                            watch::path(&path);
                            self.unit.files.push((path, bytes));
                        }
                    }
                    _ => self.included_files(from, group.stream()),
                },
                TokenTree::Punct(_) | TokenTree::Literal(_) => {}
            }
        }
    }
}
