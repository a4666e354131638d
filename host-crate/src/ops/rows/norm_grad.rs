//! The gradients of a norm.

use super::norm::{Normalize, Role};
use crate::array::fill;
use crate::device::{Operand, Submission};
use crate::error::Call;
use crate::plan::{Problem, rows};
use crate::{DataMut, DeviceArray, DeviceArrayBase, Float, Result};
use ndarray::Dimension;
use std::fmt;
use std::marker::PhantomData;

const NAME: &str = "normalize's gradient";

/// A call from [`Normalize::grad`]. It gives the input's gradient, and on the way writes those of the parameters that
/// it has arrays for.
///
/// ```
/// # use warpfold::{Device, Normalize, ndarray::array};
/// let device = Device::auto()?;
/// let (x, scale) = (device.upload(&array![[1.0f32, 3.0], [9.0, 5.0]])?, device.full(2, 1.0)?);
/// let norm = Normalize::new().epsilon(0.0).scale(&scale);
/// let (y, statistics) = norm.run_with_statistics(&x)?;
///
/// let (dy, mut d_scale) = (device.upload(&array![[1.0, 2.0], [3.0, 4.0]])?, scale.zeros_like()?);
/// let dx = norm.grad(&x, &statistics, &dy).scale_into(&mut d_scale).run()?;
/// assert_eq!(d_scale.to_host()?, array![2.0, -2.0]);
/// assert_eq!(dx.shape(), y.shape());
/// # Ok::<(), warpfold::Error>(())
/// ```
///
/// # Errors
/// A call fails as the norm's do. It also fails if `dy` has another shape than the input, if the statistics are not of
/// that shape, or if a gradient's array has another shape than its parameter, or the norm has no such parameter.
#[must_use]
pub struct NormalizeGrad<'a, T, D> {
    norm: Normalize<'a, T>,
    x: Operand<'a>,
    statistics: [Operand<'a>; 2],
    dy: Operand<'a>,
    d_scale: Option<Operand<'a>>,
    d_bias: Option<Operand<'a>>,
    d_residual: Option<Operand<'a>>,
    dimension: PhantomData<D>,
}

impl<'a, T: Float, D: Dimension> NormalizeGrad<'a, T, D> {
    pub(super) fn new(
        norm: Normalize<'a, T>,
        x: Operand<'a>,
        statistics: [Operand<'a>; 2],
        dy: Operand<'a>,
    ) -> Self {
        Self {
            norm,
            x,
            statistics,
            dy,
            d_scale: None,
            d_bias: None,
            d_residual: None,
            dimension: PhantomData,
        }
    }

    /// Where the scale's gradient goes.
    pub fn scale_into<E: Dimension>(self, out: &'a mut DeviceArrayBase<impl DataMut, T, E>) -> Self {
        Self { d_scale: Some(out.operand()), ..self }
    }

    /// Where the bias's gradient goes.
    pub fn bias_into<E: Dimension>(self, out: &'a mut DeviceArrayBase<impl DataMut, T, E>) -> Self {
        Self { d_bias: Some(out.operand()), ..self }
    }

    /// Where the residual's gradient goes.
    pub fn residual_into<E: Dimension>(self, out: &'a mut DeviceArrayBase<impl DataMut, T, E>) -> Self {
        Self { d_residual: Some(out.operand()), ..self }
    }

    /// The input's gradient, as a new array in the input's memory order.
    pub fn run(self) -> Result<DeviceArray<T, D>> {
        let mut out = DeviceArray::unwritten_like(NAME, self.x)?;
        self.run_into(&mut out)?;
        Ok(out)
    }

    /// As [`run`](Self::run), into an array of the input's shape.
    pub fn run_into(self, out: &mut DeviceArrayBase<impl DataMut, T, D>) -> Result<()> {
        let (shape, device) = (&self.x.tensor.shape, &self.x.storage.device);
        let call = Call { name: NAME, shapes: &[shape] };
        let mut submission = Submission::new(device, call);
        let forward =
            self.norm.state(&mut submission, self.x, Role::Given(self.statistics), out.operand())?;
        call.check_gradient(&self.dy.tensor.shape, shape)?;
        let dy = submission.reads(self.dy);

        let wanted = [
            ("scale", self.norm.scale, self.d_scale),
            ("bias", self.norm.bias, self.d_bias),
            ("residual", self.norm.residual, self.d_residual),
        ];
        let [d_scale, d_bias, d_residual] = wanted.map(|(role, parameter, grad)| {
            let Some(grad) = grad else { return Ok(None) };
            let parameter =
                parameter.ok_or_else(|| call.invalid(format!("the norm has no {role} to differentiate")))?;
            let (given, needed) = (&grad.tensor.shape, &parameter.tensor.shape);
            if given != needed {
                return Err(
                    call.invalid(format!("the {role} has shape {needed:?}, but its gradient has {given:?}"))
                );
            }
            let mut tensor = submission.writes(grad);
            (given.len()..shape.len()).for_each(|_| tensor.insert_axis(0));
            Ok(Some(tensor))
        });
        let problem =
            rows::NormalizeGrad { forward, dy, d_scale: d_scale?, d_bias: d_bias?, d_residual: d_residual? };
        if self.x.tensor.is_empty() {
            submission.check_devices()?;
            return wanted
                .iter()
                .filter_map(|(_, _, grad)| *grad)
                .try_for_each(|grad| fill(call, grad, &[0]));
        }
        // SAFETY: the submission's tensors, whose shapes have been checked.
        unsafe { submission.run(Problem::NormalizeGrad(Box::new(problem))) }
    }
}

impl<T, D> fmt::Debug for NormalizeGrad<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NormalizeGrad")
            .field("norm", &self.norm)
            .field("shape", &self.x.tensor.shape)
            .finish()
    }
}
