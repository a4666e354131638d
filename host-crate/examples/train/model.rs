//! A small network that tells which way a noisy bar points: convolution, ReLU, pooling and a linear layer.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use warpfold::ndarray::{Array, Array2, Array4, Dimension, IntoDimension, Ix1, Ix2, Ix4};
use warpfold::{Activation, Conv, Device, DeviceArray, Matmul, Reduce, Result, Window};

const SIDE: usize = 12;
const FILTERS: usize = 8;
const POOL: usize = 4;
const FEATURES: usize = FILTERS * (SIDE / POOL) * (SIDE / POOL);
/// A step along the bar of each class.
const DIRECTIONS: [(isize, isize); 4] = [(0, 1), (1, 0), (1, 1), (1, -1)];

pub struct Batch {
    pub images: DeviceArray<f32, Ix4>,
    /// One-hot.
    pub labels: DeviceArray<f32, Ix2>,
}

fn noise<D: Dimension>(
    random: &mut SmallRng,
    shape: impl IntoDimension<Dim = D>,
    spread: f32,
) -> Array<f32, D> {
    Array::from_shape_simple_fn(shape.into_dimension(), || spread * random.sample::<f32, _>(StandardNormal))
}

impl Batch {
    pub fn generate(device: &Device, count: usize, seed: u64) -> Result<Self> {
        let mut random = SmallRng::seed_from_u64(seed);
        let mut images: Array4<f32> = noise(&mut random, (count, 1, SIDE, SIDE), 0.25);
        let mut labels = Array2::zeros((count, DIRECTIONS.len()));
        for image in 0..count {
            let (class, [y, x]) =
                (image % DIRECTIONS.len(), [(); 2].map(|()| random.random_range(3..SIDE - 3)));
            let (down, across) = DIRECTIONS[class];
            (-3..=3).for_each(|i| {
                images[(image, 0, y.wrapping_add_signed(i * down), x.wrapping_add_signed(i * across))] += 1.0
            });
            labels[(image, class)] = 1.0;
        }
        Ok(Self { images: device.upload(&images)?, labels: device.upload(&labels)? })
    }
}

pub struct Model {
    filters: DeviceArray<f32, Ix4>,
    filter_bias: DeviceArray<f32, Ix1>,
    weights: DeviceArray<f32, Ix2>,
    bias: DeviceArray<f32, Ix1>,
}

/// What the backward pass needs from the forward one.
struct Trace {
    maps: DeviceArray<f32, Ix4>,
    features: DeviceArray<f32, Ix2>,
    log_probabilities: DeviceArray<f32, Ix2>,
}

fn conv() -> Conv {
    Conv::new().padding(1)
}

fn pool() -> Window {
    Window::new(POOL).stride(POOL)
}

impl Model {
    pub fn new(device: &Device) -> Result<Self> {
        let mut random = SmallRng::seed_from_u64(0);
        Ok(Self {
            filters: device.upload(&noise(&mut random, (FILTERS, 1, 3, 3), 0.4))?,
            filter_bias: device.zeros(FILTERS)?,
            weights: device.upload(&noise(&mut random, (FEATURES, DIRECTIONS.len()), 0.05))?,
            bias: device.zeros(DIRECTIONS.len())?,
        })
    }

    fn forward(&self, batch: &Batch) -> Result<Trace> {
        let maps =
            conv().activation(Activation::Relu).bias(&self.filter_bias).run(&batch.images, &self.filters)?;
        let features = pool().max_pool(&maps)?.into_shape((maps.dim().0, FEATURES))?;
        let mut scores = Matmul::new().bias(&self.bias).run(&features, &self.weights)?;
        scores.sub_assign(&Reduce::max().axes(&[1]).run(&scores)?)?;
        scores.sub_assign(&Reduce::sum().axes(&[1]).run(&scores.exp()?)?.ln()?)?;
        Ok(Trace { maps, features, log_probabilities: scores })
    }

    /// One step of gradient descent on the cross-entropy. It reads nothing back, so it can be recorded.
    pub fn learn(&mut self, batch: &Batch, rate: f32) -> Result<()> {
        let Trace { maps, features, log_probabilities } = self.forward(batch)?;
        let (count, step) = (maps.dim().0, -rate / maps.dim().0 as f32);
        let d_scores = log_probabilities.exp()?.sub(&batch.labels)?;
        let d_pooled =
            d_scores.dot(&self.weights.t())?.into_shape((count, FILTERS, SIDE / POOL, SIDE / POOL))?;
        let d_maps = maps.activation_grad(Activation::Relu, &pool().max_pool_grad(&maps, &d_pooled)?)?;

        // With a beta of 1, each gradient goes straight into its weights.
        Matmul::new().alpha(step.into()).beta(1.0).run_into(&features.t(), &d_scores, &mut self.weights)?;
        conv().alpha(step.into()).beta(1.0).weight_grad_into(&batch.images, &d_maps, &mut self.filters)?;
        self.bias
            .scaled_add(step, &Reduce::sum().axes(&[0]).run(&d_scores)?.into_shape(DIRECTIONS.len())?)?;
        self.filter_bias.scaled_add(step, &Reduce::sum().axes(&[0, 2, 3]).run(&d_maps)?.into_shape(FILTERS)?)
    }

    /// The mean cross-entropy, and the share of the images that it gets right.
    pub fn evaluate(&self, batch: &Batch) -> Result<(f32, f32)> {
        let scores = self.forward(batch)?.log_probabilities;
        let of_truth = Reduce::sum().axes(&[1]).run(&scores.mul(&batch.labels)?)?;
        let is_right = of_truth.greater_equal(&Reduce::max().axes(&[1]).run(&scores)?)?;
        Ok((-of_truth.mean()?, is_right.cast::<f32>()?.mean()?))
    }
}

/// Trains on fresh batches, and reports the step, the loss and the accuracy on images that it never learns from.
pub fn train(device: &Device, steps: u64, mut report: impl FnMut(u64, f32, f32)) -> Result<()> {
    let (mut model, unseen) = (Model::new(device)?, Batch::generate(device, 128, 0)?);
    let mut batch = Batch::generate(device, 32, 1)?;
    let (learn, ()) = device.record(|| model.learn(&batch, 0.2))?;
    for step in 0..=steps {
        if step % 20 == 0 {
            let (loss, accuracy) = model.evaluate(&unseen)?;
            report(step, loss, accuracy);
        }
        let fresh = Batch::generate(device, 32, 1 + step)?;
        batch.images.assign(&fresh.images)?;
        batch.labels.assign(&fresh.labels)?;
        learn.replay()?;
    }
    Ok(())
}
