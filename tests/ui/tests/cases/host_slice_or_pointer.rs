include!("../scale.in");

fn _launch(grid: onstream::Grid, x: Vec<f32>, mut y: onstream::Buffer<f32>) {
    let _ = gpu::scale(grid, &x[..], &mut y);
    let _ = gpu::scale(grid, x.as_ptr(), &mut y);
}

fn main() {}
