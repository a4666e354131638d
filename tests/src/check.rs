//! Compares results element by element.

use crate::scalar::Scalar;
use ndarray::{ArrayD, Dimension};
use std::fmt::Debug;

/// Exact values, and how far from each a right answer may be before its last rounding.
#[derive(Clone, Debug)]
pub struct Expected {
    pub values: ArrayD<f64>,
    pub slack: ArrayD<f64>,
}

impl Expected {
    pub fn exactly(values: ArrayD<f64>) -> Self {
        Self { slack: ArrayD::zeros(values.shape()), values }
    }

    /// Sums of `terms` terms, rounded to `rounding` at each step, whose terms' magnitudes add up to `magnitudes`.
    /// Errors of mixed sign grow as the root of their count, so this is far tighter than the worst case.
    pub fn sums(values: ArrayD<f64>, magnitudes: ArrayD<f64>, terms: usize, rounding: f64) -> Self {
        Self { values, slack: magnitudes * rounding * (8.0 + 2.0 * (terms as f64).sqrt()) }
    }

    /// Panics unless each element of `got`, an array of `T`, is within its bound. NaN passes only for NaN.
    #[track_caller]
    pub fn check<T: Scalar>(&self, got: &ArrayD<f64>) {
        assert_eq!(got.shape(), self.values.shape());
        for (((index, &got), &want), &slack) in got.indexed_iter().zip(&self.values).zip(&self.slack) {
            let bound = slack + T::ROUNDING * (want.abs() + slack) + T::TINY;
            let close = want.is_finite() && (got - want).abs() <= bound;
            // An exact value beyond the type's range rounds to an infinity.
            let overflows = got.is_infinite() && T::from_f64(want + slack.copysign(got)).to_f64() == got;
            let passes = close || overflows || got == want || (got.is_nan() && want.is_nan());
            assert!(
                passes,
                "element {:?} is {got:e}, and should be {want:e} within {bound:e}",
                index.slice()
            );
        }
    }
}

/// Panics unless a call failed with a message that has all of `words`.
#[track_caller]
pub fn assert_refused<T: Debug>(outcome: warpfold::Result<T>, words: &[&str]) {
    let message = outcome.expect_err("the call should fail").to_string();
    for word in words {
        assert!(message.contains(word), "{message:?} does not mention {word:?}");
    }
}
