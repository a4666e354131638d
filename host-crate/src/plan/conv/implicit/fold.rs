//! Folds a row of taps into the channels, where those alone would leave most of each of TMA's lines empty.
//!
//! In a channels-last input that has its padding stored, the pixels under a row of taps are contiguous. So they are the
//! channels of one pixel in a view whose pixels overlap.

use super::lines::Lines;
use crate::plan::conv::Convolution;
use crate::plan::conv::outputs::Outputs;
use crate::plan::window::AxisGeometry;
use crate::plan::{Plan, Planned, Tensor, copy, fill};
use warpfold_kernels::gemm::Mainloop;

const X: usize = 5;

pub fn repays(conv: &Convolution, lines: Lines) -> bool {
    let (axis_geometry, channels) = (lines.geometry(conv.geometry)[2], conv.input.shape[lines.axes().0]);
    let is_short = (channels as u64) < lines.unit();
    lines.feed.mainloop == Mainloop::Hopper
        && conv.input.shape[1] == 1
        && is_short
        && axis_geometry.taps > 1
        && axis_geometry.dilation == 1
}

/// Has `convolve` do the folded convolution.
pub fn fold(
    plan: &mut Plan,
    conv: &Convolution,
    lines: Lines,
    convolve: impl Fn(&mut Plan, &Convolution) -> Planned,
) -> Planned {
    let (axis_geometry, (inner, outer), vector) =
        (lines.geometry(conv.geometry)[2], lines.axes(), lines.vector());
    let (channels, order) = (conv.input.shape[inner], [inner, X, 4, 3, outer, 1]);
    // Each window must start on a vector.
    let padded = (channels..)
        .find(|padded| (axis_geometry.stride % vector * padded).is_multiple_of(vector))
        .unwrap_or(channels);
    let with_pixels = |tensor: &Tensor, pixels: usize| {
        let mut shape = tensor.shape.clone();
        (shape[inner], shape[X]) = (padded, pixels);
        shape
    };
    let folded = |tensor: &Tensor, pixels: usize| {
        let mut view = tensor.stepped(X, 0, pixels, axis_geometry.stride as isize);
        view.shape[inner] = axis_geometry.taps * padded;
        view
    };
    // Copies `from` into zeros, so many pixels in.
    let stage = |plan: &mut Plan, from: &Tensor, start: usize, pixels: usize| {
        let staged = plan.temporary(from.dtype, &with_pixels(from, pixels), order)?;
        plan.charge_pass(staged.bytes(), 0)?;
        plan.charge_pass(from.bytes() + staged.bytes(), from.len())?;
        if !staged.is_empty() {
            fill(plan, &staged, &[0; 8][..from.dtype.bytes()])?;
        }
        if !from.is_empty() {
            copy(plan, from, &staged.narrowed(inner, 0, channels).narrowed(X, start, from.shape[X]))?;
        }
        Ok(staged)
    };

    let used = axis_geometry.pixels_used(conv.input.shape[X]);
    let pixels = ((axis_geometry.end() + axis_geometry.padding) as usize).next_multiple_of(vector);
    let staged = stage(
        plan,
        &conv.input.narrowed(X, used.start, used.len()),
        axis_geometry.padding.max(0) as usize,
        pixels,
    )?;
    let mut whole = Convolution { input: folded(&staged, axis_geometry.out_pixels), ..conv.clone() };
    whole.geometry[2] = AxisGeometry { out_pixels: axis_geometry.out_pixels, ..AxisGeometry::NONE };
    if lines.k_major {
        whole.filters = folded(&stage(plan, &conv.filters, 0, axis_geometry.taps)?, 1);
        return convolve(plan, &whole);
    }
    let sums =
        conv.outputs.reserve_sums(plan, &with_pixels(&conv.outputs.array, axis_geometry.taps), order)?;
    (whole.geometry[2], whole.outputs) = (whole.geometry[2].swapped(), Outputs::bare(folded(&sums, 1)));
    convolve(plan, &whole)?;
    conv.outputs.finish(plan, Some(&sums.narrowed(inner, 0, channels)))
}
