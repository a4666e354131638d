//! The methods of Rust's floats, and the activations. `docs/numerics.md` has their errors.

use super::{Expr, IntoExpr, primitives};
use crate::expr::Formula;
use crate::{Activation, Float};
use std::f64::consts::PI;
use warpfold_kernels::closure::primitives::Function;

impl<T: Float> Expr<T> {
    primitives! {
        /// The greatest whole number that is not greater.
        floor() = Floor;
        /// The least whole number that is not less.
        ceil() = Ceil;
        /// The nearest whole number, and of two the one further from 0.
        round() = Round;
        /// The nearest whole number, and of two the even one.
        round_ties_even() = RoundTiesEven;
        /// The whole part.
        trunc() = Trunc;
        /// This magnitude, with the sign of `sign`.
        copysign(sign) = Copysign;
        /// The square root.
        sqrt() = Sqrt;
        /// The cube root.
        cbrt() = Cbrt;
        /// `sqrt(self^2 + other^2)`, with no overflow on the way.
        hypot(other) = Hypot;
        /// To any power.
        powf(exponent) = Powf;
        /// `e^self`.
        exp() = Exp;
        /// `2^self`.
        exp2() = Exp2;
        /// `e^self - 1`, accurate near 0.
        exp_m1() = ExpM1;
        /// The natural logarithm.
        ln() = Ln;
        /// The logarithm to base 2.
        log2() = Log2;
        /// The logarithm to base 10.
        log10() = Log10;
        /// `ln(1 + self)`, accurate near 0.
        ln_1p() = Ln1p;
        /// The sine of so many radians.
        sin() = Sin;
        /// The cosine.
        cos() = Cos;
        /// The tangent.
        tan() = Tan;
        /// The inverse sine, in radians.
        asin() = Asin;
        /// The inverse cosine.
        acos() = Acos;
        /// The inverse tangent.
        atan() = Atan;
        /// The angle of the point `(x, self)`, from -pi to pi.
        atan2(x) = Atan2;
        /// The hyperbolic sine.
        sinh() = Sinh;
        /// The hyperbolic cosine.
        cosh() = Cosh;
        /// The hyperbolic tangent.
        tanh() = Tanh;
        /// The inverse hyperbolic sine.
        asinh() = Asinh;
        /// The inverse hyperbolic cosine.
        acosh() = Acosh;
        /// The inverse hyperbolic tangent.
        atanh() = Atanh;
        /// The error function.
        erf() = Erf;
        /// `1 - erf(self)`, accurate in the tail.
        erfc() = Erfc;
        /// `self * sigmoid(self)`.
        silu() = Silu;
        /// `1 / (1 + e^-self)`.
        sigmoid() = Sigmoid;
    }

    /// To a whole power, by repeated multiplication.
    pub fn powi(self, exponent: impl IntoExpr<i32>) -> Self {
        self.apply(Function::Powi, &[Expr::constant(exponent).value])
    }

    /// `1 / self`.
    pub fn recip(self) -> Self {
        Self::literal(1.0) / self
    }

    /// `self - self.trunc()`.
    pub fn fract(self) -> Self {
        self - self.trunc()
    }

    /// The logarithm to any base.
    pub fn log(self, base: impl IntoExpr<T>) -> Self {
        self.ln() / Self::constant(base).ln()
    }

    /// The sine and the cosine.
    pub fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }

    /// Radians as degrees.
    pub fn to_degrees(self) -> Self {
        self * Self::literal(180.0 / PI)
    }

    /// Degrees as radians.
    pub fn to_radians(self) -> Self {
        self * Self::literal(PI / 180.0)
    }

    /// `self - other` where that is positive or NaN, and otherwise 0.
    pub fn abs_sub(self, other: impl IntoExpr<T>) -> Self {
        let other = Self::constant(other);
        self.less_equal(other).select(Self::zero(), self - other)
    }

    /// The mask of NaN.
    pub fn is_nan(self) -> Expr<u8> {
        self.not_equal(self)
    }

    /// The mask of the infinities.
    pub fn is_infinite(self) -> Expr<u8> {
        self.abs().equal(Self::literal(f64::INFINITY))
    }

    /// The mask of all but NaN and the infinities.
    pub fn is_finite(self) -> Expr<u8> {
        self.abs().less(Self::literal(f64::INFINITY))
    }

    /// The mask of a sign bit that is set, as that of -0 is.
    pub fn is_sign_negative(self) -> Expr<u8> {
        Self::literal(1.0).copysign(self).less(Self::zero())
    }

    /// The mask of a sign bit that is clear.
    pub fn is_sign_positive(self) -> Expr<u8> {
        !self.is_sign_negative()
    }

    /// 0 where this is negative. NaN stays NaN.
    pub fn relu(self) -> Self {
        self.activate(Activation::Relu)
    }

    /// `self` times the normal distribution's share below it. That of a half type is good to about 19 bits.
    pub fn gelu(self) -> Self {
        self.activate(Activation::Gelu)
    }

    /// Any activation.
    pub fn activate(self, activation: Activation) -> Self {
        Self::new(self.formula().activate(activation.for_kernel()).value())
    }

    /// `dy` times an activation's slope here. ReLU's slope at 0 is 0.
    pub fn activation_grad(self, activation: Activation, dy: impl IntoExpr<T>) -> Self {
        Self::new(
            self.formula().activation_grad(activation.for_kernel(), Self::constant(dy).formula()).value(),
        )
    }

    fn formula(self) -> Formula {
        Formula::new(self.value, T::DTYPE)
    }
}
