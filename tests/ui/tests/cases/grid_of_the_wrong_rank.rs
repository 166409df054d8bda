include!("../scale.in");

fn _launch(x: onstream::Buffer<f32>, mut y: onstream::Buffer<f32>) {
    let _ = gpu::scale(onstream::Grid::covering((8, 8)), &x, &mut y);
}

fn main() {}
