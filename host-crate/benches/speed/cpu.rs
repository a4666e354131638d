//! The fast CPU device, on all the cores. Its peer is `ndarray`, on one.

use crate::host::median;
use crate::results::{Measured, Results};
use anyhow::{Result, ensure};
use std::thread;
use warpfold::ndarray::{Array, Array2, Axis, Dimension};
use warpfold::{Device, DeviceArray};

pub const GROUP: &str = "cpu";

pub fn report(results: &mut Results) -> Result<()> {
    let device = Device::fast_cpu();
    // Small multiples of a power of two, so that both sides' sums are exact.
    let square = |side| {
        Array2::from_shape_fn((side, side), |(i, j)| ((7 * i + 3 * j + i * j) % 17) as f32 / 4.0 - 2.0)
    };
    let (small, large, other) = (square(128), square(1024), square(1024) + 1.0);
    let (x, y, z) = (device.upload(&small)?, device.upload(&large)?, device.upload(&other)?);
    compare(results, "f32 128x128x128", || x.dot(&x), || small.dot(&small))?;
    compare(results, "f32 1024x1024x1024", || y.dot(&y), || large.dot(&large))?;
    compare(results, "add of 1024x1024", || y.add(&z), || &large + &other)?;
    for axis in [0, 1] {
        let name = format!("sum_axis {axis} of 1024x1024");
        compare(results, &name, || y.sum_axis(Axis(axis)), || large.sum_axis(Axis(axis)))?;
    }
    compare(results, "exp of 1024x1024", || y.exp(), || large.exp())
}

fn compare<D: Dimension>(
    results: &mut Results,
    name: &str,
    ours: impl FnMut() -> warpfold::Result<DeviceArray<f32, D>>,
    mut theirs: impl FnMut() -> Array<f32, D>,
) -> Result<()> {
    let (ours, theirs) = (median(ours)?, median(|| Ok(theirs()))?);
    let is_close = |(ours, theirs): (&f32, &f32)| (ours - theirs).abs() <= 2.0 * f32::EPSILON * theirs.abs();
    ensure!(ours.value.to_host()?.iter().zip(&theirs.value).all(is_close), "{name} is wrong on the CPU");
    let name = format!("{name}, on {} cores", thread::available_parallelism()?);
    results.add(Measured::new(GROUP, name, ours.microseconds, Some(theirs.microseconds)));
    Ok(())
}
