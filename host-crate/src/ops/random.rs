//! Random numbers that are made on the device.

use crate::device::{Operand, Submission};
use crate::error::Call;
use crate::plan::Problem;
use crate::plan::random::Draw;
use crate::{DataMut, Device, DeviceArray, DeviceArrayBase, Float, Result};
use ndarray::{Dimension, Ix1, ShapeBuilder, array};

/// A counter-based generator, Philox4x32-10. It is not for secrets.
///
/// A number depends only on the seed, the calls made before, its type, and its place in its array in row-major order.
/// So a seed gives the same uniform numbers on every device and in any memory order. Normal numbers can differ between
/// devices in their last bits.
///
/// The count of calls is kept on the device, so each replay of a [graph](crate::Graph) draws new numbers.
///
/// ```
/// # use warpfold::{Device, Random};
/// let device = Device::auto()?;
/// let mut random = Random::new(&device, 7)?;
/// let weights = random.normal::<f32, _>((100, 100))?.mul(0.02)?;
/// let keep = random.uniform::<f32, _>((100, 100))?.less(0.9)?;
/// assert!(weights.mean()?.abs() < 1e-3 && keep.count_nonzero()?.abs_diff(9000) < 150);
/// # Ok::<(), warpfold::Error>(())
/// ```
///
/// # Errors
/// A call fails if the shape is too large, if the array is on another device, or if memory runs out.
#[derive(Debug)]
pub struct Random {
    /// The seed, and the calls so far.
    state: DeviceArray<u64, Ix1>,
}

#[derive(Clone, Copy)]
struct Distribution {
    name: &'static str,
    is_normal: bool,
}

const UNIFORM: Distribution = Distribution { name: "uniform", is_normal: false };
const NORMAL: Distribution = Distribution { name: "normal", is_normal: true };

impl Random {
    /// A generator on a device. Different seeds give independent streams.
    pub fn new(device: &Device, seed: u64) -> Result<Self> {
        Ok(Self { state: device.upload(&array![seed, 0])? })
    }

    /// A new array of numbers from 0 to below 1. They are evenly spaced, as finely as the type is just below 1.
    pub fn uniform<T: Float, E: ShapeBuilder>(&mut self, shape: E) -> Result<DeviceArray<T, E::Dim>> {
        self.draw_new(UNIFORM, shape)
    }

    /// As [`uniform`](Self::uniform), into any array or view.
    pub fn fill_uniform<T: Float, D: Dimension>(
        &mut self,
        out: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        self.draw(UNIFORM, out.operand())
    }

    /// A new array of normal numbers, with mean 0 and variance 1.
    pub fn normal<T: Float, E: ShapeBuilder>(&mut self, shape: E) -> Result<DeviceArray<T, E::Dim>> {
        self.draw_new(NORMAL, shape)
    }

    /// As [`normal`](Self::normal), into any array or view.
    pub fn fill_normal<T: Float, D: Dimension>(
        &mut self,
        out: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        self.draw(NORMAL, out.operand())
    }

    fn draw_new<T: Float, E: ShapeBuilder>(
        &mut self,
        distribution: Distribution,
        shape: E,
    ) -> Result<DeviceArray<T, E::Dim>> {
        let out = DeviceArray::unwritten_shaped(
            self.state.device(),
            distribution.name,
            shape.into_shape_with_order(),
        )?;
        self.draw(distribution, out.operand())?;
        Ok(out)
    }

    fn draw(&mut self, Distribution { name, is_normal }: Distribution, out: Operand<'_>) -> Result<()> {
        let shapes = [&out.tensor.shape[..]];
        let mut submission = Submission::new(self.state.device(), Call { name, shapes: &shapes });
        let (state, output) = (submission.writes(self.state.operand()), submission.writes(out));
        // SAFETY: the submission's tensors. The state is a whole allocation, and so is aligned.
        unsafe { submission.run(Problem::Draw(Draw { is_normal, state, output })) }
    }
}
