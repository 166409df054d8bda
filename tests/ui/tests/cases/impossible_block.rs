#![allow(dead_code, unused_imports, unused_variables)]

use onstream::simt::prelude::*;

#[kernel(block = (64, 32))]
fn wide() {}

fn main() {}
