//! How badly some estimates serve the planner.
//!
//! Estimates only rank the plans of one row, so their scale is free. The loss is therefore the variance of
//! `ln(estimate / time)`, mostly within each row, and the time that is lost to wrong choices.

use super::samples::{Estimates, Row};

/// The weight of the variance between rows, and that of the time lost.
const BETWEEN_ROWS: f64 = 0.1;
const TIME_LOST: f64 = 0.5;
/// The loss counts a choice as less likely by a factor of `e` for each such share by which its estimate is higher. That
/// makes it smooth.
const SOFTNESS: f64 = 0.025;

pub struct Score {
    /// Within the rows.
    pub variance: f64,
    /// The geometric mean, over the rows, of the time of the choice with the lowest estimate over that of the fastest.
    pub regret: f64,
    pub loss: f64,
    /// Of the loss, by each estimate.
    pub gradient: Estimates,
}

/// A choice, as the loss sees it.
struct Judged {
    /// `ln(estimate / time)`.
    error: f64,
    /// The weight of that error. Those of a row add up to 1.
    weight: f64,
    /// Its time beyond the fastest's, as a share of that.
    excess: f64,
    /// That the planner makes it.
    chance: f64,
}

fn judge(row: &Row, estimates: &[f64]) -> Vec<Judged> {
    let times = || row.choices.iter().map(|choice| choice.microseconds);
    let (fastest, lowest) =
        (times().fold(f64::INFINITY, f64::min), estimates.iter().copied().fold(f64::INFINITY, f64::min));
    let mut all = Vec::from_iter(times().zip(estimates).map(|(time, estimate)| Judged {
        error: estimate - time.ln(),
        weight: fastest / time,
        excess: time / fastest - 1.0,
        chance: ((lowest - estimate) / SOFTNESS).exp(),
    }));
    let (weights, chances) = (sum(&all, |one| one.weight), sum(&all, |one| one.chance));
    all.iter_mut().for_each(|one| (one.weight, one.chance) = (one.weight / weights, one.chance / chances));
    all
}

fn sum(choices: &[Judged], term: impl Fn(&Judged) -> f64) -> f64 {
    choices.iter().map(term).sum()
}

impl Score {
    pub fn of(rows: &[Row], estimates: &Estimates) -> Self {
        let rows = Vec::from_iter(rows.iter().zip(estimates).map(|(row, estimates)| judge(row, estimates)));
        let (each, scale_of) =
            (1.0 / rows.len() as f64, |row: &[Judged]| sum(row, |one| one.weight * one.error));
        let common_scale = each * rows.iter().map(|row| scale_of(row)).sum::<f64>();
        let mut score = Self { variance: 0.0, regret: 1.0, loss: 0.0, gradient: Vec::new() };
        for row in &rows {
            let (scale, lost) = (scale_of(row), sum(row, |one| one.chance * one.excess));
            let variance = sum(row, |one| one.weight * (one.error - scale).powi(2));
            let chosen = row.iter().max_by(|one, other| one.chance.total_cmp(&other.chance));
            score.variance += each * variance;
            score.regret *= (1.0 + chosen.expect("a row has samples").excess).powf(each);
            score.loss +=
                each * (variance + BETWEEN_ROWS * (scale - common_scale).powi(2) + TIME_LOST * lost);
            let slope = |one: &Judged| {
                let of_errors =
                    2.0 * one.weight * (one.error - scale + BETWEEN_ROWS * (scale - common_scale));
                each * (of_errors - TIME_LOST * one.chance * (one.excess - lost) / SOFTNESS)
            };
            score.gradient.push(row.iter().map(slope).collect());
        }
        score
    }
}
