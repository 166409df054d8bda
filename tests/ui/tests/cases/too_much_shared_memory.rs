#![allow(dead_code, unused_imports, unused_variables)]

use onstream::simt::prelude::*;

#[kernel(for N in [1024, 20_000])]
fn staged<const N: usize>(tile: Shared<[f32; N]>) {}

fn main() {}
