//! The types that arrays hold, and the types that their arithmetic is done in.

use crate::hw::{math, Words};
use core::mem::size_of;
use core::ops::{Add, Div, Mul, Neg, Sub};

/// An element type, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum DType {
    F32,
    F64,
    F16,
    Bf16,
    I32,
    U8,
    U64,
}

impl DType {
    pub const fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::U64 => 8,
        }
    }

    /// The type that a floating-point type is accumulated in.
    pub const fn accumulator(self) -> Self {
        match self {
            Self::F16 | Self::Bf16 => Self::F32,
            other => other,
        }
    }

    /// A type that holds the bits of any type's running total. Integers are summed in 64 bits.
    pub const fn total(self) -> Self {
        match self {
            Self::I32 | Self::U8 => Self::U64,
            other => other.accumulator(),
        }
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct F16(pub u16);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Bf16(pub u16);

/// Sixteen bytes that are only moved.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Wide(pub Words);

/// A value that can be packed into the registers of a load or store.
pub trait Bits: Copy {
    const BYTES: usize = size_of::<Self>();
    /// How many fit in the widest access.
    const PER_VECTOR: usize = 16 / size_of::<Self>();

    /// The `i`th value in `words`.
    fn unpack(words: &Words, i: usize) -> Self;
    /// Makes this the `i`th value in `words`, whose bits there are zero.
    fn pack(self, words: &mut Words, i: usize);

    /// The words that begin with `values`, and are zero after them.
    #[inline(always)]
    fn packed(values: &[Self]) -> Words {
        let mut words = [0; 4];
        for i in 0..values.len() {
            values[i].pack(&mut words, i);
        }
        words
    }

    #[inline(always)]
    fn zeroed() -> Self {
        Self::unpack(&[0; 4], 0)
    }
}

macro_rules! bits {
    ($($ty:ty: |$word:ident| $from:expr, |$value:ident| $to:expr;)*) => {$(
        impl Bits for $ty {
            #[inline(always)]
            fn unpack(words: &Words, i: usize) -> Self {
                let (first, shift) = (i * Self::BYTES / 4, i * Self::BYTES % 4 * 8);
                let high = if Self::BYTES == 8 { (words[first + 1] as u64) << 32 } else { 0 };
                let $word = (words[first] >> shift) as u64 | high;
                $from
            }

            #[inline(always)]
            fn pack(self, words: &mut Words, i: usize) {
                let (first, shift) = (i * Self::BYTES / 4, i * Self::BYTES % 4 * 8);
                let $value = self;
                let word: u64 = $to;
                words[first] |= (word as u32) << shift;
                if Self::BYTES == 8 {
                    words[first + 1] = (word >> 32) as u32;
                }
            }
        }
    )*};
}

bits! {
    u8: |word| word as u8, |x| x.into();
    u16: |word| word as u16, |x| x.into();
    u32: |word| word as u32, |x| x.into();
    u64: |word| word, |x| x;
    i32: |word| word as i32, |x| (x as u32).into();
    i64: |word| word as i64, |x| x as u64;
    f32: |word| f32::from_bits(word as u32), |x| x.to_bits().into();
    f64: |word| f64::from_bits(word), |x| x.to_bits();
    F16: |word| F16(word as u16), |x| x.0.into();
    Bf16: |word| Bf16(word as u16), |x| x.0.into();
}

impl Bits for Wide {
    #[inline(always)]
    fn unpack(words: &Words, _: usize) -> Self {
        Self(*words)
    }

    #[inline(always)]
    fn pack(self, words: &mut Words, _: usize) {
        *words = self.0;
    }
}

/// A type that arithmetic is done in. Integer arithmetic wraps.
pub trait Arithmetic: Bits + PartialOrd + Neg<Output = Self> + Div<Output = Self> {
    const ZERO: Self;
    const ONE: Self;
    /// Nothing is less.
    const LOWEST: Self;

    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn from_f64(value: f64) -> Self;
    fn is_nan(self) -> bool;
    /// One step of Kahan's summation. `lost` holds what earlier steps rounded away, and goes back in with `term`. So
    /// the error of a serial sum does not grow with its length.
    fn plus_compensated(self, term: Self, lost: &mut Self) -> Self;
}

/// `f32` or `f64`.
pub trait Real: Arithmetic + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    /// A power of two that brings the squares of the largest and smallest values back into range.
    const RESCALE: Self;
    /// The greatest finite value.
    const LARGEST: Self;

    fn from_count(count: impl Into<u64>) -> Self;
    /// `self * b + c`, rounded once.
    fn fma(self, b: Self, c: Self) -> Self;
    fn sqrt(self) -> Self;
    /// `1 / sqrt(self)`, to two units in the last place.
    fn rsqrt(self) -> Self;
    /// If one is NaN, the other.
    fn greater_of(self, other: Self) -> Self;
    fn exp(self) -> Self;
    fn ln(self) -> Self;
    fn abs(self) -> Self;
    fn tanh(self) -> Self;
    /// `2^exponent`, or 0 if that is below the normal numbers. It must not be above them.
    fn power_of_two(exponent: i32) -> Self;

    /// `self * other`, rounded. The compiler may fuse a plain product into the addition that uses it, which would
    /// spoil a formula that recovers the product's rounding error.
    #[inline(always)]
    fn rounded_product(self, other: Self) -> Self {
        self.fma(other, Self::ZERO)
    }
}

macro_rules! forward {
    ($($name:ident($($argument:ident),*) = $function:path;)*) => {$(
        #[inline(always)]
        fn $name(self $(, $argument: Self)*) -> Self {
            $function(self $(, $argument)*)
        }
    )*};
}

macro_rules! real {
    ($ty:ident, $bits:ty, $safe:expr, $($functions:tt)*) => {
        impl Arithmetic for $ty {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const LOWEST: Self = $ty::NEG_INFINITY;

            forward! { plus(other) = Add::add; times(other) = Mul::mul; }

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as $ty
            }

            #[inline(always)]
            fn is_nan(self) -> bool {
                $ty::is_nan(self)
            }

            #[inline(always)]
            fn plus_compensated(self, term: Self, lost: &mut Self) -> Self {
                let term = term + *lost;
                let sum = self + term;
                let error = term - (sum - self);
                // An infinite sum has no error to make up, and must not turn into NaN.
                *lost = if Real::abs(error) < $ty::INFINITY { error } else { 0.0 };
                sum
            }
        }

        impl Real for $ty {
            const RESCALE: Self = $safe;
            const LARGEST: Self = $ty::MAX;

            forward! { $($functions)* }

            #[inline(always)]
            fn from_count(count: impl Into<u64>) -> Self {
                count.into() as $ty
            }

            #[inline(always)]
            fn power_of_two(exponent: i32) -> Self {
                let biased = exponent.wrapping_add($ty::MAX_EXP - 1).max(0);
                $ty::from_bits((biased as $bits) << ($ty::MANTISSA_DIGITS - 1))
            }
        }
    };
}

const TWO_TO_THE_100: f64 = (1u128 << 100) as f64;

real!(f32, u32, (1u128 << 88) as f32,
    fma(b, c) = math::fmaf; sqrt() = math::sqrtf; exp() = math::expf; ln() = math::logf; abs() = math::fabsf;
    tanh() = math::tanhf; rsqrt() = math::rsqrtf; greater_of(other) = math::fmaxf;);
real!(f64, u64, TWO_TO_THE_100 * TWO_TO_THE_100 * TWO_TO_THE_100 * TWO_TO_THE_100 * TWO_TO_THE_100 * TWO_TO_THE_100,
    fma(b, c) = math::fma; sqrt() = math::sqrt; exp() = math::exp; ln() = math::log; abs() = math::fabs;
    tanh() = math::tanh; rsqrt() = math::rsqrt; greater_of(other) = math::fmax;);

impl Arithmetic for i64 {
    const ZERO: Self = 0;
    const ONE: Self = 1;
    const LOWEST: Self = i64::MIN;

    forward! { plus(other) = i64::wrapping_add; times(other) = i64::wrapping_mul; }

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as i64
    }

    #[inline(always)]
    fn is_nan(self) -> bool {
        false
    }

    #[inline(always)]
    fn plus_compensated(self, term: Self, _: &mut Self) -> Self {
        self.plus(term)
    }
}

/// A type that arrays do arithmetic on, by way of a type `Acc` that holds it exactly.
pub trait Element: Bits {
    const DTYPE: DType;
    type Acc: Arithmetic;

    fn widen(self) -> Self::Acc;
    /// Rounds to nearest even, or wraps.
    fn narrow(value: Self::Acc) -> Self;

    /// The half types round two values in one instruction.
    #[inline(always)]
    fn narrow_pair(first: Self::Acc, second: Self::Acc) -> [Self; 2] {
        [Self::narrow(first), Self::narrow(second)]
    }
}

/// An [`Element`] whose `Acc` is [`Real`], under the name `Accumulator`.
pub trait Float: Element<Acc = <Self as Float>::Accumulator> {
    type Accumulator: Real;

    /// `e^x` for `x <= 0`, as precisely as a result in this type needs.
    #[inline(always)]
    fn exp(x: Self::Accumulator) -> Self::Accumulator {
        x.exp()
    }
}

macro_rules! elements {
    ($($ty:ty, $dtype:ident, $acc:ty: |$x:ident| $widen:expr, $narrow:expr $(, $pack:path)?;)*) => {$(
        impl Element for $ty {
            const DTYPE: DType = DType::$dtype;
            type Acc = $acc;

            #[inline(always)]
            fn widen(self) -> $acc {
                let $x = self;
                $widen
            }

            #[inline(always)]
            fn narrow($x: $acc) -> Self {
                $narrow
            }

            $(#[inline(always)]
            fn narrow_pair(first: f32, second: f32) -> [Self; 2] {
                let word = $pack(first, second);
                [Self(word as u16), Self((word >> 16) as u16)]
            })?
        }
    )*};
}

elements! {
    f32, F32, f32: |x| x, x;
    f64, F64, f64: |x| x, x;
    F16, F16, f32: |x| math::f16_to_f32(x.0), Self::narrow_pair(x, 0.0)[0], math::pack_f16;
    Bf16, Bf16, f32: |x| f32::from_bits(u32::from(x.0) << 16), Self::narrow_pair(x, 0.0)[0], math::pack_bf16;
    i32, I32, i64: |x| x.into(), x as i32;
    u64, U64, i64: |x| x as i64, x as u64;
}

impl Float for f32 {
    type Accumulator = f32;
}
impl Float for f64 {
    type Accumulator = f64;
}

macro_rules! half {
    ($($ty:ident)*) => {$(
        impl Float for $ty {
            type Accumulator = f32;

            #[inline(always)]
            fn exp(x: f32) -> f32 {
                math::rough_exp2(x * core::f32::consts::LOG2_E)
            }
        }
    )*};
}

half!(F16 Bf16);
