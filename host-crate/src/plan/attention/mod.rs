//! Plans attention: on a [`fused`] kernel where one suits, and otherwise in [`pieces`].
//!
//! Each module uses only those that are listed before it.

mod problem;

mod choice;

mod fused;

mod pieces;

pub use problem::{Attention, BATCH, COLUMNS, HEADS, ROWS, Scale};

use super::builder::{Plan, Planned};
use super::{chains, copy};

impl Attention {
    pub fn plan(&self, plan: &mut Plan) -> Planned {
        if self.keys() == 0 {
            return copy::fill(plan, &self.output, copy::ZEROS);
        }
        plan.attempt(|plan| fused::attend(plan, self))
            .or_else(|_| chains::keep_short(plan, |plan| pieces::attend(plan, self)))
    }
}
