//! What the examples share with the tests: data, and references to check results against.

pub mod reference;

use reference::Exact;

/// `len` numbers between `-size` and `size`, the same for each `seed`.
pub fn random<T: Exact>(seed: u64, len: usize, size: f64) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| T::nearest((2.0 * random.f64() - 1.0) * size)).collect()
}

/// Asserts that each number is within `tolerance` of the expected one, as a fraction of the largest.
#[track_caller]
pub fn assert_close<T: Exact>(found: &[T], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let bound = tolerance * expected.iter().fold(0.0, |largest: f64, it| largest.max(it.abs()));
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found.exact() - expected).abs() <= bound,
            "element {index} is {found:?}, not {expected}"
        );
    }
}
