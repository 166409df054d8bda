include!("../scale.in");

fn _launch(grid: onstream::Grid, x: onstream::Buffer<onstream::f16>, mut y: onstream::Buffer<onstream::f16>) {
    let _ = gpu::scale::<onstream::f16>(grid, &x, &mut y);
}

fn main() {}
