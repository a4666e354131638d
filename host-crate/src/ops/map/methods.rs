//! The element-wise methods of two or three operands. Each has a form that allocates, one that writes to its last
//! argument, and, where the result has the array's type, one that works in place.

use super::{Argument, Max, Request};
use crate::{Activation, Data, DataMut, DeviceArray, DeviceArrayBase, Element, Float, Result};
use ndarray::{DimMax, Dimension};

/// Each entry has a function of the array's element and the other's, and ends with its example's result.
macro_rules! binary {
    ($output:ty {$(
        $(#[$doc:meta])*
        $name:ident, $into:ident $(, $assign:ident)? = $function:expr => $result:literal;
    )*}) => {$(
        impl<S: Data, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
            $(#[$doc])*
            ///
            /// `other` is a number or an array: see [`Argument`].
            ///
            /// ```
            /// # use warpfold::{Device, ndarray::array};
            /// let x = Device::auto()?.upload(&array![1.0, 2.0, 4.0])?;
            #[doc = concat!("assert_eq!(x.", stringify!($name), "(2.0)?.to_host()?, array!", $result, ");")]
            /// # Ok::<(), warpfold::Error>(())
            /// ```
            ///
            /// # Errors
            /// If the shapes cannot be broadcast together, the arrays are on different devices, or memory runs out.
            pub fn $name<R: Argument<T>>(&self, other: R) -> Result<DeviceArray<$output, Max<D, R::Dim>>>
            where
                D: DimMax<R::Dim>,
            {
                Request::new(stringify!($name), [self.as_term(), other.term()]).run($function)
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), into an array of the result's shape.")]
            pub fn $into<E: Dimension>(
                &self,
                other: impl Argument<T>,
                out: &mut DeviceArrayBase<impl DataMut, $output, E>,
            ) -> Result<()> {
                Request::new(stringify!($name), [self.as_term(), other.term()]).run_into(out.operand(), $function)
            }

            $(
                #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), in place.")]
                /// `other` is broadcast to this array's shape.
                pub fn $assign(&mut self, other: impl Argument<T>) -> Result<()>
                where
                    S: DataMut,
                {
                    Request::new(stringify!($assign), [self.as_term(), other.term()]).run_into(self.operand(), $function)
                }
            )?
        }
    )*};
}

binary!(T {
    /// `self + other`.
    add, add_into, add_assign = |[a, b]| a + b => "[3.0, 4.0, 6.0]";
    /// `self - other`.
    sub, sub_into, sub_assign = |[a, b]| a - b => "[-1.0, 0.0, 2.0]";
    /// `other - self`.
    rsub, rsub_into, rsub_assign = |[a, b]| b - a => "[1.0, 0.0, -2.0]";
    /// `self * other`.
    mul, mul_into, mul_assign = |[a, b]| a * b => "[2.0, 4.0, 8.0]";
    /// `self / other`.
    div, div_into, div_assign = |[a, b]| a / b => "[0.5, 1.0, 2.0]";
    /// `other / self`.
    rdiv, rdiv_into, rdiv_assign = |[a, b]| b / a => "[2.0, 1.0, 0.5]";
    /// The lesser of each pair, or NaN if either is.
    minimum, minimum_into, minimum_assign = |[a, b]| a.minimum(b) => "[1.0, 2.0, 2.0]";
    /// The greater of each pair, or NaN if either is.
    maximum, maximum_into, maximum_assign = |[a, b]| a.maximum(b) => "[2.0, 2.0, 4.0]";
    /// 0 where `|self| <= other`, and `self` elsewhere.
    dead_zone, dead_zone_into, dead_zone_assign = |[a, b]| a.abs().less_equal(b).select::<T>(T::default(), a) => "[0.0, 0.0, 4.0]";
});

binary!(u8 {
    /// A mask: 1 where `self < other`, and 0 elsewhere.
    less, less_into = |[a, b]| a.less(b) => "[1, 0, 0]";
    /// A mask: 1 where `self <= other`, and 0 elsewhere.
    less_equal, less_equal_into = |[a, b]| a.less_equal(b) => "[1, 1, 0]";
    /// A mask: 1 where `self > other`, and 0 elsewhere.
    greater, greater_into = |[a, b]| a.greater(b) => "[0, 0, 1]";
    /// A mask: 1 where `self >= other`, and 0 elsewhere.
    greater_equal, greater_equal_into = |[a, b]| a.greater_equal(b) => "[0, 1, 1]";
    /// A mask: 1 where `self == other`, and 0 elsewhere. NaN equals nothing.
    equal, equal_into = |[a, b]| a.equal(b) => "[0, 1, 0]";
    /// A mask: 1 where `self != other`, and 0 elsewhere.
    not_equal, not_equal_into = |[a, b]| a.not_equal(b) => "[1, 0, 1]";
});

impl<S: Data, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    /// `self * factor + addend`, rounded once.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let x = Device::auto()?.upload(&array![2.0f32, 3.0])?;
    /// assert_eq!(x.mul_add(&x, 0.5)?.to_host()?, array![4.5, 9.5]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`add`](Self::add).
    #[allow(clippy::type_complexity, reason = "three dimension types broadcast")]
    pub fn mul_add<F: Argument<T>, A: Argument<T>>(
        &self,
        factor: F,
        addend: A,
    ) -> Result<DeviceArray<T, Max<Max<D, F::Dim>, A::Dim>>>
    where
        D: DimMax<F::Dim, Output: DimMax<A::Dim>>,
    {
        Request::new("mul_add", [self.as_term(), factor.term(), addend.term()])
            .run(|[x, factor, addend]| x.mul_add(factor, addend))
    }

    /// As [`mul_add`](Self::mul_add), into an array of the result's shape.
    pub fn mul_add_into<E: Dimension>(
        &self,
        factor: impl Argument<T>,
        addend: impl Argument<T>,
        out: &mut DeviceArrayBase<impl DataMut, T, E>,
    ) -> Result<()> {
        Request::new("mul_add", [self.as_term(), factor.term(), addend.term()])
            .run_into(out.operand(), |[x, factor, addend]| x.mul_add(factor, addend))
    }
}

impl<S: Data, T: Float, D: Dimension> DeviceArrayBase<S, T, D> {
    /// The gradient of [`activate`](Self::activate) at `self`: `dy` times the activation's slope. ReLU's slope at 0
    /// is 0, so for ReLU `self` may as well be the activation's result.
    ///
    /// ```
    /// # use warpfold::{Activation, Device, ndarray::array};
    /// let device = Device::auto()?;
    /// let (x, dy) = (device.upload(&array![-1.0f32, 0.0, 2.0])?, device.full(3, 5.0)?);
    /// assert_eq!(x.activation_grad(Activation::Relu, &dy)?.to_host()?, array![0.0, 0.0, 5.0]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`add`](Self::add).
    pub fn activation_grad(
        &self,
        activation: Activation,
        dy: &DeviceArrayBase<impl Data, T, D>,
    ) -> Result<DeviceArray<T, D>> {
        Request::new("activation_grad", [self.as_term(), dy.as_term()])
            .run(|[x, dy]| x.activation_grad(activation, dy))
    }

    /// As [`activation_grad`](Self::activation_grad), into an array of the result's shape.
    pub fn activation_grad_into(
        &self,
        activation: Activation,
        dy: &DeviceArrayBase<impl Data, T, D>,
        out: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        Request::new("activation_grad", [self.as_term(), dy.as_term()])
            .run_into(out.operand(), |[x, dy]| x.activation_grad(activation, dy))
    }

    /// As [`activation_grad`](Self::activation_grad), overwriting `dy`.
    pub fn activation_grad_inplace(
        &self,
        activation: Activation,
        dy: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        Request::new("activation_grad_inplace", [self.as_term(), dy.as_term()])
            .run_into(dy.operand(), |[x, dy]| x.activation_grad(activation, dy))
    }
}

impl<S: DataMut, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    /// As [`mul_add`](Self::mul_add), in place.
    pub fn mul_add_assign(&mut self, factor: impl Argument<T>, addend: impl Argument<T>) -> Result<()> {
        Request::new("mul_add_assign", [self.as_term(), factor.term(), addend.term()])
            .run_into(self.operand(), |[x, factor, addend]| x.mul_add(factor, addend))
    }

    /// `self += alpha * other`, rounded once. An `alpha` that is an array can stay on the device.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let device = Device::auto()?;
    /// let mut weights = device.upload(&array![1.0f32, 2.0])?;
    /// weights.scaled_add(-0.5, &device.upload(&array![1.0, -1.0])?)?;
    /// assert_eq!(weights.to_host()?, array![0.5, 2.5]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an operand cannot be broadcast to this array's shape, or is on another device.
    pub fn scaled_add(&mut self, alpha: impl Argument<T>, other: impl Argument<T>) -> Result<()> {
        Request::new("scaled_add", [self.as_term(), alpha.term(), other.term()])
            .run_into(self.operand(), |[x, alpha, other]| alpha.mul_add(other, x))
    }

    /// Copies from `source` where the `mask` is not 0.
    pub(crate) fn assign_where(
        &mut self,
        mask: &DeviceArrayBase<impl Data, u8, D>,
        source: impl Argument<T>,
    ) -> Result<()> {
        Request::select(mask.operand(), [source.term(), self.as_term()])
            .run_into(self.operand(), Request::choice)
    }
}

impl<S: Data, D: Dimension> DeviceArrayBase<S, u8, D> {
    /// `yes` where this mask is not 0, and `no` elsewhere. `ndarray`'s `select` is another thing: it picks by index.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let x = Device::auto()?.upload(&array![-1.0f32, 2.0])?;
    /// assert_eq!(x.less(0.0)?.select(9.0, &x)?.to_host()?, array![9.0, 2.0]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes cannot be broadcast together, the arrays are on different devices, or memory runs out.
    #[allow(clippy::type_complexity, reason = "three dimension types broadcast")]
    pub fn select<T: Element, Y: Argument<T>, N: Argument<T>>(
        &self,
        yes: Y,
        no: N,
    ) -> Result<DeviceArray<T, Max<Max<D, Y::Dim>, N::Dim>>>
    where
        D: DimMax<Y::Dim, Output: DimMax<N::Dim>>,
    {
        Request::select(self.operand(), [yes.term(), no.term()]).run(Request::choice)
    }

    /// As [`select`](Self::select), into an array of the result's shape.
    pub fn select_into<T: Element, E: Dimension>(
        &self,
        yes: impl Argument<T>,
        no: impl Argument<T>,
        out: &mut DeviceArrayBase<impl DataMut, T, E>,
    ) -> Result<()> {
        Request::select(self.operand(), [yes.term(), no.term()]).run_into(out.operand(), Request::choice)
    }
}
