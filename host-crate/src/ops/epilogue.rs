//! The options that products and convolutions share: `activation(alpha * AB + beta * C + bias + residual)`.

use crate::device::{Operand, Submission};
use crate::error::Call;
use crate::layout::Tensor;
use crate::plan::outputs::Outputs;
use crate::plan::product;
use crate::{Data, DeviceArrayBase, Float, Result};
use ndarray::Dimension;
use std::fmt;
use std::marker::PhantomData;
use warpfold_kernels::activation;

pub use crate::plan::product::Precision;

/// A function applied to each result before it is rounded and stored. Each passes NaN through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `x`.
    #[default]
    Identity,
    /// `max(x, 0)`.
    Relu,
    /// `x / 2 * (1 + erf(x / sqrt(2)))`.
    Gelu,
    /// `x / (1 + exp(-x))`.
    Silu,
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// `tanh(x)`.
    Tanh,
}

impl Activation {
    pub(super) fn for_kernel(self) -> activation::Activation {
        match self {
            Self::Identity => activation::Activation::Identity,
            Self::Relu => activation::Activation::Relu,
            Self::Gelu => activation::Activation::Gelu,
            Self::Silu => activation::Activation::Silu,
            Self::Sigmoid => activation::Activation::Sigmoid,
            Self::Tanh => activation::Activation::Tanh,
        }
    }
}

/// What is done to the sums besides adding arrays to them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scaling {
    pub alpha: f64,
    pub beta: f64,
    pub activation: Activation,
}

impl Default for Scaling {
    fn default() -> Self {
        Self { alpha: 1.0, beta: 0.0, activation: Activation::Identity }
    }
}

/// The builder methods of an operation that has the fields `scaling` and `precision`.
macro_rules! epilogue_options {
    ($bias_axis:literal) => {
        /// Scales the product. The default is 1. With 0, the operands are not read.
        pub fn alpha(mut self, alpha: f64) -> Self {
            self.scaling.alpha = alpha;
            self
        }

        /// Adds this multiple of the output's old values, so it needs an `_into` call. With 0, the default,
        /// they are not read.
        pub fn beta(mut self, beta: f64) -> Self {
            self.scaling.beta = beta;
            self
        }

        /// Applies a function last of all.
        pub fn activation(mut self, activation: $crate::Activation) -> Self {
            self.scaling.activation = activation;
            self
        }

        /// Chooses the arithmetic. The default is [`Precision::Full`](crate::Precision::Full).
        pub fn precision(self, precision: $crate::Precision) -> Self {
            Self { precision, ..self }
        }

        #[doc = concat!("Adds a vector along ", $bias_axis, ". It has the output's element type.")]
        pub fn bias<U: Float, D: Dimension>(
            self,
            bias: &DeviceArrayBase<impl Data, U, D>,
        ) -> Fused<'_, Self, U> {
            Fused::new(self).bias(bias)
        }

        /// Adds an array of the output's element type, broadcast to the output's shape.
        pub fn residual<U: Float, D: Dimension>(
            self,
            residual: &DeviceArrayBase<impl Data, U, D>,
        ) -> Fused<'_, Self, U> {
            Fused::new(self).residual(residual)
        }
    };
}
pub(super) use epilogue_options;

/// Gives [`Fused`] the setters of its operation: these, and those of `epilogue_options`.
macro_rules! fused_options {
    ($operation:ident $(, $name:ident: $ty:ty)*) => {
        fused_options!(@all $operation $(, $name: $ty)*,
            alpha: f64, beta: f64, activation: $crate::Activation, precision: $crate::Precision);
    };
    (@all $operation:ident $(, $name:ident: $ty:ty)*) => {
        impl<U: Float> Fused<'_, $operation, U> {$(
            #[doc = concat!("As [`", stringify!($operation), "::", stringify!($name), "`].")]
            pub fn $name(mut self, $name: $ty) -> Self {
                self.operation = self.operation.$name($name);
                self
            }
        )*}
    };
}
pub(super) use fused_options;

/// A [`Matmul`](crate::Matmul) or a [`Conv`](crate::Conv) with a borrowed bias or residual, of element type `U`.
/// It has all the operation's setters, so they work in any order.
///
/// ```
/// # use warpfold::{Device, Matmul, ndarray::array};
/// let device = Device::auto()?;
/// let (x, bias) = (device.upload(&array![[1.0f32, 2.0], [0.0, 1.0]])?, device.upload(&array![10.0, 20.0])?);
/// let y = Matmul::new().bias(&bias).residual(&x).run(&x, &x)?;
/// assert_eq!(y.to_host()?, array![[12.0, 26.0], [10.0, 22.0]]);
/// # Ok::<(), warpfold::Error>(())
/// ```
///
/// # Errors
/// Its calls fail as the operation's do, and also if the bias has the wrong shape or the residual cannot be broadcast.
#[derive(Clone, Copy)]
#[must_use]
pub struct Fused<'a, Operation, U> {
    pub(super) operation: Operation,
    pub(super) addends: Addends<'a>,
    element: PhantomData<U>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Addends<'a> {
    bias: Option<Operand<'a>>,
    residual: Option<Operand<'a>>,
}

impl<'a, Operation, U: Float> Fused<'a, Operation, U> {
    pub(super) fn new(operation: Operation) -> Self {
        Self { operation, addends: Addends::default(), element: PhantomData }
    }

    /// Sets the bias: a vector along a product's last axis, or along a convolution's channels.
    pub fn bias<D: Dimension>(mut self, bias: &'a DeviceArrayBase<impl Data, U, D>) -> Self {
        self.addends.bias = Some(bias.operand());
        self
    }

    /// Sets the residual, which is broadcast to the output's shape.
    pub fn residual<D: Dimension>(mut self, residual: &'a DeviceArrayBase<impl Data, U, D>) -> Self {
        self.addends.residual = Some(residual.operand());
        self
    }
}

impl<Operation: fmt::Debug, U> fmt::Debug for Fused<'_, Operation, U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shapes = [self.addends.bias, self.addends.residual].map(|addend| Some(&addend?.tensor.shape));
        f.debug_struct("Fused")
            .field("operation", &self.operation)
            .field("bias", &shapes[0])
            .field("residual", &shapes[1])
            .finish()
    }
}

impl<'a> Addends<'a> {
    /// Names the output and the addends in a submission, all with the output's shape. The bias runs along `bias_axis`,
    /// if any.
    pub fn outputs(
        &self,
        submission: &mut Submission<'a>,
        out: Operand<'a>,
        bias_axis: Option<usize>,
        Scaling { alpha, beta, activation }: Scaling,
    ) -> Result<Outputs> {
        let (call, shape) = (submission.call(), &out.tensor.shape);
        let spread = |bias: Tensor| {
            let len = bias_axis.map_or(1, |axis| shape[axis]);
            if bias.shape[..] != [len] {
                return Err(
                    call.invalid(format!("the bias has shape {:?}, and needs shape [{len}]", bias.shape))
                );
            }
            let stride = |axis| if Some(axis) == bias_axis { bias.strides[0] } else { 0 };
            Ok(Tensor { shape: shape.clone(), strides: (0..shape.len()).map(stride).collect(), ..bias })
        };
        let [bias, residual] =
            [self.bias, self.residual].map(|addend| addend.map(|array| submission.reads(array)));
        Ok(Outputs {
            array: submission.writes(out),
            bias: bias.map(spread).transpose()?,
            residual: residual
                .map(|residual| call.broadcast("the residual", &residual, shape))
                .transpose()?,
            scaling: product::Scaling {
                alpha: submission.factor(alpha),
                beta: submission.factor(beta),
                activation: activation.for_kernel(),
            },
        })
    }
}

/// A call that makes its output has no old values to scale. `into` is the form of it that has.
pub(super) fn refuse_beta(call: Call<'_>, &Scaling { beta, .. }: &Scaling, into: &str) -> Result<()> {
    if beta == 0.0 {
        return Ok(());
    }
    Err(call.invalid(format!("beta is {beta}, but a new array has no values to scale; use `{into}`")))
}
