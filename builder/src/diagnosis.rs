//! Reads the complaints of the device's compiler.

/// Codes of mistakes in types and borrows. Unlike an unknown name, such a mistake seldom depends on
/// the target.
const TYPE_AND_BORROW_ERRORS: &[&str] = &[
    "E0061", "E0107", "E0133", "E0277", "E0282", "E0283", "E0308", "E0368", "E0369", "E0381",
    "E0382", "E0384", "E0499", "E0502", "E0505", "E0506", "E0507", "E0594", "E0596", "E0597",
    "E0600", "E0605", "E0606", "E0608", "E0609", "E0610", "E0614", "E0618",
];

const UNKNOWN_NAME: &[&str] = &["cannot find", "can't find", "failed to resolve", "unresolved"];

/// The first line of each error, from after the word `error`.
fn headlines(complaints: &str) -> impl Iterator<Item = &str> {
    let errors = complaints.lines().filter_map(|line| line.strip_prefix("error"));
    errors.filter(|headline| !headline.starts_with(": aborting"))
}

/// What to print above the complaints.
pub fn heading(complaints: &str) -> String {
    let names_unknown = |headline: &str| UNKNOWN_NAME.iter().any(|words| headline.contains(words));
    let advice = if complaints.contains("unsupported library call") {
        ". LLVM cannot convert a float to a 128-bit integer there; go through 64 bits"
    } else if headlines(complaints).any(names_unknown) {
        ". It sees only `core`, `onstream::simt`, and the modules and crates named in \
         [package.metadata.onstream]"
    } else {
        ""
    };
    format!("device code does not compile for the GPU{advice}")
}

/// Whether the host's compiler is likely to make all the same complaints.
pub fn host_will_repeat(complaints: &str) -> bool {
    let is_common = |headline: &str| {
        TYPE_AND_BORROW_ERRORS.iter().any(|code| headline.starts_with(&format!("[{code}]")))
    };
    let mut headlines = headlines(complaints).peekable();
    headlines.peek().is_some() && headlines.all(is_common)
}
