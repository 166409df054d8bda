//! Cuts the compiler's PTX into one module for each entry, with only what that entry reaches.

mod entry;
mod items;
mod loads;

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use anyhow::{Context, Result, bail};

use self::entry::Entry;
use self::items::{Item, Kind, symbols};

/// The shared words that `simt` keeps a launch's ticket and a cluster's counters in.
const CONTROL: &str = "onstream_control";
const OUT_OF_BOUNDS: &str = "onstream_out_of_bounds";

/// The only function that the driver supplies to us.
const PRINT: &str = "vprintf";

pub struct Program<'a> {
    items: Vec<Item<'a>>,
    by_name: HashMap<&'a str, usize>,
    /// The `.file` lines of the user's sources.
    files: Vec<&'a str>,
    /// `core`'s bounds check, if calls to it can go to [`OUT_OF_BOUNDS`].
    bounds_check: Option<&'a str>,
}

pub struct Module {
    pub text: String,
    pub argument_bytes: usize,
}

impl<'a> Program<'a> {
    pub fn parse(assembly: &'a str) -> Self {
        let (items, files) = items::parse(assembly);
        let mut by_name: HashMap<_, _> =
            items.iter().enumerate().map(|(index, item)| (item.name, index)).collect();
        let is_bounds_check = |item: &&Item| {
            item.name.contains("panic_bounds_check") && item.header.matches(".param").count() == 3
        };
        let bounds_check = items.iter().find(is_bounds_check).map(|item| item.name);
        if let (Some(name), Some(&ours)) = (bounds_check, by_name.get(OUT_OF_BOUNDS)) {
            by_name.insert(name, ours);
        }
        Self { items, by_name, files, bounds_check }
    }

    /// The items that `text` reaches, in their order in the program.
    fn reached(&self, text: &'a str) -> BTreeSet<usize> {
        let (mut reached, mut unread) = (BTreeSet::new(), vec![text]);
        while let Some(text) = unread.pop() {
            for &index in symbols(text).filter_map(|symbol| self.by_name.get(symbol)) {
                if reached.insert(index) && self.items[index].kind != Kind::Entry {
                    unread.push(&self.items[index].body);
                }
            }
        }
        reached
    }

    /// Whether a call, as written in an entry, could end in a panic.
    fn may_panic(&self, call: &'a str) -> bool {
        let may_panic = |body: &str| body.contains(CONTROL) || body.contains(".callprototype");
        may_panic(call)
            || self.reached(call).into_iter().any(|index| may_panic(&self.items[index].body))
    }

    pub fn module(&'a self, symbol: &str, name: &str) -> Result<Module> {
        let index =
            self.by_name.get(symbol).with_context(|| format!("no PTX came out for `{name}`"))?;
        let item = &self.items[*index];
        let entry =
            Entry::parse(item).with_context(|| format!("cannot read the PTX of `{name}`"))?;

        let (mut declarations, mut data, mut functions) =
            (String::new(), String::new(), String::new());
        for item in self.reached(&item.body).into_iter().map(|index| &self.items[index]) {
            match item.kind {
                Kind::External if item.name == PRINT => declarations.push_str(item.header),
                Kind::External => bail!(
                    "the kernel `{name}` uses `{}`, which is not defined for the GPU; device code \
                     cannot call into C libraries or the host",
                    item.name
                ),
                Kind::Data => data.push_str(&item.body),
                Kind::Function => {
                    let header = item.header.trim_start_matches(".visible ");
                    writeln!(declarations, "{header};")?;
                    write!(functions, "{header}{}", item.body)?;
                }
                Kind::Entry => {}
            }
        }
        let mut code =
            format!("{declarations}{data}{functions}{}", entry.text(|call| self.may_panic(call)));
        code = loads::hold_in_place(&code);
        if let Some(theirs) = self.bounds_check {
            code = code.replace(theirs, OUT_OF_BOUNDS);
        }
        // Only a kernel that can be launched in clusters gets their instructions.
        code = code.replace(
            "//onstream: if cluster",
            if entry.cluster_use > 0 { "//onstream: if 90" } else { "//onstream: if never" },
        );
        code = code.replace("onstream_cluster_use", &entry.cluster_use.to_string());

        let mut text =
            format!("//onstream: kernel {name}\n.target sm_{}\n.address_size 64\n", entry.arch);
        let name = &name.as_bytes()[..name.len().min(255)];
        let name: Vec<_> = [&[name.len() as u8], name].concat().iter().map(u8::to_string).collect();
        for (used, declaration) in [
            ("onstream_shared", ".extern .shared .align 128 .b8 onstream_shared[];".into()),
            (CONTROL, format!(".shared .align 16 .b8 {CONTROL}[32];")),
            ("onstream_name", format!(".global .b8 onstream_name[] = {{{}}};", name.join(", "))),
        ] {
            if code.contains(used) {
                writeln!(text, "{declaration}")?;
            }
        }
        writeln!(text, "{code}{}", self.files.join("\n"))?;
        Ok(Module { text, argument_bytes: entry.argument_bytes })
    }
}
