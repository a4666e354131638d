//! `exp(-y)` with its exponent kept apart, so that a tail is rounded into the subnormal range only once, at the end.
//!
//! A library's `exp(-100)` is subnormal in `f32` and has five good bits, where SiLU's `-100 * exp(-100)` needs eleven.

use super::polynomial;
use crate::element::Real;
use core::f64::consts::{LN_2, LOG2_E};

/// The Taylor series of `exp`, highest power first. `f32` needs only the last eight terms.
const TAYLOR: [f64; 14] = {
    let (mut terms, mut power) = ([1.0; 14], 1);
    while power < 14 {
        terms[13 - power] = terms[14 - power] / power as f64;
        power += 1;
    }
    terms
};

/// A power of two by which any significand here can be moved, either way, and stay a normal number.
const HEADROOM: i32 = 96;

/// `significand * 2^exponent`. The exponent is never positive.
#[derive(Clone, Copy)]
pub struct Scaled<A> {
    significand: A,
    exponent: i32,
}

impl<A: Real> Scaled<A> {
    /// Past this, `exp(-y)` times the largest number still rounds to zero.
    pub const LARGEST_DECAY: f64 = if A::BYTES == 4 { 200.0 } else { 1470.0 };

    /// `exp(-(y + correction))`, for `y` from 0 to about [`Self::LARGEST_DECAY`]. The `correction` holds the bits that
    /// `y` has no room for.
    #[inline(always)]
    pub fn decay(y: A, correction: Option<A>) -> Self {
        // The last place of this number is 1, so a sum with it is rounded to an integer, which lands in the low bits.
        let rounder = A::from_f64(if A::BYTES == 4 { 3u64 << 22 } else { 3 << 51 } as f64);
        let rounded = y.fma(A::from_f64(-LOG2_E), rounder);
        let exponent = A::packed(&[rounded])[0].wrapping_sub(A::packed(&[rounder])[0]) as i32;
        let whole = rounded - rounder;

        // What `ln 2` loses when it is rounded to `A`.
        let ln_2_low = if A::BYTES == 4 { LN_2 - LN_2 as f32 as f64 } else { 2.3190468138462996e-17 };
        let high = whole.fma(A::from_f64(-LN_2), -y);
        let rest = match correction {
            Some(correction) => high - whole.fma(A::from_f64(ln_2_low), correction),
            None => whole.fma(A::from_f64(-ln_2_low), high),
        };
        Self { significand: polynomial(&TAYLOR[if A::BYTES == 4 { 6 } else { 0 }..], rest), exponent }
    }

    #[inline(always)]
    pub fn times(self, factor: A) -> Self {
        Self { significand: self.significand * factor, ..self }
    }

    #[inline(always)]
    pub fn over(self, divisor: A) -> Self {
        Self { significand: self.significand / divisor, ..self }
    }

    #[inline(always)]
    pub fn value(self) -> A {
        self.significand * A::power_of_two(self.exponent.wrapping_add(HEADROOM)) * A::power_of_two(-HEADROOM)
    }

    /// The value times a `weight`, which may be large enough to bring it back from underflow.
    #[inline(always)]
    pub fn weighted(self, weight: A) -> A {
        let first = self.exponent.max(-HEADROOM);
        let rest = self.exponent - first;
        let product = self.significand * A::power_of_two(first) * weight;
        product * A::power_of_two(rest / 2) * A::power_of_two(rest - rest / 2)
    }
}
