//! Parts that tiled kernels of any family are built from.

pub mod pipeline;
pub mod walk;
