//! Softmax, the norms and scans, against `ndarray`.

mod fixtures;
pub mod norm;
pub mod scan;
pub mod softmax;

use ndarray::ArrayD;
use proptest::prelude::*;
use warpfold_tests::length;
use warpfold_tests::scalar::normal;

/// A shape and one of its axes. Rows range from one element to more than shared memory holds.
pub fn shape_and_axis() -> impl Strategy<Value = (Vec<usize>, usize)> {
    let lengths =
        |most: &'static [usize]| most.iter().map(|&most| length(most)).collect::<Vec<_>>().prop_shuffle();
    let shape = prop_oneof![
        1 => lengths(&[70_000]),
        3 => lengths(&[300, 70]),
        2 => lengths(&[16_000, 5]),
        2 => lengths(&[70, 20, 9]),
        1 => prop::collection::vec(1..4usize, 4..10),
    ];
    shape.prop_flat_map(|shape| (0..shape.len()).prop_map(move |axis| (shape.clone(), axis)))
}

/// Panics unless `gradient` is that of `sum(dy * function(x))` at `x`, by central differences along a few directions.
#[track_caller]
fn assert_is_gradient(
    gradient: &ArrayD<f64>,
    x: &ArrayD<f64>,
    dy: &ArrayD<f64>,
    function: impl Fn(ArrayD<f64>) -> ArrayD<f64>,
) {
    const STEP: f64 = 1e-6;
    for seed in 100..104 {
        let direction = normal(x.shape(), seed);
        let [ahead, behind] = [STEP, -STEP].map(|step| (function(x + &direction * step) * dy).sum());
        let (measured, claimed) = ((ahead - behind) / (2.0 * STEP), (gradient * &direction).sum());
        assert!((measured - claimed).abs() < 1e-6 * (1.0 + claimed.abs()), "{claimed} should be {measured}");
    }
}
