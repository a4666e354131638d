//! Arithmetic that `core` lacks, and the conversions of the half types.

use crate::element::Real;
use crate::hw::Blocks;
use half::{bf16, f16};

pub use libm::{
    acos, acosf, asin, asinf, asinh, asinhf, atan, atan2, atan2f, atanf, atanh, atanhf, cbrt, cbrtf, ceil,
    ceilf, copysign, copysignf, cos, cosf, cosh, coshf, erf, erfc, erfcf, erff, exp, exp2, exp2f, expf,
    expm1, expm1f, fabs, fabsf, floor, floorf, fmax, fmaxf, fmin, fminf, fmod, fmodf, hypot, hypotf, log,
    log10, log10f, log1p, log1pf, log2, log2f, logf, pow, powf, rint, rintf, round, roundf, sin, sinf, sinh,
    sinhf, sqrt, sqrtf, tan, tanf, tanh, tanhf, trunc, truncf,
};

macro_rules! unfused {
    ($($name:ident: $ty:ty = $operator:tt;)*) => {$(
        #[inline(always)]
        pub fn $name(a: $ty, b: $ty) -> $ty {
            a $operator b
        }
    )*};
}

unfused! { add_f32: f32 = +; mul_f32: f32 = *; add_f64: f64 = +; mul_f64: f64 = *; }

/// `libm` gives a number for some negative arguments.
pub fn acosh(x: f64) -> f64 {
    if x < 1.0 {
        f64::NAN
    } else {
        libm::acosh(x)
    }
}

pub fn acoshf(x: f32) -> f32 {
    acosh(x.into()) as f32
}

pub fn rsqrt(x: f64) -> f64 {
    1.0 / sqrt(x)
}

pub fn rsqrtf(x: f32) -> f32 {
    rsqrt(x.into()) as f32
}

pub fn rough_exp2(x: f32) -> f32 {
    Some(exp2f(x)).filter(|power| !power.is_subnormal()).unwrap_or(0.0)
}

pub fn rough_reciprocal(x: f32) -> f32 {
    1.0 / x
}

#[inline(always)]
pub fn fmaf(a: f32, b: f32, c: f32) -> f32 {
    a.mul_add(b, c)
}

#[inline(always)]
pub fn fma(a: f64, b: f64, c: f64) -> f64 {
    a.mul_add(b, c)
}

#[inline(always)]
pub fn scale_u32(n: u32, multiplier: u32, shift: u32) -> u32 {
    (((u64::from(n) * u64::from(multiplier)) >> 32) as u32 + n) >> shift
}

#[inline(always)]
pub fn scale_u64(n: u64, multiplier: u64, shift: u32) -> u64 {
    (((u128::from(n) * u128::from(multiplier)) >> 64) as u64 + n) >> shift
}

#[inline(never)]
pub fn f16_to_f32(bits: u16) -> f32 {
    f16::from_bits(bits).to_f32()
}

#[inline(never)]
pub fn pack_f16(low: f32, high: f32) -> u32 {
    u32::from(f16::from_f32(low).to_bits()) | u32::from(f16::from_f32(high).to_bits()) << 16
}

#[inline(never)]
pub fn pack_bf16(low: f32, high: f32) -> u32 {
    u32::from(bf16::from_f32(low).to_bits()) | u32::from(bf16::from_f32(high).to_bits()) << 16
}

pub use {pack_bf16 as pack_bf16_sm80, pack_f16 as pack_f16_sm80};

/// Along the rows, which the compiler turns into vector instructions.
#[inline(always)]
fn outer_product<A: Real, const M: usize, const N: usize>(
    accumulators: &mut Blocks<A, M, N>,
    column: &[[A; 4]; M],
    row: &[[A; 4]; N],
) {
    for i in 0..4 * M {
        for j in 0..4 * N {
            let sum = &mut accumulators[i / 4][i % 4][j / 4][j % 4];
            *sum = column[i / 4][i % 4].fma(row[j / 4][j % 4], *sum);
        }
    }
}

#[inline(never)]
pub fn fma_outer<A: Real, const M: usize, const N: usize>(
    accumulators: &mut Blocks<A, M, N>,
    column: &[[A; 4]; M],
    row: &[[A; 4]; N],
) {
    // Plain x86-64 has no FMA instruction, and would call a function for each sum.
    #[cfg(target_arch = "x86_64")]
    if std::is_x86_feature_detected!("fma") {
        #[target_feature(enable = "fma")]
        unsafe fn with_fma<A: Real, const M: usize, const N: usize>(
            accumulators: &mut Blocks<A, M, N>,
            column: &[[A; 4]; M],
            row: &[[A; 4]; N],
        ) {
            outer_product(accumulators, column, row);
        }
        // SAFETY: this processor has the feature.
        return unsafe { with_fma(accumulators, column, row) };
    }
    outer_product(accumulators, column, row);
}
