//! Adds to an entry what Rust cannot say: its launch bounds, a wait, and the ticket for a panic.
//!
//! # Note: every kernel waits for the one before it
//! From sm_90 on, the runtime lets a kernel start before the stream's previous one has drained,
//! which costs the host and the device less than a plain launch. So an entry begins by waiting.
//! Compilers take read-only loads to be free of all order, and move them above such a wait. It is
//! therefore added after LLVM, in a loop whose count `ptxas` cannot know: one turn, or none if the
//! launch has made its second anchor null.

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
    /// not at the start, keeps the normal path free of it; the stores are atomic since any number of
    /// threads may make them.
    pub fn text(&self, may_panic: impl Fn(&'a str) -> bool) -> String {
        let Self { item, max_threads, min_blocks, ticket, .. } = self;
        let store = format!(
            "{{ .reg .b64 a, b; ld.param.v2.b64 {{a, b}}, [{ticket}]; \
             atom.shared.exch.b64 a, [{CONTROL}], a; atom.shared.exch.b64 b, [{CONTROL}+8], b; }}\n"
        );
        let mut pieces = item.body.trim_start_matches("{\n").split(CALL_START);
        let mut text = format!("{}.maxntid {max_threads}, 1, 1\n", item.header);
        text.extend((*min_blocks > 0).then(|| format!(".minnctapersm {min_blocks}\n")));
        text.extend(["{\n", &wait(item.name)]);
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

fn wait(entry: &str) -> String {
    format!(
        "//onstream: if 90
{{ .reg .b32 anchor; .reg .pred p;
ld.param.b32 anchor, [{entry}_param_1]; setp.eq.u32 p, anchor, 0; @p bra $started;
$starting: .pragma \"nounroll\"; griddepcontrol.wait;
shr.u32 anchor, anchor, 16; setp.ne.u32 p, anchor, 0; @p bra $starting;
$started: }}
//onstream: end
"
    )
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
