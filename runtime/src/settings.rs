//! The environment variables that the runtime reads.

use crate::{Error, Result};

/// The parsed value of `name`, if it is set. `expected` is for the error.
pub fn read<T>(
    name: &str,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>> {
    let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    match value.to_str().and_then(parse) {
        Some(parsed) => Ok(Some(parsed)),
        None => Err(Error::invalid(format_args!("{name} is {value:?}; set it to {expected}"))),
    }
}

pub fn switch(name: &str, default: bool) -> Result<bool> {
    let parse = |value: &str| match value {
        "1" | "on" => Some(true),
        "0" | "off" => Some(false),
        _ => None,
    };
    Ok(read(name, "`on` or `off`", parse)?.unwrap_or(default))
}
