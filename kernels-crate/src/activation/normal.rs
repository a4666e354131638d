//! The lower tail of the normal distribution, `Phi(-a)` for `a >= 0`, as GELU needs it.
//!
//! `(1 + erf) / 2` cancels there. Instead `Phi(-a) = exp(-a^2 / 2) * P / (a + 4)`, where `P` changes only from 2 to 0.4
//! and is a polynomial in `a / (a + 4) - 1/2`. `xtask/fit_gelu.py` prints its coefficients.

use super::scaled::Scaled;
use super::{at_most, polynomial};
use crate::element::Real;
use crate::hw::math;

const PIVOT: f64 = 4.0;
/// `1 / sqrt(2 pi)`.
const PEAK_DENSITY: f64 = 0.3989422804014327;

const SINGLE: [f64; 10] = [
    -0.062967375,
    0.049869273,
    0.20087215,
    -0.22550873,
    -0.24087082,
    0.9665035,
    -1.492184,
    1.5485467,
    -1.2157933,
    0.75528514,
];
const DOUBLE: [f64; 24] = [
    -0.006092159292096028,
    -0.010578451844575835,
    0.004022918489829991,
    0.02057265307855677,
    0.006962962910313357,
    -0.022389304369309613,
    -0.020311561656398577,
    0.01781298165356484,
    0.03347428269084186,
    -0.010316948448568645,
    -0.04849805986214791,
    0.0029354652652425345,
    0.0719763170365511,
    -0.0019540566832879957,
    -0.11832060680676301,
    0.03413614397686931,
    0.20874476257135374,
    -0.22270031151319009,
    -0.24128604693525732,
    0.966345198254985,
    -1.492174863677258,
    1.5485496029688581,
    -1.2157932839437842,
    0.7552851304157515,
];

pub struct NormalTail<A> {
    a: A,
    /// `exp(-a^2 / 2)`.
    bell: Scaled<A>,
    /// `a / (a + PIVOT)`.
    ratio: A,
    polynomial: A,
}

impl<A: Real> NormalTail<A> {
    #[inline(always)]
    pub fn new(a: A) -> Self {
        // Half the square of this is `Scaled::LARGEST_DECAY`.
        let a = at_most(A::from_f64(if A::BYTES == 4 { 20.0 } else { 54.25 }), a);
        let (half, pivot) = (A::from_f64(0.5), A::from_f64(PIVOT));
        // `exp` turns the absolute error of its argument into a relative one, so the square must be exact.
        let half_square = (half * a).rounded_product(a);
        let bell = Scaled::decay(half_square, Some((half * a).fma(a, -half_square)));

        // One Newton step takes out the roundings of the sum and of its reciprocal.
        let reciprocal = A::ONE / (a + pivot);
        let rough = a * reciprocal;
        let ratio = rough.fma(-pivot, rough.fma(-a, a)).fma(reciprocal, rough);
        let polynomial = polynomial(if A::BYTES == 4 { &SINGLE } else { &DOUBLE }, ratio - half);
        Self { a, bell, ratio, polynomial }
    }

    /// `a * Phi(-a)`, which is `-GELU(-a)`.
    #[inline(always)]
    pub fn gelu(&self) -> Scaled<A> {
        self.bell.times(self.ratio * self.polynomial)
    }

    /// GELU's slope at `-a`: `Phi(-a) - a * exp(-a^2 / 2) / sqrt(2 pi)`.
    #[inline(always)]
    pub fn gelu_slope(&self) -> Scaled<A> {
        let density = A::from_f64(PEAK_DENSITY);
        // `P / (a + PIVOT)` is `P (1 - ratio) / PIVOT`. That rounds only once where it matters most, at a small `a`.
        let quotient = self.ratio.fma(-self.polynomial, self.polynomial) * A::from_f64(1.0 / PIVOT);
        self.bell.times(self.a.fma(-density, quotient))
    }
}

/// GELU to about 19 bits, which is plenty for a result that is rounded to a half type. It takes under half the
/// instructions, so that a kernel which moves only four bytes for each element is still bound by memory.
#[inline(always)]
pub fn half_gelu(x: f32) -> f32 {
    // The bell is scaled up by 2 to this power, so that it is still normal where the result is subnormal.
    const HEADROOM: i32 = 16;
    let a = math::fminf(Real::abs(x), 20.0);
    let ratio = a * math::rough_reciprocal(a + PIVOT as f32);
    let bell = math::rough_exp2((a * a).fma(-0.5 * core::f32::consts::LOG2_E, HEADROOM as f32));
    let tail = ratio * polynomial(&SINGLE, ratio - 0.5) * bell;
    tail.fma(-f32::power_of_two(-HEADROOM), if x < 0.0 { -0.0 } else { x })
}
