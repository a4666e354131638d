//! The reference for attention, in `f64`.

use crate::check::Expected;
use crate::scalar::Scalar;
use crate::{reference, rows};
use ndarray::{ArrayD, Axis};

/// Each array has all four axes, apart from the mask, which is broadcast.
pub struct Attended {
    pub q: ArrayD<f64>,
    pub k: ArrayD<f64>,
    pub v: ArrayD<f64>,
    pub mask: Option<ArrayD<f64>>,
    pub scale: f64,
    pub is_causal: bool,
}

impl Attended {
    /// `k` or `v`, with a head for each of those of `q`.
    fn for_each_head(&self, shared: &ArrayD<f64>) -> ArrayD<f64> {
        let (heads, own) = (self.q.len_of(Axis(1)), shared.len_of(Axis(1)));
        shared.select(Axis(1), &Vec::from_iter((0..heads).map(|head| head * own / heads)))
    }

    fn products(&self, q: &ArrayD<f64>, k: &ArrayD<f64>) -> ArrayD<f64> {
        reference::matmul(q.view(), self.for_each_head(k).view().permuted_axes(&[0, 1, 3, 2][..]))
    }

    fn mix(&self, weights: &ArrayD<f64>, v: &ArrayD<f64>) -> ArrayD<f64> {
        reference::matmul(weights.view(), self.for_each_head(v).view())
    }

    fn scores(&self) -> ArrayD<f64> {
        let mut scores = self.products(&self.q, &self.k) * self.scale;
        self.mask.iter().for_each(|mask| scores += mask);
        let [queries, keys] = [2, 3].map(|axis| scores.len_of(Axis(axis)));
        for (at, score) in scores.indexed_iter_mut() {
            if self.is_causal && at[3] + queries > at[2] + keys {
                *score = f64::NEG_INFINITY;
            }
        }
        scores
    }

    pub fn result(&self) -> ArrayD<f64> {
        self.mix(&rows::log_softmax(&self.scores(), 3).exp(), &self.v)
    }

    /// With the errors that follow from rounding each sum, each weight, and each product by `operand_rounding`.
    pub fn expected<T: Scalar>(&self, operand_rounding: f64) -> Expected {
        let (scores, [dim, keys]) = (self.scores(), [3, 2].map(|axis| self.k.len_of(Axis(axis)) as f64));
        let weights = rows::log_softmax(&scores, 3).exp();
        let summing = |terms: f64| T::SUM_ROUNDING * (8.0 + 2.0 * terms.sqrt()) + operand_rounding;
        // An error in a score is a relative one in its weight, and moves the sum that all are divided by.
        let of_products = self.products(&self.q.abs(), &self.k.abs()) * self.scale.abs() * summing(dim);
        let of_exponents =
            scores.mapv(|score| if score.is_finite() { 4.0 * T::SUM_ROUNDING * score.abs() } else { 0.0 });
        let own = &weights * (of_products + of_exponents);
        let errors = &own + &weights * (rows::sums(&own, &[3]) + T::ROUNDING + summing(keys)) + T::TINY;
        Expected { values: self.mix(&weights, &self.v), slack: self.mix(&errors, &self.v.abs()) }
    }
}
