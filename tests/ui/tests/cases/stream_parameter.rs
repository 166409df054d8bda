#![allow(dead_code, unused_imports, unused_variables)]

use onstream::simt::prelude::*;

#[kernel]
fn ordered(stream: &onstream::Stream) {}

fn main() {}
