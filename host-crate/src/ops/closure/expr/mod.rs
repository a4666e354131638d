//! The symbolic value that a closure computes with, and what every element type can do with one.

mod float;
mod integer;
mod operators;

use crate::Element;
use crate::element::as_bytes;
use crate::expr::{Value, conversion};
use half::{bf16, f16};
use std::fmt;
use std::marker::PhantomData;
use warpfold_kernels::closure::primitives::Function;
use warpfold_kernels::element::DType;

pub use integer::Count;

/// An element of type `T` inside a closure of [`mapv`](crate::DeviceArrayBase::mapv) or [`Zip`](crate::Zip).
///
/// The closure runs once, on the host. An `Expr` has no value there: it notes what is done to it, and that becomes one
/// kernel. It has the operators and the methods of Rust's numbers, so most closures for `ndarray` compile unchanged.
///
/// ```
/// # use warpfold::{Device, ndarray::array};
/// let x = Device::auto()?.upload(&array![-4.0f32, 3.0])?;
/// let y = x.mapv(|v| v.greater(0.0).select((v * v + 16.0).sqrt(), 0.5 * v))?;
/// assert_eq!(y.to_host()?, array![-2.0, 5.0]);
/// # Ok::<(), warpfold::Error>(())
/// ```
///
/// | These do not compile | Write |
/// |---|---|
/// | `if v > 0.0 { a } else { b }` | `v.greater(0.0).select(a, b)` |
/// | `p && q`, `p \|\| q` | `p & q`, `p \| q` |
/// | `v as f64` | `v.cast::<f64>()` |
/// | `mapv(f32::sqrt)` | `mapv(Expr::sqrt)` |
/// | `*a = 0.0` | `*a = Expr::constant(0.0)` |
/// | `2.0f32.powf(v)` | `Expr::constant(2.0).powf(v)` |
///
/// ```compile_fail,E0369
/// let x = warpfold::Device::cpu().zeros::<f32, _>(2).unwrap();
/// x.mapv(|v| if v > 0.0 { v } else { -v });
/// ```
///
/// - Arithmetic is neither fused nor reordered, so `+ - * /`, `sqrt` and `mul_add` give `ndarray`'s bits.
/// - An `Expr<f16>` or `Expr<bf16>` is held in `f32`, takes `f32` numbers, and is rounded only when it is stored.
/// - Integers wrap, and give 0 when they are divided by 0.
/// - A comparison gives a *mask*: an `Expr<u8>` that is 1 or 0.
#[derive(Clone, Copy)]
#[must_use]
pub struct Expr<T> {
    value: Value,
    /// Whether it stands for a `bool`, which `!` treats otherwise than a `u8`.
    is_condition: bool,
    element: PhantomData<T>,
}

/// What can stand for an [`Expr<T>`]: one of those, a number, or a reference to either.
#[expect(private_bounds, reason = "sealed")]
pub trait IntoExpr<T>: Sealed<T> {}

pub(super) trait Sealed<T> {
    fn expr(self) -> Expr<T>;
}

impl<T: Element> Sealed<T> for T {
    fn expr(self) -> Expr<T> {
        let bytes = as_bytes(std::slice::from_ref(&self));
        let bits = u64::from_le_bytes(std::array::from_fn(|i| bytes.get(i).copied().unwrap_or(0)));
        Expr::new(Value::number(match T::DTYPE {
            DType::F16 => f16::from_bits(bits as u16).to_f32().to_bits().into(),
            DType::Bf16 => bf16::from_bits(bits as u16).to_f32().to_bits().into(),
            DType::F32 | DType::F64 | DType::I32 | DType::U8 | DType::U64 => bits,
        }))
    }
}

impl<T: Element> IntoExpr<T> for T {}

macro_rules! into_expr {
    ($([$($generics:tt)*] $from:ty => $to:ty: |$x:ident| $expr:expr;)*) => {$(
        impl<$($generics)*> Sealed<$to> for $from {
            fn expr(self) -> Expr<$to> {
                let $x = self;
                $expr
            }
        }

        impl<$($generics)*> IntoExpr<$to> for $from {}
    )*};
}

into_expr! {
    [T: Element] &T => T: |x| Expr::constant(*x);
    [T: Element] Expr<T> => T: |x| x;
    [T: Element] &Expr<T> => T: |x| *x;
    [] f32 => f16: |x| Expr::<f32>::constant(x).cast();
    [] f32 => bf16: |x| Expr::<f32>::constant(x).cast();
    [] &f32 => f16: |x| Expr::constant(*x);
    [] &f32 => bf16: |x| Expr::constant(*x);
}

/// Defines methods that are one primitive each.
macro_rules! primitives {
    ($($(#[$doc:meta])* $name:ident($($argument:ident),*) = $function:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(self $(, $argument: impl $crate::IntoExpr<T>)*) -> Self {
            self.apply(Function::$function, &[$(Self::constant($argument).value),*])
        }
    )*};
}
use primitives;

macro_rules! comparisons {
    ($($(#[$doc:meta])* $name:ident = $function:ident($left:literal, $right:literal);)*) => {$(
        $(#[$doc])*
        pub fn $name(self, other: impl IntoExpr<T>) -> Expr<u8> {
            let sides = [self.value, other.expr().value];
            Expr::condition(Value::apply(Function::$function, T::DTYPE, &[sides[$left], sides[$right]]))
        }
    )*};
}

impl<T: Element> Expr<T> {
    pub(in crate::ops) fn new(value: Value) -> Self {
        Self { value, is_condition: false, element: PhantomData }
    }

    pub(in crate::ops) fn value(self) -> Value {
        self.value
    }

    /// A number that is part of a function's definition, and so not one of the closure's.
    fn literal(number: f64) -> Self {
        Self::new(Value::literal(match T::DTYPE {
            DType::F32 | DType::F16 | DType::Bf16 => (number as f32).to_bits().into(),
            DType::F64 => number.to_bits(),
            DType::I32 | DType::U8 | DType::U64 => number as u64,
        }))
    }

    fn zero() -> Self {
        Self::literal(0.0)
    }

    /// A primitive of this type, on this value and then some `others`.
    fn apply<U: Element>(self, function: Function, others: &[Value]) -> Expr<U> {
        let mut inputs = [self.value; 3];
        inputs[1..=others.len()].copy_from_slice(others);
        Expr::new(Value::apply(function, T::DTYPE, &inputs[..=others.len()]))
    }

    /// A number, where an `Expr` is needed. It counts as one of the closure's numbers however often it is used.
    pub fn constant(number: impl IntoExpr<T>) -> Self {
        number.expr()
    }

    /// Converts as Rust's `as` does.
    pub fn cast<U: Element>(self) -> Expr<U> {
        conversion(T::DTYPE, U::DTYPE).map_or(Expr::new(self.value), |function| self.apply(function, &[]))
    }

    comparisons! {
        /// The mask of `self < other`.
        less = Less(0, 1);
        /// The mask of `self <= other`.
        less_equal = LessEqual(0, 1);
        /// The mask of `self > other`.
        greater = Less(1, 0);
        /// The mask of `self >= other`.
        greater_equal = LessEqual(1, 0);
        /// The mask of `self == other`. NaN equals nothing.
        equal = Equal(0, 1);
        /// The mask of `self != other`.
        not_equal = NotEqual(0, 1);
    }

    primitives! {
        /// The magnitude.
        abs() = Abs;
        /// -1 or 1, as the sign is. An integer 0 gives 0, and NaN gives NaN.
        signum() = Signum;
        /// The lesser. If one is NaN, the other.
        min(other) = Min;
        /// The greater. If one is NaN, the other.
        max(other) = Max;
        /// `self * factor + addend`, rounded once.
        mul_add(factor, addend) = MulAdd;
    }

    /// The lesser, or NaN if either is.
    pub fn minimum(self, other: impl IntoExpr<T>) -> Self {
        let other = other.expr();
        (self.not_equal(self) | self.less_equal(other)).select(self, other)
    }

    /// The greater, or NaN if either is.
    pub fn maximum(self, other: impl IntoExpr<T>) -> Self {
        let other = other.expr();
        (self.not_equal(self) | self.greater_equal(other)).select(self, other)
    }

    /// The nearest value from `min` to `max`. NaN stays NaN. Where `min > max` Rust panics, and this gives `max`.
    pub fn clamp(self, min: impl IntoExpr<T>, max: impl IntoExpr<T>) -> Self {
        let (min, max) = (min.expr(), max.expr());
        let raised: Self = self.less(min).select(min, self);
        raised.greater(max).select(max, raised)
    }

    /// The remainder that is not negative.
    pub fn rem_euclid(self, divisor: impl IntoExpr<T>) -> Self {
        let divisor = divisor.expr();
        let remainder = self % divisor;
        remainder.less(Self::zero()).select(remainder + divisor.abs(), remainder)
    }

    /// The whole quotient that leaves [that remainder](Self::rem_euclid).
    pub fn div_euclid(self, divisor: impl IntoExpr<T>) -> Self {
        let divisor = divisor.expr();
        let is_float = matches!(T::DTYPE.accumulator(), DType::F32 | DType::F64);
        let quotient = if is_float { (self / divisor).apply(Function::Trunc, &[]) } else { self / divisor };
        (self % divisor).less(Self::zero()).select(quotient - divisor.signum(), quotient)
    }
}

impl Expr<u8> {
    fn condition(value: Value) -> Self {
        Self { is_condition: true, ..Self::new(value) }
    }

    /// `yes` where this mask is not 0, and `no` elsewhere. Both are computed, and a NaN in the other does no harm.
    pub fn select<T: Element>(self, yes: impl IntoExpr<T>, no: impl IntoExpr<T>) -> Expr<T> {
        let (yes, no) = (yes.expr(), no.expr());
        let chosen = Expr::new(Value::apply(Function::Select, T::DTYPE, &[self.value, yes.value, no.value]));
        Expr { is_condition: yes.is_condition && no.is_condition, ..chosen }
    }
}

/// Shows only the type, since the value is not known on the host.
impl<T: Element> fmt::Debug for Expr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Expr<{:?}>", T::DTYPE)
    }
}
