//! The standard deviation.

use super::Reduce;
use super::reduction::Statistic;
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Float, Result, Zip};
use ndarray::{Axis, Dimension, RemoveAxis};

impl<S: Data, T: Float, D: Dimension> DeviceArrayBase<S, T, D> {
    fn root_of(&self, variance: Reduce<Statistic>) -> Result<DeviceArray<T, D>> {
        // An `f16` holds many deviations whose squares it does not.
        if size_of::<T>() == 2 {
            return Zip::from(self).map_reduce(variance, |x| x.cast::<f32>())?.mapv(|v| v.sqrt().cast());
        }
        variance.run(self)?.sqrt()
    }

    /// The square root of the [variance](Self::var). It waits for the result.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// assert_eq!(Device::auto()?.upload(&array![1.0, 7.0])?.std(0.0)?, 3.0);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`var`](Self::var).
    pub fn std(&self, ddof: f64) -> Result<T> {
        self.device().refuse_if_recording("read a result")?;
        Ok(self.root_of(Reduce::var(ddof))?.into_shape(())?.to_host()?.into_scalar())
    }

    /// [`std`](Self::std) along an axis, which the result lacks. Panics if there is no such axis.
    #[track_caller]
    pub fn std_axis(&self, axis: Axis, ddof: f64) -> Result<DeviceArray<T, D::Smaller>>
    where
        D: RemoveAxis,
    {
        Ok(self.root_of(Reduce::var(ddof).axes(&[self.checked(axis)]))?.index_axis_move(axis, 0))
    }

    /// As [`std_axis`](Self::std_axis), into an array of the result's shape. It goes by way of a temporary one.
    #[track_caller]
    pub fn std_axis_into(
        &self,
        axis: Axis,
        ddof: f64,
        out: &mut DeviceArrayBase<impl DataMut, T, D::Smaller>,
    ) -> Result<()>
    where
        D: RemoveAxis,
    {
        self.std_axis(axis, ddof)?.cast_into(out)
    }
}
