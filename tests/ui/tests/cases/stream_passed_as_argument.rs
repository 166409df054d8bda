include!("../scale.in");

fn _launch(grid: onstream::Grid, x: onstream::Buffer<f32>, mut y: onstream::Buffer<f32>, stream: onstream::Stream) {
    let _ = gpu::scale(grid, &stream, &mut y);
    let _ = gpu::scale(grid, &x, &mut y, &stream);
}

fn main() {}
