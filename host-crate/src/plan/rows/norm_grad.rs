//! Plans the gradients of a normalisation.
//!
//! They start from `dz`, which is `dy` times the activation's slope. With `s` for the standardised input:
//!
//! | Gradient | Value |
//! |---|---|
//! | Bias, residual | `dz`, summed over the axes that the array is broadcast along |
//! | Scale | `dz * s`, summed likewise |
//! | Input | `(g - mean(g) - s * mean(g * s)) / sqrt(variance + epsilon)`, with `g = dz * scale` |
//!
//! The means are along a row. In batch norm the scale is constant along a row, so one pass finds the sums for all of
//! these.

use super::arrays::{D_BIAS, D_SCALE, Rows, Symbols};
use super::norm::{Normalize, Standardised};
use super::resident::Resident;
use crate::expr::Formula;
use crate::layout::{PerAxis, Tensor};
use crate::plan::builder::{Plan, Planned};
use warpfold_kernels::activation::Activation;
use warpfold_kernels::rows::params::RowFunction;
use warpfold_kernels::rows::params::operand::{DY, MEAN, SCALE, VARIANCE};

/// Each gradient has the rank of the input, and can be broadcast to its shape.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct NormalizeGrad {
    /// It has statistics, and its output is the input's gradient.
    pub forward: Normalize,
    pub dy: Tensor,
    pub d_scale: Option<Tensor>,
    pub d_bias: Option<Tensor>,
    pub d_residual: Option<Tensor>,
}

/// Gradients that are sums over the same axes: of `dz * s`, and of `dz`.
#[derive(Clone, Copy, Default)]
struct Sums<'a> {
    d_scale: Option<&'a Tensor>,
    d_bias: Option<&'a Tensor>,
}

impl NormalizeGrad {
    fn rows(&self, kept: &[usize], Sums { d_scale, d_bias }: Sums<'_>) -> Rows {
        let others = [(DY, Some(&self.dy)), (D_SCALE, d_scale), (D_BIAS, d_bias)];
        Rows::new(self.forward.arrays().into_iter().chain(others), kept)
    }

    fn standardise(&self, symbols: &Symbols<'_>) -> Standardised {
        self.forward.standardise(symbols, [symbols.get(MEAN), symbols.get(VARIANCE)])
    }

    fn dz(&self, symbols: &Symbols<'_>, standardised: &Standardised) -> Formula {
        match self.forward.activation {
            Activation::Identity => symbols.get(DY),
            activation => {
                Normalize::affine(symbols, standardised.value).activation_grad(activation, symbols.get(DY))
            }
        }
    }

    pub fn plan(&self, plan: &mut Plan) -> Planned {
        let forward = &self.forward;
        let rows = self.rows(&forward.kept, Sums::default());
        let resident = Resident::choose(plan, RowFunction::NormalizeGrad, &rows);

        // A closure has too few arrays to work `dz` out from a residual as it goes, and the resident kernel cannot.
        let whole_d_residual = self.d_residual.as_ref().filter(|grad| grad.shape == forward.x.shape);
        let must_store =
            forward.activation != Activation::Identity && (forward.residual.is_some() || resident.is_some());
        if let Some(dz) = whole_d_residual.or(must_store.then_some(&forward.output)) {
            let to_dz = Self { forward: Normalize { output: dz.clone(), ..forward.clone() }, ..self.clone() };
            let rows = to_dz.rows(&forward.kept, Sums::default());
            rows.map(plan, |symbols| vec![(rows.output(), self.dz(symbols, &self.standardise(symbols)))])?;
            let forward =
                Normalize { activation: Activation::Identity, bias: None, residual: None, ..forward.clone() };
            let d_residual = self.d_residual.clone().filter(|_| whole_d_residual.is_none());
            return Self { forward, dy: dz.clone(), d_residual, ..self.clone() }.plan(plan);
        }

        // The input's gradient comes last, since it may overwrite `dz`.
        let mut shared = Sums::default();
        for (kept, sums) in self.sums() {
            let is_first_alike = *kept == forward.kept && shared.d_scale.or(shared.d_bias).is_none();
            if is_first_alike && resident.is_none() && rows.is_constant_along_rows(SCALE) {
                shared = sums;
            } else {
                self.rows(kept, sums)
                    .in_parts(plan, &|plan, rows, scratch| self.sum(plan, rows, scratch, false).map(drop))?;
            }
        }
        match resident {
            Some(resident) => resident.launch(plan, &rows, forward.options()),
            None => self
                .rows(&forward.kept, shared)
                .in_parts(plan, &|plan, rows, scratch| self.input(plan, rows, scratch)),
        }
    }

    /// The parameters' gradients, in groups that one pass can find, each with its shape.
    fn sums(&self) -> Vec<(&PerAxis<usize>, Sums<'_>)> {
        let mut groups = Vec::new();
        groups.extend(
            self.d_scale.iter().map(|grad| (&grad.shape, Sums { d_scale: Some(grad), d_bias: None })),
        );
        for grad in self.d_bias.iter().chain(&self.d_residual) {
            match groups.iter_mut().find(|(shape, sums)| **shape == grad.shape && sums.d_bias.is_none()) {
                Some((_, sums)) => sums.d_bias = Some(grad),
                None => groups.push((&grad.shape, Sums { d_scale: None, d_bias: Some(grad) })),
            }
        }
        groups
    }

    /// Sums `dz` and `dz * s` along each row, or `g` and `g * s` if `is_scaled`, and says where they are. Those that
    /// the rows have arrays for also go there.
    fn sum(
        &self,
        plan: &mut Plan,
        rows: &Rows,
        scratch: [Tensor; 2],
        is_scaled: bool,
    ) -> Planned<[Tensor; 2]> {
        let direct = rows.pair([D_BIAS, D_SCALE]);
        let needs_copy = direct.is_none() && (rows.has(D_BIAS) || rows.has(D_SCALE));
        let [plain, weighted] = &direct.unwrap_or(scratch);
        rows.sum(plan, [plain, weighted], 1, |symbols| {
            let standardised = self.standardise(symbols);
            let dz = self.dz(symbols, &standardised);
            let term = if is_scaled { dz * symbols.get(SCALE) } else { dz };
            [term, term * standardised.value]
        })?;
        if needs_copy {
            rows.map(plan, |symbols| {
                let store = |(place, sum): (usize, &Tensor)| Some((rows.per_row(place)?, symbols.of(sum)));
                [(D_BIAS, plain), (D_SCALE, weighted)].into_iter().filter_map(store).collect()
            })?;
        }
        Ok([plain.clone(), weighted.clone()])
    }

    /// The input's gradient, in two passes. A scale that is constant along a row is left out of the sums.
    fn input(&self, plan: &mut Plan, rows: &Rows, scratch: [Tensor; 2]) -> Planned {
        let is_scaled = !rows.is_constant_along_rows(SCALE);
        let sums = self.sum(plan, rows, scratch, is_scaled)?;
        rows.map(plan, |symbols| {
            let standardised = self.standardise(symbols);
            let [mean, correlation] =
                sums.each_ref().map(|sum| symbols.of(sum) * standardised.numbers.inverse_count);
            let (mut term, mut factor) = (self.dz(symbols, &standardised), standardised.inverse_deviation);
            if let Some(scale) = symbols.optional(SCALE) {
                let scaled = if is_scaled { &mut term } else { &mut factor };
                *scaled = *scaled * scale;
            }
            let centred = if self.forward.is_centred { term - mean } else { term };
            vec![(rows.output(), (centred - standardised.value * correlation) * factor)]
        })
    }
}
