//! The plans for the benchmark's shapes on real cards, so that no change of plan goes unseen.
//!
//! After a change that is meant, `UPDATE_EXPECT=1 cargo test --workspace snapshots` rewrites the files.

#[allow(dead_code, unused_imports, reason = "the benchmark uses the rest")]
#[path = "../../host-crate/benches/speed/workloads/mod.rs"]
mod workloads;

use expect_test::expect_file;
use ndarray::{Dimension, IntoDimension};
use warpfold::testing::{self, Card, LoggedLaunch};
use warpfold::{Device, DeviceArray, Float, Result};
use workloads::{Layer, Listed, Mode, Product, Stored, Workload, for_mode};

/// Of the shapes, the other cards get one in so many. It is prime, so that the sample meets every type and layout.
const SAMPLED: usize = 5;

fn zeros<T: Float, const N: usize, D: Dimension>(device: &Device, stored: Stored<N>) -> DeviceArray<T, D>
where
    [usize; N]: IntoDimension<Dim = D>,
{
    device.zeros(stored.shape).unwrap().into_permuted_axes(stored.axes)
}

fn multiply<T: Float>(device: &Device, product: Product) -> Result<()> {
    let [a, b, mut out] = product.arrays().map(|stored| zeros::<T, _, _>(device, stored));
    let bias = device.zeros(out.dim().2)?;
    testing::take_launch_log(device);
    product.run([&a, &b], &bias, &mut out)
}

fn convolve<T: Float>(device: &Device, layer: Layer) -> Result<()> {
    let [a, b, mut out] = layer.arrays().map(|stored| zeros::<T, _, _>(device, stored));
    testing::take_launch_log(device);
    layer.run([&a, &b], &mut out)
}

/// A line for one shape in `step`: its launches with their grids, and the estimate.
fn plans(card: Card, step: usize) -> String {
    let device = testing::planning_device(card);
    let line = |Listed { group, workload }| {
        let name = match workload {
            Workload::Product(product) => {
                for_mode!(product.mode, multiply(&device, product)).map(|()| product.name())
            }
            Workload::Convolution(layer) => {
                for_mode!(layer.mode, convolve(&device, layer)).map(|()| layer.name())
            }
        };
        let describe = |LoggedLaunch { kernel, blocks }| format!("{kernel}[{blocks}]");
        let launches: Vec<String> = testing::take_launch_log(&device).into_iter().map(describe).collect();
        let cycles = testing::last_estimate(&device);
        format!("{group} {}: {cycles:.2e} cycles in {}\n", name.unwrap(), launches.join(" "))
    };
    workloads::all().into_iter().step_by(step).map(line).collect()
}

/// The snapshot is compiled in, so that the test also runs from a bundle. Only a mismatch needs the file.
macro_rules! check {
    ($path:literal, $plans:expr) => {
        let plans = $plans;
        if plans != include_str!($path) {
            expect_file![$path].assert_eq(&plans);
        }
    };
}

#[test]
fn h100() {
    check!("../snapshots/h100.txt", plans(Card::H100, 1));
}

#[test]
fn a100() {
    check!("../snapshots/a100.txt", plans(Card::A100, SAMPLED));
}

#[test]
fn rtx_4090() {
    check!("../snapshots/rtx4090.txt", plans(Card::Rtx4090, SAMPLED));
}
