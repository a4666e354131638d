//! Matrix products.

mod broadcast;
mod dot;
mod request;

use super::epilogue::Scaling;
use super::epilogue::{Fused, Precision, epilogue_options, fused_options};
use crate::device::Operand;
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Explanation, Float, OutputOf, Result};
use ndarray::{Dimension, Ix0, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};
use request::Request;

pub use broadcast::BroadcastDim;
pub use dot::DotDim;

/// A matrix product with options: `activation(alpha * a b + beta * out + bias + residual)`.
///
/// | `a` | `b` | Result |
/// |---|---|---|
/// | `[m, k]` | `[k, n]` | `[m, n]` |
/// | `[m, k]` | `[k]` | `[m]` |
/// | `[k]` | `[k, n]` | `[n]` |
/// | `[k]` | `[k]` | `[]` |
/// | `[batch.., m, k]` | `[batch.., k, n]` | `[batch.., m, n]`; batch axes of length 1 are broadcast |
///
/// ```
/// # use warpfold::{Activation, Device, Matmul, ndarray::array};
/// let device = Device::auto()?;
/// let x = device.upload(&array![[1.0f32, 2.0]])?;
/// let w = device.upload(&array![[1.0, 1.0], [1.0, -1.0], [0.0, 3.0]])?;
/// let bias = device.full(3, 0.5)?;
/// let y = Matmul::new().activation(Activation::Relu).bias(&bias).run(&x, &w.t())?;
/// assert_eq!(y.to_host()?, array![[3.5, 0.0, 6.5]]);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Matmul {
    scaling: Scaling,
    precision: Precision,
}

/// The pairs of dimension types that [`Matmul`] takes.
pub trait ProductDim<Right: Dimension>: Dimension {
    /// The result's.
    type Product: Dimension;
}

macro_rules! product_dims {
    ($($left:ty, $right:ty => $output:ty;)*) => {$(
        impl ProductDim<$right> for $left {
            type Product = $output;
        }
    )*};
}

product_dims! {
    Ix1, Ix1 => Ix0; Ix1, Ix2 => Ix1; Ix2, Ix1 => Ix1; Ix2, Ix2 => Ix2;
    Ix3, Ix3 => Ix3; Ix4, Ix4 => Ix4; Ix5, Ix5 => Ix5; Ix6, Ix6 => Ix6; IxDyn, IxDyn => IxDyn;
}

impl Matmul {
    /// A plain product.
    pub fn new() -> Self {
        Self::default()
    }

    epilogue_options!("the result's last axis");

    /// The product, as a new row-major array.
    ///
    /// ```
    /// # use warpfold::{Device, Matmul, ndarray::array};
    /// let device = Device::auto()?;
    /// let batch = device.upload(&array![[[1.0f32, 2.0]], [[3.0, 4.0]]])?;
    /// let shared = device.upload(&array![[[10.0], [1.0]]])?;
    /// assert_eq!(Matmul::new().run(&batch, &shared)?.to_host()?, array![[[12.0]], [[34.0]]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not fit, beta is not 0, the arrays are on different devices, or memory runs out.
    pub fn run<T: Float, D: ProductDim<E>, E: Dimension>(
        &self,
        a: &DeviceArrayBase<impl Data, T, D>,
        b: &DeviceArrayBase<impl Data, T, E>,
    ) -> Result<DeviceArray<T, D::Product>> {
        Fused::new(*self).run(a, b)
    }

    /// As [`run`](Self::run), into an array of the result's shape. Half operands may have an `f32` output.
    ///
    /// ```
    /// # use warpfold::{Device, Matmul, half::bf16, ndarray::array};
    /// let device = Device::auto()?;
    /// let (a, mut total) = (device.full((1, 257), bf16::ONE)?, device.full((1, 1), 0.5f32)?);
    /// Matmul::new().beta(1.0).run_into(&a, &a.t(), &mut total)?;
    /// assert_eq!(total.to_host()?, array![[257.5]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `run`, but a beta is allowed; or if `out` has another shape.
    pub fn run_into<T: Float, U: OutputOf<T>, D: ProductDim<E>, E: Dimension>(
        &self,
        a: &DeviceArrayBase<impl Data, T, D>,
        b: &DeviceArrayBase<impl Data, T, E>,
        out: &mut DeviceArrayBase<impl DataMut, U, D::Product>,
    ) -> Result<()> {
        Fused::new(*self).run_into(a, b, out)
    }

    /// How [`run`](Self::run) would go about the product. It runs nothing, and allows a beta.
    ///
    /// ```
    /// # use warpfold::{Bound, Device, Matmul};
    /// let device = Device::auto()?;
    /// let (a, x) = (device.zeros::<f32, _>((1000, 1000))?, device.zeros(1000)?);
    /// let plan = Matmul::new().explain(&a, &x)?;
    /// assert_eq!(plan.bound, Bound::Memory);
    /// println!("{plan}");
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not fit, or the arrays are on different devices.
    pub fn explain<T: Float, D: ProductDim<E>, E: Dimension>(
        &self,
        a: &DeviceArrayBase<impl Data, T, D>,
        b: &DeviceArrayBase<impl Data, T, E>,
    ) -> Result<Explanation> {
        Fused::new(*self).explain(a, b)
    }
}

fused_options!(Matmul);

impl<U: Float> Fused<'_, Matmul, U> {
    /// As [`Matmul::run`].
    pub fn run<D: ProductDim<E>, E: Dimension>(
        &self,
        a: &DeviceArrayBase<impl Data, U, D>,
        b: &DeviceArrayBase<impl Data, U, E>,
    ) -> Result<DeviceArray<U, D::Product>> {
        self.request([a.operand(), b.operand()]).run()
    }

    /// As [`Matmul::run_into`].
    pub fn run_into<T: Float, D: ProductDim<E>, E: Dimension>(
        &self,
        a: &DeviceArrayBase<impl Data, T, D>,
        b: &DeviceArrayBase<impl Data, T, E>,
        out: &mut DeviceArrayBase<impl DataMut, U, D::Product>,
    ) -> Result<()>
    where
        U: OutputOf<T>,
    {
        self.request([a.operand(), b.operand()]).run_into(out.operand())
    }

    /// As [`Matmul::explain`].
    pub fn explain<D: ProductDim<E>, E: Dimension>(
        &self,
        a: &DeviceArrayBase<impl Data, U, D>,
        b: &DeviceArrayBase<impl Data, U, E>,
    ) -> Result<Explanation> {
        self.request([a.operand(), b.operand()]).explain()
    }

    fn request<'a>(&'a self, operands: [Operand<'a>; 2]) -> Request<'a> {
        Request::new("matmul", self.operation, self.addends, operands)
    }
}
