//! Operators on references to arrays. Each gives a `Result`, so there is none that assigns.
//!
//! An array by value has none: with the trait in scope, `x.mul(2.0)` would then move `x`.

use super::{Argument, Max, Request};
use crate::{Data, DeviceArray, DeviceArrayBase, Element, Integer, Result};
use half::{bf16, f16};
use ndarray::{DimMax, Dimension};
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Rem, Sub};

macro_rules! operators {
    ($bound:ident, $numbers:tt: $($trait:ident::$method:ident),*) => {$(
        impl<S: Data, T: $bound, D: Dimension + DimMax<R::Dim>, R: Argument<T>> $trait<R> for &DeviceArrayBase<S, T, D> {
            type Output = Result<DeviceArray<T, Max<D, R::Dim>>>;

            fn $method(self, other: R) -> Self::Output {
                Request::new(stringify!($method), [self.as_term(), other.term()]).run(|[a, b]| a.$method(b))
            }
        }

        operators!(@numbers $trait::$method, $numbers);
    )*};
    (@numbers $trait:ident::$method:ident, [$($number:ty),*]) => {$(
        impl<S: Data, D: Dimension> $trait<&DeviceArrayBase<S, $number, D>> for $number {
            type Output = Result<DeviceArray<$number, D>>;

            fn $method(self, array: &DeviceArrayBase<S, $number, D>) -> Self::Output {
                array.unary(stringify!($method), |element| self.$method(element))
            }
        }
    )*};
}

operators!(Element, [f32, f64, f16, bf16, i32, u8, u64]: Add::add, Sub::sub, Mul::mul, Div::div, Rem::rem);
operators!(Integer, [i32, u8, u64]: BitAnd::bitand, BitOr::bitor, BitXor::bitxor);

impl<S: Data, T: Element, D: Dimension> Neg for &DeviceArrayBase<S, T, D> {
    type Output = Result<DeviceArray<T, D>>;

    fn neg(self) -> Self::Output {
        self.unary("neg", Neg::neg)
    }
}
