#![allow(dead_code, unused_imports, unused_variables)]

use onstream::simt::prelude::*;

#[kernel]
fn sum(x: &[f32]) -> f32 {
    x[0]
}

fn main() {}
