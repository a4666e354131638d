//! Closures on several arrays at once, and on one.

use super::Expr;
use super::call::{Application, Term};
use super::producer::{IndexDim, Indices, Producer, ReadOnly};
use crate::device::Operand;
use crate::error::Call;
use crate::expr::Recording;
use crate::layout::PerAxis;
use crate::reduction::Of;
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Element, Reduce, Result};
use ndarray::Dimension;
use smallvec::SmallVec;
use std::marker::PhantomData;
use warpfold_kernels::closure::slot::{ARRAYS, INDEX_AXES};

/// Applies a closure to the elements of up to eight arrays in step, as `ndarray`'s `Zip` does, in one launch. The
/// arrays may have any element types and any strides. The closure works on [`Expr`]s.
///
/// ```
/// # use warpfold::{Device, Zip, ndarray::array};
/// let device = Device::auto()?;
/// let (mut weights, mut velocity) = (device.full(2, 1.0f32)?, device.full(2, 2.0f32)?);
/// let (gradient, rate) = (device.upload(&array![1.0f32, -3.0])?, 0.25);
/// Zip::from(&mut weights).and(&mut velocity).and(&gradient).for_each(|w, v, &g| {
///     *v = 0.5 * *v + g;
///     *w -= rate * *v;
/// })?;
/// assert_eq!(weights.to_host()?, array![0.5, 1.5]);
/// # Ok::<(), warpfold::Error>(())
/// ```
///
/// A GPU compiles a closure the first time that it meets it, and again only for arrays that lie otherwise in memory. A
/// number that the closure captures is a parameter of the kernel, so changing it compiles nothing. A
/// [`Graph`](crate::Graph) keeps the numbers that it was recorded with. To vary one between replays, put it in an
/// array:
///
/// ```
/// # use warpfold::{Device, Zip, ndarray::array};
/// let device = Device::auto()?;
/// let (mut x, mut rate) = (device.full(2, 8.0f32)?, device.full((), 0.5f32)?);
/// let (graph, ()) = device.record(|| Zip::from(&mut x).and_broadcast(&rate).for_each(|x, &rate| *x *= rate))?;
/// graph.replay()?;
/// rate.fill(0.25)?;
/// graph.replay()?;
/// assert_eq!(x.to_host()?, array![1.0, 1.0]);
/// # Ok::<(), warpfold::Error>(())
/// ```
///
/// # Errors
/// A call fails, and changes nothing, if the shapes differ, the arrays are on different devices, or memory runs out.
/// Also if the closure has over 4,096 operations or over 256 numbers, or uses an `Expr` from another closure.
#[derive(Debug)]
#[must_use]
pub struct Zip<Parts, D> {
    parts: Parts,
    /// For each array, whether it may be broadcast.
    broadcasts: SmallVec<[bool; ARRAYS]>,
    is_indexed: bool,
    dimension: PhantomData<D>,
}

impl<P: Producer> Zip<(P,), P::Dim> {
    /// Starts with the array whose shape the others must have.
    pub fn from(array: P) -> Self {
        Self {
            parts: (array,),
            broadcasts: SmallVec::from_slice(&[false]),
            is_indexed: false,
            dimension: PhantomData,
        }
    }
}

impl<P: Producer<Dim = D>, D: IndexDim> Zip<(Indices<D>, P), D> {
    /// As [`from`](Zip::from), and the closure first gets each element's [index](IndexDim). That has up to six axes.
    ///
    /// ```
    /// # use warpfold::{Device, Zip, ndarray::array};
    /// let mut a = Device::auto()?.zeros::<f32, _>((2, 3))?;
    /// Zip::indexed(&mut a).for_each(|(i, j), a| *a = (10 * i + j).cast())?;
    /// assert_eq!(a.to_host()?, array![[0.0, 1.0, 2.0], [10.0, 11.0, 12.0]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn indexed(array: P) -> Self {
        let index = Indices::new(array.array().map_or(0, |array| array.tensor.shape.len()));
        let Zip { parts: (array,), broadcasts, dimension, .. } = Zip::from(array);
        Self { parts: (index, array), broadcasts, is_indexed: true, dimension }
    }
}

impl<Parts, D: Dimension> Zip<Parts, D> {
    /// Checks the arrays of the parts, and has `run` apply a closure to them.
    fn apply<R>(
        broadcasts: &[bool],
        is_indexed: bool,
        name: &'static str,
        arrays: &[Option<Operand<'_>>],
        run: &mut dyn FnMut(Application<'_>) -> Result<R>,
    ) -> Result<R> {
        let arrays: SmallVec<[Operand<'_>; 4]> = arrays.iter().flatten().copied().collect();
        let shapes: PerAxis<&[usize]> = arrays.iter().map(|array| &array.tensor.shape[..]).collect();
        let (call, shape) = (Call { name, shapes: &shapes }, shapes[0]);
        if arrays.len() >= ARRAYS {
            return Err(call.invalid(format!("a closure takes at most {} arrays", ARRAYS - 1)));
        }
        if is_indexed && shape.len() > INDEX_AXES {
            return Err(call.invalid(format!("an index has at most {INDEX_AXES} axes")));
        }
        for (array, &broadcasts) in arrays.iter().zip(broadcasts) {
            if !broadcasts && *array.tensor.shape != *shape {
                return Err(
                    call.invalid("the shapes differ; `and_broadcast` takes an array that is to be repeated")
                );
            }
            call.broadcast("an array", array.tensor, shape)?;
        }
        run(Application { call, arrays: &arrays, shape })
    }
}

/// Has `$run` use an `$application` of a zip's parts, with a `$recording` of the closure and its `$value`.
macro_rules! traced {
    ($zip:ident, $name:literal, $closure:ident, [$($part:ident $index:tt)+],
        |$application:ident, $recording:ident, $value:pat_param| $run:expr) => {{
        let (arrays, mut closure) = ([$($zip.parts.$index.array()),+], Some($closure));
        Self::apply(&$zip.broadcasts, $zip.is_indexed, $name, &arrays, &mut |$application| {
            let $recording = Recording::begin();
            // An index is first, and is no array.
            let operand = |part: usize| part.saturating_sub($zip.is_indexed.into());
            let mut symbols = ($($zip.parts.$index.symbols(operand($index)),)+);
            let $value = closure.take().expect("it is applied once")($($part::lend(&mut symbols.$index)),+);
            $($part::store(symbols.$index, operand($index), &$recording);)+
            $run
        })
    }};
}

/// The methods of a zip that has these parts, each with its place in the tuple.
macro_rules! zips {
    ($([$($part:ident $index:tt)+] $($grows:ident)?;)*) => {$(
        impl<$($part: Producer,)+ D: Dimension> Zip<($($part,)+), D> {
            zips!(@and [$($part $index)+] $($grows)?);

            /// Applies the closure, which assigns to the mutable arrays' elements.
            pub fn for_each(self, closure: impl FnOnce($($part::Item<'_>),+)) -> Result<()> {
                traced!(self, "for_each", closure, [$($part $index)+], |application, recording, ()| {
                    application.run(recording)
                })
            }

            /// The closure's values, as a new array in the first array's memory order.
            pub fn map_collect<U: Element>(
                self,
                closure: impl FnOnce($($part::Item<'_>),+) -> Expr<U>,
            ) -> Result<DeviceArray<U, D>> {
                traced!(self, "map_collect", closure, [$($part $index)+], |application, recording, value| {
                    let out = application.new_output()?;
                    application.run_into(recording, value.value(), out.operand())?;
                    Ok(out)
                })
            }

            /// As [`map_collect`](Self::map_collect), into an array of the same shape.
            pub fn map_assign_into<U: Element>(
                self,
                out: &mut DeviceArrayBase<impl DataMut, U, D>,
                closure: impl FnOnce($($part::Item<'_>),+) -> Expr<U>,
            ) -> Result<()> {
                traced!(self, "map_assign_into", closure, [$($part $index)+], |application, recording, value| {
                    application.run_into(recording, value.value(), out.operand())
                })
            }
        }

        impl<$($part: ReadOnly,)+ D: Dimension> Zip<($($part,)+), D> {
            /// Reduces the closure's values without storing them. As with [`Reduce::run`], the reduced axes remain with
            /// length 1.
            pub fn map_reduce<F: Of<U>, U: Element>(
                self,
                reduce: Reduce<F>,
                closure: impl FnOnce($($part::Item<'_>),+) -> Expr<U>,
            ) -> Result<DeviceArray<F::Output, D>> {
                traced!(self, "map_reduce", closure, [$($part $index)+], |application, recording, value| {
                    let out = reduce.new_output(application.arrays[0], application.call)?;
                    let term = Term::of(value);
                    application.reduce_into(recording, term, reduce.untyped(), out.operand())?;
                    Ok(out)
                })
            }

            /// As [`map_reduce`](Self::map_reduce), into an array of the result's shape.
            pub fn map_reduce_into<F: Of<U>, U: Element>(
                self,
                reduce: Reduce<F>,
                out: &mut DeviceArrayBase<impl DataMut, F::Output, D>,
                closure: impl FnOnce($($part::Item<'_>),+) -> Expr<U>,
            ) -> Result<()> {
                traced!(self, "map_reduce_into", closure, [$($part $index)+], |application, recording, value| {
                    let term = Term::of(value);
                    application.reduce_into(recording, term, reduce.untyped(), out.operand())
                })
            }
        }
    )*};
    (@and [$($part:ident $index:tt)+]) => {};
    (@and [$($part:ident $index:tt)+] grows) => {
        /// Adds an array of the same shape.
        pub fn and<Q: Producer<Dim = D>>(self, array: Q) -> Zip<($($part,)+ Q), D> {
            self.with(array, false)
        }

        /// Adds an array that is repeated to that shape, by NumPy's rule.
        pub fn and_broadcast<Q: ReadOnly>(self, array: Q) -> Zip<($($part,)+ Q), D> {
            self.with(array, true)
        }

        fn with<Q>(self, array: Q, broadcast: bool) -> Zip<($($part,)+ Q), D> {
            let Self { parts, mut broadcasts, is_indexed, dimension } = self;
            broadcasts.push(broadcast);
            Zip { parts: ($(parts.$index,)+ array), broadcasts, is_indexed, dimension }
        }
    };
}

zips! {
    [P0 0] grows;
    [P0 0 P1 1] grows;
    [P0 0 P1 1 P2 2] grows;
    [P0 0 P1 1 P2 2 P3 3] grows;
    [P0 0 P1 1 P2 2 P3 3 P4 4] grows;
    [P0 0 P1 1 P2 2 P3 3 P4 4 P5 5] grows;
    [P0 0 P1 1 P2 2 P3 3 P4 4 P5 5 P6 6] grows;
    [P0 0 P1 1 P2 2 P3 3 P4 4 P5 5 P6 6 P7 7] grows;
    [P0 0 P1 1 P2 2 P3 3 P4 4 P5 5 P6 6 P7 7 P8 8];
}

impl<S: Data, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    /// A function of each element, as a new array in the same memory order. The closure works on an [`Expr`].
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let x = Device::auto()?.upload(&array![0.0f32, 3.0])?;
    /// assert_eq!(x.mapv(|v| (v * v + 16.0).sqrt())?.to_host()?, array![4.0, 5.0]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for a [`Zip`].
    pub fn mapv<U: Element>(&self, closure: impl FnOnce(Expr<T>) -> Expr<U>) -> Result<DeviceArray<U, D>> {
        Zip::from(self).map_collect(|&element| closure(element))
    }

    /// As [`mapv`](Self::mapv), with the element by reference.
    pub fn map<U: Element>(&self, closure: impl FnOnce(&Expr<T>) -> Expr<U>) -> Result<DeviceArray<U, D>> {
        Zip::from(self).map_collect(closure)
    }
}

impl<S: DataMut, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    /// As [`mapv`](Self::mapv), in place.
    pub fn mapv_inplace(&mut self, closure: impl FnOnce(Expr<T>) -> Expr<T>) -> Result<()> {
        self.map_inplace(|element| *element = closure(*element))
    }

    /// As [`mapv_inplace`](Self::mapv_inplace), with a closure that assigns to the element.
    pub fn map_inplace(&mut self, closure: impl FnOnce(&mut Expr<T>)) -> Result<()> {
        Zip::from(self).for_each(closure)
    }

    /// As [`map_inplace`](Self::map_inplace), with the element of another array, which is broadcast.
    pub fn zip_mut_with<U: Element, E: Dimension>(
        &mut self,
        other: &DeviceArrayBase<impl Data, U, E>,
        closure: impl FnOnce(&mut Expr<T>, &Expr<U>),
    ) -> Result<()> {
        Zip::from(self).and_broadcast(other).for_each(closure)
    }
}
