//! Operations in which each element's result depends on its whole row.

mod norm;
mod norm_grad;
mod scan;
mod softmax;

pub use norm::{Normalize, Statistics};
pub use norm_grad::NormalizeGrad;
