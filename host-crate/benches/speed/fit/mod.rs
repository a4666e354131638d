//! Fits the cost model's constants to a [`Sweep`], with no GPU.
//!
//! Planning every sample is slow, so each round does it only to find how the estimates depend on each constant. It then
//! lowers the [`loss`] of that linear model, within a step that shrinks from round to round. All of this is in
//! logarithms, of the estimates and of the constants.

mod loss;
mod samples;

use crate::sweep::Sweep;
use crate::workloads::Workload;
use anyhow::{Result, ensure};
use loss::Score;
use samples::{Choice, Estimates, Row};
use std::collections::HashSet;
use warpfold::testing::{Calibration, DeviceProperties};

/// In each round, the most that a constant's logarithm may move.
const STEPS: [f64; 8] = [0.5, 0.5, 0.4, 0.3, 0.25, 0.2, 0.12, 0.06];
/// Of gradient descent, in a round.
const ITERATIONS: u32 = 200;
/// The loss of a constant whose logarithm has moved by 1. So one that the samples hardly depend on stays where it is.
const RESTRAINT: f64 = 2e-5;
/// A sweep's timings are too brief to reach the power limit, which is what this one is about.
const KEPT: &str = "multicast_saving";

/// How one estimate depends on a constant.
struct Slope {
    row: usize,
    choice: usize,
    slope: f64,
}

/// Prints the constants that change, as `plan/calibration.rs` has them. It leaves out the samples of any row that is
/// not among the `workloads`.
pub fn fit(sweep: &Sweep, workloads: impl Iterator<Item = Workload>) -> Result<()> {
    let (card, rows) = (sweep.card.properties()?, samples::rows(sweep, workloads));
    let count: usize = rows.iter().map(|row| row.choices.len()).sum();
    ensure!(count > 1, "the sweep has no samples of a known row and kernel");
    println!("fitting to {count} of {} samples, in {} rows", sweep.samples.len(), rows.len());

    let mut best = card.calibration.clone();
    let first = values(&best);
    let mut estimates = samples::estimate(card, &best, &rows, |_| true)?;
    let before = Score::of(&rows, &estimates);
    let (mut lowest, affected) = (before.loss, affected_kernels(card, &best, &rows)?);
    for step in STEPS {
        let slopes = affected
            .iter()
            .enumerate()
            .map(|(index, kernels)| slopes(card, &best, &rows, &estimates, index, kernels, step / 3.0));
        let slopes: Vec<Vec<Slope>> = slopes.collect::<Result<_>>()?;
        let moved = Vec::from_iter(values(&best).iter().zip(&first).map(|(now, first)| (now / first).ln()));
        let moves = descend(&rows, &estimates, &slopes, &moved, step);
        // The model has kinks and steps, so the whole way may be too far.
        let start = best.clone();
        for share in [1.0, 0.6, 0.3] {
            let trial = scaled(&start, |index| share * moves[index]);
            let fresh = samples::estimate(card, &trial, &rows, |_| true)?;
            let loss = Score::of(&rows, &fresh).loss;
            if loss < lowest {
                (best, estimates, lowest) = (trial, fresh, loss);
            }
        }
    }

    print_worst_choices(&rows, &estimates);
    for (name, Score { variance, regret, .. }) in
        [("before", before), ("after", Score::of(&rows, &estimates))]
    {
        let (error, lost) = (100.0 * variance.sqrt(), 100.0 * (regret - 1.0));
        println!(
            "{name}: estimates are off by {error:.1}%, and the choices take {lost:.1}% longer than the fastest"
        );
    }
    for (constant, first) in
        best.constants().iter().zip(first).filter(|(constant, first)| *constant.value != *first)
    {
        println!("    {}: {} = {:.4}; // from {first}", constant.name, constant.unit, constant.value);
    }
    Ok(())
}

fn values(calibration: &Calibration) -> Vec<f64> {
    calibration.clone().constants().iter().map(|constant| *constant.value).collect()
}

/// With each constant's logarithm moved, as far as its unit allows.
fn scaled(calibration: &Calibration, distance: impl Fn(usize) -> f64) -> Calibration {
    let mut scaled = calibration.clone();
    for (index, mut constant) in scaled.constants().into_iter().enumerate() {
        if constant.name != KEPT {
            constant.scale(distance(index).exp());
        }
    }
    scaled
}

fn with_one_moved(calibration: &Calibration, index: usize, distance: f64) -> Calibration {
    scaled(calibration, |other| if other == index { distance } else { 0.0 })
}

/// For each constant, the kernels that it is seen to matter to. Only their samples are planned again when it moves.
fn affected_kernels(
    card: DeviceProperties,
    calibration: &Calibration,
    rows: &[Row],
) -> Result<Vec<HashSet<&'static str>>> {
    let probes = samples::probes(rows);
    let estimate = |calibration: &Calibration| samples::estimate(card, calibration, &probes, |_| true);
    let unmoved = estimate(calibration)?.concat();
    let of_constant = |index: usize| {
        let mut kernels = HashSet::new();
        for distance in [1.0, -1.0] {
            let moved = estimate(&with_one_moved(calibration, index, distance))?.concat();
            let choices = probes.iter().flat_map(|row| &row.choices).zip(unmoved.iter().zip(&moved));
            kernels.extend(choices.filter(|(_, (old, new))| old != new).map(|(choice, _)| choice.way.kernel));
        }
        Ok(kernels)
    };
    (0..values(calibration).len()).map(of_constant).collect()
}

/// Of the constant with this `index`, where they are not 0. They are taken over a `distance`, to see past small kinks.
fn slopes(
    card: DeviceProperties,
    calibration: &Calibration,
    rows: &[Row],
    estimates: &Estimates,
    index: usize,
    kernels: &HashSet<&str>,
    distance: f64,
) -> Result<Vec<Slope>> {
    let is_share = calibration.clone().constants()[index].unit == "Share";
    let distance = if is_share { -distance } else { distance };
    let trial = with_one_moved(calibration, index, distance);
    let moved = samples::estimate(card, &trial, rows, |choice| kernels.contains(choice.way.kernel))?;
    let of_row = |(row, (old, new)): (usize, (&Vec<f64>, Vec<f64>))| {
        let slopes = old.iter().zip(new).map(|(old, new)| (new - old) / distance).enumerate();
        Vec::from_iter(slopes.map(|(choice, slope)| Slope { row, choice, slope }))
    };
    let all = estimates.iter().zip(moved).enumerate().flat_map(of_row);
    Ok(all.filter(|Slope { slope, .. }| slope.is_normal()).collect())
}

/// The moves of up to `step` that lower the linear model's loss the most, given how far each constant has `moved`.
///
/// The constants matter very unequally. So each goes only by its gradient's sign, at a pace that grows for as long as
/// that stays the same (Rprop).
fn descend(rows: &[Row], estimates: &Estimates, slopes: &[Vec<Slope>], moved: &[f64], step: f64) -> Vec<f64> {
    let (mut moves, mut paces, mut trial) =
        (vec![0.0; slopes.len()], vec![step / 100.0; slopes.len()], estimates.clone());
    for _ in 0..ITERATIONS {
        let gradient = Score::of(rows, &trial).gradient;
        for (index, slopes) in slopes.iter().enumerate() {
            let of_samples: f64 = slopes.iter().map(|one| one.slope * gradient[one.row][one.choice]).sum();
            let uphill = of_samples + 2.0 * RESTRAINT * (moved[index] + moves[index]);
            paces[index] *= if uphill * paces[index] < 0.0 { 1.2 } else { -0.5 };
            paces[index] = paces[index].clamp(-step / 10.0, step / 10.0);
            let next = if slopes.is_empty() { 0.0 } else { (moves[index] + paces[index]).clamp(-step, step) };
            slopes.iter().for_each(|one| trial[one.row][one.choice] += one.slope * (next - moves[index]));
            moves[index] = next;
        }
    }
    moves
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
        let show = |(Choice { way, splits, microseconds }, cycles): (&Choice, &f64)| {
            format!("{way} {splits}:{microseconds:.1}/{:.1}", cycles.exp() / 1e3)
        };
        let line = format!("{}: {} for {}", row.workload.name(), show(chosen), show(fastest));
        (chosen.0.microseconds / fastest.0.microseconds, line)
    });
    let mut judged = Vec::from_iter(judged);
    judged.sort_by(|one, other| other.0.total_cmp(&one.0));
    judged.iter().take(SHOWN).for_each(|(slowdown, line)| println!("{slowdown:.2} times as long: {line}"));
}
