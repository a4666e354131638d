//! The operators of an [`Expr`], with a number or a reference on either side, as Rust's numbers have them.

use super::{Count, Expr, IntoExpr};
use crate::{Element, Integer};
use half::{bf16, f16};
use std::iter::{Product, Sum};
use std::ops::*;
use warpfold_kernels::closure::primitives::Function;

impl<T: Element> Expr<T> {
    fn arithmetic(self, function: Function, other: impl IntoExpr<T>) -> Self {
        self.apply(function, &[Self::constant(other).value])
    }
}

/// For each operator: its trait, which is also its primitive's name, and its assigning form.
macro_rules! operators {
    ($bound:ident, $right:path, $by:ident, $numbers:tt: $($trait:ident::$method:ident, $assign:ident::$assign_method:ident;)*) => {$(
        impl<T: $bound, R: $right> $trait<R> for Expr<T> {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                self.$by(Function::$trait, other)
            }
        }

        impl<T: $bound, R: $right> $trait<R> for &Expr<T> {
            type Output = Expr<T>;

            fn $method(self, other: R) -> Expr<T> {
                self.$by(Function::$trait, other)
            }
        }

        impl<T: $bound, R: $right> $assign<R> for Expr<T> {
            fn $assign_method(&mut self, other: R) {
                *self = self.$by(Function::$trait, other);
            }
        }

        operators!(@numbers $trait::$method, $numbers);
    )*};
    (@numbers $trait:ident::$method:ident, [$($number:ty => $element:ty),*]) => {$(
        operators!(@left $trait::$method, $element:
            $number, Expr<$element>; $number, &Expr<$element>; &$number, Expr<$element>; &$number, &Expr<$element>);
    )*};
    (@left $trait:ident::$method:ident, $element:ty: $($left:ty, $right:ty);*) => {$(
        impl $trait<$right> for $left {
            type Output = Expr<$element>;

            fn $method(self, other: $right) -> Expr<$element> {
                Expr::<$element>::constant(self).$method(other)
            }
        }
    )*};
}

operators! {
    Element, IntoExpr<T>, arithmetic,
    [f32 => f32, f64 => f64, f32 => f16, f32 => bf16, f16 => f16, bf16 => bf16, i32 => i32, u8 => u8, u64 => u64]:
    Add::add, AddAssign::add_assign;
    Sub::sub, SubAssign::sub_assign;
    Mul::mul, MulAssign::mul_assign;
    Div::div, DivAssign::div_assign;
    Rem::rem, RemAssign::rem_assign;
}

operators! {
    Integer, IntoExpr<T>, bitwise, [i32 => i32, u8 => u8, u64 => u64]:
    BitAnd::bitand, BitAndAssign::bitand_assign;
    BitOr::bitor, BitOrAssign::bitor_assign;
    BitXor::bitxor, BitXorAssign::bitxor_assign;
}

operators! {
    Integer, Count, shifted, [i32 => i32, u8 => u8, u64 => u64]:
    Shl::shl, ShlAssign::shl_assign;
    Shr::shr, ShrAssign::shr_assign;
}

impl<T: Element> Neg for Expr<T> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(Function::Neg, &[])
    }
}

/// The opposite of a condition, such as a comparison's mask. Any other integer has each bit flipped, as in Rust. So the
/// opposite of an element of an array of masks is `m.equal(0)`.
impl<T: Integer> Not for Expr<T> {
    type Output = Self;

    fn not(self) -> Self {
        if !self.is_condition {
            return self.apply(Function::Not, &[]);
        }
        Self { is_condition: true, ..self ^ Self::literal(1.0) }
    }
}

impl<T: Element> Neg for &Expr<T> {
    type Output = Expr<T>;

    fn neg(self) -> Expr<T> {
        -*self
    }
}

impl<T: Integer> Not for &Expr<T> {
    type Output = Expr<T>;

    fn not(self) -> Expr<T> {
        !*self
    }
}

impl<T: Element> Sum for Expr<T> {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.reduce(Add::add).unwrap_or_else(Self::zero)
    }
}

impl<T: Element> Product for Expr<T> {
    fn product<I: Iterator<Item = Self>>(factors: I) -> Self {
        factors.reduce(Mul::mul).unwrap_or_else(|| Self::literal(1.0))
    }
}
