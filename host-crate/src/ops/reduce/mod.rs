//! Reductions, of a whole array or along axes.

mod deviation;
mod function;
mod methods;
pub mod reduction;

use super::closure::Reducing;
use crate::device::Operand;
use crate::error::Call;
use crate::layout::PerAxis;
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Element, Float, OutputOf, Result, Zip};
use ndarray::Dimension;
use reduction::{Of, Value};
use std::marker::PhantomData;

pub(super) use function::Function;

/// A reduction whose result stays on the device. The reduced axes remain, with length 1, so that it broadcasts
/// against the input.
///
/// ```
/// # use warpfold::{Device, Reduce};
/// let images = Device::auto()?.full((8, 3, 5, 5), 1.0f32)?;
/// let per_channel = Reduce::sum().axes(&[0, 2, 3]).run(&images)?;
/// assert_eq!(per_channel.shape(), [1, 3, 1, 1]);
/// assert_eq!(per_channel.min()?, 200.0);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Reduce<F = Value> {
    function: Function,
    axes: Option<PerAxis<usize>>,
    family: PhantomData<F>,
}

impl<F> Reduce<F> {
    /// The axes to reduce, in any order. The default is all of them.
    pub fn axes(self, axes: &[usize]) -> Self {
        Self { axes: Some(axes.into()), ..self }
    }

    /// The reduction, as a new row-major array. A position is counted in row-major order over the reduced axes.
    ///
    /// ```
    /// # use warpfold::{Device, Reduce, ndarray::array};
    /// let x = Device::auto()?.upload(&array![[1.0f32, 5.0], [4.0, 2.0]])?;
    /// let peaks = Reduce::max().axes(&[1]).run(&x)?;
    /// assert_eq!(x.sub(&peaks)?.to_host()?, array![[-4.0, 0.0], [0.0, -2.0]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis is out of range or listed twice, if the function has no value for so few elements, or if
    /// memory runs out.
    pub fn run<T: Element, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
    ) -> Result<DeviceArray<F::Output, D>>
    where
        F: Of<T>,
    {
        let mut out =
            self.new_output(x.operand(), Call { name: self.function.name(), shapes: &[x.shape()] })?;
        self.run_into(x, &mut out)?;
        Ok(out)
    }

    /// As [`run`](Self::run), into an array of the result's shape.
    pub fn run_into<T: Element, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        out: &mut DeviceArrayBase<impl DataMut, F::Output, D>,
    ) -> Result<()>
    where
        F: Of<T>,
    {
        self.function.reduce(x.operand(), self.axes.as_deref(), out.operand())
    }

    /// As [`run`](Self::run), for a half type, with a result in `f32`. The sum of many halves soon outgrows their range
    /// or their precision.
    ///
    /// ```
    /// # use warpfold::{Device, Reduce, half::f16, ndarray::array};
    /// let x = Device::auto()?.full(100_001, f16::ONE)?;
    /// assert_eq!(Reduce::sum().run_widened(&x)?.to_host()?, array![100_001.0]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn run_widened<T: Float, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
    ) -> Result<DeviceArray<F::Output, D>>
    where
        F: Of<f32>,
        f32: OutputOf<T>,
    {
        Zip::from(x).map_reduce(self.copy(), |x| x.cast::<f32>())
    }

    /// As [`run_widened`](Self::run_widened), into an array of the result's shape.
    pub fn run_widened_into<T: Float, D: Dimension>(
        &self,
        x: &DeviceArrayBase<impl Data, T, D>,
        out: &mut DeviceArrayBase<impl DataMut, F::Output, D>,
    ) -> Result<()>
    where
        F: Of<f32>,
        f32: OutputOf<T>,
    {
        Zip::from(x).map_reduce_into(self.copy(), out, |x| x.cast::<f32>())
    }

    /// `Clone` would need `F` to be so.
    fn copy(&self) -> Self {
        Self { axes: self.axes.clone(), ..*self }
    }

    pub(super) fn untyped(&self) -> Reducing<'_> {
        Reducing { function: self.function, axes: self.axes.as_deref() }
    }

    /// A row-major array for the reduction of arrays like `x`.
    pub(super) fn new_output<U: Element, D: Dimension>(
        &self,
        x: Operand<'_>,
        call: Call<'_>,
    ) -> Result<DeviceArray<U, D>> {
        let (shape, _) = self.function.fit(call, &x.tensor.shape, self.axes.as_deref())?;
        DeviceArray::unwritten_rows(&x.storage.device, call, &shape)
    }
}
