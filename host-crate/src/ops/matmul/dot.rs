//! `ndarray`'s `dot`: the plain product of matrices and vectors.

use super::request::Request;
use super::{Matmul, ProductDim};
use crate::device::Operand;
use crate::ops::epilogue::Addends;
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Float, Result};
use ndarray::{Dimension, Ix0, Ix1, Ix2, IxDyn};

/// The pairs of dimension types that [`dot`](DeviceArrayBase::dot) takes.
pub trait DotDim<Right: Dimension>: ProductDim<Right> {
    /// An array, except that two vectors give a number on the host, as in `ndarray`.
    #[expect(private_bounds, reason = "only `dot` converts")]
    type Dot<T: Float>: FromProduct<T, Self::Product>;
}

macro_rules! dot_dims {
    ($($left:ty, $right:ty => $result:ty;)*) => {$(
        impl DotDim<$right> for $left {
            type Dot<T: Float> = $result;
        }
    )*};
}

dot_dims! {
    Ix1, Ix1 => T;
    Ix1, Ix2 => DeviceArray<T, Ix1>;
    Ix2, Ix1 => DeviceArray<T, Ix1>;
    Ix2, Ix2 => DeviceArray<T, Ix2>;
    IxDyn, IxDyn => DeviceArray<T, IxDyn>;
}

trait FromProduct<T, D>: Sized {
    fn from_product(product: DeviceArray<T, D>) -> Result<Self>;
}

impl<T, D> FromProduct<T, D> for DeviceArray<T, D> {
    fn from_product(product: Self) -> Result<Self> {
        Ok(product)
    }
}

impl<T: Float> FromProduct<T, Ix0> for T {
    fn from_product(product: DeviceArray<T, Ix0>) -> Result<T> {
        Ok(product.to_host()?.into_scalar())
    }
}

impl<S: Data, T: Float, D: Dimension> DeviceArrayBase<S, T, D> {
    /// The product of matrices or vectors, as in `ndarray`. [`Matmul`] lists the shapes, and has batches and
    /// options. Two `Ix1` vectors give a number, and wait for it.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let device = Device::auto()?;
    /// let (a, x) = (device.upload(&array![[1.0f32, 2.0], [3.0, 4.0]])?, device.upload(&array![10.0, 1.0])?);
    /// assert_eq!(a.dot(&x)?.to_host()?, array![12.0, 34.0]);
    /// assert_eq!(x.dot(&x)?, 101.0);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the inner lengths differ, an operand has no axes or over two, the arrays are on different devices, or
    /// memory runs out.
    pub fn dot<E: Dimension>(&self, other: &DeviceArrayBase<impl Data, T, E>) -> Result<D::Dot<T>>
    where
        D: DotDim<E>,
    {
        let operands = [self.operand(), other.operand()];
        FromProduct::from_product(request(operands)?.run()?)
    }

    /// As [`dot`](Self::dot), into an array of the result's shape.
    pub fn dot_into<E: Dimension>(
        &self,
        other: &DeviceArrayBase<impl Data, T, E>,
        out: &mut DeviceArrayBase<impl DataMut, T, D::Product>,
    ) -> Result<()>
    where
        D: DotDim<E>,
    {
        request([self.operand(), other.operand()])?.run_into(out.operand())
    }
}

fn request(operands: [Operand<'_>; 2]) -> Result<Request<'_>> {
    let request = Request::new("dot", Matmul::new(), Addends::default(), operands);
    if operands.iter().any(|operand| operand.tensor.shape.len() > 2) {
        return Err(request.call().invalid("an operand has over two axes; `Matmul` takes batches"));
    }
    Ok(request)
}
