#![allow(dead_code, unused_imports, unused_variables)]

use onstream::simt::prelude::*;

#[kernel]
fn greet(name: String) {}

#[kernel]
fn flags(x: &[bool]) {}

fn main() {}
