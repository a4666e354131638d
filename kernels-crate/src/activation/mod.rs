//! The functions that a layer applies last, and their slopes, to a few units in the last place over the whole range.
//!
//! Each is worked out at `-|x|`, where it is a small tail that nothing cancels. Its symmetry then gives the value at
//! `|x|`: for instance `GELU(x) = x + GELU(-x)`.

mod normal;
mod scaled;

use crate::element::Real;
use crate::hw::{self, math};
pub use normal::half_gelu;
use normal::NormalTail;
use scaled::Scaled;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Activation {
    #[default]
    Identity,
    Relu,
    Gelu,
    Silu,
    Sigmoid,
    Tanh,
}

impl Activation {
    #[inline(always)]
    pub fn apply<A: Real>(self, stack: &mut [[A; 4]]) {
        if self == Self::Relu {
            for i in 0..4 * stack.len() {
                stack[i / 4][i % 4] = at_least(A::ZERO, stack[i / 4][i % 4]);
            }
        } else if self != Self::Identity {
            one_by_one(
                stack,
                #[inline(always)]
                |vec4| self.apply_curve(vec4),
            );
        }
    }

    /// Applies GELU, SiLU, the sigmoid or tanh. The choice is made once, so that the values' arithmetic interleaves.
    #[inline(always)]
    pub fn apply_curve<A: Real>(self, values: &mut [A]) {
        match self {
            Self::Gelu => each(values, gelu),
            Self::Silu | Self::Sigmoid => each(
                values,
                #[inline(always)]
                |x| logistic(x, self == Self::Silu),
            ),
            _ => each(values, A::tanh),
        }
    }

    /// As [`Self::apply_curve`], for results that will be rounded to a half type. It takes half the instructions.
    #[inline(always)]
    pub fn apply_half_curve(self, values: &mut [f32]) {
        match self {
            Self::Gelu => each(values, half_gelu),
            Self::Silu | Self::Sigmoid => each(
                values,
                #[inline(always)]
                |x| half_logistic(x, self == Self::Silu),
            ),
            _ => each(values, half_tanh),
        }
    }

    /// `weight` times the slope at `x` of GELU, SiLU, the sigmoid or tanh.
    #[inline(always)]
    pub fn weighted_slope<A: Real>(self, x: A, weight: A) -> A {
        let slope_below_zero = if self == Self::Gelu {
            NormalTail::new(x.abs()).gelu_slope()
        } else {
            // `tanh(x) = 2 sigmoid(2 x) - 1`.
            let a = limited_decay(if self == Self::Tanh { x + x } else { x });
            let decay = Scaled::decay(a, None);
            let e = decay.value();
            let factor = match self {
                Self::Silu => (A::ONE - a) + e,
                Self::Tanh => A::from_f64(4.0),
                _ => A::ONE,
            };
            // The sigmoid's slope is `e / (1 + e)^2`.
            decay.times(factor).over(e.fma(e + A::from_f64(2.0), A::ONE))
        };
        // GELU's and SiLU's slopes at `x` and `-x` add up to 1. The other two slopes are even functions.
        if x > A::ZERO && matches!(self, Self::Gelu | Self::Silu) {
            (A::ONE - slope_below_zero.value()) * weight
        } else {
            slope_below_zero.weighted(weight)
        }
    }
}

#[inline(always)]
fn each<A: Real>(values: &mut [A], f: impl Fn(A) -> A) {
    for i in 0..values.len() {
        values[i] = f(values[i]);
    }
}

#[inline(always)]
fn gelu<A: Real>(x: A) -> A {
    let tail = NormalTail::new(x.abs()).gelu().value();
    (if x < A::ZERO { -A::ZERO } else { x }) - tail
}

/// The sigmoid, or `x` times that.
#[inline(always)]
fn logistic<A: Real>(x: A, is_silu: bool) -> A {
    let a = limited_decay(x);
    let decay = Scaled::decay(a, None);
    let tail = decay.times(if is_silu { -a } else { A::ONE }).over(A::ONE + decay.value()).value();
    if x < A::ZERO {
        tail
    } else if is_silu {
        x + tail
    } else {
        A::ONE - tail
    }
}

/// [`logistic`] to about 17 bits.
#[inline(always)]
fn half_logistic(x: f32, is_silu: bool) -> f32 {
    // The decay is scaled up by 2 to this power, so that it is still normal where the result is subnormal.
    const HEADROOM: i32 = 24;
    let a = at_most(128.0, Real::abs(x));
    let decay = math::rough_exp2(a.fma(-core::f32::consts::LOG2_E, HEADROOM as f32));
    let upper = math::rough_reciprocal(decay.fma(f32::power_of_two(-HEADROOM), 1.0));
    let factor = if x < 0.0 {
        decay * if is_silu { -a } else { 1.0 } * f32::power_of_two(-HEADROOM)
    } else if is_silu {
        x
    } else {
        1.0
    };
    factor * upper
}

/// `tanh` to about 16 bits, with no branch. The series serves where the exponential form would cancel.
#[inline(always)]
fn half_tanh(x: f32) -> f32 {
    let growth = math::rough_exp2(x * (2.0 * core::f32::consts::LOG2_E));
    let far = math::rough_reciprocal(growth + 1.0).fma(-2.0, 1.0);
    let near = x * (x * x).fma(-1.0 / 3.0, 1.0);
    if Real::abs(x) < 1.0 / 16.0 {
        near
    } else {
        far
    }
}

/// `|x|`, as far as [`Scaled::decay`] takes it. The limit also keeps an infinity from meeting a zero.
#[inline(always)]
fn limited_decay<A: Real>(x: A) -> A {
    at_most(A::from_f64(Scaled::<A>::LARGEST_DECAY), x.abs())
}

/// By Horner's rule. The highest power comes first.
#[inline(always)]
fn polynomial<A: Real>(coefficients: &[f64], x: A) -> A {
    let mut sum = A::from_f64(coefficients[0]);
    for i in 1..coefficients.len() {
        sum = sum.fma(x, A::from_f64(coefficients[i]));
    }
    sum
}

/// NaN passes through.
#[inline(always)]
fn at_most<A: Real>(ceiling: A, x: A) -> A {
    if x > ceiling {
        ceiling
    } else {
        x
    }
}

/// NaN passes through.
#[inline(always)]
pub fn at_least<A: Real>(floor: A, x: A) -> A {
    if x < floor {
        floor
    } else {
        x
    }
}

/// Visits each item from a rolled loop, for work that is long. Registers cannot be indexed
/// at run time, so the stack rotates.
#[inline(always)]
pub fn one_by_one<T: Copy>(stack: &mut [T], visit: impl Fn(&mut T)) {
    let height = stack.len() as u32;
    for _ in 0..if height == 1 { 1 } else { hw::opaque(height) } {
        let mut first = stack[0];
        visit(&mut first);
        for i in 1..stack.len() {
            stack[i - 1] = stack[i];
        }
        stack[stack.len() - 1] = first;
    }
}
