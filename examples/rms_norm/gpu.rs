//! `residual += x; y = residual / rms(residual) * weight` in `bf16`, with a block for each row.

use onstream::simt::prelude::*;

pub type Eight = Vector<bf16, 8>;

#[kernel(block = 256)]
pub fn add_rms_norm(
    x: Matrix<Eight>,
    weight: &[Eight],
    epsilon: f32,
    scratch: Shared<[f32; 32]>,
    kept: Shared<[Eight]>,
    residual: Disjoint<Eight, Rows>,
    y: Disjoint<Eight, Rows>,
) {
    for ((row, residual), (_, y)) in residual.rows().zip(y.rows()) {
        let (x, mut squares) = (&x[row], 0.0);
        for (column, residual) in residual.per_thread() {
            let (old, x) = (residual.widen(), x[column].widen());
            let sum = Eight::narrow(core::array::from_fn(|lane| old[lane] + x[lane]));
            squares =
                sum.widen().iter().fold(squares, |squares, value| value.mul_add(*value, squares));
            *residual = sum;
            kept[column].set(sum);
        }
        let mean = block::reduce(squares, |a, b| a + b, &scratch) / (8 * x.len()) as f32;
        let scale = (mean + epsilon).fast_rsqrt();
        for (column, y) in y.per_thread() {
            let (sum, weight) = (kept[column].get().widen(), weight[column].widen());
            *y = Eight::narrow(core::array::from_fn(|lane| sum[lane] * scale * weight[lane]));
        }
    }
}
