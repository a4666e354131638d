//! Floating-point arithmetic whose type is known only at run time. The planner writes its own closures in this.

use super::{Recording, Trace, Value};
use std::ops::{Add, Div, Mul, Sub};
use warpfold_kernels::activation::Activation;
use warpfold_kernels::closure::primitives::Function;
use warpfold_kernels::element::DType;

/// A symbolic value that is held in the accumulator of `dtype`.
#[derive(Clone, Copy)]
pub struct Formula {
    value: Value,
    dtype: DType,
}

impl Formula {
    pub fn new(value: Value, dtype: DType) -> Self {
        Self { value, dtype }
    }

    pub fn value(self) -> Value {
        self.value
    }

    /// The trace of what `record` stores or reduces.
    pub fn trace(record: impl FnOnce(&Recording)) -> Trace {
        let recording = Recording::begin();
        record(&recording);
        recording.finish().expect("the planner's closures are small, and stand alone").trace
    }

    /// The trace's next number, whose value is bound at the launch.
    pub fn next_number(dtype: DType) -> Self {
        Self::new(Value::number(0), dtype)
    }

    /// A constant of this one's type. It is compiled into the kernel.
    pub fn literal(self, number: f64) -> Self {
        Self { value: Value::literal(Self::bits(self.dtype, number)), ..self }
    }

    /// Of a number, as a closure on `dtype` holds it.
    pub fn bits(dtype: DType, number: f64) -> u64 {
        if dtype == DType::F64 { number.to_bits() } else { (number as f32).to_bits().into() }
    }

    fn apply(self, function: Function, inputs: &[Value]) -> Self {
        Self { value: Value::apply(function, self.dtype, inputs), ..self }
    }

    fn unary(self, function: Function) -> Self {
        self.apply(function, &[self.value])
    }

    fn binary(self, function: Function, other: Self) -> Self {
        self.apply(function, &[self.value, other.value])
    }

    /// `yes` if this is the result of a comparison that holds.
    fn select(self, yes: Self, no: Self) -> Self {
        self.apply(Function::Select, &[self.value, yes.value, no.value])
    }

    pub fn exp(self) -> Self {
        self.unary(Function::Exp)
    }

    pub fn ln(self) -> Self {
        self.unary(Function::Ln)
    }

    pub fn rsqrt(self) -> Self {
        self.unary(Function::Rsqrt)
    }

    pub fn recip(self) -> Self {
        self.literal(1.0) / self
    }

    /// NaN passes through.
    pub fn at_least(self, floor: f64) -> Self {
        self.max(self.literal(floor))
    }

    /// It is NaN if this one is.
    pub fn max(self, other: Self) -> Self {
        self.binary(Function::Less, other).select(other, self)
    }

    pub fn if_nonzero(self, then: Self, otherwise: Self) -> Self {
        self.binary(Function::NotEqual, self.literal(0.0)).select(then, otherwise)
    }

    pub fn activate(self, activation: Activation) -> Self {
        match activation {
            Activation::Identity => self,
            Activation::Relu => self.at_least(0.0),
            Activation::Gelu if self.dtype.bytes() == 2 => self.unary(Function::HalfGelu),
            Activation::Gelu => self.unary(Function::Gelu),
            Activation::Silu => self.unary(Function::Silu),
            Activation::Sigmoid => self.unary(Function::Sigmoid),
            Activation::Tanh => self.unary(Function::Tanh),
        }
    }

    /// `dy` times an activation's slope here.
    pub fn activation_grad(self, activation: Activation, dy: Self) -> Self {
        match activation {
            Activation::Identity => dy,
            Activation::Relu => {
                let zero = self.literal(0.0);
                let zero_or_nan = self.binary(Function::NotEqual, self).select(self, zero);
                zero.binary(Function::Less, self).select(dy, zero_or_nan)
            }
            Activation::Gelu => self.binary(Function::GeluSlope, dy),
            Activation::Silu => self.binary(Function::SiluSlope, dy),
            Activation::Sigmoid => self.binary(Function::SigmoidSlope, dy),
            Activation::Tanh => self.binary(Function::TanhSlope, dy),
        }
    }
}

macro_rules! operators {
    ($($trait:ident::$method:ident),*) => {$(
        impl $trait for Formula {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.binary(Function::$trait, other)
            }
        }
    )*};
}

operators!(Add::add, Sub::sub, Mul::mul, Div::div);
