#![allow(dead_code, unused_imports, unused_variables)]

use onstream::simt::prelude::*;

#[kernel]
fn lonely() {}

fn main() {}
