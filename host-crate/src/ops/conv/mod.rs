//! Convolution.

mod gradients;
mod request;

use super::epilogue::Scaling;
use super::epilogue::{Fused, Precision, epilogue_options, fused_options};
use super::sliding::{PerAxis, Sliding, sliding_options};
use crate::device::Operand;
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Explanation, Float, OutputOf, Result};
use ndarray::Dimension;
use request::{Pass, Request};

pub use crate::plan::conv::Algorithm;

/// A convolution layer's options. As in PyTorch, it is a cross-correlation: the filters are not flipped.
///
/// The input is `[N, C, spatial..]`, with 1 to 3 spatial axes, and the filters are `[K, C / groups, window..]`.
/// The result is `[N, K, spatial..]`. Channels-last data is a [permuted](DeviceArrayBase::permuted_axes) view.
///
/// ```
/// # use warpfold::{Conv, Device, Padding, ndarray::array};
/// let device = Device::auto()?;
/// let signal = device.upload(&array![[[1.0f32, 2.0, 4.0, 8.0]]])?;
/// let slope = device.upload(&array![[[-1.0, 0.0, 1.0]]])?;
/// let y = Conv::new().padding(Padding::Same).run(&signal, &slope)?;
/// assert_eq!(y.to_host()?, array![[[2.0, 3.0, 6.0, -4.0]]]);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Conv {
    sliding: Sliding,
    output_padding: PerAxis,
    groups: usize,
    algorithm: Algorithm,
    scaling: Scaling,
    precision: Precision,
}

impl Default for Conv {
    fn default() -> Self {
        Self {
            sliding: Sliding::default(),
            output_padding: 0.into(),
            groups: 1,
            algorithm: Algorithm::Auto,
            scaling: Scaling::default(),
            precision: Precision::Full,
        }
    }
}

impl Conv {
    /// Stride 1, no padding, one group.
    pub fn new() -> Self {
        Self::default()
    }

    sliding_options!();

    /// Cuts the channels and the filters into this many groups, each convolved alone.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Pixels to add at the end of each axis of a [`transposed`](Self::transposed) result, to choose among the lengths
    /// that a stride maps to one. It must be less than the stride or the dilation. The other calls ignore it.
    pub fn output_padding(self, pixels: impl Into<PerAxis>) -> Self {
        Self { output_padding: pixels.into(), ..self }
    }

    /// Forces an algorithm, for the gradients too. By default the planner chooses.
    pub fn algorithm(self, algorithm: Algorithm) -> Self {
        Self { algorithm, ..self }
    }

    epilogue_options!("the result's channels");

    /// The convolution of `x` with `filters`, as a new array that is channels-last if `x` is. An axis whose padded
    /// length is `n` becomes `(n - (window - 1) * dilation - 1) / stride + 1`, rounded down.
    ///
    /// ```
    /// # use warpfold::{Conv, Device};
    /// let device = Device::auto()?;
    /// let (x, w) = (device.full((2, 4, 9, 9), 1.0f32)?, device.full((6, 2, 3, 3), 0.5)?);
    /// let y = Conv::new().stride(2).groups(2).run(&x, &w)?;
    /// assert_eq!((y.dim(), y.min()?, y.max()?), ((2, 6, 4, 4), 9.0, 9.0));
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes and groups do not fit; if an option is 0, too large or has the wrong number of axes; if the
    /// window is larger than the padded input; if beta is not 0; if the arrays are on different devices; or if
    /// memory runs out.
    pub fn run<T: Float, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        filters: &DeviceArrayBase<impl Data, T, D>,
    ) -> Result<DeviceArray<T, D>> {
        Fused::new(*self).run(x, filters)
    }

    /// As [`run`](Self::run), into an array of the result's shape. Half operands may have an `f32` output.
    pub fn run_into<T: Float, U: OutputOf<T>, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        filters: &DeviceArrayBase<impl Data, T, D>,
        out: &mut DeviceArrayBase<impl DataMut, U, D>,
    ) -> Result<()> {
        Fused::new(*self).run_into(x, filters, out)
    }

    /// The transposed convolution of `x` with `filters` of shape `[C, K / groups, window..]`, as in PyTorch: the
    /// adjoint of [`run`](Self::run). An axis of length `n` becomes `(n - 1) * stride + (window - 1) * dilation + 1`,
    /// less the padding, plus the [output padding](Self::output_padding). With [`Padding::Same`](crate::Padding::Same)
    /// it becomes `n * stride`.
    ///
    /// ```
    /// # use warpfold::{Conv, Device, ndarray::array};
    /// let device = Device::auto()?;
    /// let (x, w) = (device.upload(&array![[[1.0f32, 2.0]]])?, device.upload(&array![[[1.0, 10.0, 100.0]]])?);
    /// let y = Conv::new().stride(2).transposed(&x, &w)?;
    /// assert_eq!(y.to_host()?, array![[[1.0, 10.0, 102.0, 20.0, 200.0]]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `run`; if the output padding is too large; or if the padding leaves no result.
    pub fn transposed<T: Float, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        filters: &DeviceArrayBase<impl Data, T, D>,
    ) -> Result<DeviceArray<T, D>> {
        Fused::new(*self).transposed(x, filters)
    }

    /// As [`transposed`](Self::transposed), into an array of the result's shape. Half operands may have an `f32`
    /// output.
    pub fn transposed_into<T: Float, U: OutputOf<T>, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        filters: &DeviceArrayBase<impl Data, T, D>,
        out: &mut DeviceArrayBase<impl DataMut, U, D>,
    ) -> Result<()> {
        Fused::new(*self).transposed_into(x, filters, out)
    }

    /// How [`run`](Self::run) would go about the convolution. It runs nothing, and allows a beta.
    ///
    /// ```
    /// # use warpfold::{Algorithm, Conv, Device};
    /// let device = Device::auto()?;
    /// let (x, w) = (device.zeros::<f32, _>((8, 16, 32, 32))?, device.zeros((16, 16, 3, 3))?);
    /// let plan = Conv::new().algorithm(Algorithm::Im2col).explain(&x, &w)?;
    /// assert!(plan.scratch_bytes >= 8 * 30 * 30 * 16 * 9 * 4);
    /// println!("{plan}");
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `run`, apart from beta and memory.
    pub fn explain<T: Float, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        filters: &DeviceArrayBase<impl Data, T, D>,
    ) -> Result<Explanation> {
        Fused::new(*self).explain(x, filters)
    }
}

fused_options! {
    Conv,
    stride: impl Into<PerAxis>,
    dilation: impl Into<PerAxis>,
    padding: impl Into<crate::Padding>,
    groups: usize,
    output_padding: impl Into<PerAxis>,
    algorithm: Algorithm
}

impl<U: Float> Fused<'_, Conv, U> {
    /// As [`Conv::run`].
    pub fn run<D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, U, D>,
        filters: &DeviceArrayBase<impl Data, U, D>,
    ) -> Result<DeviceArray<U, D>> {
        self.request(Pass::Forward, [x.operand(), filters.operand()]).run()
    }

    /// As [`Conv::run_into`].
    pub fn run_into<T: Float, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        filters: &DeviceArrayBase<impl Data, T, D>,
        out: &mut DeviceArrayBase<impl DataMut, U, D>,
    ) -> Result<()>
    where
        U: OutputOf<T>,
    {
        self.request(Pass::Forward, [x.operand(), filters.operand()]).run_into(out.operand())
    }

    /// As [`Conv::transposed`].
    pub fn transposed<D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, U, D>,
        filters: &DeviceArrayBase<impl Data, U, D>,
    ) -> Result<DeviceArray<U, D>> {
        self.request(Pass::Transposed, [x.operand(), filters.operand()]).run()
    }

    /// As [`Conv::transposed_into`].
    pub fn transposed_into<T: Float, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        filters: &DeviceArrayBase<impl Data, T, D>,
        out: &mut DeviceArrayBase<impl DataMut, U, D>,
    ) -> Result<()>
    where
        U: OutputOf<T>,
    {
        self.request(Pass::Transposed, [x.operand(), filters.operand()]).run_into(out.operand())
    }

    /// As [`Conv::explain`].
    pub fn explain<D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, U, D>,
        filters: &DeviceArrayBase<impl Data, U, D>,
    ) -> Result<Explanation> {
        self.request(Pass::Forward, [x.operand(), filters.operand()]).explain()
    }

    fn request<'a>(&'a self, pass: Pass<'a>, operands: [Operand<'a>; 2]) -> Request<'a> {
        Request::new(pass, self.operation, self.addends, operands)
    }
}
