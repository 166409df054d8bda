include!("../scale.in");

fn _launch(grid: onstream::Grid, x: onstream::Buffer<f32>) {
    let _ = gpu::scale(grid, &x);
}

fn main() {}
