//! Fits the cost model's constants to a [`Sweep`], with no GPU.
//!
//! Estimates only rank the plans of one row, so their scale is free. The fit therefore lowers the variance of
//! `ln(estimate / time)`, mostly within each row, and the time that is lost to wrong choices. It is a coordinate search,
//! since the model has kinks and steps: each constant in turn is moved by a factor for as long as that helps, and then
//! the factor shrinks.

use crate::sweep::{self, Sweep};
use crate::workloads::Workload;
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use std::collections::{HashMap, HashSet};
use warpfold::testing::{self, Calibration, Cluster, DeviceProperties, Preference};

const FACTORS: [f64; 4] = [1.4, 1.2, 1.1, 1.04];
/// A constant that is doubled costs about half this much of the first loss. So one that the samples hardly depend on
/// stays where it is.
const RESTRAINT: f64 = 0.003;
/// In the loss, the weight of the variance between rows, and that of the time lost.
const BETWEEN_ROWS: f64 = 0.2;
const TIME_LOST: f64 = 0.5;
/// The loss counts a choice as less likely by a factor of `e` for each such share by which its estimate is higher. That
/// makes it smooth.
const SOFTNESS: f64 = 0.03;

/// The samples of one row.
struct Row {
    workload: Workload,
    choices: Vec<Choice>,
}

#[derive(Clone, Copy)]
struct Choice {
    preference: Preference,
    microseconds: f64,
}

/// For each row, those of its choices.
type Estimates = Vec<Vec<f64>>;

struct Score {
    /// Within the rows.
    variance: f64,
    /// The geometric mean, over the rows, of the time of the choice with the lowest estimate over that of the fastest.
    regret: f64,
    loss: f64,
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
    let mut estimates = estimate(card, &best, &rows, None)?;
    let before = score(&rows, &estimates);
    let restraint = |calibration: &mut Calibration| {
        let moves =
            calibration.constants().into_iter().zip(&first).map(|(constant, first)| *constant.value / first);
        RESTRAINT * before.loss * moves.map(|factor| factor.ln().powi(2)).sum::<f64>()
    };
    let scaled = |calibration: &Calibration, index: usize, factor: f64| {
        let mut trial = calibration.clone();
        trial.constants()[index].scale(factor);
        trial
    };
    let (mut lowest, probes) = (before.loss, probes(&rows));
    let probed = estimate(card, &best, &probes, None)?;
    // Planning is slow, so a trial plans again only for the kernels that its constant is seen to matter to.
    let mut affected = vec![HashSet::new(); first.len()];
    for (index, factor) in (0..first.len()).flat_map(|index| [(index, 3.0), (index, 0.3)]) {
        let moved = estimate(card, &scaled(&best, index, factor), &probes, None)?;
        let choices =
            probes.iter().flat_map(|row| &row.choices).zip(probed.concat().into_iter().zip(moved.concat()));
        affected[index]
            .extend(choices.filter(|(_, (old, new))| old != new).map(|(choice, _)| choice.preference.kernel));
    }
    for factor in FACTORS {
        for (index, kernels) in affected.iter().enumerate() {
            for factor in [factor, 1.0 / factor] {
                let start = lowest;
                loop {
                    let mut trial = scaled(&best, index, factor);
                    let fresh =
                        estimate(card, &trial, &rows, Some(Stale { estimates: &estimates, kernels }))?;
                    let loss = score(&rows, &fresh).loss + restraint(&mut trial);
                    if loss >= lowest || loss.is_nan() {
                        break;
                    }
                    (best, estimates, lowest) = (trial, fresh, loss);
                }
                if lowest < start {
                    break;
                }
            }
        }
    }

    let estimates = estimate(card, &best, &rows, None)?;
    print_worst_choices(&rows, &estimates);
    let after = score(&rows, &estimates);
    for (name, Score { variance, regret, .. }) in [("before", before), ("after", after)] {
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
            let [rows, columns] = sample.cluster;
            let preference = Preference {
                cluster: Some(Cluster { rows, columns }),
                is_strict: true,
                ..Preference::of(kernel, sample.splits)
            };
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

/// These show where the model lacks a term.
fn print_worst_choices(rows: &[Row], estimates: &Estimates) {
    const SHOWN: usize = 25;
    let judged = rows.iter().zip(estimates).map(|(row, estimates)| {
        let pairs = || row.choices.iter().zip(estimates);
        let chosen = pairs().min_by(|one, other| one.1.total_cmp(other.1)).expect("a row has samples");
        let fastest = pairs()
            .min_by(|one, other| one.0.microseconds.total_cmp(&other.0.microseconds))
            .unwrap_or(chosen);
        let show = |(Choice { preference, microseconds }, cycles): (&Choice, &f64)| {
            let (kernel, splits) = (preference.kernel.unwrap_or_default(), preference.splits.unwrap_or(1));
            let Cluster { rows, columns } = preference.cluster.unwrap_or(Cluster::ONE);
            format!("{kernel} {rows}x{columns} {splits}:{microseconds:.1}/{:.1}", cycles / 1e3)
        };
        let line = format!("{}: {} for {}", row.workload.name(), show(chosen), show(fastest));
        (chosen.0.microseconds / fastest.0.microseconds, line)
    });
    let mut judged = Vec::from_iter(judged);
    judged.sort_by(|one, other| other.0.total_cmp(&one.0));
    judged.iter().take(SHOWN).for_each(|(slowdown, line)| println!("{slowdown:.2} times as long: {line}"));
}

/// A few of each kernel's samples, from all over the sweep.
fn probes(rows: &[Row]) -> Vec<Row> {
    const EACH: usize = 12;
    let (mut counts, mut seen) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
    for choice in rows.iter().flat_map(|row| &row.choices) {
        *counts.entry(choice.preference.kernel).or_default() += 1;
    }
    let mut is_probe = |choice: &&Choice| {
        let seen = seen.entry(choice.preference.kernel).or_default();
        *seen += 1;
        seen.is_multiple_of(counts[&choice.preference.kernel].div_ceil(EACH))
    };
    let probe = |row: &Row| Row {
        workload: row.workload.clone(),
        choices: row.choices.iter().filter(&mut is_probe).copied().collect(),
    };
    rows.iter().map(probe).collect()
}

/// Earlier estimates, and the kernels for which they no longer hold.
struct Stale<'a> {
    estimates: &'a Estimates,
    kernels: &'a HashSet<Option<&'static str>>,
}

fn estimate(
    card: DeviceProperties,
    calibration: &Calibration,
    rows: &[Row],
    stale: Option<Stale>,
) -> Result<Estimates> {
    // A device's calibration is static. All that a fit leaks this way is a few megabytes.
    let card = DeviceProperties { calibration: Box::leak(Box::new(calibration.clone())), ..card };
    let of_row = |(i, row): (usize, &Row)| {
        let device = testing::planning_device(card);
        let cycles = |(j, choice): (usize, &Choice)| match &stale {
            Some(Stale { estimates, kernels }) if !kernels.contains(&choice.preference.kernel) => {
                Ok(estimates[i][j])
            }
            _ => {
                testing::prefer(&device, choice.preference);
                row.workload.dry_run(&device)?.context("only products and convolutions are swept")
            }
        };
        row.choices.iter().enumerate().map(cycles).collect()
    };
    rows.par_iter().enumerate().map(of_row).collect()
}

/// Of some values, each with its weight.
fn mean(pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (sum, weights) =
        pairs.fold((0.0, 0.0), |(sum, all), (value, weight)| (sum + value * weight, all + weight));
    sum / weights
}

fn score(rows: &[Row], estimates: &Estimates) -> Score {
    let (mut scales, mut variance, mut regret, mut soft_regret) = (Vec::new(), 0.0, 0.0, 0.0);
    for (row, estimates) in rows.iter().zip(estimates) {
        let times = || row.choices.iter().map(|choice| choice.microseconds);
        let pairs = || estimates.iter().copied().zip(times());
        let fastest = times().fold(f64::INFINITY, f64::min);
        let (lowest, chosen) =
            pairs().min_by(|one, other| one.0.total_cmp(&other.0)).expect("a row has samples");
        // A choice matters if it is fast, or if it seems so.
        let errors = || {
            pairs()
                .map(|(cycles, time)| ((cycles / time).ln(), (fastest / time).max(lowest / cycles).powi(2)))
        };
        let scale = mean(errors());
        scales.push(scale);
        variance += mean(errors().map(|(error, weight)| ((error - scale).powi(2), weight)));
        regret += (chosen / fastest).ln();
        soft_regret += mean(
            pairs().map(|(cycles, time)| ((time / fastest).ln(), (lowest / cycles).powf(1.0 / SOFTNESS))),
        );
    }
    let (count, scale) = (rows.len() as f64, mean(scales.iter().map(|&scale| (scale, 1.0))));
    let between = mean(scales.iter().map(|own| ((own - scale).powi(2), 1.0)));
    let loss = (variance + TIME_LOST * soft_regret) / count + BETWEEN_ROWS * between;
    Score { variance: variance / count, regret: (regret / count).exp(), loss }
}
