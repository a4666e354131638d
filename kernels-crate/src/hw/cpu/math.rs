//! Arithmetic that `core` lacks, and the conversions of the half types.

use crate::element::Real;
use crate::hw::Blocks;
use half::{bf16, f16};

pub use libm::{exp, expf, fabs, fabsf, log, logf, sqrt, sqrtf, tanh, tanhf};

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
