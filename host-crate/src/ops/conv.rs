//! Convolution.

use super::epilogue::{Addends, Fused, Precision, epilogue_options, refuse_beta};
use super::sliding::{Sliding, sliding_options, with_three_spatial_axes};
use crate::array::Operand;
use crate::error::Call;
use crate::plan::Tensor;
use crate::plan::conv::{self, Convolution};
use crate::plan::gemm::Scaling;
use crate::plan::tensor::PerAxis;
use crate::plan::window::Slides;
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Float, OutputOf, Result};
use ndarray::Dimension;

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
    groups: usize,
    scaling: Scaling,
    precision: Precision,
}

impl Default for Conv {
    fn default() -> Self {
        Self {
            sliding: Sliding::default(),
            groups: 1,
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

    epilogue_options!("the result's channels");

    /// The convolution of `x` with `filters`, as a new array that is channels-last if `x` is.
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

    /// The window's movement, and the result's shape.
    fn fit(&self, call: Call<'_>, x: &[usize], filters: &[usize]) -> Result<(Slides, PerAxis<usize>)> {
        if x.len() != filters.len() {
            return Err(call.invalid("the input and the filters need the same number of axes"));
        }
        let slides = self.sliding.over(call, x, filters.get(2..).unwrap_or_default().into())?;
        let (groups, channels, count) = (self.groups, x[1], filters[0]);
        let fault = if groups == 0 {
            "groups is 0".into()
        } else if channels % groups != 0 || count % groups != 0 {
            format!("{channels} channels and {count} filters do not both divide into {groups} groups")
        } else if filters[1] != channels / groups {
            format!(
                "each filter has {} channels, but each of the input's {groups} groups has {}",
                filters[1],
                channels / groups
            )
        } else {
            let positions = slides[5 - x.len()..].iter().map(|slide| slide.positions);
            return Ok((slides, [x[0], count].into_iter().chain(positions).collect()));
        };
        Err(call.invalid(fault))
    }

    fn convolve(
        &self,
        addends: &Addends<'_>,
        [x, filters]: [Operand<'_>; 2],
        out: Operand<'_>,
    ) -> Result<()> {
        let call = Call { name: "conv", shapes: &[&x.tensor.shape, &filters.tensor.shape] };
        let (slides, shape) = self.fit(call, &x.tensor.shape, &filters.tensor.shape)?;
        call.check_output(&out.tensor.shape, &shape)?;
        let [bias, residual] =
            addends.broadcast(call, &shape, Some(1))?.map(|t| t.as_ref().map(with_three_spatial_axes));
        let convolution = Convolution {
            input: &with_three_spatial_axes(x.tensor),
            filters: &with_three_spatial_axes(filters.tensor),
            output: &with_three_spatial_axes(out.tensor),
            bias: bias.as_ref(),
            residual: residual.as_ref(),
            slides,
            groups: self.groups,
            scaling: self.scaling,
            precision: self.precision,
        };
        out.storage
            .device
            .execute(call, &addends.with([x, filters]), out, &|plan| conv::convolve(plan, &convolution))
    }
}

impl<U: Float> Fused<'_, Conv, U> {
    /// As [`Conv::run`].
    pub fn run<D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, U, D>,
        filters: &DeviceArrayBase<impl Data, U, D>,
    ) -> Result<DeviceArray<U, D>> {
        let call = Call { name: "conv", shapes: &[x.shape(), filters.shape()] };
        refuse_beta(call, &self.operation.scaling)?;
        let (_, shape) = self.operation.fit(call, x.shape(), filters.shape())?;
        let out = DeviceArray::unwritten(x.device(), call, &shape, order_like(x.operand().tensor))?;
        self.operation.convolve(&self.addends, [x.operand(), filters.operand()], out.operand())?;
        Ok(out)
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
        self.operation.convolve(&self.addends, [x.operand(), filters.operand()], out.operand())
    }
}

/// Channels-last if the input's channels are no further apart than its cells, and otherwise row-major.
fn order_like(input: &Tensor) -> PerAxis<usize> {
    let between_channels = input.strides[1].unsigned_abs();
    let between_cells =
        input.axes().skip(2).filter(|&(len, _)| len > 1).map(|(_, stride)| stride.unsigned_abs()).min();
    let spatial = (2..input.shape.len()).rev();
    if between_channels != 0 && between_cells.is_some_and(|cells| between_channels <= cells) {
        [1].into_iter().chain(spatial).chain([0]).collect()
    } else {
        spatial.chain([1, 0]).collect()
    }
}
