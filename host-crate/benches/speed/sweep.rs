//! Times the choices that the planner did not make. Those samples are what the cost model is [fitted](crate::fit) to.

use crate::timing::Rotation;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use warpfold::testing::{self, Card, DeviceProperties, Preference};
use warpfold::{Architecture, Device};

/// A choice that is estimated at this many times the planner's own is not worth timing.
const HOPELESS: f64 = 2.5;

#[derive(Serialize, Deserialize)]
pub struct Sweep {
    pub card: CardFigures,
    pub samples: Vec<Sample>,
}

/// The time of a row with one kernel and one split of k.
#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub row: String,
    pub kernel: String,
    pub splits: u32,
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
    testing::product_kernels().into_iter().chain(testing::convolution_kernels()).collect()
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

    /// Samples every kernel and split of k that the cost model does not rule out, for a row whose own plan takes
    /// `planned` microseconds. It prints them as `splits:time/estimate`, in microseconds and thousands of cycles.
    pub fn add_row(&mut self, device: &Device, row: &str, case: &mut Rotation, planned: f64) -> Result<()> {
        let estimate = |case: &mut Rotation, preference| -> Result<f64> {
            testing::prefer(device, preference);
            testing::take_launches(device);
            device.record(|| case.first().run())?;
            Ok(testing::last_estimate(device))
        };
        let best = estimate(case, Preference::default())?;
        for kernel in kernels() {
            let (mut line, mut previous) = (String::new(), 0.0);
            for splits in [1, 2, 4, 8, 16, 32, 64, 128, 256] {
                let cycles = estimate(case, Preference { kernel: Some(kernel), splits: Some(splits) })?;
                if !testing::take_launches(device).contains(&kernel) {
                    break;
                }
                if cycles != previous && cycles < HOPELESS * best && (splits == 1 || cycles < 1.2 * previous)
                {
                    let microseconds = case.glance(planned)?;
                    line += &format!(" {splits}:{microseconds:.1}/{:.1}", cycles / 1e3);
                    self.samples.push(Sample {
                        row: row.into(),
                        kernel: kernel.into(),
                        splits,
                        microseconds,
                    });
                } else if cycles > previous && splits > 1 {
                    break;
                }
                previous = cycles;
            }
            if !line.is_empty() {
                println!("    {kernel}{line}");
            }
        }
        testing::prefer(device, Preference::default());
        Ok(())
    }
}
