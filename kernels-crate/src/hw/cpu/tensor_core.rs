//! The arithmetic of one tensor-core instruction on half or TF32 operands, bit for bit as an H100 does it.
//!
//! It is not a chain of floating-point additions. The exact products and the accumulator are all aligned to the largest
//! exponent among them, and each is cut off 25 bits below that. They are added as integers, and the sum is truncated to
//! `f32`. So a small term vanishes beside a large one, even if that one then cancels.

use super::math::f16_to_f32;
use crate::hw::MmaType;

/// The bits that a term keeps below the largest exponent: two more than an `f32` has.
const FRACTION_BITS: u32 = 25;
/// Terms are never aligned to a smaller power of two than this, however small they all are.
const LEAST_ALIGNMENT: f64 = f32::MIN_POSITIVE as f64 / 128.0;
const EXPONENT_FIELD: u64 = 0x7ff << 52;
/// The k of one instruction on halves. TF32 has half as many.
const MMA_K: usize = 16;

/// One instruction's worth of a row of an operand.
#[derive(Clone, Copy)]
pub struct Factors {
    values: [f64; MMA_K],
    /// What each value's exponent field stands for.
    powers: [f64; MMA_K],
}

/// The power of two in a value. A subnormal has that of its format's `least_normal`, and zero has none.
#[inline(always)]
fn power_of(value: f64, least_normal: f64) -> f64 {
    let power = f64::from_bits(value.to_bits() & EXPONENT_FIELD);
    if power > 0.0 && power < least_normal {
        least_normal
    } else {
        power
    }
}

impl Factors {
    #[inline(always)]
    pub fn decode(mma_type: MmaType, words: [u32; 8]) -> Self {
        let mut values = [0.0; MMA_K];
        for (i, word) in words.into_iter().enumerate() {
            let pair = match mma_type {
                MmaType::F16 => [f16_to_f32(word as u16), f16_to_f32((word >> 16) as u16)],
                MmaType::Bf16 => [f32::from_bits(word << 16), f32::from_bits(word & 0xffff_0000)],
                // TF32 ignores its low bits.
                MmaType::Tf32 => [f32::from_bits(word & !0x1fff), 0.0],
                MmaType::F64 => unreachable!("f64 is added by plain FMA"),
            };
            [values[2 * i], values[2 * i + 1]] = [pair[0].into(), pair[1].into()];
        }
        let least_normal =
            if mma_type == MmaType::F16 { half::f16::MIN_POSITIVE.into() } else { f32::MIN_POSITIVE.into() };
        let mut powers = values;
        powers.iter_mut().for_each(|power| *power = power_of(*power, least_normal));
        Self { values, powers }
    }
}

/// `accumulator + a . b`.
#[inline(always)]
pub fn dot_product(a: &Factors, b: &Factors, accumulator: f32) -> f32 {
    let accumulator = f64::from(accumulator);
    let (mut products, mut plain_sum) = ([0.0; MMA_K], accumulator);
    // A product is not normalised: its exponent is the sum of its factors'.
    let mut largest = power_of(accumulator, f32::MIN_POSITIVE.into());
    for k in 0..MMA_K {
        let power = a.powers[k] * b.powers[k];
        largest = if power > largest { power } else { largest };
        products[k] = a.values[k] * b.values[k];
        plain_sum += products[k];
    }
    if !plain_sum.is_finite() || largest == 0.0 {
        return plain_sum as f32;
    }
    let per_unit = f64::from(1 << FRACTION_BITS) / largest.max(LEAST_ALIGNMENT);
    let units = |term: f64| (term * per_unit) as i64;
    let sum = (units(accumulator) + products.into_iter().map(units).sum::<i64>()) as f64 / per_unit;
    let nearest = sum as f32;
    let rounded_away = nearest.is_finite() && f64::from(nearest).abs() > sum.abs();
    f32::from_bits(nearest.to_bits() - u32::from(rounded_away))
}
