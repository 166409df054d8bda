#![allow(dead_code, unused_imports, unused_variables)]

use onstream::simt::prelude::*;

#[derive(Clone, Copy, Value)]
struct Loose(u8, u32);

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Padded(u8, u32);

fn main() {}
