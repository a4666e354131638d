//! Every primitive. Integers wrap, and give 0 when they are divided by 0.

// A row serves several types, and for some of them a cast or a comparison is trivial.
#![allow(clippy::unnecessary_cast, clippy::useless_conversion)]

use super::cast::Castable;
use super::float::{self, Unfused};
use super::memory::{self, Stored};
use super::{dtype, integer, primitives};
use crate::activation::{self, Activation};
use crate::closure::register::{Ports, Registers};
use crate::element::{Bf16, DType, Real, F16};
use crate::hw::{self, math, Words};

primitives! {
    // Moving elements. The type of a load or a store is always `u64`, which is that of its address.

    /// The address so many strides on.
    Advance costs 2, for [u64] (address: T, stride: T, steps: u32 => T = memory::advance(address, stride, steps));
    Load1 costs 1, for [u64] (address: T => Words = hw::load_global_mutable(address, 1));
    Load2 costs 1, for [u64] (address: T => Words = hw::load_global_mutable(address, 2));
    Load4 costs 1, for [u64] (address: T => Words = hw::load_global_mutable(address, 4));
    Load8 costs 1, for [u64] (address: T => Words = hw::load_global_mutable(address, 8));
    Load16 costs 1, for [u64] (address: T => Words = hw::load_global_mutable(address, 16));
    Store1 costs 1, for [u64] (address: T, words: Words => [u32; 0] = memory::store(address, 1, words));
    Store2 costs 1, for [u64] (address: T, words: Words => [u32; 0] = memory::store(address, 2, words));
    Store4 costs 1, for [u64] (address: T, words: Words => [u32; 0] = memory::store(address, 4, words));
    Store8 costs 1, for [u64] (address: T, words: Words => [u32; 0] = memory::store(address, 8, words));
    Store16 costs 1, for [u64] (address: T, words: Words => [u32; 0] = memory::store(address, 16, words));
    /// The element that starts `shift` bits into two words of a load.
    Unpack costs 1, for [f32 f64 F16 Bf16 i32 u8 u64]
        (words: [u32; 2], shift: u32 => <T as Stored>::Held = memory::unpack::<T>(words, shift));
    /// Rounds an element and puts it `shift` bits into a `word` of a store. Gives that word and the next.
    Pack costs 2, for [f32 f64 F16 Bf16 i32 u8 u64]
        (value: <T as Stored>::Held, word: u32, shift: u32 => [u32; 2] = memory::pack::<T>(value, word, shift));
    /// Rounds two halves into a word, in one instruction. It is the one primitive that needs sm_80.
    PackPair costs 1, for [F16] (low: f32, high: f32 => u32 = math::pack_f16_sm80(low, high)),
        for [Bf16] (low: f32, high: f32 => u32 = math::pack_bf16_sm80(low, high));

    // Casts, as by Rust's `as`.

    ToF32 costs 1, for [f32 f64 i32 u8 u64] (x: T => f32 = x as f32);
    ToF64 costs 1, for [f32 f64 i32 u8 u64] (x: T => f64 = x as f64);
    ToI32 costs 3, for [f32 f64 i32 u8 u64] (x: T => i32 = x as i32);
    ToU8 costs 3, for [f32 f64 i32 u8 u64] (x: T => u8 = x as u8);
    ToU64 costs 3, for [f32 f64 i32 u8 u64] (x: T => u64 = x as u64);
    /// To the `f32` that holds a half.
    ToHalf costs 8, for [f32 f64 i32 u8 u64] (x: T => f32 = x.to_odd_f32());

    // Any type.

    Add costs 1, for [f32 f64] (a: T, b: T => T = a.unfused_add(b)), for [i32 u8 u64] (a: T, b: T => T = a.wrapping_add(b));
    Sub costs 1, for [f32 f64] (a: T, b: T => T = a.unfused_add(-b)), for [i32 u8 u64] (a: T, b: T => T = a.wrapping_sub(b));
    Mul costs 1, for [f32 f64] (a: T, b: T => T = a.unfused_mul(b)), for [i32 u8 u64] (a: T, b: T => T = a.wrapping_mul(b));
    Div costs 15, for [f32 f64] (a: T, b: T => T = a / b),
        for [i32 u8 u64] (a: T, b: T => T = if b == 0 { 0 } else { a.wrapping_div(b) });
    Rem costs 40, for [f32] (a: T, b: T => T = math::fmodf(a, b)), for [f64] (a: T, b: T => T = math::fmod(a, b)),
        for [i32 u8 u64] (a: T, b: T => T = if b == 0 { 0 } else { a.wrapping_rem(b) });
    MulAdd costs 1, for [f32 f64] (a: T, b: T, c: T => T = a.fma(b, c)),
        for [i32 u8 u64] (a: T, b: T, c: T => T = a.wrapping_mul(b).wrapping_add(c));
    Neg costs 1, for [f32 f64] (x: T => T = -x), for [i32 u8 u64] (x: T => T = x.wrapping_neg());
    Abs costs 1, for [f32 f64] (x: T => T = Real::abs(x)), for [i32] (x: T => T = x.wrapping_abs()),
        for [u8 u64] (x: T => T = x);
    Signum costs 3, for [f32 f64] (x: T => T = float::signum(x)), for [i32] (x: T => T = x.signum()),
        for [u8 u64] (x: T => T = x.min(1));
    Min costs 1, for [f32] (a: T, b: T => T = math::fminf(a, b)), for [f64] (a: T, b: T => T = math::fmin(a, b)),
        for [i32 u8 u64] (a: T, b: T => T = a.min(b));
    Max costs 1, for [f32] (a: T, b: T => T = math::fmaxf(a, b)), for [f64] (a: T, b: T => T = math::fmax(a, b)),
        for [i32 u8 u64] (a: T, b: T => T = a.max(b));
    /// A float's exponent is an `i32`, and an integer's a `u32`.
    Powi costs 10, for [f32 f64] (x: T, exponent: i32 => T = float::powi(x, exponent)),
        for [i32 u8 u64] (x: T, exponent: u32 => T = integer::pow(x as u64, exponent) as T);
    Less costs 1, for [f32 f64 i32 u8 u64] (a: T, b: T => bool = a < b);
    LessEqual costs 1, for [f32 f64 i32 u8 u64] (a: T, b: T => bool = a <= b);
    Equal costs 1, for [f32 f64 i32 u8 u64] (a: T, b: T => bool = a == b);
    NotEqual costs 1, for [f32 f64 i32 u8 u64] (a: T, b: T => bool = a != b);
    Select costs 1, for [f32 f64 i32 u8 u64] (mask: bool, yes: T, no: T => T = if mask { yes } else { no });

    // Integers. A shift counts modulo the type's bits.

    BitAnd costs 1, for [i32 u8 u64] (a: T, b: T => T = a & b);
    BitOr costs 1, for [i32 u8 u64] (a: T, b: T => T = a | b);
    BitXor costs 1, for [i32 u8 u64] (a: T, b: T => T = a ^ b);
    Not costs 1, for [i32 u8 u64] (x: T => T = !x);
    Shl costs 2, for [i32 u8 u64] (x: T, bits: u32 => T = x.wrapping_shl(bits));
    Shr costs 2, for [i32 u8 u64] (x: T, bits: u32 => T = x.wrapping_shr(bits));
    RotateLeft costs 4, for [i32 u8 u64] (x: T, bits: u32 => T = integer::rotate_left(x as u64, bits, T::BITS) as T);
    SaturatingAdd costs 3, for [i32] (a: T, b: T => T = integer::saturated(a as i64 + b as i64)),
        for [u8 u64] (a: T, b: T => T = a + b.min(!a));
    SaturatingSub costs 3, for [i32] (a: T, b: T => T = integer::saturated(a as i64 - b as i64)),
        for [u8 u64] (a: T, b: T => T = a - b.min(a));
    CountOnes costs 2, for [i32 u8 u64] (x: T => u32 = x.count_ones());
    LeadingZeros costs 2, for [i32 u8 u64] (x: T => u32 = x.leading_zeros());
    TrailingZeros costs 3, for [i32 u8 u64] (x: T => u32 = x.trailing_zeros());

    // Floats. On a GPU these are NVIDIA's libdevice, and on the CPU the `libm` crate.

    Floor costs 1, for [f32] (x: T => T = math::floorf(x)), for [f64] (x: T => T = math::floor(x));
    Ceil costs 1, for [f32] (x: T => T = math::ceilf(x)), for [f64] (x: T => T = math::ceil(x));
    Round costs 5, for [f32] (x: T => T = math::roundf(x)), for [f64] (x: T => T = math::round(x));
    RoundTiesEven costs 1, for [f32] (x: T => T = math::rintf(x)), for [f64] (x: T => T = math::rint(x));
    Trunc costs 1, for [f32] (x: T => T = math::truncf(x)), for [f64] (x: T => T = math::trunc(x));
    Cbrt costs 20, for [f32] (x: T => T = math::cbrtf(x)), for [f64] (x: T => T = math::cbrt(x));
    Exp costs 10, for [f32] (x: T => T = math::expf(x)), for [f64] (x: T => T = math::exp(x));
    Exp2 costs 5, for [f32] (x: T => T = math::exp2f(x)), for [f64] (x: T => T = math::exp2(x));
    ExpM1 costs 25, for [f32] (x: T => T = math::expm1f(x)), for [f64] (x: T => T = math::expm1(x));
    Ln costs 25, for [f32] (x: T => T = math::logf(x)), for [f64] (x: T => T = math::log(x));
    Log2 costs 25, for [f32] (x: T => T = math::log2f(x)), for [f64] (x: T => T = math::log2(x));
    Log10 costs 25, for [f32] (x: T => T = math::log10f(x)), for [f64] (x: T => T = math::log10(x));
    Ln1p costs 25, for [f32] (x: T => T = math::log1pf(x)), for [f64] (x: T => T = math::log1p(x));
    Sin costs 100, for [f32] (x: T => T = math::sinf(x)), for [f64] (x: T => T = math::sin(x));
    Cos costs 100, for [f32] (x: T => T = math::cosf(x)), for [f64] (x: T => T = math::cos(x));
    Tan costs 100, for [f32] (x: T => T = math::tanf(x)), for [f64] (x: T => T = math::tan(x));
    Asin costs 30, for [f32] (x: T => T = math::asinf(x)), for [f64] (x: T => T = math::asin(x));
    Acos costs 30, for [f32] (x: T => T = math::acosf(x)), for [f64] (x: T => T = math::acos(x));
    Atan costs 30, for [f32] (x: T => T = math::atanf(x)), for [f64] (x: T => T = math::atan(x));
    Sinh costs 30, for [f32] (x: T => T = math::sinhf(x)), for [f64] (x: T => T = math::sinh(x));
    Cosh costs 20, for [f32] (x: T => T = math::coshf(x)), for [f64] (x: T => T = math::cosh(x));
    Tanh costs 20, for [f32] (x: T => T = math::tanhf(x)), for [f64] (x: T => T = math::tanh(x));
    Asinh costs 50, for [f32] (x: T => T = math::asinhf(x)), for [f64] (x: T => T = math::asinh(x));
    Acosh costs 50, for [f32] (x: T => T = math::acoshf(x)), for [f64] (x: T => T = math::acosh(x));
    Atanh costs 40, for [f32] (x: T => T = math::atanhf(x)), for [f64] (x: T => T = math::atanh(x));
    Erf costs 30, for [f32] (x: T => T = math::erff(x)), for [f64] (x: T => T = math::erf(x));
    Erfc costs 50, for [f32] (x: T => T = math::erfcf(x)), for [f64] (x: T => T = math::erfc(x));
    Sqrt costs 10, for [f32] (x: T => T = math::sqrtf(x)), for [f64] (x: T => T = math::sqrt(x));
    /// `1 / sqrt(x)`, to two units in the last place.
    Rsqrt costs 4, for [f32 f64] (x: T => T = x.rsqrt());
    Atan2 costs 50, for [f32] (a: T, b: T => T = math::atan2f(a, b)),
        for [f64] (a: T, b: T => T = math::atan2(a, b));
    Hypot costs 30, for [f32] (a: T, b: T => T = math::hypotf(a, b)),
        for [f64] (a: T, b: T => T = math::hypot(a, b));
    Powf costs 100, for [f32] (a: T, b: T => T = math::powf(a, b)),
        for [f64] (a: T, b: T => T = math::pow(a, b));
    Copysign costs 1, for [f32] (a: T, b: T => T = math::copysignf(a, b)),
        for [f64] (a: T, b: T => T = math::copysign(a, b));

    // The activations. A slope is multiplied by a `weight`, before it can underflow.

    Gelu costs 50, for [f32 f64] (x: T => T = float::curve(Activation::Gelu, x));
    /// Only as precise as a half type needs.
    HalfGelu costs 20, for [f32] (x: T => T = activation::half_gelu(x));
    Silu costs 40, for [f32 f64] (x: T => T = float::curve(Activation::Silu, x));
    Sigmoid costs 40, for [f32 f64] (x: T => T = float::curve(Activation::Sigmoid, x));
    GeluSlope costs 50, for [f32 f64] (x: T, weight: T => T = Activation::Gelu.weighted_slope(x, weight));
    SiluSlope costs 50, for [f32 f64] (x: T, weight: T => T = Activation::Silu.weighted_slope(x, weight));
    SigmoidSlope costs 50, for [f32 f64] (x: T, weight: T => T = Activation::Sigmoid.weighted_slope(x, weight));
    TanhSlope costs 50, for [f32 f64] (x: T, weight: T => T = Activation::Tanh.weighted_slope(x, weight));
}
