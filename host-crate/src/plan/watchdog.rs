//! Keeps launches short on a card that drives a display, where the system resets the GPU if one runs for a few seconds.
//!
//! No block waits for another, so any grid can be launched in *slices*, one after another, with the same result.

use super::calibration::Cycles;
use super::model::THREAD_INSTRUCTIONS_PER_CYCLE;
use super::program::{Launch, Overlap};
use super::properties::DeviceProperties;
use crate::layout::Tensor;
use warpfold_kernels::element::DType;

/// Slices the launches of a program that takes so many `cycles`. Any of them may be the one that takes nearly all.
pub fn slice(properties: &DeviceProperties, cycles: Cycles, launches: &mut [Launch]) {
    let Some(share) = properties.watchdog.map(|most| most / cycles).filter(|&share| share < 1.0) else {
        return;
    };
    // Only Hopper's launches overlap, and it drives no display.
    for launch in launches.iter_mut().filter(|launch| launch.overlap == Overlap::None) {
        let (wave, most) = (properties.wave(launch.point) as u32, (f64::from(launch.blocks) * share) as u32);
        // A partial wave wastes time, and fewer blocks than multiprocessors take no less.
        let blocks = if most >= wave { most / wave * wave } else { most.max(properties.multiprocessors) };
        launch.slice = (blocks < launch.blocks).then_some(blocks);
    }
}

/// The time of so many `instructions` for each element of some `arrays` of one shape. Broadcasting can make that long
/// work of small arrays.
pub fn element_wise(properties: &DeviceProperties, arrays: &[Tensor], instructions: u32) -> Cycles {
    let has_doubles = arrays.iter().any(|array| array.dtype == DType::F64);
    let slowdown = properties.instructions_per_fma(if has_doubles { DType::F64 } else { DType::F32 });
    let rate = THREAD_INSTRUCTIONS_PER_CYCLE * f64::from(properties.multiprocessors);
    arrays[0].len() as f64 * f64::from(instructions) * slowdown / rate
}
