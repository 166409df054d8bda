#![allow(dead_code, unused_imports, unused_variables)]

use onstream::simt::prelude::*;

#[kernel]
fn raw(x: *const f32, y: &mut [f32], z: &f32) {}

fn main() {}
