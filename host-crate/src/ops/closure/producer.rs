//! What a [`Zip`](super::Zip) can be made of, and what each of those gives its closure.

use super::Expr;
use crate::device::Operand;
use crate::expr::{Recording, Value};
use crate::{Data, DataMut, DeviceArrayBase, DeviceView, DeviceViewMut, Element};
use ndarray::{Dimension, Ix0, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};
use std::marker::PhantomData;
use warpfold_kernels::closure::slot::ARRAYS;

/// One part of a [`Zip`](crate::Zip).
///
/// | Part | The closure gets |
/// |---|---|
/// | A reference to an array or a view, or a [`DeviceView`] | `&Expr<T>` |
/// | A mutable reference to one, or a [`DeviceViewMut`] | `&mut Expr<T>` |
pub trait Producer: Sealed {
    /// Its dimension type.
    type Dim: Dimension;
    /// What the closure gets.
    type Item<'e>;

    #[doc(hidden)]
    fn lend(symbols: &mut Self::Symbols) -> Self::Item<'_>;
}

/// Keeps other crates from implementing [`Producer`].
pub trait Sealed {
    /// What stands for its element while the closure runs.
    type Symbols;

    /// `None` for an index.
    fn array(&self) -> Option<Operand<'_>>;
    /// `operand` is its place among the arrays.
    fn symbols(&self, operand: usize) -> Self::Symbols;
    /// Records what the closure has left in a mutable element.
    fn store(_symbols: Self::Symbols, _operand: usize, _recording: &Recording) {}
}

macro_rules! producers {
    ($([$($generics:tt)*] $part:ty => $item:ty $(, $stores:ident)?;)*) => {$(
        impl<$($generics)* T: Element, D: Dimension> Sealed for $part {
            type Symbols = Expr<T>;

            fn array(&self) -> Option<Operand<'_>> {
                Some(self.operand())
            }

            fn symbols(&self, operand: usize) -> Expr<T> {
                Expr::new(Value::operand(operand))
            }

            $(fn $stores(element: Expr<T>, operand: usize, recording: &Recording) {
                recording.store(operand, element.value());
            })?
        }

        impl<$($generics)* T: Element, D: Dimension> Producer for $part {
            type Dim = D;
            type Item<'e> = $item;

            fn lend(element: &mut Expr<T>) -> Self::Item<'_> {
                element
            }
        }
    )*};
}

producers! {
    [S: Data,] &DeviceArrayBase<S, T, D> => &'e Expr<T>;
    [] DeviceView<'_, T, D> => &'e Expr<T>;
    [S: DataMut,] &mut DeviceArrayBase<S, T, D> => &'e mut Expr<T>, store;
    [] DeviceViewMut<'_, T, D> => &'e mut Expr<T>, store;
}

/// A dimension type, and the index that [`Zip::indexed`](crate::Zip::indexed) gives for it.
pub trait IndexDim: Dimension {
    /// As `ndarray`'s, with an `Expr<u64>` for each `usize`: one, or a tuple. For `IxDyn` it is a `Vec`.
    type Positions: Clone;

    #[doc(hidden)]
    fn positions(axes: usize) -> Self::Positions;
}

fn position(axis: usize) -> Expr<u64> {
    Expr::new(Value::operand(ARRAYS + axis))
}

macro_rules! index_dims {
    (@position $axis:literal) => { Expr<u64> };
    ($($dim:ty: $($axis:literal)*;)*) => {$(
        #[allow(unused_parens, clippy::unused_unit, reason = "one axis has no tuple, and none has an empty one")]
        impl IndexDim for $dim {
            type Positions = ($(index_dims!(@position $axis)),*);

            fn positions(_: usize) -> Self::Positions {
                ($(position($axis)),*)
            }
        }
    )*};
}

index_dims! { Ix0: ; Ix1: 0; Ix2: 0 1; Ix3: 0 1 2; Ix4: 0 1 2 3; Ix5: 0 1 2 3 4; Ix6: 0 1 2 3 4 5; }

impl IndexDim for IxDyn {
    type Positions = Vec<Expr<u64>>;

    fn positions(axes: usize) -> Vec<Expr<u64>> {
        (0..axes).map(position).collect()
    }
}

/// The part that gives each element's index.
#[derive(Clone, Copy, Debug)]
pub struct Indices<D> {
    axes: usize,
    dimension: PhantomData<D>,
}

impl<D> Indices<D> {
    pub(super) fn new(axes: usize) -> Self {
        Self { axes, dimension: PhantomData }
    }
}

impl<D: IndexDim> Sealed for Indices<D> {
    type Symbols = D::Positions;

    fn array(&self) -> Option<Operand<'_>> {
        None
    }

    fn symbols(&self, _: usize) -> D::Positions {
        D::positions(self.axes)
    }
}

impl<D: IndexDim> Producer for Indices<D> {
    type Dim = D;
    type Item<'e> = D::Positions;

    fn lend(positions: &mut D::Positions) -> D::Positions {
        positions.clone()
    }
}

/// A part that is only read, and so can be broadcast or reduced.
pub trait ReadOnly: Producer {}

impl<S: Data, T: Element, D: Dimension> ReadOnly for &DeviceArrayBase<S, T, D> {}
impl<T: Element, D: Dimension> ReadOnly for DeviceView<'_, T, D> {}
impl<D: IndexDim> ReadOnly for Indices<D> {}
