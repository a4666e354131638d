//! Plans a workload on a [planning device](testing::planning_device), which needs no GPU and no data.

use super::{Layer, Mode, Product, Stored, Workload, for_mode};
use warpfold::ndarray::{Dimension, IntoDimension};
use warpfold::testing;
use warpfold::{Device, DeviceArray, Float, Result};

impl Workload {
    /// Gives the cost model's estimate in cycles, and leaves only the workload's launches in the device's log.
    pub fn dry_run(self, device: &Device) -> Result<f64> {
        match self {
            Self::Product(product) => for_mode!(product.mode, multiply(device, product))?,
            Self::Convolution(layer) => for_mode!(layer.mode, convolve(device, layer))?,
        }
        Ok(testing::last_estimate(device))
    }
}

fn zeros<T: Float, const N: usize, D: Dimension>(
    device: &Device,
    stored: Stored<N>,
) -> Result<DeviceArray<T, D>>
where
    [usize; N]: IntoDimension<Dim = D>,
{
    Ok(device.zeros(stored.shape)?.into_permuted_axes(stored.axes))
}

fn multiply<T: Float>(device: &Device, product: Product) -> Result<()> {
    let [a, b, out] = product.arrays().map(|stored| zeros::<T, _, _>(device, stored));
    let (a, b, mut out) = (a?, b?, out?);
    let bias = device.zeros(out.dim().2)?;
    testing::take_launch_log(device);
    product.run([&a, &b], &bias, &mut out)
}

fn convolve<T: Float>(device: &Device, layer: Layer) -> Result<()> {
    let [a, b, out] = layer.arrays().map(|stored| zeros::<T, _, _>(device, stored));
    testing::take_launch_log(device);
    layer.run([&a?, &b?], &mut out?)
}
