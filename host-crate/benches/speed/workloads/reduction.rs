//! The shape of a reduction.

use super::{Array, Mode, Stored, show_lengths};
use warpfold::{Float, Reduce};

#[derive(Clone, Copy, Debug)]
pub enum Statistic {
    Sum,
    Mean,
    Max,
    Var,
}

/// Along the middle axis of a row-major array.
#[derive(Clone)]
pub struct Reduction {
    pub mode: Mode,
    pub statistic: Statistic,
    pub shape: [usize; 3],
}

impl Reduction {
    pub fn name(&self) -> String {
        format!("{} {:?} {} axis 1", self.mode.name(), self.statistic, show_lengths(&self.shape))
            .to_lowercase()
    }

    /// The input and the result.
    pub fn arrays(&self) -> [Stored; 2] {
        let [outer, _, inner] = self.shape;
        [Stored::row_major(&self.shape), Stored::row_major(&[outer, 1, inner])]
    }

    pub fn run<T: Float>(&self, x: &Array<T>, out: &mut Array<T>) -> warpfold::Result<()> {
        match self.statistic {
            Statistic::Sum => Reduce::sum().axes(&[1]).run_into(x, out),
            Statistic::Mean => Reduce::mean().axes(&[1]).run_into(x, out),
            Statistic::Max => Reduce::max().axes(&[1]).run_into(x, out),
            Statistic::Var => Reduce::var(0.0).axes(&[1]).run_into(x, out),
        }
    }
}
