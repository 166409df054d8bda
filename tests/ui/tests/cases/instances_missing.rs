#![allow(dead_code, unused_imports, unused_variables)]

use onstream::simt::prelude::*;

#[kernel(for U in [f32], threads = 3)]
fn unknown() {}

#[kernel(for U in [f32])]
fn copy<T: Plain>(x: &[T]) {}

fn main() {}
