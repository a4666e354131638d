//! A sweep's samples by row, and the planner's estimates of them.

use crate::sweep::{self, Sweep, Way};
use crate::workloads::Workload;
use anyhow::{Context, Result};
use rayon::prelude::*;
use std::collections::HashMap;
use warpfold::testing::{self, Calibration, Cluster, DeviceProperties};

/// The samples of one row.
pub struct Row {
    pub workload: Workload,
    pub choices: Vec<Choice>,
}

#[derive(Clone, Copy)]
pub struct Choice {
    pub way: Way,
    pub splits: u32,
    pub microseconds: f64,
}

/// For each row, the logarithms of its choices' estimates.
pub type Estimates = Vec<Vec<f64>>;

pub fn rows(sweep: &Sweep, workloads: impl Iterator<Item = Workload>) -> Vec<Row> {
    let (kernels, mut by_row) = (sweep::kernels(), HashMap::<&str, Vec<Choice>>::new());
    for sample in &sweep.samples {
        if let Some(&kernel) = kernels.get(sample.kernel.as_str()) {
            let [rows, columns] = sample.cluster;
            let way = Way { kernel, cluster: Cluster { rows, columns }, is_transposed: sample.is_transposed };
            let choice = Choice { way, splits: sample.splits, microseconds: sample.microseconds };
            by_row.entry(&sample.row).or_default().push(choice);
        }
    }
    workloads
        .filter_map(|workload| Some(Row { choices: by_row.remove(workload.name().as_str())?, workload }))
        .collect()
}

/// A few of each kernel's samples, from all over the sweep.
pub fn probes(rows: &[Row]) -> Vec<Row> {
    const EACH: usize = 12;
    let (mut counts, mut seen) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
    for choice in rows.iter().flat_map(|row| &row.choices) {
        *counts.entry(choice.way.kernel).or_default() += 1;
    }
    let mut is_probe = |choice: &&Choice| {
        let seen = seen.entry(choice.way.kernel).or_default();
        *seen += 1;
        seen.is_multiple_of(counts[&choice.way.kernel].div_ceil(EACH))
    };
    let probe = |row: &Row| Row {
        workload: row.workload.clone(),
        choices: row.choices.iter().filter(&mut is_probe).copied().collect(),
    };
    rows.iter().map(probe).collect()
}

/// A choice that is not `wanted` gets a NaN.
pub fn estimate(
    card: DeviceProperties,
    calibration: &Calibration,
    rows: &[Row],
    wanted: impl Fn(&Choice) -> bool + Sync,
) -> Result<Estimates> {
    // A device's calibration is static. All that a fit leaks this way is a few megabytes.
    let card = DeviceProperties { calibration: Box::leak(Box::new(calibration.clone())), ..card };
    let of_row = |row: &Row| {
        let device = testing::planning_device(card);
        let logarithm = |choice: &Choice| {
            if !wanted(choice) {
                return Ok(f64::NAN);
            }
            testing::prefer(&device, choice.way.preference(choice.splits));
            Ok(row.workload.dry_run(&device)?.context("only products and convolutions are swept")?.ln())
        };
        row.choices.iter().map(logarithm).collect()
    };
    rows.par_iter().map(of_row).collect()
}
