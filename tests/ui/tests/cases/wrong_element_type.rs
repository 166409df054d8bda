include!("../scale.in");

fn _launch(grid: onstream::Grid, x: onstream::Buffer<f64>, mut y: onstream::Buffer<f32>) {
    let _ = gpu::scale::<f32>(grid, &x, &mut y);
}

fn main() {}
