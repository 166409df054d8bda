//! Splits LLVM's PTX into its top-level items.

use crate::toolchain::LIBRARY_PREFIXES;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Entry,
    Function,
    Data,
    External,
}

pub struct Item<'a> {
    pub kind: Kind,
    pub name: &'a str,
    /// Up to the opening brace, or all of a declaration.
    pub header: &'a str,
    /// From the opening brace on, tidied; or all of a variable.
    pub body: String,
}

/// The names in `text` that could be those of items. Registers, labels, numbers and the dotted
/// parts of instructions are left out, since they are nearly all of it.
pub fn symbols(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split([' ', '\t', '\n', ',', ';', '(', ')', '[', ']', '{', '}', '+']);
    words.filter(|word| {
        word.starts_with(|c: char| c == '_' || c.is_ascii_alphabetic()) && !word.contains('.')
    })
}

/// The items, and the `.file` lines of the user's sources.
pub fn parse(assembly: &str) -> (Vec<Item<'_>>, Vec<&str>) {
    let is_users = |line: &&str| {
        // The user's files have relative names, and those of crates that Cargo built absolute ones.
        let starts = |prefix| line.contains(&format!("\"{prefix}/"));
        line.starts_with("\t.file") && !LIBRARY_PREFIXES.into_iter().chain([""]).any(starts)
    };
    let files: Vec<_> = assembly.lines().filter(is_users).collect();
    let numbers: Vec<_> = files.iter().filter_map(|line| line.split_whitespace().nth(1)).collect();

    let (mut items, mut rest) = (Vec::new(), assembly);
    while let Some(line) = rest.split_inclusive('\n').next() {
        let words: Vec<_> = line.split_whitespace().take(2).collect();
        let has = |word| line.starts_with('.') && words.contains(&word);
        let mut taken = line.len();
        if has(".func") || has(".entry") {
            let opening = rest.find("\n{\n").map(|at| at + 1);
            let semicolon = rest[..opening.unwrap_or(rest.len())].find(";\n").map(|at| at + 2);
            let header = &rest[..semicolon.or(opening).unwrap_or(rest.len())];
            taken = header.len();
            let name =
                symbols(header).find(|name| !name.starts_with("func_retval")).unwrap_or_default();
            if has(".extern") {
                items.push(Item { kind: Kind::External, name, header, body: String::new() });
            } else if semicolon.is_none() {
                let (body, len) = body(&rest[taken..], &numbers);
                taken += len;
                let kind = if has(".entry") { Kind::Entry } else { Kind::Function };
                items.push(Item { kind, name, header, body });
            }
        } else if has(".global") || has(".const") {
            let kind = if has(".extern") { Kind::External } else { Kind::Data };
            let name = symbols(line).next().unwrap_or_default();
            items.push(Item { kind, name, header: line, body: line.into() });
        }
        rest = &rest[taken..];
    }
    (items, files)
}

/// A function's body without its noise, and its length in `text`.
///
/// Line information is kept only for the user's files. LLVM names the innermost inlined function,
/// so an instruction from a library is better shown at the user's line before it.
fn body(text: &str, user_files: &[&str]) -> (String, usize) {
    let (mut body, mut len, mut in_asm) = (String::new(), 0, false);
    for line in text.split_inclusive('\n') {
        len += line.len();
        let trimmed = line.trim_ascii_start();
        match trimmed.as_bytes() {
            b"// begin inline asm\n" => in_asm = true,
            b"// end inline asm\n" => in_asm = false,
            [] | [b'$', b'L', b'_', b'_', b't' | b'f', ..] => {}
            [b'.', b'l', b'o', b'c', b'\t', ..] => {
                let mut place = trimmed[5..].split(' ');
                if place.next().is_some_and(|file| user_files.contains(&file))
                    && place.next() != Some("0")
                {
                    body.push_str(trimmed);
                }
            }
            _ => body.push_str(trimmed),
        }
        if line == "}\n" && !in_asm {
            break;
        }
    }
    (body, len)
}
