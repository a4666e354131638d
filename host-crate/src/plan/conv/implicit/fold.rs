//! Folds a row of taps into the channels, where those alone would leave most of each of TMA's lines empty.
//!
//! In a channels-last input that has its padding stored, the cells under a row of taps are contiguous. So they are the
//! channels of one cell in a view whose cells overlap.

use super::lines::Lines;
use crate::plan::conv::Convolution;
use crate::plan::conv::outputs::Outputs;
use crate::plan::window::Slide;
use crate::plan::{Plan, Planned, Tensor, copy, fill};
use warpfold_kernels::gemm::Pipeline;

const X: usize = 5;

pub fn repays(conv: &Convolution, lines: Lines) -> bool {
    let (slide, channels) = (lines.slides(conv.slides)[2], conv.input.shape[lines.axes().0]);
    let is_short = (channels as u64) < lines.unit();
    lines.feed.pipeline == Pipeline::Hopper
        && conv.input.shape[1] == 1
        && is_short
        && slide.taps > 1
        && slide.dilation == 1
}

/// Has `convolve` do the folded convolution.
pub fn fold(
    plan: &mut Plan,
    conv: &Convolution,
    lines: Lines,
    convolve: impl Fn(&mut Plan, &Convolution) -> Planned,
) -> Planned {
    let (slide, (inner, outer), vector) = (lines.slides(conv.slides)[2], lines.axes(), lines.vector());
    let (channels, order) = (conv.input.shape[inner], [inner, X, 4, 3, outer, 1]);
    // Each window must start on a vector.
    let padded = (channels..)
        .find(|padded| (slide.stride % vector * padded).is_multiple_of(vector))
        .unwrap_or(channels);
    let with_cells = |tensor: &Tensor, cells: usize| {
        let mut shape = tensor.shape.clone();
        (shape[inner], shape[X]) = (padded, cells);
        shape
    };
    let folded = |tensor: &Tensor, cells: usize| {
        let mut view = tensor.stepped(X, 0, cells, slide.stride as isize);
        view.shape[inner] = slide.taps * padded;
        view
    };
    // Copies `from` into zeros, so many cells in.
    let stage = |plan: &mut Plan, from: &Tensor, start: usize, cells: usize| {
        let staged = plan.temporary(from.kind, &with_cells(from, cells), order)?;
        plan.charge_pass(staged.bytes(), 0)?;
        plan.charge_pass(from.bytes() + staged.bytes(), from.len())?;
        if !staged.is_empty() {
            fill(plan, &staged, &[0; 8][..from.kind.bytes()])?;
        }
        if !from.is_empty() {
            copy(plan, from, &staged.narrowed(inner, 0, channels).narrowed(X, start, from.shape[X]))?;
        }
        Ok(staged)
    };

    let used = slide.cells_used(conv.input.shape[X]);
    let cells = ((slide.end() + slide.padding) as usize).next_multiple_of(vector);
    let staged =
        stage(plan, &conv.input.narrowed(X, used.start, used.len()), slide.padding.max(0) as usize, cells)?;
    let mut whole = Convolution { input: folded(&staged, slide.positions), ..conv.clone() };
    whole.slides[2] = Slide { positions: slide.positions, ..Slide::NONE };
    if lines.along_k {
        whole.filters = folded(&stage(plan, &conv.filters, 0, slide.taps)?, 1);
        return convolve(plan, &whole);
    }
    let sums = conv.outputs.reserve_sums(plan, &with_cells(&conv.outputs.array, slide.taps), order)?;
    (whole.slides[2], whole.outputs) = (whole.slides[2].swapped(), Outputs::bare(folded(&sums, 1)));
    convolve(plan, &whole)?;
    conv.outputs.finish(plan, Some(&sums.narrowed(inner, 0, channels)))
}
