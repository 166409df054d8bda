#![allow(dead_code, unused_imports, unused_variables)]

use onstream::simt::prelude::*;

#[kernel]
async fn later() {}

#[kernel]
fn method(&self) {}

fn main() {}
