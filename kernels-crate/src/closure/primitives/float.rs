//! The functions of floats that neither an instruction nor libdevice has as Rust defines them.

use crate::activation::Activation;
use crate::element::Real;
use crate::hw::math;

/// Arithmetic that is rounded as it is written, as Rust's is.
pub trait Unfused: Real {
    fn unfused_add(self, other: Self) -> Self;
    fn unfused_mul(self, other: Self) -> Self;
}

macro_rules! unfused {
    ($($ty:ty: $add:path, $mul:path;)*) => {$(
        impl Unfused for $ty {
            #[inline(always)]
            fn unfused_add(self, other: Self) -> Self {
                $add(self, other)
            }

            #[inline(always)]
            fn unfused_mul(self, other: Self) -> Self {
                $mul(self, other)
            }
        }
    )*};
}

unfused! { f32: math::add_f32, math::mul_f32; f64: math::add_f64, math::mul_f64; }

/// 1 with the sign of `x`, even of a zero, or else NaN.
#[inline(always)]
pub fn signum<A: Real>(x: A) -> A {
    let sign_word = A::packed(&[x])[A::BYTES / 4 - 1];
    if x.is_nan() {
        x
    } else if (sign_word as i32) < 0 {
        -A::ONE
    } else {
        A::ONE
    }
}

/// By repeated squaring, with the roundings of Rust's own `powi` on Linux.
#[inline(always)]
pub fn powi<A: Unfused>(x: A, exponent: i32) -> A {
    // The exponent is one of the closure's numbers, so the usual one is worth a way round the loop.
    if exponent == 2 {
        return x.unfused_mul(x);
    }
    let (mut power, mut square, mut bits) = (A::ONE, x, exponent.unsigned_abs());
    while bits > 0 {
        power = if bits % 2 == 1 { power.unfused_mul(square) } else { power };
        (square, bits) = (square.unfused_mul(square), bits / 2);
    }
    if exponent < 0 {
        A::ONE / power
    } else {
        power
    }
}

#[inline(always)]
pub fn curve<A: Real>(activation: Activation, x: A) -> A {
    let mut value = [x];
    activation.apply_curve(&mut value);
    value[0]
}
