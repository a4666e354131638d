//! A ResNet of basic blocks, with batch norm folded into its filters.

use anyhow::{Context, Result, ensure};
use std::collections::HashMap;
use warpfold::ndarray::{ArrayD, Axis, Dimension, Ix1, Ix2, Ix4};
use warpfold::{Activation, Conv, Device, DeviceArray, DeviceConstant, Float, Matmul, Window};

/// Tensors under the names that timm and torchvision give them.
pub type Weights = HashMap<String, ArrayD<f32>>;
type Images<T> = DeviceArray<T, Ix4>;

const BATCH_NORM_EPSILON: f32 = 1e-5;

/// A convolution and the batch norm after it.
struct Layer<T> {
    conv: Conv,
    filters: DeviceConstant<T, Ix4>,
    bias: DeviceArray<T, Ix1>,
}

struct Block<T> {
    layers: [Layer<T>; 2],
    /// Where the block changes the shape.
    shortcut: Option<Layer<T>>,
}

pub struct Network<T> {
    stem: Layer<T>,
    blocks: Vec<Block<T>>,
    classes: DeviceConstant<T, Ix2>,
    class_bias: DeviceArray<T, Ix1>,
}

fn tensor<D: Dimension>(weights: &Weights, name: &str) -> Result<warpfold::ndarray::Array<f32, D>> {
    let found = weights.get(name).with_context(|| format!("the weights have no tensor called {name}"))?;
    found.clone().into_dimensionality().with_context(|| format!("{name} has the shape {:?}", found.shape()))
}

/// Uploads `[N, C, H, W]` in one memory order or the other.
pub fn upload<T: Float>(
    device: &Device,
    images: &warpfold::ndarray::Array4<f32>,
    channels_last: bool,
) -> Result<Images<T>> {
    let (stored, back) =
        if channels_last { ([0, 2, 3, 1], [0, 3, 1, 2]) } else { ([0, 1, 2, 3], [0, 1, 2, 3]) };
    let host = images.view().permuted_axes(stored);
    Ok(device.upload(&host.as_standard_layout())?.cast()?.into_permuted_axes(back))
}

impl<T: Float> Network<T> {
    /// The filters should have the memory order that the images will.
    pub fn new(device: &Device, weights: &Weights, channels_last: bool) -> Result<Self> {
        let layer = |conv: &str, norm: &str, stride: usize, activation| {
            let mut filters = tensor::<Ix4>(weights, &format!("{conv}.weight"))?;
            let statistic = |name: &str| {
                let values = tensor::<Ix1>(weights, &format!("{norm}.{name}"))?;
                ensure!(
                    values.len() == filters.dim().0,
                    "{norm}.{name} needs a value for each filter of {conv}"
                );
                Ok(values)
            };
            let gain = statistic("weight")? / (statistic("running_var")? + BATCH_NORM_EPSILON).sqrt();
            let bias = statistic("bias")? - &gain * &statistic("running_mean")?;
            filters.outer_iter_mut().zip(&gain).for_each(|(mut filter, &gain)| filter *= gain);
            anyhow::Ok(Layer {
                conv: Conv::new().stride(stride).padding(filters.dim().2 / 2).activation(activation),
                filters: upload(device, &filters, channels_last)?.to_constant()?,
                bias: device.upload(&bias)?.cast()?,
            })
        };
        let mut blocks = Vec::new();
        for stage in 1..=4 {
            let names = (0..).map(|index| format!("layer{stage}.{index}"));
            for block in names.take_while(|block| weights.contains_key(&format!("{block}.conv1.weight"))) {
                let shrinks = weights.contains_key(&format!("{block}.downsample.0.weight"));
                let part = |conv, norm, stride, activation| {
                    layer(&format!("{block}.{conv}"), &format!("{block}.{norm}"), stride, activation)
                };
                let first = part("conv1", "bn1", if shrinks { 2 } else { 1 }, Activation::Relu)?;
                let shortcut = shrinks
                    .then(|| part("downsample.0", "downsample.1", 2, Activation::Identity))
                    .transpose()?;
                blocks.push(Block { layers: [first, part("conv2", "bn2", 1, Activation::Relu)?], shortcut });
            }
        }
        Ok(Self {
            stem: layer("conv1", "bn1", 2, Activation::Relu)?,
            blocks,
            classes: device.upload(&tensor(weights, "fc.weight")?)?.cast()?.to_constant()?,
            class_bias: device.upload(&tensor(weights, "fc.bias")?)?.cast()?,
        })
    }

    /// The score of each class for each image. Every bias, residual and ReLU is part of a convolution.
    pub fn logits(&self, images: &Images<T>) -> warpfold::Result<DeviceArray<T, Ix2>> {
        let apply = |layer: &Layer<T>, x: &Images<T>| layer.conv.bias(&layer.bias).run(x, &layer.filters);
        let mut x = Window::new(3).stride(2).padding(1).max_pool(&apply(&self.stem, images)?)?;
        for Block { layers: [first, second], shortcut } in &self.blocks {
            let projected = shortcut.as_ref().map(|layer| apply(layer, &x)).transpose()?;
            let fused = second.conv.bias(&second.bias).residual(projected.as_ref().unwrap_or(&x));
            x = fused.run(&apply(first, &x)?, &second.filters)?;
        }
        let means = Window::new(&x.shape()[2..]).mean_pool(&x)?;
        let features = means.index_axis(Axis(3), 0).index_axis(Axis(2), 0);
        Matmul::new().bias(&self.class_bias).run(&features, &self.classes.t())
    }
}
