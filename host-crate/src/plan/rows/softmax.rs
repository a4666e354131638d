//! Plans softmax, its logarithm and their gradients.

use super::arrays::Rows;
use super::resident::{Options, Resident};
use crate::layout::Tensor;
use crate::plan::builder::{Plan, Planned};
use warpfold_kernels::reduce::Operation;
use warpfold_kernels::rows::params::RowFunction;
use warpfold_kernels::rows::params::operand::{DY, OUT, X};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SoftmaxPass {
    /// `x` is the input. A `dy` has a weight for each row.
    Forward,
    /// `x` is the forward pass's result.
    Gradient,
}

/// The output has the shape of `x`, to which `dy` can be broadcast.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Softmax {
    pub pass: SoftmaxPass,
    pub is_logarithm: bool,
    pub axis: usize,
    pub x: Tensor,
    pub dy: Option<Tensor>,
    pub output: Tensor,
}

impl Softmax {
    pub fn plan(&self, plan: &mut Plan) -> Planned {
        let mut kept = self.x.shape.clone();
        kept[self.axis] = 1;
        let rows = Rows::new([(OUT, Some(&self.output)), (X, Some(&self.x)), (DY, self.dy.as_ref())], &kept);
        let function = match self.pass {
            SoftmaxPass::Forward => RowFunction::Softmax,
            SoftmaxPass::Gradient => RowFunction::SoftmaxGrad,
        };
        if let Some(resident) = Resident::choose(plan, function, &rows) {
            return resident.launch(
                plan,
                &rows,
                Options { is_logarithm: self.is_logarithm, ..Options::default() },
            );
        }
        rows.in_parts(plan, &|plan, rows, statistics| match self.pass {
            SoftmaxPass::Forward => self.forward(plan, rows, statistics),
            SoftmaxPass::Gradient => self.gradient(plan, rows, &statistics[0]),
        })
    }

    fn forward(&self, plan: &mut Plan, rows: &Rows, statistics: [Tensor; 2]) -> Planned {
        rows.statistics(plan, Operation::LogSumExp, &statistics)?;
        // What each row needs of its sum is worked out once, in the sum's place.
        let [peak, sum] = &statistics;
        rows.map(plan, |symbols| {
            let total = symbols.of(sum).at_least(1.0);
            vec![(sum.clone(), if self.is_logarithm { total.ln() } else { total.recip() })]
        })?;
        rows.map(plan, |symbols| {
            let (shifted, of_sum) = (symbols.get(X) - symbols.of(peak), symbols.of(sum));
            let y = if self.is_logarithm { shifted - of_sum } else { shifted.exp() * of_sum };
            vec![(rows.output(), symbols.optional(DY).map_or(y, |weight| y * weight))]
        })
    }

    fn gradient(&self, plan: &mut Plan, rows: &Rows, sum: &Tensor) -> Planned {
        rows.sum(plan, [sum], 1, |symbols| {
            [if self.is_logarithm { symbols.get(DY) } else { symbols.get(X) * symbols.get(DY) }]
        })?;
        rows.map(plan, |symbols| {
            let (y, dy, sum) = (symbols.get(X), symbols.get(DY), symbols.of(sum));
            vec![(rows.output(), if self.is_logarithm { dy - y.exp() * sum } else { y * (dy - sum) })]
        })
    }
}
