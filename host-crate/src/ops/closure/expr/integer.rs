//! The methods of Rust's integers.

use super::{Expr, IntoExpr, primitives};
use crate::Integer;
use warpfold_kernels::closure::primitives::Function;

/// A count of bits, or an integer's exponent: a number or an [`Expr`] of any integer type. Only its low 32 bits count.
#[expect(private_bounds, reason = "sealed")]
pub trait Count: Sealed {}

pub(super) trait Sealed {
    fn count(self) -> Expr<i32>;
}

macro_rules! counts {
    ($([$($generics:tt)*] $($ty:ty),+: $count:tt;)*) => {$(counts!(@each [$($generics)*] $count $($ty),+);)*};
    (@each $generics:tt $count:tt $($ty:ty),+) => {$(counts!(@one $generics $count $ty);)+};
    (@one [$($generics:tt)*] (|$x:ident| $count:expr) $ty:ty) => {
        impl<$($generics)*> Sealed for $ty {
            fn count(self) -> Expr<i32> {
                let $x = self;
                $count
            }
        }

        impl<$($generics)*> Count for $ty {}
    };
}

counts! {
    [] i32: (|x| Expr::constant(x));
    [] u8, u32, u64, usize: (|x| Expr::constant(x as i32));
    [T: Integer] Expr<T>, &Expr<T>: (|x| x.cast());
}

impl<T: Integer> Expr<T> {
    primitives! {
        /// `self + other`, which wraps too.
        wrapping_add(other) = Add;
        /// `self - other`, which wraps too.
        wrapping_sub(other) = Sub;
        /// `self * other`, which wraps too.
        wrapping_mul(other) = Mul;
        /// `-self`, which wraps too.
        wrapping_neg() = Neg;
        /// The sum, or the nearest value of the type.
        saturating_add(other) = SaturatingAdd;
        /// The difference, or the nearest value of the type.
        saturating_sub(other) = SaturatingSub;
    }

    /// To a power. It wraps.
    pub fn pow(self, exponent: impl Count) -> Self {
        self.apply(Function::Powi, &[exponent.count().value])
    }

    /// Shifts left, and brings the bits that fall out back in on the right.
    pub fn rotate_left(self, bits: impl Count) -> Self {
        self.apply(Function::RotateLeft, &[bits.count().value])
    }

    /// The reverse of [`rotate_left`](Self::rotate_left).
    pub fn rotate_right(self, bits: impl Count) -> Self {
        self.rotate_left(-bits.count())
    }

    /// How many bits are set.
    pub fn count_ones(self) -> Expr<i32> {
        self.apply(Function::CountOnes, &[])
    }

    /// How many bits are clear above the highest that is set.
    pub fn leading_zeros(self) -> Expr<i32> {
        self.apply(Function::LeadingZeros, &[])
    }

    /// How many bits are clear below the lowest that is set.
    pub fn trailing_zeros(self) -> Expr<i32> {
        self.apply(Function::TrailingZeros, &[])
    }

    /// And, or and exclusive or keep a condition one.
    pub(super) fn bitwise(self, function: Function, other: impl IntoExpr<T>) -> Self {
        let other = Self::constant(other);
        Self { is_condition: self.is_condition && other.is_condition, ..self.apply(function, &[other.value]) }
    }

    pub(super) fn shifted(self, function: Function, bits: impl Count) -> Self {
        self.apply(function, &[bits.count().value])
    }
}
