//! Plans the direct kernels, which convolve by plain FMA with no matrix in between.
//!
//! Each module uses only those that are listed before it.

mod common;

mod grouped;

mod tiling;

mod tiled_cost;

mod tiled;

use super::chunks::in_chunks;
use super::convolution::Convolution;
use crate::plan::builder::{Plan, Planned};

pub fn convolve(plan: &mut Plan, conv: &Convolution) -> Planned {
    plan.cheapest([tiled::convolve, grouped::convolve], |plan, kernel| in_chunks(plan, conv, &kernel))
}

/// For a convolution with any border.
pub fn filter(plan: &mut Plan, conv: &Convolution) -> Planned {
    in_chunks(plan, conv, &tiled::convolve)
}
