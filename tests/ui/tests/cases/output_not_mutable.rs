include!("../scale.in");

fn _launch(grid: onstream::Grid, x: onstream::Buffer<f32>, y: onstream::Buffer<f32>) {
    let _ = gpu::scale(grid, &x, &y);
}

fn main() {}
