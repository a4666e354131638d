//! Plans the filling of an array with random numbers.

use super::builder::{Plan, Planned, entry};
use super::closure::{Map, copy_or_cast};
use crate::expr::{Formula, Value};
use crate::layout::Tensor;
use warpfold_kernels::closure::primitives::Function;
use warpfold_kernels::element::DType;
use warpfold_kernels::random::catalog::DRAW;
use warpfold_kernels::random::draw::{DRAWS_PER_BLOCK, DrawParams, numbers_per_draw};

/// Fills the output in row-major order, and then counts the call.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Draw {
    pub is_normal: bool,
    /// Two `u64`s: the seed, and the calls so far.
    pub state: Tensor,
    pub output: Tensor,
}

impl Draw {
    pub fn plan(&self, plan: &mut Plan) -> Planned {
        if !self.output.is_empty() {
            self.fill(plan, &self.output, 0)?;
        }
        let trace = Formula::trace(|recording| {
            recording
                .store(0, Value::apply(Function::Add, DType::U64, &[Value::operand(0), Value::literal(1)]));
        });
        Map { trace, arrays: vec![self.state.narrowed(0, 1, 1)] }.plan(plan)
    }

    /// Fills a part of the output with the call's numbers from `start` on. The kernel writes contiguous memory, so any
    /// other view goes through the scratch, in halves until it fits.
    fn fill(&self, plan: &mut Plan, part: &Tensor, start: u64) -> Planned {
        let row_major = (0..part.shape.len()).rev();
        if part.is_dense_in(row_major.clone()) {
            let (end, per_draw) = (start + part.len() as u64, numbers_per_draw(part.dtype));
            let blocks = (end.div_ceil(per_draw) - start / per_draw).div_ceil(DRAWS_PER_BLOCK);
            let params = DrawParams {
                state: self.state.address,
                output: part.address,
                start,
                end,
                is_normal: self.is_normal,
            };
            return plan.launch(entry(DRAW, part.dtype), blocks, params);
        }
        if part.bytes() as u64 <= plan.scratch_left() {
            return plan.scope(|plan| {
                let staged = plan.temporary(part.dtype, &part.shape, row_major)?;
                self.fill(plan, &staged, start)?;
                copy_or_cast(plan, &staged, part)
            });
        }
        let axis = part.shape.iter().position(|&len| len > 1).expect("one element is dense");
        let (len, half) = (part.shape[axis], part.shape[axis] / 2);
        let first = part.narrowed(axis, 0, half);
        self.fill(plan, &first, start)?;
        self.fill(plan, &part.narrowed(axis, half, len - half), start + first.len() as u64)
    }
}
