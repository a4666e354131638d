//! Products whose operands have unequal numbers of axes, by NumPy's rule.

use super::Matmul;
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Float, Fused, OutputOf, Result};
use ndarray::{Dimension, Ix0, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};

/// The pairs of dimension types that [`Matmul::run_broadcast`] takes: any two that have an axis.
pub trait BroadcastDim<Right: Dimension>: Dimension {
    /// The result's.
    type Broadcast: Dimension;
}

/// Each row has the results for a left operand, with a right one of each type in the first row.
macro_rules! broadcast_dims {
    ($rights:tt $($left:ty => $results:tt;)*) => {$(broadcast_dims!(@row $left, $rights, $results);)*};
    (@row $left:ty, [$($right:ty),*], [$($result:ty),*]) => {$(
        impl BroadcastDim<$right> for $left {
            type Broadcast = $result;
        }
    )*};
}

broadcast_dims! {
             [Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn]
    Ix1 =>   [Ix0, Ix1, Ix2, Ix3, Ix4, Ix5, IxDyn];
    Ix2 =>   [Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn];
    Ix3 =>   [Ix2, Ix3, Ix3, Ix4, Ix5, Ix6, IxDyn];
    Ix4 =>   [Ix3, Ix4, Ix4, Ix4, Ix5, Ix6, IxDyn];
    Ix5 =>   [Ix4, Ix5, Ix5, Ix5, Ix5, Ix6, IxDyn];
    Ix6 =>   [Ix5, Ix6, Ix6, Ix6, Ix6, Ix6, IxDyn];
    IxDyn => [IxDyn, IxDyn, IxDyn, IxDyn, IxDyn, IxDyn, IxDyn];
}

impl Matmul {
    /// As [`run`](Self::run), for operands with any numbers of axes, as NumPy's `matmul`. The one with fewer is
    /// repeated along the other's leading axes. A vector is one row on the left or one column on the right, which the
    /// result lacks.
    ///
    /// ```
    /// # use warpfold::{Device, Matmul};
    /// let device = Device::auto()?;
    /// let (tokens, weights) = (device.full((2, 5, 3), 1.0f32)?, device.full((3, 4), 2.0)?);
    /// let y = Matmul::new().run_broadcast(&tokens, &weights)?;
    /// assert_eq!((y.dim(), y.min()?), ((2, 5, 4), 6.0));
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `run`.
    pub fn run_broadcast<T: Float, D: BroadcastDim<E>, E: Dimension>(
        &self,
        a: &DeviceArrayBase<impl Data, T, D>,
        b: &DeviceArrayBase<impl Data, T, E>,
    ) -> Result<DeviceArray<T, D::Broadcast>> {
        Fused::new(*self).run_broadcast(a, b)
    }

    /// As [`run_broadcast`](Self::run_broadcast), into an array of the result's shape, as [`run_into`](Self::run_into).
    pub fn run_broadcast_into<T: Float, U: OutputOf<T>, D: BroadcastDim<E>, E: Dimension>(
        &self,
        a: &DeviceArrayBase<impl Data, T, D>,
        b: &DeviceArrayBase<impl Data, T, E>,
        out: &mut DeviceArrayBase<impl DataMut, U, D::Broadcast>,
    ) -> Result<()> {
        Fused::new(*self).run_broadcast_into(a, b, out)
    }
}

impl<U: Float> Fused<'_, Matmul, U> {
    /// As [`Matmul::run_broadcast`].
    pub fn run_broadcast<D: BroadcastDim<E>, E: Dimension>(
        &self,
        a: &DeviceArrayBase<impl Data, U, D>,
        b: &DeviceArrayBase<impl Data, U, E>,
    ) -> Result<DeviceArray<U, D::Broadcast>> {
        self.request([a.operand(), b.operand()]).of_any_ranks().run()
    }

    /// As [`Matmul::run_broadcast_into`].
    pub fn run_broadcast_into<T: Float, D: BroadcastDim<E>, E: Dimension>(
        &self,
        a: &DeviceArrayBase<impl Data, T, D>,
        b: &DeviceArrayBase<impl Data, T, E>,
        out: &mut DeviceArrayBase<impl DataMut, U, D::Broadcast>,
    ) -> Result<()>
    where
        U: OutputOf<T>,
    {
        self.request([a.operand(), b.operand()]).of_any_ranks().run_into(out.operand())
    }
}
