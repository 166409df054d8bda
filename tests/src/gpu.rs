//! Small kernels for tests of ordering.

use onstream::simt::prelude::*;

#[kernel(block = 128)]
pub fn add(amount: u32, y: Disjoint<u32>) {
    for (_, y) in y.per_thread() {
        *y = y.wrapping_add(amount);
    }
}

/// A result that differs for every order of two calls.
pub fn mixed(y: u32, a: u32, b: u32) -> u32 {
    y.wrapping_mul(31).wrapping_add(a.rotate_left(7)) ^ b.wrapping_mul(3)
}

#[kernel(block = 32)]
pub fn mix(a: Matrix<u32>, b: &[u32], y: Disjoint<u32, Rows<PerWarp>>) {
    for (row, y) in y.rows() {
        for (column, y) in y.per_thread() {
            *y = mixed(*y, a[row % a.height()][column % a.width()], b[(row + column) % b.len()]);
        }
    }
}

/// The line of the panic in [`fail_at()`].
pub const FAIL_LINE: u32 = line!() + 5;

#[kernel(block = 64)]
pub fn fail_at(index: usize, y: Disjoint<u32>) {
    for (at, y) in y.per_thread() {
        assert!(at != index, "planted");
        *y = 1;
    }
}

#[kernel(block = (8, 8), for T in [f32, f64])]
pub fn negate<T: Float>(x: Matrix<T>, y: Disjoint<T, Tiles<8, 8>>) {
    for tile in y.tiles() {
        let (top, left) = tile.origin();
        tile.for_each(|(row, column), y| *y = -x[top + row][left + column]);
    }
}
