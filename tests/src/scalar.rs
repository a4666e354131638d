//! The element types, as the tests see them.

use ndarray::ArrayD;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use warpfold::Element;
use warpfold::half::{bf16, f16};

pub trait Scalar: Element {
    /// Surrounds operands, and fills outputs beforehand: NaN, if the type has one.
    const POISON: Self;
    /// The most relative error in rounding to this type, and to the type that it is summed in.
    const ROUNDING: f64;
    const SUM_ROUNDING: f64;
    /// The spacing of the values nearest to 0.
    const TINY: f64;

    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;
}

const fn half_to_the(exponent: u32) -> f64 {
    f64::from_bits((1023 - exponent as u64) << 52)
}

macro_rules! scalars {
    ($($ty:ty: $poison:expr, $rounding:expr, $sum_rounding:expr, $tiny:expr, |$x:ident| $from:expr, $to:expr;)*) => {$(
        impl Scalar for $ty {
            const POISON: Self = $poison;
            const ROUNDING: f64 = $rounding;
            const SUM_ROUNDING: f64 = $sum_rounding;
            const TINY: f64 = $tiny;

            fn from_f64($x: f64) -> Self {
                $from
            }

            fn to_f64(self) -> f64 {
                let $x = self;
                $to
            }
        }
    )*};
}

scalars! {
    f32: f32::NAN, half_to_the(24), half_to_the(24), half_to_the(149), |x| x as f32, x.into();
    f64: f64::NAN, half_to_the(53), half_to_the(53), f64::from_bits(1), |x| x, x;
    f16: f16::NAN, half_to_the(11), half_to_the(24), half_to_the(24), |x| f16::from_f64(x), x.into();
    bf16: bf16::NAN, half_to_the(8), half_to_the(24), half_to_the(133), |x| bf16::from_f64(x), x.into();
    i32: 1_234_567_891, 0.0, 0.0, 0.0, |x| x as i32, x.into();
    u8: 251, 0.0, 0.0, 0.0, |x| x as u8, x.into();
    u64: 1 << 52, 0.0, 0.0, 0.0, |x| x as u64, x as f64;
}

/// A floating-point element type, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatType {
    F32,
    F64,
    F16,
    Bf16,
}

pub const FLOAT_TYPES: [FloatType; 4] = [FloatType::F32, FloatType::F64, FloatType::F16, FloatType::Bf16];

/// Calls a generic function with the type that a [`FloatType`] names.
#[macro_export]
macro_rules! with_float {
    ($ty:expr, $function:ident($($argument:expr),*)) => {
        match $ty {
            $crate::scalar::FloatType::F32 => $function::<f32>($($argument),*),
            $crate::scalar::FloatType::F64 => $function::<f64>($($argument),*),
            $crate::scalar::FloatType::F16 => $function::<warpfold::half::f16>($($argument),*),
            $crate::scalar::FloatType::Bf16 => $function::<warpfold::half::bf16>($($argument),*),
        }
    };
}

/// Standard normal values.
pub fn normal(shape: &[usize], seed: u64) -> ArrayD<f64> {
    let mut random = SmallRng::seed_from_u64(seed);
    ArrayD::from_shape_simple_fn(shape, || random.sample(StandardNormal))
}

/// Calls a generic method with a [`FloatType`] and its output's type, which is `f32` for the halves if `wide`.
#[macro_export]
macro_rules! with_output {
    ($ty:expr, $wide:expr, $this:ident.$method:ident()) => {{
        use warpfold::half::{bf16, f16};
        use $crate::scalar::FloatType;
        match ($ty, $wide) {
            (FloatType::F32, _) => $this.$method::<f32, f32>(),
            (FloatType::F64, _) => $this.$method::<f64, f64>(),
            (FloatType::F16, false) => $this.$method::<f16, f16>(),
            (FloatType::F16, true) => $this.$method::<f16, f32>(),
            (FloatType::Bf16, false) => $this.$method::<bf16, bf16>(),
            (FloatType::Bf16, true) => $this.$method::<bf16, f32>(),
        }
    }};
}
