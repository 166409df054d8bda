//! Adds to an entry what Rust cannot say: its launch bounds, and the ticket for a panic.

use super::CONTROL;
use super::items::{Item, symbols};

const CALL_START: &str = "{ // callseq";
const CALL_END: &str = "} // callseq";

pub struct Entry<'a> {
    item: &'a Item<'a>,
    max_threads: u32,
    min_blocks: u32,
    pub cluster_use: u32,
    pub arch: u32,
    pub argument_bytes: usize,
    /// The name of the last parameter.
    ticket: &'a str,
}

impl<'a> Entry<'a> {
    pub fn parse(item: &'a Item<'a>) -> Option<Self> {
        let mark = item.body.split_once("//onstream: entry ")?.1.lines().next()?;
        let mut numbers = mark.split(' ').map(|number| number.parse::<u32>().ok());
        let (max_threads, min_blocks) = (numbers.next()??, numbers.next()??);
        let (cluster_use, arch) = (numbers.next()??, numbers.next()??);

        let mut argument_bytes = 0_usize;
        for parameter in item.header.lines().filter_map(|line| line.trim().strip_prefix(".param "))
        {
            let (size, align) = layout(parameter)?;
            argument_bytes = argument_bytes.next_multiple_of(align) + size;
        }
        let ticket = symbols(item.header).last()?;
        Some(Self { item, max_threads, min_blocks, cluster_use, arch, argument_bytes, ticket })
    }

    /// The entry, with its ticket stored before each call that `may_panic`. Storing it there, and
    /// not at the start, keeps the normal path free of it.
    pub fn text(&self, may_panic: impl Fn(&'a str) -> bool) -> String {
        let Self { item, max_threads, min_blocks, ticket, .. } = self;
        let store = format!(
            "{{ .reg .b64 a, b; ld.param.v2.b64 {{a, b}}, [{ticket}]; st.shared.v2.b64 [{CONTROL}], {{a, b}}; }}\n"
        );
        let mut pieces = item.body.split(CALL_START);
        let mut text = format!("{}.maxntid {max_threads}, 1, 1\n", item.header);
        text.extend((*min_blocks > 0).then(|| format!(".minnctapersm {min_blocks}\n")));
        text.extend(pieces.next());
        for piece in pieces {
            if may_panic(piece.split(CALL_END).next().unwrap_or(piece)) {
                text.push_str(&store);
            }
            text.extend([CALL_START, piece]);
        }
        text
    }
}

/// The size and alignment of `.align 8 .b8 name[16]` or of `.u32 name`.
fn layout(parameter: &str) -> Option<(usize, usize)> {
    match parameter.strip_prefix(".align ") {
        Some(array) => {
            let size = array.split(['[', ']']).nth(1)?.parse().ok()?;
            Some((size, array.split(' ').next()?.parse().ok()?))
        }
        None => {
            let bits: usize = parameter.split(' ').next()?.get(2..)?.parse().ok()?;
            Some((bits / 8, bits / 8))
        }
    }
}
