//! What the iterative solvers need beyond products, reductions and element-wise functions.

pub mod catalog;
pub mod control;
pub mod residual;
pub mod sweep;
