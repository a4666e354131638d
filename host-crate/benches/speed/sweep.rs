//! Times the choices that the planner did not make. Those samples are what the cost model is [fitted](crate::fit) to.

use crate::timing::Rotation;
use crate::workloads::Workload;
use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::Path;
use std::{fmt, fs};
use warpfold::testing::{self, Card, Cluster, DeviceProperties, LoggedLaunch, Preference};
use warpfold::{Architecture, Device};

/// A choice that is estimated at this many times the planner's own is not worth timing.
const HOPELESS: f64 = 2.0;
/// Of one row.
const MOST_SAMPLES: usize = 48;
/// A choice ranks as this much slower for each better one with its kernel, so that the samples have many kernels.
const REPETITION: f64 = 1.04;

#[derive(Serialize, Deserialize)]
pub struct Sweep {
    pub card: CardFigures,
    pub samples: Vec<Sample>,
}

/// The time of a row with one kernel, one split of k, one shape of cluster and one orientation.
#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub row: String,
    pub kernel: String,
    pub splits: u32,
    /// The rows and the columns of blocks in a cluster.
    pub cluster: [u32; 2],
    pub is_transposed: bool,
    pub microseconds: f64,
}

/// All that the planner knows of a card, so that a sweep can be fitted on another machine.
#[derive(Serialize, Deserialize)]
pub struct CardFigures {
    architecture: String,
    capability: (u32, u32),
    multiprocessors: u32,
    shared_per_block: u32,
    shared_per_multiprocessor: u32,
    threads_per_multiprocessor: u32,
    reserved_shared: u32,
    blocks_per_multiprocessor: u32,
    mma_rate: u32,
    l2_bytes: u32,
    f64_slowdown: u32,
    bytes_per_cycle: f64,
}

impl CardFigures {
    fn of(device: &Device) -> Self {
        let properties = testing::properties(device);
        Self {
            architecture: device.architecture().to_string(),
            capability: properties.capability,
            multiprocessors: properties.multiprocessors,
            shared_per_block: properties.shared_per_block,
            shared_per_multiprocessor: properties.shared_per_multiprocessor,
            threads_per_multiprocessor: properties.threads_per_multiprocessor,
            reserved_shared: properties.reserved_shared,
            blocks_per_multiprocessor: properties.blocks_per_multiprocessor,
            mma_rate: properties.mma_rate,
            l2_bytes: properties.l2_bytes,
            f64_slowdown: properties.f64_slowdown,
            bytes_per_cycle: properties.bytes_per_cycle,
        }
    }

    pub fn properties(&self) -> Result<DeviceProperties> {
        let architecture = [Architecture::Sm52, Architecture::Sm75, Architecture::Sm80, Architecture::Sm90]
            .into_iter()
            .find(|architecture| architecture.to_string() == self.architecture)
            .with_context(|| format!("there are no kernels for {}", self.architecture))?;
        Ok(DeviceProperties {
            capability: self.capability,
            multiprocessors: self.multiprocessors,
            shared_per_block: self.shared_per_block,
            shared_per_multiprocessor: self.shared_per_multiprocessor,
            threads_per_multiprocessor: self.threads_per_multiprocessor,
            reserved_shared: self.reserved_shared,
            blocks_per_multiprocessor: self.blocks_per_multiprocessor,
            mma_rate: self.mma_rate,
            l2_bytes: self.l2_bytes,
            f64_slowdown: self.f64_slowdown,
            bytes_per_cycle: self.bytes_per_cycle,
            ..Card::Emulated(architecture).properties()
        })
    }
}

/// The kernels that a [`Preference`] can choose.
pub fn kernels() -> BTreeSet<&'static str> {
    let is_window = |kernel: &&str| ["pool", "spread", "taps"].iter().any(|&name| kernel.starts_with(name));
    let windows = testing::catalog().into_iter().filter(is_window);
    windows.chain(testing::product_kernels()).chain(testing::convolution_kernels()).collect()
}

impl Sweep {
    pub fn new(device: &Device) -> Self {
        Self { card: CardFigures::of(device), samples: Vec::new() }
    }

    pub fn load(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        serde_json::from_str(&text).with_context(|| format!("{} is not from --sweep", path.display()))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        fs::write(path, serde_json::to_string(self)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Samples the likeliest choices for a row whose own plan takes `planned` microseconds. It prints each one's time
    /// and estimate, in microseconds and thousands of cycles.
    pub fn add_row(
        &mut self,
        device: &Device,
        workload: &Workload,
        case: &mut Rotation,
        planned: f64,
    ) -> Result<()> {
        for Estimated { way, splits, cycles } in likeliest(testing::properties(device), workload)? {
            testing::prefer(device, way.preference(splits));
            let microseconds = case.glance(planned)?;
            println!("    {way} {splits}:{microseconds:.1}/{:.1}", cycles / 1e3);
            self.samples.push(Sample {
                row: workload.name(),
                kernel: way.kernel.into(),
                splits,
                cluster: [way.cluster.rows, way.cluster.columns],
                is_transposed: way.is_transposed,
                microseconds,
            });
        }
        testing::prefer(device, Preference::default());
        Ok(())
    }
}

/// Only planning is needed for this, so the driver compiles no kernel that will not be timed.
fn likeliest(card: DeviceProperties, workload: &Workload) -> Result<Vec<Estimated>> {
    let Some(best) = workload.dry_run(&testing::planning_device(card))? else { return Ok(Vec::new()) };
    let of_kernel = |kernel: &'static str| {
        let clusters = if kernel.starts_with("hopper") { &Cluster::ALL[..] } else { &[Cluster::ONE] };
        let ways = clusters
            .iter()
            .flat_map(|&cluster| [false, true].map(|is_transposed| Way { kernel, cluster, is_transposed }));
        let device = testing::planning_device(card);
        let mut choices = Vec::from_iter(ways.flat_map(|way| way.hopeful_splits(&device, workload, best)));
        choices.sort_by(|one, other| one.cycles.total_cmp(&other.cycles));
        // Only a GEMM has two orientations.
        if !testing::has_orientations(kernel) {
            choices.retain(|choice| !choice.way.is_transposed);
        }
        Vec::from_iter(
            choices
                .into_iter()
                .zip(0..)
                .map(|(choice, rank)| (choice.cycles * REPETITION.powi(rank), choice)),
        )
    };
    let mut ranked: Vec<(f64, Estimated)> = kernels().into_par_iter().flat_map(of_kernel).collect();
    ranked.sort_by(|one, other| one.0.total_cmp(&other.0));
    Ok(ranked.into_iter().take(MOST_SAMPLES).map(|(_, choice)| choice).collect())
}

/// A choice, apart from its splits.
#[derive(Clone, Copy)]
pub struct Way {
    pub kernel: &'static str,
    pub cluster: Cluster,
    pub is_transposed: bool,
}

struct Estimated {
    way: Way,
    splits: u32,
    cycles: f64,
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.kernel, if self.is_transposed { " transposed" } else { "" })?;
        match self.cluster {
            Cluster::ONE => Ok(()),
            Cluster { rows, columns } => write!(f, " in clusters of {rows}x{columns}"),
        }
    }
}

impl Way {
    pub fn preference(self, splits: u32) -> Preference {
        Preference {
            cluster: Some(self.cluster),
            is_transposed: Some(self.is_transposed),
            is_strict: true,
            ..Preference::of(self.kernel, splits)
        }
    }

    /// `best` is the estimate of the planner's own choice.
    fn hopeful_splits(self, device: &Device, workload: &Workload, best: f64) -> Vec<Estimated> {
        let (mut hopeful, mut previous, mut lowest) = (Vec::new(), 0.0, f64::INFINITY);
        for splits in [1, 2, 3, 4, 6, 8, 16, 32, 64, 128, 256] {
            testing::prefer(device, self.preference(splits));
            let Ok(Some(cycles)) = workload.dry_run(device) else { break };
            let is_ours = |launch: &LoggedLaunch| {
                (launch.kernel, launch.cluster) == (self.kernel, self.cluster.blocks())
            };
            if !testing::take_launch_log(device).iter().any(is_ours) {
                break;
            }
            // Two splits may spill into a second wave that three or four would fill.
            if cycles != previous && cycles < HOPELESS * best && cycles < 1.1 * lowest {
                hopeful.push(Estimated { way: self, splits, cycles });
            } else if cycles > previous && splits > 3 {
                break;
            }
            (previous, lowest) = (cycles, lowest.min(cycles));
        }
        hopeful
    }
}
