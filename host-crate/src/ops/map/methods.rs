//! The element-wise methods. Each has a form that allocates, one that writes to its last argument, and, where the
//! result has the array's type, one that works in place.

use super::{Argument, Request};
use crate::{Activation, Data, DataMut, DeviceArray, DeviceArrayBase, Float, Result};
use ndarray::{DimMax, Dimension};
use warpfold_kernels::elementwise::map::Function;

/// The dimension type that two broadcast to.
type Max<D, E> = <D as DimMax<E>>::Output;

/// The function takes the array (0) and the other (1) in the order given. Each entry ends with its example's result.
macro_rules! binary {
    ($output:ty {$(
        $(#[$doc:meta])*
        $name:ident, $into:ident $(, $assign:ident)? = $function:ident($first:literal, $second:literal) => $result:literal;
    )*}) => {$(
        impl<S: Data, T: Float, D: Dimension> DeviceArrayBase<S, T, D> {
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
                let terms = [self.as_term(), other.term()];
                Request::new::<T>(stringify!($name), Function::$function, &terms).in_order([$first, $second]).run()
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), into an array of the result's shape.")]
            pub fn $into<E: Dimension>(
                &self,
                other: impl Argument<T>,
                out: &mut DeviceArrayBase<impl DataMut, $output, E>,
            ) -> Result<()> {
                let terms = [self.as_term(), other.term()];
                let request = Request::new::<T>(stringify!($name), Function::$function, &terms);
                request.in_order([$first, $second]).run_into(out.operand())
            }

            $(
                #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), in place.")]
                /// `other` is broadcast to this array's shape.
                pub fn $assign(&mut self, other: impl Argument<T>) -> Result<()>
                where
                    S: DataMut,
                {
                    let terms = [self.as_term(), other.term()];
                    let request = Request::new::<T>(stringify!($assign), Function::$function, &terms);
                    request.in_order([$first, $second]).run_into(self.operand())
                }
            )?
        }
    )*};
}

binary!(T {
    /// `self + other`.
    add, add_into, add_assign = Add(0, 1) => "[3.0, 4.0, 6.0]";
    /// `self - other`.
    sub, sub_into, sub_assign = Subtract(0, 1) => "[-1.0, 0.0, 2.0]";
    /// `other - self`.
    rsub, rsub_into, rsub_assign = Subtract(1, 0) => "[1.0, 0.0, -2.0]";
    /// `self * other`.
    mul, mul_into, mul_assign = Multiply(0, 1) => "[2.0, 4.0, 8.0]";
    /// `self / other`.
    div, div_into, div_assign = Divide(0, 1) => "[0.5, 1.0, 2.0]";
    /// `other / self`.
    rdiv, rdiv_into, rdiv_assign = Divide(1, 0) => "[2.0, 1.0, 0.5]";
    /// The lesser of each pair, or NaN if either is.
    minimum, minimum_into, minimum_assign = Minimum(0, 1) => "[1.0, 2.0, 2.0]";
    /// The greater of each pair, or NaN if either is.
    maximum, maximum_into, maximum_assign = Maximum(0, 1) => "[2.0, 2.0, 4.0]";
    /// 0 where `|self| <= other`, and `self` elsewhere.
    dead_zone, dead_zone_into, dead_zone_assign = Shrink(0, 1) => "[0.0, 0.0, 4.0]";
});

binary!(u8 {
    /// A mask: 1 where `self < other`, and 0 elsewhere.
    less, less_into = Less(0, 1) => "[1, 0, 0]";
    /// A mask: 1 where `self <= other`, and 0 elsewhere.
    less_equal, less_equal_into = LessOrEqual(0, 1) => "[1, 1, 0]";
    /// A mask: 1 where `self > other`, and 0 elsewhere.
    greater, greater_into = Less(1, 0) => "[0, 0, 1]";
    /// A mask: 1 where `self >= other`, and 0 elsewhere.
    greater_equal, greater_equal_into = LessOrEqual(1, 0) => "[0, 1, 1]";
    /// A mask: 1 where `self == other`, and 0 elsewhere. NaN equals nothing.
    equal, equal_into = Equal(0, 1) => "[0, 1, 0]";
    /// A mask: 1 where `self != other`, and 0 elsewhere.
    not_equal, not_equal_into = NotEqual(0, 1) => "[1, 0, 1]";
});

macro_rules! unary {
    ($(
        $(#[$doc:meta])*
        $name:ident($($activation:ident)?), $into:ident, $in_place:ident = $function:ident;
    )*) => {
        impl<S: Data, T: Float, D: Dimension> DeviceArrayBase<S, T, D> {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If memory runs out.
            pub fn $name(&self $(, $activation: Activation)?) -> Result<DeviceArray<T, D>> {
                Request::new::<T>(stringify!($name), Function::$function, &[self.as_term()])$(.with($activation))?.run()
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), into an array of the same shape.")]
            pub fn $into(&self, $($activation: Activation,)? out: &mut DeviceArrayBase<impl DataMut, T, D>) -> Result<()> {
                let request = Request::new::<T>(stringify!($name), Function::$function, &[self.as_term()]);
                request$(.with($activation))?.run_into(out.operand())
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), in place.")]
            pub fn $in_place(&mut self $(, $activation: Activation)?) -> Result<()>
            where
                S: DataMut,
            {
                let request = Request::new::<T>(stringify!($in_place), Function::$function, &[self.as_term()]);
                request$(.with($activation))?.run_into(self.operand())
            }
        )*}
    };
}

unary! {
    /// Each element's magnitude.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let x = Device::auto()?.upload(&array![-1.5f32, 2.0])?;
    /// assert_eq!(x.abs()?.to_host()?, array![1.5, 2.0]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    abs(), abs_into, abs_inplace = Abs;
    /// `e` to the power of each element.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let x = Device::auto()?.upload(&array![0.0, 1.0])?;
    /// assert!((x.exp()?.to_host()? - array![1.0, std::f64::consts::E]).abs().sum() < 1e-14);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    exp(), exp_into, exp_inplace = Exp;
    /// Each element's natural logarithm.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let x = Device::auto()?.upload(&array![1.0, std::f64::consts::E])?;
    /// assert!((x.ln()?.to_host()? - array![0.0, 1.0]).abs().sum() < 1e-14);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ln(), ln_into, ln_inplace = Ln;
    /// Each element's square root.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let x = Device::auto()?.upload(&array![4.0, 6.25])?;
    /// assert_eq!(x.sqrt()?.to_host()?, array![2.0, 2.5]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    sqrt(), sqrt_into, sqrt_inplace = Sqrt;
    /// An activation of each element.
    ///
    /// ```
    /// # use warpfold::{Activation, Device, ndarray::array};
    /// let x = Device::auto()?.upload(&array![-1.0f32, 2.0])?;
    /// assert_eq!(x.activate(Activation::Relu)?.to_host()?, array![0.0, 2.0]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    activate(activation), activate_into, activate_inplace = Activate;
}

impl<S: Data, T: Float, D: Dimension> DeviceArrayBase<S, T, D> {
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
        Request::new::<T>("mul_add", Function::MultiplyAdd, &[self.as_term(), factor.term(), addend.term()])
            .run()
    }

    /// As [`mul_add`](Self::mul_add), into an array of the result's shape.
    pub fn mul_add_into<E: Dimension>(
        &self,
        factor: impl Argument<T>,
        addend: impl Argument<T>,
        out: &mut DeviceArrayBase<impl DataMut, T, E>,
    ) -> Result<()> {
        let terms = [self.as_term(), factor.term(), addend.term()];
        Request::new::<T>("mul_add", Function::MultiplyAdd, &terms).run_into(out.operand())
    }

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
        Request::new::<T>("activation_grad", Function::Slope, &[self.as_term(), dy.as_term()])
            .with(activation)
            .run()
    }

    /// As [`activation_grad`](Self::activation_grad), into an array of the result's shape.
    pub fn activation_grad_into(
        &self,
        activation: Activation,
        dy: &DeviceArrayBase<impl Data, T, D>,
        out: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        let request = Request::new::<T>("activation_grad", Function::Slope, &[self.as_term(), dy.as_term()]);
        request.with(activation).run_into(out.operand())
    }

    /// As [`activation_grad`](Self::activation_grad), overwriting `dy`.
    pub fn activation_grad_inplace(
        &self,
        activation: Activation,
        dy: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        let request =
            Request::new::<T>("activation_grad_inplace", Function::Slope, &[self.as_term(), dy.as_term()]);
        request.with(activation).run_into(dy.operand())
    }
}

impl<S: DataMut, T: Float, D: Dimension> DeviceArrayBase<S, T, D> {
    /// As [`mul_add`](Self::mul_add), in place.
    pub fn mul_add_assign(&mut self, factor: impl Argument<T>, addend: impl Argument<T>) -> Result<()> {
        let terms = [self.as_term(), factor.term(), addend.term()];
        Request::new::<T>("mul_add_assign", Function::MultiplyAdd, &terms).run_into(self.operand())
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
        let terms = [self.as_term(), alpha.term(), other.term()];
        Request::new::<T>("scaled_add", Function::MultiplyAdd, &terms)
            .in_order([1, 2, 0])
            .run_into(self.operand())
    }

    /// Copies from `source` where the `mask` is not 0.
    pub(crate) fn assign_where(
        &mut self,
        mask: &DeviceArrayBase<impl Data, u8, D>,
        source: impl Argument<T>,
    ) -> Result<()> {
        let terms = [source.term(), self.as_term(), mask.as_term()];
        Request::new::<T>("select", Function::Select, &terms).run_into(self.operand())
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
    pub fn select<T: Float, Y: Argument<T>, N: Argument<T>>(
        &self,
        yes: Y,
        no: N,
    ) -> Result<DeviceArray<T, Max<Max<D, Y::Dim>, N::Dim>>>
    where
        D: DimMax<Y::Dim, Output: DimMax<N::Dim>>,
    {
        let terms = [self.as_term(), yes.term(), no.term()];
        Request::new::<T>("select", Function::Select, &terms).in_order([1, 2, 0]).run()
    }

    /// As [`select`](Self::select), into an array of the result's shape.
    pub fn select_into<T: Float, E: Dimension>(
        &self,
        yes: impl Argument<T>,
        no: impl Argument<T>,
        out: &mut DeviceArrayBase<impl DataMut, T, E>,
    ) -> Result<()> {
        let terms = [self.as_term(), yes.term(), no.term()];
        Request::new::<T>("select", Function::Select, &terms).in_order([1, 2, 0]).run_into(out.operand())
    }
}
