//! Times the choices that the planner did not make.

use crate::timing::Rotation;
use anyhow::Result;
use std::collections::BTreeSet;
use warpfold::Device;
use warpfold::testing::{self, Preference};

/// Prints `splits:time/estimate` for every kernel and split of k that the cost model does not rule out.
/// Times are microseconds, and estimates thousands of cycles.
pub fn sweep(device: &Device, case: &mut Rotation, planned: f64) -> Result<()> {
    let estimate = |case: &mut Rotation, preference| -> Result<(f64, Vec<&str>)> {
        testing::prefer(device, preference);
        testing::take_launches(device);
        device.record(|| case.first().run())?;
        Ok((testing::last_estimate(device), testing::take_launches(device)))
    };
    let (best, _) = estimate(case, Preference::default())?;
    for kernel in BTreeSet::from_iter([testing::product_kernels(), testing::convolution_kernels()].concat()) {
        let (mut line, mut previous) = (String::new(), 0.0);
        for splits in [1, 2, 4, 8, 16, 32, 64, 128, 256] {
            let (cycles, kernels) =
                estimate(case, Preference { kernel: Some(kernel), splits: Some(splits) })?;
            if !kernels.contains(&kernel) {
                break;
            }
            if cycles != previous && cycles < 2.5 * best && (splits == 1 || cycles < 1.2 * previous) {
                line += &format!(" {splits}:{:.1}/{:.1}", case.glance(planned)?, cycles / 1e3);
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
