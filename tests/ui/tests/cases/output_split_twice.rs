#![allow(dead_code, unused_imports, unused_variables)]

use onstream::simt::prelude::*;

#[kernel]
fn twice(y: Disjoint<f32>) {
    let first = y.per_thread();
    let second = y.per_thread();
}

fn main() {}
