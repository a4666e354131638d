//! The options that products and convolutions share: their strategy, their operands and their reference.

use crate::check::Expected;
use crate::placement::{Placed, Placement};
use crate::scalar::{Scalar, normal};
use ndarray::{Axis, Zip};
use proptest::prelude::*;
use warpfold::{Activation, Device, Precision};

pub const ACTIVATIONS: [Activation; 6] = [
    Activation::Identity,
    Activation::Relu,
    Activation::Gelu,
    Activation::Silu,
    Activation::Sigmoid,
    Activation::Tanh,
];

#[derive(Clone, Debug)]
pub struct Epilogue {
    pub alpha: f64,
    pub beta: f64,
    pub activation: Activation,
    pub precision: Precision,
    pub bias: Option<Placement>,
    pub residual: Option<Placement>,
    pub out: Placement,
    /// Whether half operands have an `f32` output.
    pub wide: bool,
}

impl Default for Epilogue {
    fn default() -> Self {
        let (activation, precision, out) = Default::default();
        Self { alpha: 1.0, beta: 0.0, activation, precision, bias: None, residual: None, out, wide: false }
    }
}

/// The arrays of an [`Epilogue`].
pub struct Outputs<U> {
    pub out: Placed<U>,
    pub bias: Option<Placed<U>>,
    pub residual: Option<Placed<U>>,
    bias_axis: usize,
}

impl Epilogue {
    /// Half the cases have only alpha, which kernels store by a path of its own.
    pub fn any() -> impl Strategy<Value = Self> {
        let select = prop::sample::select::<f64>;
        let precision = prop::sample::select(&[Precision::Full, Precision::Tf32, Precision::Ieee][..]);
        let plain =
            (select(&[1.0, 1.0, 1.0, 1.0, -0.75, 0.3, 0.0][..]), precision, Placement::any(), any::<bool>())
                .prop_map(|(alpha, precision, out, wide)| Self {
                    alpha,
                    precision,
                    out,
                    wide,
                    ..Self::default()
                });
        let addend = || prop::option::of(Placement::any());
        let more =
            (select(&[0.0, 1.0, -0.5][..]), prop::sample::select(&ACTIVATIONS[..]), addend(), addend());
        (plain, prop::option::of(more)).prop_map(|(plain, more)| match more {
            Some((beta, activation, bias, residual)) => Self { beta, activation, bias, residual, ..plain },
            None => plain,
        })
    }

    /// Every term at once.
    pub fn full() -> Self {
        let addend = Some(Placement::default());
        Self {
            alpha: 0.3,
            beta: -0.5,
            activation: Activation::Gelu,
            bias: addend.clone(),
            residual: addend,
            ..Self::default()
        }
    }

    /// With beta 0, the output starts as NaN, which must not be read.
    pub fn outputs<U: Scalar>(&self, device: &Device, shape: &[usize], bias_axis: usize) -> Outputs<U> {
        let out = if self.beta == 0.0 {
            self.out.blank(device, shape)
        } else {
            self.out.output(device, &normal(shape, 1))
        };
        let bias =
            self.bias.as_ref().map(|at| at.input(device, &normal(&[*shape.get(bias_axis).unwrap_or(&1)], 2)));
        let residual = self.residual.as_ref().map(|at| at.input(device, &normal(shape, 3)));
        Outputs { out, bias, residual, bias_axis }
    }

    /// The most relative error that rounding its two `T` operands may add to a term.
    pub fn operand_rounding<T: Scalar>(&self) -> f64 {
        // TF32 keeps 11 significant bits, and the hardware may truncate.
        if self.precision == Precision::Tf32 && T::ROUNDING == f32::ROUNDING { 2.0 / 1024.0 } else { 0.0 }
    }

    /// Checks the output, given what the bare sums should be.
    #[track_caller]
    pub fn check<U: Scalar>(&self, sums: Expected, outputs: &Outputs<U>) {
        let mut expected =
            Expected { values: sums.values * self.alpha, slack: sums.slack * self.alpha.abs() };
        let rank = expected.values.ndim();
        let old = (self.beta != 0.0).then(|| &outputs.out.values * self.beta);
        let bias = outputs.bias.as_ref().map(|bias| match rank {
            0 => bias.values.index_axis(Axis(0), 0).to_owned(),
            _ => (outputs.bias_axis + 1..rank).fold(bias.values.clone(), |bias, _| bias.insert_axis(Axis(1))),
        });
        for term in
            [old, bias, outputs.residual.as_ref().map(|residual| residual.values.clone())].iter().flatten()
        {
            expected.values += term;
            expected.slack += &((expected.values.abs() + term.abs()) * 2.0 * U::SUM_ROUNDING);
        }
        if self.activation != Activation::Identity {
            // No activation is steeper than 1.13, and each is computed to a few units in the last place.
            Zip::from(&mut expected.values).and(&mut expected.slack).for_each(|value, slack| {
                *slack = 1.13 * *slack + 8.0 * U::SUM_ROUNDING * value.abs().max(1.0);
                *value = activate(self.activation, *value);
            });
        }
        expected.check::<U>(&outputs.out.read());
    }
}

pub fn activate(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::Identity => x,
        Activation::Relu if x < 0.0 => 0.0,
        Activation::Relu => x,
        Activation::Gelu => x / 2.0 * libm::erfc(-x / 2f64.sqrt()),
        Activation::Silu => x * activate(Activation::Sigmoid, x),
        Activation::Sigmoid => 0.5 + (x / 2.0).tanh() / 2.0,
        Activation::Tanh => x.tanh(),
        other => panic!("no reference for {other:?}"),
    }
}

/// Calls `run_into`, or the method named, on a `Matmul` or a `Conv`, with an [`Epilogue`]'s options and [`Outputs`].
#[macro_export]
macro_rules! run_fused {
    ($operation:expr, $epilogue:expr, $a:expr, $b:expr, $outputs:expr) => {
        $crate::run_fused!($operation, $epilogue, $a, $b, $outputs, run_into)
    };
    ($operation:expr, $epilogue:expr, $a:expr, $b:expr, $outputs:expr, $call:ident) => {{
        let (e, outputs) = (&$epilogue, &mut $outputs);
        let operation =
            $operation.alpha(e.alpha).beta(e.beta).activation(e.activation).precision(e.precision);
        let out = &mut outputs.out.view_mut();
        match (
            outputs.bias.as_ref().map(|bias| bias.view()),
            outputs.residual.as_ref().map(|residual| residual.view()),
        ) {
            (None, None) => operation.$call($a, $b, out),
            (Some(bias), None) => operation.bias(&bias).$call($a, $b, out),
            (None, Some(residual)) => operation.residual(&residual).$call($a, $b, out),
            (Some(bias), Some(residual)) => operation.bias(&bias).residual(&residual).$call($a, $b, out),
        }
    }};
}

/// By a central difference, so that it shares no formula with the kernel.
pub fn slope(activation: Activation, x: f64) -> f64 {
    let at = |steps: f64| activate(activation, x + steps * 1e-3);
    match activation {
        Activation::Identity => 1.0,
        Activation::Relu => f64::from(x > 0.0),
        _ => (8.0 * (at(1.0) - at(-1.0)) - (at(2.0) - at(-2.0))) / 12e-3,
    }
}
