include!("../scale.in");

fn _launch(grid: onstream::Grid, mut y: onstream::Buffer<f32>) {
    let _ = gpu::scale(grid, &y, &mut y);
}

fn main() {}
