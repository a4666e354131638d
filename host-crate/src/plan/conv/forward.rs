//! The forward convolution: plans it by each algorithm, and keeps the one with the lowest estimate.

use super::convolution::Convolution;
use super::{depthwise, direct, epilogue, im2col, implicit, pointwise, taps};
use crate::plan::builder::{Plan, Planned};
use crate::plan::geometry::AxisGeometry;
use crate::plan::slots::Factor;
use warpfold_kernels::conv::axis::{CHANNEL, FILTER};

/// How a convolution is computed. All give the same result, up to the order of the additions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// Whichever should be fastest. A 1 by 1 filter, or one as large as the input, is a plain product.
    #[default]
    Auto,
    /// A product whose kernel gathers the windows as it goes. It suits layers with many channels and filters.
    Implicit,
    /// Plain FMA on tiles of the input. It suits depthwise layers, few channels and large windows.
    Direct,
    /// A copy of the windows into scratch memory, and then a product. Transposed, it is a product and then col2im.
    Im2col,
}

pub fn convolve(plan: &mut Plan, conv: &Convolution, algorithm: Algorithm) -> Planned {
    // As in BLAS, the operands are then not read.
    if conv.outputs.scaling.alpha == Factor::Zero || conv.filters.is_empty() {
        return epilogue::alone(plan, &conv.outputs, None);
    }
    let conv = &Convolution { geometry: conv.geometry.map(AxisGeometry::simplified), ..conv.clone() };
    match algorithm {
        Algorithm::Implicit => implicit::convolve(plan, conv),
        Algorithm::Direct => direct::convolve(plan, conv),
        Algorithm::Im2col => im2col::convolve(plan, conv),
        Algorithm::Auto if pointwise::is_plain_product(conv) => pointwise::convolve(plan, conv),
        Algorithm::Auto => {
            let mut all = [
                depthwise::convolve,
                taps::convolve,
                direct::convolve,
                implicit::convolve,
                pointwise::convolve,
                im2col::convolve,
            ];
            // Where its matrix is smaller than the output, im2col is a likely winner, and cuts the others' planning short.
            if conv.filters.shape[CHANNEL..].iter().product::<usize>() < conv.filters.shape[FILTER] {
                all.rotate_right(1);
            }
            plan.cheapest(all, |plan, algorithm| algorithm(plan, conv))
        }
    }
}
