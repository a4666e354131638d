//! The element-wise methods: what an operand may be, and how a call becomes a closure.

mod maths;
mod methods;
mod operators;

use super::closure::Application;
use crate::device::Operand;
use crate::error::Call;
use crate::expr::{Recording, Value};
use crate::layout::PerAxis;
use crate::{Data, DeviceArray, DeviceArrayBase, Element, Expr, Result};
use ndarray::{DimMax, Dimension, Ix0};
use smallvec::SmallVec;

/// The dimension type that two broadcast to.
type Max<D, E> = <D as DimMax<E>>::Output;

/// An operand, without its kind of ownership or its dimension type.
#[derive(Clone, Copy)]
enum Term<'a, T> {
    Array(Operand<'a>),
    Number(T),
}

trait Sealed<T> {
    fn term(&self) -> Term<'_, T>;
}

/// An operand of an element-wise function: a number, or a reference to any array or view.
///
/// Operands broadcast against each other, by NumPy's rule. Half types are computed in `f32` and rounded once. A new
/// result has the memory order of the first array that has its shape, or else is row-major.
///
/// ```
/// # use warpfold::{Device, ndarray::array};
/// let device = Device::auto()?;
/// let mut x = device.upload(&array![[1.0f32, 2.0], [3.0, 4.0]])?;
/// x.scaled_add(10.0, &device.upload(&array![1.0, -1.0])?)?;
/// assert_eq!(x.to_host()?, array![[11.0, -8.0], [13.0, -6.0]]);
/// let leaky = x.greater(0.0)?.select(&x, &x.mul(0.5)?)?;
/// assert_eq!(leaky.to_host()?, array![[11.0, -4.0], [13.0, -3.0]]);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[expect(private_bounds, reason = "sealed")]
pub trait Argument<T>: Sealed<T> {
    /// Its dimension type. A number has no axes.
    type Dim: Dimension;
}

impl<T: Element> Sealed<T> for T {
    fn term(&self) -> Term<'_, T> {
        Term::Number(*self)
    }
}

impl<T: Element> Argument<T> for T {
    type Dim = Ix0;
}

impl<S: Data, T: Element, D: Dimension> Sealed<T> for &DeviceArrayBase<S, T, D> {
    fn term(&self) -> Term<'_, T> {
        self.as_term()
    }
}

impl<S: Data, T: Element, D: Dimension> Argument<T> for &DeviceArrayBase<S, T, D> {
    type Dim = D;
}

impl<S: Data, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    fn as_term(&self) -> Term<'_, T> {
        Term::Array(self.operand())
    }

    fn unary<U: Element>(
        &self,
        name: &'static str,
        function: impl Fn(Expr<T>) -> Expr<U>,
    ) -> Result<DeviceArray<U, D>> {
        Request::new(name, [self.as_term()]).run(|[element]| function(element))
    }

    fn unary_into(
        &self,
        name: &'static str,
        out: Operand<'_>,
        function: impl Fn(Expr<T>) -> Expr<T>,
    ) -> Result<()> {
        Request::new(name, [self.as_term()]).run_into(out, |[element]| function(element))
    }
}

/// One call. Its terms are in the call's order, which errors and the result's layout follow. At least one is an array.
struct Request<'a, T, const N: usize> {
    name: &'static str,
    /// The first operand, if that has another type than the terms.
    mask: Option<Operand<'a>>,
    terms: [Term<'a, T>; N],
}

impl<'a, T: Element, const N: usize> Request<'a, T, N> {
    fn new(name: &'static str, terms: [Term<'a, T>; N]) -> Self {
        Self { name, mask: None, terms }
    }

    /// Begins to record a closure on the terms, which are broadcast together, and has `finish` do the rest.
    fn apply<R>(
        &self,
        finish: impl FnOnce(Application<'_>, Recording, [Expr<T>; N]) -> Result<R>,
    ) -> Result<R> {
        let (recording, mut arrays) = (Recording::begin(), SmallVec::<[_; 3]>::from_iter(self.mask));
        let symbols = self.terms.map(|term| match term {
            Term::Number(number) => Expr::constant(number),
            Term::Array(array) => {
                arrays.push(array);
                Expr::new(Value::operand(arrays.len() - 1))
            }
        });
        let shapes: SmallVec<[&[usize]; 3]> = arrays.iter().map(|array| &array.tensor.shape[..]).collect();
        let call = Call { name: self.name, shapes: &shapes };
        finish(Application { call, arrays: &arrays, shape: &common_shape(call)? }, recording, symbols)
    }

    fn run<U: Element, D: Dimension>(
        &self,
        function: impl FnOnce([Expr<T>; N]) -> Expr<U>,
    ) -> Result<DeviceArray<U, D>> {
        self.apply(|application, recording, symbols| {
            let out = application.new_output()?;
            application.run_into(recording, function(symbols).value(), out.operand())?;
            Ok(out)
        })
    }

    /// The output holds `U`s, and may be one of the terms.
    fn run_into<U: Element>(
        &self,
        out: Operand<'_>,
        function: impl FnOnce([Expr<T>; N]) -> Expr<U>,
    ) -> Result<()> {
        self.apply(|application, recording, symbols| {
            application.run_into(recording, function(symbols).value(), out)
        })
    }
}

impl<'a, T: Element> Request<'a, T, 2> {
    /// For [`Self::choice`].
    fn select(mask: Operand<'a>, terms: [Term<'a, T>; 2]) -> Self {
        Self { name: "select", mask: Some(mask), terms }
    }

    fn choice([yes, no]: [Expr<T>; 2]) -> Expr<T> {
        Expr::<u8>::new(Value::operand(0)).select(yes, no)
    }
}

/// What a call's shapes broadcast to.
fn common_shape(call: Call<'_>) -> Result<PerAxis<usize>> {
    let rank = call.shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
    let mut common = PerAxis::from_elem(1, rank);
    for shape in call.shapes {
        for (all, &len) in common[rank - shape.len()..].iter_mut().zip(*shape) {
            if *all != 1 && len != 1 && len != *all {
                return Err(call.invalid("the shapes cannot be broadcast together"));
            }
            *all = if len == 1 { *all } else { len };
        }
    }
    Ok(common)
}
