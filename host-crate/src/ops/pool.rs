//! Pooling, and its gradients.

use super::sliding::{as_one_group, has_blind_window, order_like};
use super::window::Window;
use crate::device::{Operand, Submission};
use crate::error::Call;
use crate::layout::PerAxis;
use crate::plan::Problem;
use crate::plan::geometry::Geometry;
use crate::plan::pool::{Pool, Pooler, Unpool};
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Float, Result};
use ndarray::{Dimension, IntoDimension};
use warpfold_kernels::conv::window::Pooling;

/// How much longer than the input a window may be. A gradient's kernel may try every tap for each pixel, and no array
/// has the window's size, so nothing else bounds that search.
const MOST_OVERHANG: usize = 1 << 20;

impl Window {
    /// Whether a mean counts the zeros of the padding. By default it does, as in PyTorch.
    pub fn count_padding(self, counts_padding: bool) -> Self {
        Self { counts_padding, ..self }
    }

    /// Whether the result's lengths are rounded up, as in PyTorch. A last window may then reach past the padding, so
    /// long as it starts before the input ends. A mean never counts what lies beyond the padding. The default is
    /// `false`.
    ///
    /// ```
    /// # use warpfold::{Device, Window, ndarray::array};
    /// let x = Device::auto()?.upload(&array![[[1.0f32, 3.0, 8.0]]])?;
    /// assert_eq!(Window::new(2).stride(2).ceil_mode(true).mean_pool(&x)?.to_host()?, array![[[2.0, 8.0]]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn ceil_mode(mut self, ceil_mode: bool) -> Self {
        self.sliding.ceil_mode = ceil_mode;
        self
    }

    /// The largest pixel of each window, or NaN if it has one. Padding takes no part. The result is
    /// `[N, C, out_pixels..]`, and channels-last if `x` is.
    ///
    /// ```
    /// # use warpfold::{Device, Window, ndarray::array};
    /// let device = Device::auto()?;
    /// let (x, window) = (device.upload(&array![[[1.0f32, 5.0, 3.0, 2.0]]])?, Window::new(2).stride(2));
    /// assert_eq!(window.max_pool(&x)?.to_host()?, array![[[5.0, 3.0]]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an option is 0, too large or has the wrong number of axes; if the window is larger than the padded input,
    /// or over 2^20 pixels longer than the input itself; if some window holds only padding; or if memory runs out.
    pub fn max_pool<T: Float, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
    ) -> Result<DeviceArray<T, D>> {
        self.pool(Pooling::Max, x.operand())
    }

    /// As [`max_pool`](Self::max_pool), into an array of the result's shape.
    pub fn max_pool_into<T: Float, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        out: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        self.pool_into(Pooling::Max, x.operand(), out.operand())
    }

    /// The mean of each window. The result is `[N, C, out_pixels..]`, and channels-last if `x` is.
    ///
    /// ```
    /// # use warpfold::{Device, Window, ndarray::array};
    /// let x = Device::auto()?.upload(&array![[[2.0f32, 4.0, 8.0]]])?;
    /// let window = Window::new(2).padding(1);
    /// assert_eq!(window.mean_pool(&x)?.to_host()?, array![[[1.0, 3.0, 6.0, 4.0]]]);
    /// assert_eq!(window.count_padding(false).mean_pool(&x)?.to_host()?, array![[[2.0, 3.0, 6.0, 8.0]]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`max_pool`](Self::max_pool), but a window may hold only padding if that is counted.
    pub fn mean_pool<T: Float, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
    ) -> Result<DeviceArray<T, D>> {
        self.pool(self.mean(), x.operand())
    }

    /// As [`mean_pool`](Self::mean_pool), into an array of the result's shape.
    pub fn mean_pool_into<T: Float, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        out: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        self.pool_into(self.mean(), x.operand(), out.operand())
    }

    /// The gradient of `x`, given the gradient `dy` of its [`max_pool`](Self::max_pool). Each window's goes to its
    /// first NaN, or else to its first largest pixel, in row-major order.
    ///
    /// ```
    /// # use warpfold::{Device, Window, ndarray::array};
    /// let device = Device::auto()?;
    /// let (x, dy) = (device.upload(&array![[[1.0f32, 5.0, 3.0, 3.0]]])?, device.upload(&array![[[10.0, 20.0]]])?);
    /// let dx = Window::new(2).stride(2).max_pool_grad(&x, &dy)?;
    /// assert_eq!(dx.to_host()?, array![[[0.0, 10.0, 20.0, 0.0]]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `max_pool`, or if `dy` does not have the shape of its result.
    pub fn max_pool_grad<T: Float, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        dy: &DeviceArrayBase<impl Data, T, D>,
    ) -> Result<DeviceArray<T, D>> {
        self.unpool(Some(x.operand()), dy.operand(), x.shape())
    }

    /// As [`max_pool_grad`](Self::max_pool_grad), into an array of the shape of `x`.
    pub fn max_pool_grad_into<T: Float, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        dy: &DeviceArrayBase<impl Data, T, D>,
        dx: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        self.unpool_into(Some(x.operand()), dy.operand(), x.shape(), dx.operand())
    }

    /// The gradient of an input of `shape`, given the gradient `dy` of its [`mean_pool`](Self::mean_pool).
    ///
    /// ```
    /// # use warpfold::{Device, Window, ndarray::array};
    /// let dy = Device::auto()?.upload(&array![[[10.0f32, 20.0]]])?;
    /// assert_eq!(Window::new(2).mean_pool_grad(&dy, (1, 1, 3))?.to_host()?, array![[[5.0, 15.0, 10.0]]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `mean_pool` on an input of `shape`, or if `dy` does not have the shape of its result.
    pub fn mean_pool_grad<T: Float, D: Dimension>(
        &self,
        dy: &DeviceArrayBase<impl Data, T, D>,
        shape: impl IntoDimension<Dim = D>,
    ) -> Result<DeviceArray<T, D>> {
        self.unpool(None, dy.operand(), shape.into_dimension().slice())
    }

    /// As [`mean_pool_grad`](Self::mean_pool_grad), into an array of the input's shape.
    pub fn mean_pool_grad_into<T: Float, D: Dimension>(
        &self,
        dy: &DeviceArrayBase<impl Data, T, D>,
        dx: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        self.unpool_into(None, dy.operand(), dx.shape(), dx.operand())
    }

    fn mean(&self) -> Pooling {
        if self.counts_padding { Pooling::PaddedMean } else { Pooling::Mean }
    }

    /// The window's movement, and the result's shape.
    fn fit_pool(&self, call: Call<'_>, pooling: Pooling, x: &[usize]) -> Result<(Geometry, PerAxis<usize>)> {
        let geometry = self.sliding.over(call, x, self.size)?;
        let own = &geometry[5 - x.len()..];
        for (axis, (axis_geometry, &pixels)) in own.iter().zip(&x[2..]).enumerate() {
            let fault = if pooling != Pooling::PaddedMean && has_blind_window(axis_geometry, pixels) {
                "a window holds only padding".into()
            } else if axis_geometry.taps.saturating_sub(pixels) > MOST_OVERHANG {
                format!("a window of {} is too large for a length of {pixels}", axis_geometry.taps)
            } else {
                continue;
            };
            return Err(call.invalid(format!("{fault} on spatial axis {axis}")));
        }
        Ok((
            geometry,
            x[..2].iter().copied().chain(own.iter().map(|axis_geometry| axis_geometry.out_pixels)).collect(),
        ))
    }

    fn pool<T: Float, D: Dimension>(&self, pooling: Pooling, x: Operand<'_>) -> Result<DeviceArray<T, D>> {
        let call = Call { name: name(pooling), shapes: &[&x.tensor.shape] };
        let shape = self.fit_pool(call, pooling, &x.tensor.shape)?.1;
        let out = DeviceArray::unwritten(&x.storage.device, call, &shape, order_like(x.tensor))?;
        self.pool_into(pooling, x, out.operand())?;
        Ok(out)
    }

    fn pool_into(&self, pooling: Pooling, x: Operand<'_>, out: Operand<'_>) -> Result<()> {
        let call = Call { name: name(pooling), shapes: &[&x.tensor.shape] };
        let (geometry, shape) = self.fit_pool(call, pooling, &x.tensor.shape)?;
        call.check_output(&out.tensor.shape, &shape)?;
        let mut submission = Submission::new(&out.storage.device, call);
        let (input, pooled) = (as_one_group(&submission.reads(x)), as_one_group(&submission.writes(out)));
        let last_taps = self.sliding.last_taps(call, &x.tensor.shape, self.size)?;
        let pooler = Pooler { pooling, geometry, last_taps };
        // SAFETY: views of the submission's tensors, whose shapes `fit_pool` has matched with the geometry.
        unsafe { submission.run(Problem::Pool(Pool { pooler, input, pooled })) }
    }

    /// Only the gradient of a maximum has an `x`.
    fn fit_gradient(
        &self,
        call: Call<'_>,
        is_max: bool,
        dy: &[usize],
        shape: &[usize],
    ) -> Result<(Pooling, Geometry)> {
        let pooling = if is_max { Pooling::Max } else { self.mean() };
        let (geometry, pooled) = self.fit_pool(call, pooling, shape)?;
        if *dy != *pooled {
            return Err(call.invalid(format!("an input of shape {shape:?} needs a `dy` of shape {pooled:?}")));
        }
        Ok((pooling, geometry))
    }

    fn unpool<T: Float, D: Dimension>(
        &self,
        x: Option<Operand<'_>>,
        dy: Operand<'_>,
        shape: &[usize],
    ) -> Result<DeviceArray<T, D>> {
        let call = Call { name: gradient_name(x.is_some()), shapes: &[&dy.tensor.shape, shape] };
        self.fit_gradient(call, x.is_some(), &dy.tensor.shape, shape)?;
        let dx = DeviceArray::unwritten(&dy.storage.device, call, shape, order_like(x.unwrap_or(dy).tensor))?;
        self.unpool_into(x, dy, shape, dx.operand())?;
        Ok(dx)
    }

    fn unpool_into(
        &self,
        x: Option<Operand<'_>>,
        dy: Operand<'_>,
        shape: &[usize],
        dx: Operand<'_>,
    ) -> Result<()> {
        let call = Call { name: gradient_name(x.is_some()), shapes: &[&dy.tensor.shape, shape] };
        let (pooling, geometry) = self.fit_gradient(call, x.is_some(), &dy.tensor.shape, shape)?;
        call.check_output(&dx.tensor.shape, shape)?;
        let mut submission = Submission::new(&dx.storage.device, call);
        let input = x.map(|x| as_one_group(&submission.reads(x)));
        let (slopes, gradient) = (as_one_group(&submission.reads(dy)), as_one_group(&submission.writes(dx)));
        let pooler = Pooler { pooling, geometry, last_taps: self.sliding.last_taps(call, shape, self.size)? };
        // SAFETY: views of the submission's tensors, whose shapes `fit_gradient` has matched with the geometry.
        unsafe { submission.run(Problem::Unpool(Unpool { pooler, input, slopes, gradient })) }
    }
}

fn name(pooling: Pooling) -> &'static str {
    if pooling == Pooling::Max { "max_pool" } else { "mean_pool" }
}

fn gradient_name(is_max: bool) -> &'static str {
    if is_max { "max_pool_grad" } else { "mean_pool_grad" }
}
