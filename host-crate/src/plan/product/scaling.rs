//! The arithmetic of a product or a convolution, apart from its operands.

use crate::plan::chunking::Round;
use crate::plan::slots::Factor;
use warpfold_kernels::activation::Activation;

/// The arithmetic that a product or convolution may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// Keeps every bit of the operands, and its error is as small as FMA's beside `|A| |B|`. It uses tensor cores where
    /// they are faster, splitting `f32` operands. Those can lose a small term beside large ones that cancel.
    #[default]
    Full,
    /// `f32` operands may be rounded to TF32's 11 significant bits. Sums stay `f32`.
    Tf32,
    /// Plain FMA, for every element type.
    Ieee,
}

/// The epilogue's options.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scaling {
    pub alpha: Factor,
    pub beta: Factor,
    pub activation: Activation,
}

impl Scaling {
    /// Stores the sums as they are.
    pub const IDENTITY: Self =
        Self { alpha: Factor::One, beta: Factor::Zero, activation: Activation::Identity };

    /// For one of several rounds that each add a stretch of k to the output itself.
    pub fn for_round(self, round: Round) -> Self {
        Self {
            alpha: self.alpha,
            beta: if round.is_first { self.beta } else { Factor::One },
            activation: if round.is_last { self.activation } else { Activation::Identity },
        }
    }
}
