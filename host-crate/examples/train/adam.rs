//! The Adam optimiser. All its state is on the device, so a recorded step is right at every replay.

use warpfold::ndarray::{Dimension, Ix0};
use warpfold::{Device, DeviceArray, Expr, Result, Zip};

const MEAN_DECAY: f32 = 0.9;
const SQUARE_DECAY: f32 = 0.999;

pub struct Parameter<D> {
    pub value: DeviceArray<f32, D>,
    pub gradient: DeviceArray<f32, D>,
    /// Moving averages of the gradient and of its square.
    mean: DeviceArray<f32, D>,
    square: DeviceArray<f32, D>,
}

impl<D: Dimension> Parameter<D> {
    pub fn new(value: DeviceArray<f32, D>) -> Result<Self> {
        Ok(Self {
            gradient: value.zeros_like()?,
            mean: value.zeros_like()?,
            square: value.zeros_like()?,
            value,
        })
    }
}

pub struct Adam {
    rate: f32,
    steps: DeviceArray<i32, Ix0>,
    /// The rate, corrected for the averages having started at 0.
    corrected_rate: DeviceArray<f32, Ix0>,
}

impl Adam {
    pub fn new(device: &Device, rate: f32) -> Result<Self> {
        Ok(Self { rate, steps: device.zeros(())?, corrected_rate: device.zeros(())? })
    }

    pub fn begin_step(&mut self) -> Result<()> {
        Zip::from(&mut self.steps).and(&mut self.corrected_rate).for_each(|steps, rate| {
            *steps += 1;
            let filled = |decay: f32| 1.0 - Expr::<f32>::constant(decay).powi(*steps);
            *rate = self.rate * filled(SQUARE_DECAY).sqrt() / filled(MEAN_DECAY);
        })
    }

    pub fn update<D: Dimension>(
        &self,
        Parameter { value, gradient, mean, square }: &mut Parameter<D>,
    ) -> Result<()> {
        let arrays =
            Zip::from(value).and(mean).and(square).and(&*gradient).and_broadcast(&self.corrected_rate);
        arrays.for_each(|value, mean, square, &gradient, &rate| {
            *mean = MEAN_DECAY * *mean + (1.0 - MEAN_DECAY) * gradient;
            *square = SQUARE_DECAY * *square + (1.0 - SQUARE_DECAY) * gradient * gradient;
            *value -= rate * *mean / (square.sqrt() + 1e-8);
        })
    }
}
