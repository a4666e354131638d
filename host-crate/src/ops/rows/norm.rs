//! Layer, RMS, batch, instance and group norm.

use super::NormalizeGrad;
use crate::device::{Operand, Submission};
use crate::error::Call;
use crate::layout::PerAxis;
use crate::plan::Problem;
use crate::plan::rows::{self, NormNumbers};
use crate::{Activation, Data, DataMut, DeviceArray, DeviceArrayBase, Element, Float, Result, Widen};
use ndarray::Dimension;
use std::fmt;
use std::marker::PhantomData;
use warpfold_kernels::element::DType;

/// `activation((x - mean) / sqrt(variance + epsilon) * scale + bias + residual)`, where the mean and the variance are
/// taken over some axes. The scale, the bias and the residual are broadcast by NumPy's rule.
///
/// | Norm | Input | Axes | Scale and bias |
/// |---|---|---|---|
/// | Layer, or [RMS](Self::rms) | `[.., features]` | The last | `[features]` |
/// | Batch | `[images, channels, height, width]` | `[0, 2, 3]` | `[channels, 1, 1]` |
/// | Instance | The same | `[2, 3]` | `[channels, 1, 1]` |
/// | Group | The same, as `[images, groups, members, height, width]` | `[2, 3, 4]` | `[groups, members, 1, 1]` |
///
/// ```
/// # use warpfold::{Device, Normalize, ndarray::array};
/// let device = Device::auto()?;
/// let (x, bias) = (device.upload(&array![[1.0f32, 5.0], [4.0, 2.0]])?, device.upload(&array![10.0, 20.0])?);
/// let y = Normalize::new().axes(&[1]).epsilon(0.0).bias(&bias).run(&x)?;
/// assert_eq!(y.to_host()?, array![[9.0, 21.0], [11.0, 19.0]]);
/// # Ok::<(), warpfold::Error>(())
/// ```
///
/// # Errors
/// A call fails if an axis is out of range or listed twice, if an array cannot be broadcast to the input's shape, if
/// epsilon is negative or not finite, or if memory runs out.
#[derive(Clone)]
#[must_use]
pub struct Normalize<'a, T> {
    is_centred: bool,
    axes: Option<PerAxis<usize>>,
    epsilon: f64,
    activation: Activation,
    pub(super) scale: Option<Operand<'a>>,
    pub(super) bias: Option<Operand<'a>>,
    pub(super) residual: Option<Operand<'a>>,
    element: PhantomData<T>,
}

/// What a [`Normalize`] finds of its input. Each array has the input's shape, with length 1 on the normalised axes.
#[derive(Debug)]
pub struct Statistics<U: Element, D: Dimension> {
    /// For RMS norm it is 0.
    pub mean: DeviceArray<U, D>,
    /// The mean of the squared deviations from that, with no correction for bias.
    pub variance: DeviceArray<U, D>,
}

impl<U: Element, D: Dimension> Statistics<U, D> {
    pub(super) fn operands(&self) -> [Operand<'_>; 2] {
        [self.mean.operand(), self.variance.operand()]
    }
}

/// A call's part in its statistics.
#[derive(Clone, Copy)]
pub(super) enum Role<'a> {
    Unseen,
    Stored([Operand<'a>; 2]),
    Given([Operand<'a>; 2]),
}

impl<T: Float> Default for Normalize<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a, T: Float> Normalize<'a, T> {
    /// Layer norm over the last axis, with no scale or bias.
    pub fn new() -> Self {
        let (scale, bias, residual, activation) = (None, None, None, Activation::Identity);
        Self {
            is_centred: true,
            axes: None,
            epsilon: 1e-5,
            activation,
            scale,
            bias,
            residual,
            element: PhantomData,
        }
    }

    /// As [`new`](Self::new), but the mean is taken to be 0, so the input is only divided by its root mean square.
    pub fn rms() -> Self {
        Self { is_centred: false, ..Self::new() }
    }

    /// The axes that the statistics are taken over, in any order. The default is the last.
    pub fn axes(self, axes: &[usize]) -> Self {
        Self { axes: Some(axes.into()), ..self }
    }

    /// What is added to the variance. The default is 1e-5. It is not rounded to a half type.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Multiplies the standardised input.
    pub fn scale<E: Dimension>(self, scale: &'a DeviceArrayBase<impl Data, T, E>) -> Self {
        Self { scale: Some(scale.operand()), ..self }
    }

    /// Is added after the scale.
    pub fn bias<E: Dimension>(self, bias: &'a DeviceArrayBase<impl Data, T, E>) -> Self {
        Self { bias: Some(bias.operand()), ..self }
    }

    /// Is added after the bias, as in a ResNet's block. To normalise a sum instead, give the residual to the
    /// [product](crate::Matmul::residual) before.
    pub fn residual<E: Dimension>(self, residual: &'a DeviceArrayBase<impl Data, T, E>) -> Self {
        Self { residual: Some(residual.operand()), ..self }
    }

    /// Applies a function last of all.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// The result, as a new array in the input's memory order.
    pub fn run<D: Dimension>(&self, x: &DeviceArrayBase<impl Data, T, D>) -> Result<DeviceArray<T, D>> {
        let mut out = DeviceArray::unwritten_like(NAME, x.operand())?;
        self.run_into(x, &mut out)?;
        Ok(out)
    }

    /// As [`run`](Self::run), into an array of the input's shape.
    pub fn run_into<D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        out: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        self.forward(x.operand(), Role::Unseen, out.operand())
    }

    fn kept_shape(&self, call: Call<'_>, shape: &[usize]) -> Result<PerAxis<usize>> {
        let last: PerAxis<usize> = shape.len().checked_sub(1).into_iter().collect();
        call.reduced_shape(shape, self.axes.as_ref().unwrap_or(&last))
    }

    fn forward(&self, x: Operand<'_>, statistics: Role<'_>, out: Operand<'_>) -> Result<()> {
        let call = Call { name: NAME, shapes: &[&x.tensor.shape] };
        let mut submission = Submission::new(&x.storage.device, call);
        let problem = self.state(&mut submission, x, statistics, out)?;
        if let (true, Role::Stored([mean, _])) = (x.tensor.is_empty(), statistics)
            && !mean.tensor.is_empty()
        {
            return Err(call.invalid("the normalised axes are empty, so there are no statistics"));
        }
        // SAFETY: the submission's tensors, whose shapes have been checked.
        unsafe { submission.run(Problem::Normalize(Box::new(problem))) }
    }

    /// Checks a call, and names its numbers and arrays in an empty submission.
    pub(super) fn state<'s>(
        &self,
        submission: &mut Submission<'s>,
        x: Operand<'s>,
        statistics: Role<'s>,
        out: Operand<'s>,
    ) -> Result<rows::Normalize>
    where
        'a: 's,
    {
        let (call, shape) = (submission.call(), &x.tensor.shape);
        let kept = self.kept_shape(call, shape)?;
        call.check_output(&out.tensor.shape, shape)?;
        if !(0.0..f64::INFINITY).contains(&self.epsilon) {
            return Err(
                call.invalid(format!("epsilon is {}, and must be finite and not negative", self.epsilon))
            );
        }
        // An epsilon that is rounded to 0 would turn a constant row into NaN.
        let is_rounded = T::DTYPE != DType::F64 && self.epsilon > 0.0;
        let epsilon = if is_rounded { self.epsilon.max(f32::MIN_POSITIVE.into()) } else { self.epsilon };
        let inverse_count = kept.iter().product::<usize>() as f64 / x.tensor.len() as f64;
        submission.closure_numbers(&NormNumbers { epsilon, inverse_count }.bits(T::DTYPE));

        let mut parameter = |role: &str, array: Option<Operand<'s>>| {
            array.map(|array| call.broadcast(role, &submission.reads(array), shape)).transpose()
        };
        let (scale, bias) = (parameter("the scale", self.scale)?, parameter("the bias", self.bias)?);
        let residual = parameter("the residual", self.residual)?;
        let tensors = match statistics {
            Role::Unseen => None,
            Role::Stored(arrays) => Some(arrays.map(|array| submission.writes(array))),
            Role::Given(arrays) => Some(arrays.map(|array| submission.reads(array))),
        };
        if let Some(wrong) = tensors.iter().flatten().find(|tensor| tensor.shape != kept) {
            return Err(
                call.invalid(format!("a statistic has shape {:?}, and needs shape {kept:?}", wrong.shape))
            );
        }
        Ok(rows::Normalize {
            kept,
            is_centred: self.is_centred,
            epsilon: submission.number(epsilon),
            activation: self.activation.for_kernel(),
            x: submission.reads(x),
            scale,
            bias,
            residual,
            statistics: tensors,
            has_given_statistics: matches!(statistics, Role::Given(_)),
            output: submission.writes(out),
        })
    }
}

const NAME: &str = "normalize";

/// The statistics of a half type are `f32`s.
impl<'a, T: Widen> Normalize<'a, T> {
    /// As [`run`](Self::run), and also gives the statistics, for the [gradients](Self::grad) or for a running average.
    ///
    /// ```
    /// # use warpfold::{Device, Normalize, ndarray::array};
    /// let x = Device::auto()?.upload(&array![[1.0f32, 5.0], [7.0, 3.0]])?;
    /// let (_, statistics) = Normalize::new().axes(&[0]).run_with_statistics(&x)?;
    /// assert_eq!(statistics.mean.to_host()?, array![[4.0, 4.0]]);
    /// assert_eq!(statistics.variance.to_host()?, array![[9.0, 1.0]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// Also if the normalised axes are empty and the others are not.
    #[expect(clippy::type_complexity, reason = "a name would hide that it is a pair")]
    pub fn run_with_statistics<D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
    ) -> Result<(DeviceArray<T, D>, Statistics<T::Wide, D>)> {
        let call = Call { name: NAME, shapes: &[x.shape()] };
        let (kept, order) = (self.kept_shape(call, x.shape())?, x.operand().tensor.memory_order());
        let statistic = || DeviceArray::unwritten(x.device(), call, &kept, order.iter().copied());
        let mut statistics = Statistics { mean: statistic()?, variance: statistic()? };
        let mut out = DeviceArray::unwritten_like(NAME, x.operand())?;
        self.run_with_statistics_into(x, &mut out, &mut statistics)?;
        Ok((out, statistics))
    }

    /// As [`run_with_statistics`](Self::run_with_statistics), into arrays of the results' shapes.
    pub fn run_with_statistics_into<D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        out: &mut DeviceArrayBase<impl DataMut, T, D>,
        statistics: &mut Statistics<T::Wide, D>,
    ) -> Result<()> {
        self.forward(x.operand(), Role::Stored(statistics.operands()), out.operand())
    }

    /// As [`run`](Self::run), with these statistics in place of the input's own, as batch norm needs after training.
    ///
    /// # Errors
    /// Also if the statistics have another shape than the input's own would.
    pub fn apply<D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        statistics: &Statistics<T::Wide, D>,
    ) -> Result<DeviceArray<T, D>> {
        let mut out = DeviceArray::unwritten_like(NAME, x.operand())?;
        self.apply_into(x, statistics, &mut out)?;
        Ok(out)
    }

    /// As [`apply`](Self::apply), into an array of the input's shape.
    pub fn apply_into<D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        statistics: &Statistics<T::Wide, D>,
        out: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        self.forward(x.operand(), Role::Given(statistics.operands()), out.operand())
    }

    /// Begins a call that finds the gradients, from the input, its own statistics, and the result's gradient `dy`.
    pub fn grad<D: Dimension>(
        &self,
        x: &'a DeviceArrayBase<impl Data, T, D>,
        statistics: &'a Statistics<T::Wide, D>,
        dy: &'a DeviceArrayBase<impl Data, T, D>,
    ) -> NormalizeGrad<'a, T, D> {
        NormalizeGrad::new(self.clone(), x.operand(), statistics.operands(), dy.operand())
    }
}

impl<T> fmt::Debug for Normalize<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [scale, bias, residual] =
            [self.scale, self.bias, self.residual].map(|array| Some(&array?.tensor.shape));
        let mut fields = f.debug_struct("Normalize");
        fields.field("rms", &!self.is_centred).field("axes", &self.axes).field("epsilon", &self.epsilon);
        fields.field("scale", &scale).field("bias", &bias).field("residual", &residual);
        fields.field("activation", &self.activation).finish()
    }
}
