//! Everything that can be planned.

use super::builder::{Plan, Planned};
use super::repack::Repack;
use super::slots::Scalar;
use super::{
    attention, chains, closure, conv, copy, gemm, indexing, matmul, pool, random, reduce, rows, solver, sort,
    window,
};
use crate::layout::Tensor;

/// One call, with [virtual addresses](super::slots). It is all that the planner knows of the call, so it is also the
/// key of the plan cache.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Problem {
    /// Between tensors of one shape. It casts if their types differ.
    Copy {
        from: Tensor,
        to: Tensor,
    },
    Fill {
        to: Tensor,
        value: Scalar,
    },
    Map(closure::Map),
    Fold(closure::Fold),
    Reduce(reduce::Reduction),
    Softmax(rows::Softmax),
    Normalize(Box<rows::Normalize>),
    NormalizeGrad(Box<rows::NormalizeGrad>),
    Scan(rows::Scan),
    Sort(sort::Sort),
    Indexing(indexing::Indexing),
    Draw(random::Draw),
    Im2col(window::Unfolding),
    Col2im(window::Unfolding),
    Pool(pool::Pool),
    Unpool(pool::Unpool),
    /// Prepares a copy of a constant, at an address.
    Repack {
        repack: Repack,
        address: u64,
    },
    Matmul(matmul::Matmul),
    Convolution {
        conv: conv::Convolution,
        pass: conv::Pass,
        algorithm: conv::Algorithm,
    },
    /// A convolution with any border.
    Filter(conv::Convolution),
    Attention(Box<attention::Attention>),
    Sweep(solver::Sweep),
    Residual(solver::Residual),
    Control(solver::Control),
}

impl Problem {
    pub fn plan(&self, plan: &mut Plan) -> Planned {
        match self {
            Self::Copy { from, to } => closure::copy_or_cast(plan, from, to),
            Self::Fill { to, value } => copy::fill(plan, to, value.element()),
            Self::Map(map) => map.plan(plan),
            Self::Fold(fold) => fold.plan(plan),
            Self::Reduce(reduction) => closure::reduce_or_fold(plan, reduction),
            Self::Softmax(softmax) => softmax.plan(plan),
            Self::Normalize(normalize) => normalize.plan(plan),
            Self::NormalizeGrad(grad) => grad.plan(plan),
            Self::Scan(scan) => scan.plan(plan),
            Self::Sort(sort) => sort.plan(plan),
            Self::Indexing(indexing) => indexing.plan(plan),
            Self::Draw(draw) => draw.plan(plan),
            Self::Im2col(unfolding) => unfolding.im2col(plan),
            Self::Col2im(unfolding) => unfolding.col2im(plan),
            Self::Pool(pool) => pool.plan(plan),
            Self::Unpool(unpool) => unpool.plan(plan),
            Self::Repack { repack, address } => gemm::pack::write(plan, repack, *address),
            Self::Matmul(matmul) => chains::keep_short(plan, |plan| matmul.plan(plan)),
            Self::Convolution { conv, pass, algorithm } => {
                chains::keep_short(plan, |plan| pass.plan(plan, conv, *algorithm))
            }
            Self::Filter(conv) => chains::keep_short(plan, |plan| conv::filter(plan, conv)),
            Self::Attention(attention) => attention.plan(plan),
            Self::Sweep(sweep) => sweep.plan(plan),
            Self::Residual(residual) => residual.plan(plan),
            Self::Control(control) => control.plan(plan),
        }
    }
}
