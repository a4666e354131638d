//! The functions that a layer applies last, and their slopes.

use crate::element::Real;
use crate::hw;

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
                |quad| self.apply_curve(quad),
            );
        }
    }

    #[inline(always)]
    fn apply_curve<A: Real>(self, values: &mut [A; 4]) {
        #[inline(always)]
        fn each<A: Real>(values: &mut [A; 4], f: impl Fn(A) -> A) {
            for i in 0..4 {
                values[i] = f(values[i]);
            }
        }
        let (half, root_half) = (A::from_f64(0.5), A::from_f64(core::f64::consts::FRAC_1_SQRT_2));
        match self {
            Self::Gelu => each(
                values,
                #[inline(always)]
                |x| half * x * (A::ONE + (x * root_half).erf()),
            ),
            Self::Silu | Self::Sigmoid => each(
                values,
                #[inline(always)]
                |x| (if self == Self::Silu { x } else { A::ONE }) / (A::ONE + (-x).exp()),
            ),
            _ => each(values, A::tanh),
        }
    }

    /// The function and its derivative, for all but ReLU.
    #[inline(always)]
    pub fn value_and_slope<A: Real>(self, x: A) -> (A, A) {
        use core::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
        match self {
            Self::Gelu => {
                let (half, scaled) = (A::from_f64(0.5), x * A::from_f64(FRAC_1_SQRT_2));
                let below = half * (A::ONE + scaled.erf());
                (x * below, below + scaled * A::from_f64(FRAC_2_SQRT_PI / 2.0) * (-scaled * scaled).exp())
            }
            Self::Silu | Self::Sigmoid => {
                let sigmoid = A::ONE / (A::ONE + (-x).exp());
                let slope = sigmoid * (A::ONE - sigmoid);
                if self == Self::Silu {
                    (x * sigmoid, sigmoid + x * slope)
                } else {
                    (sigmoid, slope)
                }
            }
            Self::Tanh => {
                let tanh = x.tanh();
                (tanh, A::ONE - tanh * tanh)
            }
            _ => (x, A::ONE),
        }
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
