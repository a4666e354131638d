//! Times the choices that the planner did not make. Those samples are what the cost model is [fitted](crate::fit) to.

use crate::timing::Rotation;
use crate::workloads::Workload;
use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use warpfold::testing::{self, Card, Cluster, DeviceProperties, LoggedLaunch, Preference};
use warpfold::{Architecture, Device};

/// A choice that is estimated at this many times the planner's own is not worth timing.
const HOPELESS: f64 = 2.0;
/// Nor is one whose estimate is this many times that of its kernel's best.
const OUTDONE: f64 = 1.25;

#[derive(Serialize, Deserialize)]
pub struct Sweep {
    pub card: CardFigures,
    pub samples: Vec<Sample>,
}

/// The time of a row with one kernel, one split of k and one size of cluster.
#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub row: String,
    pub kernel: String,
    pub splits: u32,
    /// The rows and the columns of blocks in a cluster.
    pub cluster: [u32; 2],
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
            l2_bytes: properties.l2_bytes,
            f64_slowdown: properties.f64_slowdown,
            bytes_per_cycle: properties.bytes_per_cycle,
        }
    }

    pub fn properties(&self) -> Result<DeviceProperties> {
        let architecture = [Architecture::Sm52, Architecture::Sm80, Architecture::Sm90]
            .into_iter()
            .find(|architecture| architecture.to_string() == self.architecture)
            .with_context(|| format!("there are no kernels for {}", self.architecture))?;
        Ok(DeviceProperties {
            capability: self.capability,
            multiprocessors: self.multiprocessors,
            shared_per_block: self.shared_per_block,
            shared_per_multiprocessor: self.shared_per_multiprocessor,
            threads_per_multiprocessor: self.threads_per_multiprocessor,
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

    /// Samples every choice that the cost model does not rule out, for a row whose own plan takes `planned`
    /// microseconds. It prints them as `splits:time/estimate`, in microseconds and thousands of cycles.
    pub fn add_row(
        &mut self,
        device: &Device,
        workload: &Workload,
        case: &mut Rotation,
        planned: f64,
    ) -> Result<()> {
        let card = testing::properties(device);
        let Some(best) = workload.dry_run(&testing::planning_device(card))? else { return Ok(()) };
        let ways =
            kernels().into_iter().flat_map(|kernel| Cluster::ALL.map(|cluster| Way { kernel, cluster }));
        let ways = Vec::from_iter(
            ways.filter(|way| way.cluster == Cluster::ONE || way.kernel.starts_with("hopper")),
        );
        let choices = ways.par_iter().map(|way| way.hopeful_splits(card, workload, best));
        let choices = Vec::from_iter(ways.iter().zip(choices.collect::<Vec<_>>()));
        for &(way @ &Way { kernel, cluster }, ref own) in &choices {
            let rivals =
                choices.iter().filter(|(way, _)| way.kernel == kernel).flat_map(|(_, choices)| choices);
            let bound = OUTDONE * rivals.map(|choice| choice.cycles).fold(f64::INFINITY, f64::min);
            let mut line = String::new();
            for &Estimated { splits, cycles } in own.iter().filter(|choice| choice.cycles < bound) {
                testing::prefer(device, way.preference(splits));
                let microseconds = case.glance(planned)?;
                line += &format!(" {splits}:{microseconds:.1}/{:.1}", cycles / 1e3);
                self.samples.push(Sample {
                    row: workload.name(),
                    kernel: kernel.into(),
                    splits,
                    cluster: [cluster.rows, cluster.columns],
                    microseconds,
                });
            }
            if !line.is_empty() {
                let shape = format!(" in clusters of {}x{}", cluster.rows, cluster.columns);
                println!("    {kernel}{}{line}", if cluster == Cluster::ONE { "" } else { &shape });
            }
        }
        testing::prefer(device, Preference::default());
        Ok(())
    }
}

struct Way {
    kernel: &'static str,
    cluster: Cluster,
}

struct Estimated {
    splits: u32,
    cycles: f64,
}

impl Way {
    fn preference(&self, splits: u32) -> Preference {
        Preference { cluster: Some(self.cluster), is_strict: true, ..Preference::of(self.kernel, splits) }
    }

    /// `best` is the estimate of the planner's own choice. Only planning is needed, so the driver compiles no kernel
    /// that will not be timed.
    fn hopeful_splits(&self, card: DeviceProperties, workload: &Workload, best: f64) -> Vec<Estimated> {
        let (device, mut hopeful, mut previous) = (testing::planning_device(card), Vec::new(), 0.0);
        for splits in [1, 2, 3, 4, 6, 8, 16, 32, 64, 128, 256] {
            testing::prefer(&device, self.preference(splits));
            let Ok(Some(cycles)) = workload.dry_run(&device) else { break };
            let is_ours = |launch: &LoggedLaunch| {
                (launch.kernel, launch.cluster) == (self.kernel, self.cluster.blocks())
            };
            if !testing::take_launch_log(&device).iter().any(is_ours) {
                break;
            }
            if cycles != previous && cycles < HOPELESS * best && (splits == 1 || cycles < 1.1 * previous) {
                hopeful.push(Estimated { splits, cycles });
            } else if cycles > previous && splits > 1 {
                break;
            }
            previous = cycles;
        }
        hopeful
    }
}
