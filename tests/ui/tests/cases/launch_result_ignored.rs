#![deny(unused_must_use)]

include!("../scale.in");

fn _launch(grid: onstream::Grid, x: onstream::Buffer<f32>, mut y: onstream::Buffer<f32>) {
    gpu::scale(grid, &x, &mut y);
}

fn main() {}
