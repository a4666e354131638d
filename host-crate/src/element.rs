//! The types that arrays hold.

use half::{bf16, f16};
use std::fmt::Debug;
use warpfold_kernels::element::DType;

/// Implemented only for plain numbers: they have no padding, and every bit pattern is a value.
///
/// The items of a `pub` supertrait could be named through a bound, even with its module private.
pub(crate) trait Sealed {
    const DTYPE: DType;
}

/// A type that arrays can hold, move and cast: `f32`, `f64`, [`struct@f16`], [`bf16`], `i32`, `u8` or `u64`.
#[expect(private_bounds, reason = "sealed")]
pub trait Element: Sealed + Copy + Default + Debug + PartialEq + Send + Sync + 'static {}

/// An element that can be reduced: any [`Float`], or `i32`, whose sums and products wrap.
pub trait Number: Element {}

/// An element of products and convolutions. The half types accumulate in `f32` and round once.
pub trait Float: Number {}

/// An element that a [`Solver`](crate::Solver) takes: `f32` or `f64`.
#[expect(private_bounds, reason = "sealed")]
pub trait Real: Float + Into<f64> + Convert {}

pub(crate) trait Convert {
    const EPSILON: f64;
    const MAX_EXP: i32;
    fn from_f64(value: f64) -> Self;
}

macro_rules! reals {
    ($($ty:ident)*) => {$(
        impl Real for $ty {}
        impl Convert for $ty {
            const EPSILON: f64 = $ty::EPSILON as f64;
            const MAX_EXP: i32 = $ty::MAX_EXP;

            fn from_f64(value: f64) -> Self {
                value as $ty
            }
        }
    )*};
}

reals!(f32 f64);

/// The output types that a product of `T`s can have: `T` itself, or `f32` for the half types.
pub trait OutputOf<T: Float>: Float {}

macro_rules! elements {
    ($($ty:ty: $dtype:ident $(, $more:ident)*;)*) => {$(
        impl Sealed for $ty {
            const DTYPE: DType = DType::$dtype;
        }
        impl Element for $ty {}
        $(impl $more for $ty {})*
    )*};
}

elements! {
    f32: F32, Number, Float;
    f64: F64, Number, Float;
    f16: F16, Number, Float;
    bf16: Bf16, Number, Float;
    i32: I32, Number;
    u8: U8;
    u64: U64;
}

impl<T: Float> OutputOf<T> for T {}
impl OutputOf<f16> for f32 {}
impl OutputOf<bf16> for f32 {}

pub(crate) fn as_bytes<T: Element>(values: &[T]) -> &[u8] {
    // SAFETY: these are the bytes of `values`, borrowed as long. `Sealed` types have no padding, so all are
    // initialised.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

pub(crate) fn as_bytes_mut<T: Element>(values: &mut [T]) -> &mut [u8] {
    // SAFETY: as in `as_bytes`, and whatever bytes are written make a value of a `Sealed` type.
    unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) }
}
