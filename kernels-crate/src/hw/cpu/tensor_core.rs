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
    /// Whether that is so of all the values. Much of a tile is often padding, which takes no work.
    is_zero: bool,
    is_finite: bool,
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
    const ZERO: Self = Self { values: [0.0; MMA_K], powers: [0.0; MMA_K], is_zero: true, is_finite: true };

    #[inline(always)]
    pub fn decode(mma_type: MmaType, words: [u32; 8]) -> Self {
        if words == [0; 8] {
            return Self::ZERO;
        }
        let mut values = [0.0; MMA_K];
        for i in 0..words.len() {
            let word = words[i];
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
        let (mut powers, mut is_finite) = (values, true);
        for k in 0..MMA_K {
            powers[k] = power_of(values[k], least_normal);
            is_finite &= powers[k] < f64::INFINITY;
        }
        Self { values, powers, is_zero: false, is_finite }
    }
}

/// `accumulator + a . b`.
#[inline(always)]
pub fn dot_product(a: &Factors, b: &Factors, accumulator: f32) -> f32 {
    let is_finite = a.is_finite & b.is_finite & accumulator.is_finite();
    if is_finite & (a.is_zero | b.is_zero) && accumulator.to_bits() != (-0.0f32).to_bits() {
        return accumulator;
    }
    let (accumulator, mut products) = (f64::from(accumulator), [0.0; MMA_K]);
    // Four maxima, so that none waits for the one before.
    let mut largest = [power_of(accumulator, f32::MIN_POSITIVE.into()); 4];
    for k in 0..MMA_K {
        // A product is not normalised: its exponent is the sum of its factors'.
        largest[k % 4] = greater(a.powers[k] * b.powers[k], largest[k % 4]);
        products[k] = a.values[k] * b.values[k];
    }
    let largest = greater(greater(largest[0], largest[1]), greater(largest[2], largest[3]));
    if !is_finite || largest == 0.0 {
        return products.iter().fold(accumulator, |sum, product| sum + product) as f32;
    }
    let per_unit = f64::from(1 << FRACTION_BITS) / greater(largest, LEAST_ALIGNMENT);
    // SAFETY: a term is finite, and under four times the largest power. So it has under 2^27 units.
    let units = |term: f64| i64::from(unsafe { (term * per_unit).to_int_unchecked::<i32>() });
    let mut sum = units(accumulator);
    for k in 0..MMA_K {
        sum += units(products[k]);
    }
    let sum = sum as f64 / per_unit;
    let nearest = sum as f32;
    let rounded_away = nearest.is_finite() && f64::from(nearest).abs() > sum.abs();
    f32::from_bits(nearest.to_bits() - u32::from(rounded_away))
}

/// Quicker than `max`, which minds NaN.
#[inline(always)]
fn greater(a: f64, b: f64) -> f64 {
    if a > b {
        a
    } else {
        b
    }
}
