//! Plans a normalisation.

use super::arrays::{Rows, Symbols};
use super::resident::{Options, Resident};
use crate::expr::Formula;
use crate::layout::{PerAxis, Tensor};
use crate::plan::builder::{Plan, Planned};
use crate::plan::slots::Scalar;
use warpfold_kernels::activation::Activation;
use warpfold_kernels::element::DType;
use warpfold_kernels::reduce::Operation;
use warpfold_kernels::rows::params::RowFunction;
use warpfold_kernels::rows::params::operand::{BIAS, MEAN, OUT, RESIDUAL, SCALE, VARIANCE, X};

/// The numbers of a norm's closures, which come first among its call's.
pub struct NormNumbers<N> {
    pub epsilon: N,
    /// Of the elements in a row.
    pub inverse_count: N,
}

impl NormNumbers<f64> {
    pub fn bits(&self, dtype: DType) -> [u64; 2] {
        [self.epsilon, self.inverse_count].map(|number| Formula::bits(dtype, number))
    }
}

/// What a closure knows of an element of a norm's input.
pub(super) struct Standardised {
    /// `(x - mean) / sqrt(variance + epsilon)`.
    pub value: Formula,
    pub inverse_deviation: Formula,
    pub numbers: NormNumbers<Formula>,
}

/// `activation((x - mean) / sqrt(variance + epsilon) * scale + bias + residual)`. Each tensor can be broadcast to the
/// shape of `x`, which is not empty.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Normalize {
    /// The statistics' shape: 1 on the axes that they are taken over.
    pub kept: PerAxis<usize>,
    /// If not, the mean is 0, as in RMS norm.
    pub is_centred: bool,
    /// As an `f64`.
    pub epsilon: Scalar,
    pub activation: Activation,
    pub x: Tensor,
    pub scale: Option<Tensor>,
    pub bias: Option<Tensor>,
    pub residual: Option<Tensor>,
    /// The mean and the variance, in the accumulator's type.
    pub statistics: Option<[Tensor; 2]>,
    /// Whether those are read, rather than found.
    pub has_given_statistics: bool,
    /// It has the shape of `x`.
    pub output: Tensor,
}

impl Normalize {
    /// The arrays, with their places in [`Rows`].
    pub(super) fn arrays(&self) -> [(usize, Option<&Tensor>); 7] {
        let statistic = |i: usize| self.statistics.as_ref().map(|both| &both[i]);
        [
            (OUT, Some(&self.output)),
            (X, Some(&self.x)),
            (SCALE, self.scale.as_ref()),
            (BIAS, self.bias.as_ref()),
            (RESIDUAL, self.residual.as_ref()),
            (MEAN, statistic(0)),
            (VARIANCE, statistic(1)),
        ]
    }

    pub(super) fn options(&self) -> Options {
        let Self { is_centred, activation, epsilon, .. } = *self;
        Options { is_centred, activation, epsilon: epsilon.number(), ..Options::default() }
    }

    /// A closure calls this once, before it takes any other number.
    pub(super) fn standardise(&self, symbols: &Symbols<'_>, [mean, variance]: [Formula; 2]) -> Standardised {
        let numbers = NormNumbers { epsilon: symbols.next_number(), inverse_count: symbols.next_number() };
        let deviation = if self.is_centred { symbols.get(X) - mean } else { symbols.get(X) };
        let inverse_deviation = (variance + numbers.epsilon).rsqrt();
        Standardised { value: deviation * inverse_deviation, inverse_deviation, numbers }
    }

    /// What the activation is applied to.
    pub(super) fn affine(symbols: &Symbols<'_>, standardised: Formula) -> Formula {
        let scaled = symbols.optional(SCALE).map_or(standardised, |scale| standardised * scale);
        [BIAS, RESIDUAL]
            .into_iter()
            .filter_map(|addend| symbols.optional(addend))
            .fold(scaled, |sum, term| sum + term)
    }

    pub fn plan(&self, plan: &mut Plan) -> Planned {
        let rows = Rows::new(self.arrays(), &self.kept);
        if self.has_given_statistics {
            return self.apply(plan, &rows, &given(&rows).expect("there are statistics"));
        }
        if let Some(resident) = Resident::choose(plan, RowFunction::Normalize, &rows) {
            return resident.launch(plan, &rows, self.options());
        }
        rows.in_parts(plan, &|plan, rows, scratch| {
            let (wanted, found) =
                (given(rows), rows.pair([MEAN, VARIANCE]).filter(|_| self.is_centred).unwrap_or(scratch));
            match self.is_centred {
                true => rows.statistics(plan, Operation::Variance, &found)?,
                false => {
                    rows.sum(plan, [&found[1]], rows.len(), |symbols| [symbols.get(X) * symbols.get(X)])?
                }
            }
            if let Some([mean, variance]) = wanted.filter(|wanted| *wanted != found) {
                rows.map(plan, |symbols| {
                    let [centre, spread] = found.each_ref().map(|statistic| symbols.of(statistic));
                    vec![
                        (mean, if self.is_centred { centre } else { centre.literal(0.0) }),
                        (variance, spread),
                    ]
                })?;
            }
            self.apply(plan, rows, &found)
        })
    }

    fn apply(&self, plan: &mut Plan, rows: &Rows, statistics: &[Tensor; 2]) -> Planned {
        rows.map(plan, |symbols| {
            let standardised =
                self.standardise(symbols, statistics.each_ref().map(|tensor| symbols.of(tensor)));
            vec![(rows.output(), Self::affine(symbols, standardised.value).activate(self.activation))]
        })
    }
}

/// The caller's statistics.
fn given(rows: &Rows) -> Option<[Tensor; 2]> {
    Some([rows.per_row(MEAN)?, rows.per_row(VARIANCE)?])
}
