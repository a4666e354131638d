//! Reductions, of a whole array or along axes.

use crate::array::Operand;
use crate::error::Call;
use crate::plan::tensor::PerAxis;
use crate::plan::{self, Tensor};
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Element, Float, Number, Result};
use half::{bf16, f16};
use ndarray::{Axis, Dimension, IxDyn, RemoveAxis};
use reduction::{Index, Of, Statistic, Value};
use std::marker::PhantomData;
use warpfold_kernels::element::Kind;
use warpfold_kernels::reduce::{Finish, Operation};

/// The families of [`Reduce`], which differ in the element types that they take and give.
pub mod reduction {
    use crate::{Element, Float, Number};

    /// Sums, products, means and extremes: from any [`Number`] to the same type.
    #[derive(Clone, Copy, Debug)]
    pub enum Value {}
    /// Variance and norm: from any [`Float`] to the same type.
    #[derive(Clone, Copy, Debug)]
    pub enum Statistic {}
    /// Positions of extremes: from any [`Number`] to `u64`.
    #[derive(Clone, Copy, Debug)]
    pub enum Index {}

    /// A family that takes elements of type `T`.
    pub trait Of<T>: super::Family {
        /// The result's element type.
        type Output: Element;
    }

    impl<T: Number> Of<T> for Value {
        type Output = T;
    }
    impl<T: Float> Of<T> for Statistic {
        type Output = T;
    }
    impl<T: Number> Of<T> for Index {
        type Output = u64;
    }
}

pub trait Family {}
impl Family for Value {}
impl Family for Statistic {}
impl Family for Index {}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Function {
    Sum,
    Product,
    Mean,
    Min,
    Max,
    ArgMin,
    ArgMax,
    Var { ddof: f64 },
    NormL2,
}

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

/// For each reduction: its constructor, and the array methods for the whole, for an axis, and into an output.
macro_rules! reductions {
    ($family:ident, $bound:ident => $output:ty {$(
        $(#[$doc:meta])*
        $whole:ident($($option:ident)?), $axis:ident, $axis_into:ident = $function:expr;
    )*}) => {
        impl Reduce<$family> {$(
            $(#[$doc])*
            pub fn $whole($($option: f64)?) -> Self {
                Self { function: $function, axes: None, family: PhantomData }
            }
        )*}

        impl<S: Data, T: $bound, D: Dimension> DeviceArrayBase<S, T, D> {$(
            $(#[$doc])*
            ///
            /// This covers every element, and waits for the result. [`Reduce`] leaves it on the device.
            pub fn $whole(&self $(, $option: f64)?) -> Result<$output> {
                self.device().refuse_if_recording("read a result")?;
                let result = Reduce::$whole($($option)?).run(self)?;
                Ok(result.into_shape(())?.to_host()?.into_scalar())
            }

            #[doc = concat!("[`", stringify!($whole), "`](Self::", stringify!($whole), ") along an axis, which the result lacks.")]
            /// Panics if there is no such axis.
            #[track_caller]
            pub fn $axis(&self, axis: Axis $(, $option: f64)?) -> Result<DeviceArray<$output, D::Smaller>>
            where
                D: RemoveAxis,
            {
                Ok(Reduce::$whole($($option)?).axes(&[self.checked(axis)]).run(self)?.index_axis_move(axis, 0))
            }

            #[doc = concat!("As [`", stringify!($axis), "`](Self::", stringify!($axis), "), into an array of the result's shape.")]
            #[track_caller]
            pub fn $axis_into(
                &self,
                axis: Axis,
                $($option: f64,)?
                out: &mut DeviceArrayBase<impl DataMut, $output, D::Smaller>,
            ) -> Result<()> {
                $function.along(self.operand(), self.checked(axis), out.operand())
            }
        )*}
    };
}

reductions!(Value, Number => T {
    /// The sum: 0 if there are no elements. It wraps for `i32`.
    sum(), sum_axis, sum_axis_into = Function::Sum;
    /// The product: 1 if there are no elements. It wraps for `i32`.
    product(), product_axis, product_axis_into = Function::Product;
    /// The mean: an error if there are no elements. For `i32` it is summed in 64 bits, and rounded toward zero.
    mean(), mean_axis, mean_axis_into = Function::Mean;
    /// The least element: NaN if any is NaN, and an error if there are none.
    min(), min_axis, min_axis_into = Function::Min;
    /// The greatest element: NaN if any is NaN, and an error if there are none.
    max(), max_axis, max_axis_into = Function::Max;
});

reductions!(Statistic, Float => T {
    /// The sum of squared deviations from the mean of `n` elements, over `n - ddof`: an error unless
    /// `0 <= ddof < n`.
    var(ddof), var_axis, var_axis_into = Function::Var { ddof };
    /// The square root of the sum of squares. It overflows only if the result itself does.
    norm_l2(), norm_l2_axis, norm_l2_axis_into = Function::NormL2;
});

reductions!(Index, Number => u64 {
    /// The row-major position of the first NaN, or else of the first least element: an error if there are none.
    argmin(), argmin_axis, argmin_axis_into = Function::ArgMin;
    /// The row-major position of the first NaN, or else of the first greatest element: an error if there are none.
    argmax(), argmax_axis, argmax_axis_into = Function::ArgMax;
});

impl<F> Reduce<F> {
    /// The axes to reduce, in any order. The default is all of them.
    pub fn axes(self, axes: &[usize]) -> Self {
        Self { axes: Some(axes.into()), ..self }
    }

    /// The reduction, as a new array.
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
        let call = Call { name: self.function.name(), shapes: &[x.shape()] };
        let (shape, _) = self.function.fit(call, x.shape(), self.axes.as_deref())?;
        let mut out = DeviceArray::unwritten_rows(x.device(), call, &shape)?;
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
}

impl Function {
    fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Product => "product",
            Self::Mean => "mean",
            Self::Min => "min",
            Self::Max => "max",
            Self::ArgMin => "argmin",
            Self::ArgMax => "argmax",
            Self::Var { .. } => "var",
            Self::NormL2 => "norm_l2",
        }
    }

    /// The operator that computes this over `count` elements.
    fn operator(self, count: usize) -> (Operation, Finish) {
        let (operation, divisor) = match self {
            Self::Sum => (Operation::Sum, 1.0),
            Self::Mean => (Operation::Sum, count as f64),
            Self::Product => (Operation::Product, 1.0),
            Self::Min | Self::Max => (Operation::Max, 1.0),
            Self::ArgMin | Self::ArgMax => (Operation::ArgMax, 1.0),
            Self::Var { ddof } => (Operation::Variance, count as f64 - ddof),
            Self::NormL2 => (Operation::Norm, 1.0),
        };
        (operation, Finish { divisor, negate: matches!(self, Self::Min | Self::ArgMin) })
    }

    /// The result's shape, and the elements behind each of its own.
    fn fit(self, call: Call<'_>, input: &[usize], axes: Option<&[usize]>) -> Result<(PerAxis<usize>, usize)> {
        let all: PerAxis<usize> = (0..input.len()).collect();
        let (axes, mut shape, mut count) = (axes.unwrap_or(&all), PerAxis::from(input), 1);
        for (i, &axis) in axes.iter().enumerate() {
            if axis >= input.len() || axes[..i].contains(&axis) {
                let fault = if axis >= input.len() { "out of range" } else { "listed twice" };
                return Err(call.invalid(format!("axis {axis} is {fault} in {axes:?}")));
            }
            count *= std::mem::replace(&mut shape[axis], 1);
        }
        match self {
            Self::Sum | Self::Product | Self::NormL2 => Ok((shape, count)),
            _ if count == 0 => {
                Err(call.invalid(format!("axes {axes:?} are empty, so there is no {}", self.name())))
            }
            Self::Var { ddof } if !(0.0..count as f64).contains(&ddof) => Err(call.invalid(format!(
                "ddof is {ddof}, and must be from 0 to below the count of elements, {count}"
            ))),
            _ => Ok((shape, count)),
        }
    }

    /// Reduces one axis, into an output that lacks it.
    fn along(self, x: Operand<'_>, axis: usize, out: Operand<'_>) -> Result<()> {
        let mut needed = x.tensor.clone();
        needed.remove_axis(axis);
        Call { name: self.name(), shapes: &[&x.tensor.shape] }
            .check_output(&out.tensor.shape, &needed.shape)?;
        let mut with_axis = out.tensor.clone();
        with_axis.insert_axis(axis);
        self.reduce(x, Some(&[axis]), Operand { tensor: &with_axis, ..out })
    }

    fn reduce(self, x: Operand<'_>, axes: Option<&[usize]>, out: Operand<'_>) -> Result<()> {
        let call = Call { name: self.name(), shapes: &[&x.tensor.shape] };
        let (shape, count) = self.fit(call, &x.tensor.shape, axes)?;
        call.check_output(&out.tensor.shape, &shape)?;
        let (device, (operation, finish)) = (&out.storage.device, self.operator(count));
        if x.tensor.is_empty() {
            let identity = identity(out.tensor.kind, u8::from(self == Self::Product));
            return device.execute(call, &[x], out, &|plan| plan::fill(plan, out.tensor, &identity));
        }
        if plan::reduce::can_walk(operation, x.tensor, &shape) {
            return device.execute(call, &[x], out, &|plan| {
                plan::reduce::reduce(plan, operation, finish, x.tensor, out.tensor)
            });
        }
        // Over seven scattered axes: a copy in which they lie together has them as one.
        let mut order: PerAxis<usize> = (0..shape.len()).rev().collect();
        order.sort_by_key(|&axis| shape[axis] != 1);
        let bytes = DeviceArray::<u8, IxDyn>::unwritten_rows(device, call, &[x.tensor.bytes()])?;
        let tensor =
            Tensor::dense(bytes.operand().tensor.address, x.tensor.kind, &x.tensor.shape, order.into_iter());
        let gathered = Operand { tensor: &tensor, ..bytes.operand() };
        super::copy::copy(call, x, gathered)?;
        self.reduce(gathered, axes, out)
    }
}

/// The bytes of 0 or 1 as an element of this kind.
fn identity(kind: Kind, value: u8) -> Vec<u8> {
    match kind {
        Kind::F32 => f32::from(value).to_ne_bytes().into(),
        Kind::F64 => f64::from(value).to_ne_bytes().into(),
        Kind::F16 => f16::from(value).to_ne_bytes().into(),
        Kind::Bf16 => bf16::from(value).to_ne_bytes().into(),
        Kind::I32 => i32::from(value).to_ne_bytes().into(),
        Kind::U8 => [value].into(),
        Kind::U64 => u64::from(value).to_ne_bytes().into(),
    }
}
