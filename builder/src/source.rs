//! A source file, and the edits that make it device code without moving any line.

use std::ops::Range;
use std::path::{Path, PathBuf};

use syn::spanned::Spanned;

use crate::watch;

pub struct Source {
    pub path: PathBuf,
    text: String,
    edits: Vec<(Range<usize>, String)>,
}

impl Source {
    /// `None` for a file that is missing or is not Rust, which the host's compiler will report.
    pub fn parse(path: &Path) -> Option<(Self, syn::File)> {
        let text = std::fs::read_to_string(path).ok()?;
        watch::path(path);
        // syn counts bytes from after a byte-order mark and a shebang.
        let mut text = text.strip_prefix('\u{feff}').unwrap_or(&text).to_owned();
        let file = syn::parse_file(&text).ok()?;
        text.drain(..file.shebang.as_ref().map_or(0, String::len));
        Some((Self { path: path.into(), text, edits: Vec::new() }, file))
    }

    pub fn len(&self) -> usize {
        self.text.len()
    }

    /// Replaces `tokens` by `line`, and by the line breaks that they held.
    pub fn replace(&mut self, tokens: &impl Spanned, line: &str) {
        let range = tokens.span().byte_range();
        let breaks = "\n".repeat(self.text[range.clone()].matches('\n').count());
        self.edits.push((range, format!("{line}{breaks}")));
    }

    pub fn remove(&mut self, tokens: &impl Spanned) {
        self.replace(tokens, "");
    }

    /// Adds `line` at a byte offset; at the end of the file it goes after any comment there.
    pub fn insert(&mut self, offset: usize, line: &str) {
        let separator = if offset == self.text.len() { "\n" } else { " " };
        self.edits.push((offset..offset, format!("{separator}{line}")));
    }

    /// The edited text. An edit inside a removed range is dropped with it.
    pub fn finish(mut self) -> (PathBuf, String) {
        self.edits
            .sort_by_key(|(range, _)| (range.start, !range.is_empty(), usize::MAX - range.end));
        let (mut text, mut done) = (String::new(), 0);
        for (range, replacement) in &self.edits {
            if range.start >= done {
                text.push_str(&self.text[done..range.start]);
                text.push_str(replacement);
                done = range.end;
            }
        }
        text.push_str(&self.text[done..]);
        (self.path, text)
    }
}
