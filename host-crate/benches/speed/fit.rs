//! Fits the cost model's constants to a [`Sweep`], with no GPU.
//!
//! Estimates only rank plans, so their scale is free. The fit therefore lowers the variance of `ln(estimate / time)`
//! over the samples. It is a coordinate search, since the model has kinks and steps: each constant in turn is moved by
//! a factor for as long as that helps, and then the factor shrinks.

use crate::sweep::{self, Sweep};
use crate::workloads::Workload;
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use std::collections::HashMap;
use warpfold::testing::{self, Calibration, DeviceProperties, Preference};

const FACTORS: [f64; 3] = [1.25, 1.1, 1.03];
/// A constant that is doubled costs about half this much of the first variance. So one that the samples hardly depend
/// on stays where it is.
const RESTRAINT: f64 = 0.01;

/// The samples of one row.
struct Row {
    workload: Workload,
    choices: Vec<Choice>,
}

struct Choice {
    preference: Preference,
    microseconds: f64,
}

struct Score {
    variance: f64,
    /// The geometric mean, over the rows, of the time of the choice with the lowest estimate over that of the fastest.
    regret: f64,
}

/// Prints the constants that change, as `plan/calibration.rs` has them. It leaves out the samples of any row that is
/// not among the `workloads`.
pub fn fit(sweep: &Sweep, workloads: impl Iterator<Item = Workload>) -> Result<()> {
    let (card, rows) = (sweep.card.properties()?, rows(sweep, workloads));
    let samples: usize = rows.iter().map(|row| row.choices.len()).sum();
    ensure!(samples > 1, "the sweep has no samples of a known row and kernel");
    println!("fitting to {samples} of {} samples, in {} rows", sweep.samples.len(), rows.len());

    let mut best = card.calibration.clone();
    let first: Vec<f64> = best.constants().iter().map(|constant| *constant.value).collect();
    let before = score(card, &best, &rows)?;
    let loss = |calibration: &mut Calibration| {
        let moves =
            calibration.constants().into_iter().zip(&first).map(|(constant, first)| *constant.value / first);
        let moved: f64 = moves.map(|factor| factor.ln().powi(2)).sum();
        anyhow::Ok(score(card, calibration, &rows)?.variance + RESTRAINT * before.variance * moved)
    };
    let mut lowest = before.variance;
    for factor in FACTORS {
        for index in 0..first.len() {
            for factor in [factor, 1.0 / factor] {
                loop {
                    let mut trial = best.clone();
                    *trial.constants()[index].value *= factor;
                    let loss = loss(&mut trial)?;
                    if loss >= lowest || loss.is_nan() {
                        break;
                    }
                    (best, lowest) = (trial, loss);
                }
            }
        }
    }

    for (name, Score { variance, regret }) in [("before", before), ("after", score(card, &best, &rows)?)] {
        let (error, lost) = (100.0 * variance.sqrt(), 100.0 * (regret - 1.0));
        println!(
            "{name}: estimates are off by {error:.1}%, and the choices take {lost:.1}% longer than the fastest"
        );
    }
    for (constant, first) in
        best.constants().iter().zip(first).filter(|(constant, first)| *constant.value != *first)
    {
        println!("    {}: {} = {:.3}; // from {first}", constant.name, constant.unit, constant.value);
    }
    Ok(())
}

fn rows(sweep: &Sweep, workloads: impl Iterator<Item = Workload>) -> Vec<Row> {
    let (kernels, mut by_row) = (sweep::kernels(), HashMap::<&str, Vec<Choice>>::new());
    for sample in &sweep.samples {
        if let Some(&kernel) = kernels.get(sample.kernel.as_str()) {
            let preference =
                Preference { cluster: Some(sample.cluster), ..Preference::of(kernel, sample.splits) };
            by_row
                .entry(&sample.row)
                .or_default()
                .push(Choice { preference, microseconds: sample.microseconds });
        }
    }
    workloads
        .filter_map(|workload| Some(Row { choices: by_row.remove(workload.name().as_str())?, workload }))
        .collect()
}

fn score(card: DeviceProperties, calibration: &Calibration, rows: &[Row]) -> Result<Score> {
    // A device's calibration is static. All that a fit leaks this way is under a megabyte.
    let card = DeviceProperties { calibration: Box::leak(Box::new(calibration.clone())), ..card };
    let estimate = |row: &Row| {
        let device = testing::planning_device(card);
        let cycles = |choice: &Choice| {
            testing::prefer(&device, choice.preference);
            row.workload.dry_run(&device)?.context("only products and convolutions are swept")
        };
        row.choices.iter().map(cycles).collect()
    };
    let estimates: Vec<Vec<f64>> = rows.par_iter().map(estimate).collect::<Result<_>>()?;

    let (mut errors, mut regrets) = (Vec::new(), Vec::new());
    for (row, estimates) in rows.iter().zip(&estimates) {
        let times = || row.choices.iter().map(|choice| choice.microseconds);
        errors.extend(estimates.iter().zip(times()).map(|(cycles, time)| (cycles / time).ln()));
        let chosen = estimates.iter().zip(times()).min_by(|one, other| one.0.total_cmp(other.0));
        regrets.extend(chosen.map(|(_, time)| (time / times().fold(time, f64::min)).ln()));
    }
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let scale = mean(&errors);
    let squares: Vec<f64> = errors.iter().map(|error| (error - scale).powi(2)).collect();
    Ok(Score { variance: mean(&squares), regret: mean(&regrets).exp() })
}
