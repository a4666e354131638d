//! A residual network with batch norm, and its backward pass. Images and filters are stored channels-last.

use super::adam::{Adam, Parameter};
use warpfold::ndarray::{Axis, Ix1, Ix2, Ix3, Ix4, NewAxis, s};
use warpfold::{
    Activation, Conv, Device, DeviceArray, Matmul, Normalize, Precision, Random, Reduce, Result, Statistics,
    Zip,
};

pub type Images = DeviceArray<f32, Ix4>;
pub type Labels = DeviceArray<u64, Ix1>;

/// A convolution, batch norm and an activation.
struct Layer {
    conv: Conv,
    activation: Activation,
    filters: Parameter<Ix4>,
    scale: Parameter<Ix3>,
    bias: Parameter<Ix3>,
}

/// What a layer's backward pass needs from its forward one.
struct Saved {
    convolved: Images,
    statistics: Statistics<f32, Ix4>,
}

struct LayerPass {
    saved: Saved,
    output: Images,
}

fn batch_norm<'a>(
    [scale, bias]: [&'a DeviceArray<f32, Ix3>; 2],
    skip: Option<&'a Images>,
) -> Normalize<'a, f32> {
    skip.into_iter().fold(Normalize::new().axes(&[0, 2, 3]).scale(scale).bias(bias), Normalize::residual)
}

impl Layer {
    fn forward(&self, x: &Images, skip: Option<&Images>) -> Result<LayerPass> {
        let convolved = self.conv.run(x, &self.filters.value)?;
        let norm = batch_norm([&self.scale.value, &self.bias.value], skip).activation(self.activation);
        let (output, statistics) = norm.run_with_statistics(&convolved)?;
        Ok(LayerPass { saved: Saved { convolved, statistics }, output })
    }

    /// Finds the gradients of the parameters and of any skip connection, and gives that of the convolution's result.
    fn backward(
        &mut self,
        x: &Images,
        saved: &Saved,
        dy: &Images,
        skip: Option<(&Images, &mut Images)>,
    ) -> Result<Images> {
        let (skip, d_skip) = skip.unzip();
        let norm = batch_norm([&self.scale.value, &self.bias.value], skip).activation(self.activation);
        let grad = norm.grad(&saved.convolved, &saved.statistics, dy);
        let grad = grad.scale_into(&mut self.scale.gradient).bias_into(&mut self.bias.gradient);
        let d_convolved = d_skip.into_iter().fold(grad, |grad, d_skip| grad.residual_into(d_skip)).run()?;
        self.conv.weight_grad_into(x, &d_convolved, &mut self.filters.gradient)?;
        Ok(d_convolved)
    }

    fn input_grad(&self, d_convolved: &Images, x: &Images) -> Result<Images> {
        self.conv.input_grad(d_convolved, &self.filters.value, x.raw_dim())
    }
}

struct Block {
    first: Layer,
    second: Layer,
    /// Where the block changes the shape, its skip connection goes through this.
    shortcut: Option<Layer>,
}

struct BlockPass {
    first: LayerPass,
    second: LayerPass,
    shortcut: Option<LayerPass>,
}

impl Block {
    fn forward(&self, x: &Images) -> Result<BlockPass> {
        let first = self.first.forward(x, None)?;
        let shortcut = self.shortcut.as_ref().map(|layer| layer.forward(x, None)).transpose()?;
        let skip = shortcut.as_ref().map_or(x, |pass| &pass.output);
        Ok(BlockPass { second: self.second.forward(&first.output, Some(skip))?, first, shortcut })
    }

    fn backward(&mut self, x: &Images, pass: BlockPass, dy: &Images) -> Result<Images> {
        let (hidden, skip) = (&pass.first.output, pass.shortcut.as_ref().map_or(x, |pass| &pass.output));
        // Nothing reads the block's output again, so it makes room for the skip connection's gradient.
        let mut dx = pass.second.output;
        let d_second = self.second.backward(hidden, &pass.second.saved, dy, Some((skip, &mut dx)))?;
        let d_first =
            self.first.backward(x, &pass.first.saved, &self.second.input_grad(&d_second, hidden)?, None)?;
        if let Some((layer, pass)) = self.shortcut.as_mut().zip(pass.shortcut.as_ref()) {
            let d_shortcut = layer.backward(x, &pass.saved, &dx, None)?;
            dx = layer.input_grad(&d_shortcut, x)?;
        }
        // With a beta of 1, this path's gradient is added to the skip connection's.
        self.first.conv.beta(1.0).input_grad_into(&d_first, &self.first.filters.value, &mut dx)?;
        Ok(dx)
    }
}

pub struct Design<'a> {
    pub channels: usize,
    /// Of each block. Where the width changes, the image is halved.
    pub widths: &'a [usize],
    pub classes: usize,
    pub precision: Precision,
}

pub struct Model {
    stem: Layer,
    blocks: Vec<Block>,
    weights: Parameter<Ix2>,
    bias: Parameter<Ix1>,
}

struct Pass {
    stem: LayerPass,
    blocks: Vec<BlockPass>,
    features: DeviceArray<f32, Ix2>,
    log_probabilities: DeviceArray<f32, Ix2>,
}

/// The input of a block, or the last one's output.
fn input_of<'a>(block: usize, stem: &'a LayerPass, blocks: &'a [BlockPass]) -> &'a Images {
    block.checked_sub(1).map_or(&stem.output, |before| &blocks[before].second.output)
}

impl Model {
    pub fn new(device: &Device, Design { channels, widths, classes, precision }: Design<'_>) -> Result<Self> {
        let mut random = Random::new(device, 0)?;
        let mut layer = |[from, to]: [usize; 2], window: usize, stride: usize, activation| {
            let spread = (2.0 / (from * window * window) as f32).sqrt();
            let filters =
                random.normal((to, window, window, from))?.mul(spread)?.into_permuted_axes([0, 3, 1, 2]);
            Result::<_>::Ok(Layer {
                conv: Conv::new().stride(stride).padding(window / 2).precision(precision),
                activation,
                filters: Parameter::new(filters)?,
                scale: Parameter::new(device.full((to, 1, 1), 1.0)?)?,
                bias: Parameter::new(device.zeros((to, 1, 1))?)?,
            })
        };
        let (stem, mut blocks, mut from) =
            (layer([channels, widths[0]], 3, 1, Activation::Relu)?, Vec::new(), widths[0]);
        for &to in widths {
            blocks.push(Block {
                first: layer([from, to], 3, if from == to { 1 } else { 2 }, Activation::Relu)?,
                second: layer([to, to], 3, 1, Activation::Relu)?,
                shortcut: (from != to).then(|| layer([from, to], 1, 2, Activation::Identity)).transpose()?,
            });
            from = to;
        }
        let weights = Parameter::new(random.normal((from, classes))?.mul(0.01)?)?;
        Ok(Self { stem, blocks, weights, bias: Parameter::new(device.zeros(classes)?)? })
    }

    fn forward(&self, images: &Images) -> Result<Pass> {
        let (stem, mut blocks) = (self.stem.forward(images, None)?, Vec::new());
        for (index, block) in self.blocks.iter().enumerate() {
            blocks.push(block.forward(input_of(index, &stem, &blocks))?);
        }
        let maps = input_of(blocks.len(), &stem, &blocks);
        let features = Reduce::mean().axes(&[2, 3]).run(maps)?.slice_move(s![.., .., 0, 0]);
        let scores = Matmul::new().bias(&self.bias.value).run(&features, &self.weights.value)?;
        Ok(Pass { stem, blocks, features, log_probabilities: scores.log_softmax(Axis(1))? })
    }

    /// Finds the gradient of the mean cross-entropy for every parameter.
    fn backward(&mut self, images: &Images, labels: &Labels) -> Result<()> {
        let Pass { stem, mut blocks, features, log_probabilities } = self.forward(images)?;
        let (labels, count) = (labels.insert_axis(Axis(1)), labels.len() as f32);
        let d_scores = Zip::indexed(&log_probabilities)
            .and_broadcast(&labels)
            .map_collect(|(_, class), &log, &label| (log.exp() - class.equal(label).cast::<f32>()) / count)?;
        features.t().dot_into(&d_scores, &mut self.weights.gradient)?;
        d_scores.sum_axis_into(Axis(0), &mut self.bias.gradient)?;

        let (d_features, maps) =
            (d_scores.dot(&self.weights.value.t())?, input_of(blocks.len(), &stem, &blocks));
        let (d_features, pixels) =
            (d_features.slice(s![.., .., NewAxis, NewAxis]), (maps.len() / features.len()) as f32);
        let mut dy =
            Zip::from(maps).and_broadcast(&d_features).map_collect(|_, &d_feature| d_feature / pixels)?;
        while let Some(pass) = blocks.pop() {
            dy = self.blocks[blocks.len()].backward(input_of(blocks.len(), &stem, &blocks), pass, &dy)?;
        }
        self.stem.backward(images, &stem.saved, &dy, None).map(drop)
    }

    /// One step of training. It reads nothing back, so it can be recorded.
    pub fn learn(&mut self, images: &Images, labels: &Labels, adam: &mut Adam) -> Result<()> {
        self.backward(images, labels)?;
        adam.begin_step()?;
        let blocks = self
            .blocks
            .iter_mut()
            .flat_map(|block| [&mut block.first, &mut block.second].into_iter().chain(&mut block.shortcut));
        for layer in blocks.chain([&mut self.stem]) {
            adam.update(&mut layer.filters)?;
            adam.update(&mut layer.scale)?;
            adam.update(&mut layer.bias)?;
        }
        adam.update(&mut self.weights)?;
        adam.update(&mut self.bias)
    }

    /// Batch norm takes its statistics from these images, so there should be many.
    pub fn evaluate(&self, images: &Images, labels: &Labels) -> Result<Score> {
        let log_probabilities = self.forward(images)?.log_probabilities;
        let loss = -log_probabilities.take_along_axis(Axis(1), &labels.insert_axis(Axis(1)))?.mean()?;
        let right = log_probabilities.argmax_axis(Axis(1))?.equal(labels)?.count_nonzero()?;
        Ok(Score { loss, accuracy: right as f32 / labels.len() as f32 })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Score {
    /// The mean cross-entropy.
    pub loss: f32,
    pub accuracy: f32,
}
