//! Plans the direct kernels.

mod grouped;
mod tiled;

use super::Convolution;
use super::outputs::Outputs;
use super::pieces::in_pieces;
use crate::plan::axes::Axis;
use crate::plan::gemm::product::ProductAxis;
use crate::plan::gemm::{Estimate, Product, cost};
use crate::plan::window::Slide;
use crate::plan::{Facts, Plan, Planned, Refusal, SCRATCH_ALIGNMENT, Tensor};
use warpfold_kernels::conv::direct::{Ahead, Array, Layer};
use warpfold_kernels::index::Radix;
use warpfold_kernels::kernel::EntryPoint;

pub(super) fn convolve(plan: &mut Plan, conv: &Convolution) -> Planned {
    plan.cheapest([tiled::convolve, grouped::convolve], |plan, kernel| in_pieces(plan, conv, kernel))
}

/// For a convolution with any border.
pub fn filter(plan: &mut Plan, conv: &Convolution) -> Planned {
    in_pieces(plan, conv, tiled::convolve)
}

/// The kernels count their jobs and their stages up to this.
const MOST_COUNTED: u64 = (1 << 30) - 1;

/// How a [`Slide`] falls into phases.
#[derive(Clone, Copy)]
struct Phases {
    of_positions: u64,
    of_taps: u64,
    /// In the longest phase.
    positions: u64,
    taps: u64,
}

impl Phases {
    fn new(slide: &Slide) -> Self {
        let (position_period, tap_period) = slide.periods();
        Self {
            of_positions: position_period.min(slide.positions) as u64,
            of_taps: tap_period.min(slide.taps) as u64,
            positions: slide.positions.div_ceil(position_period) as u64,
            taps: slide.taps.div_ceil(tap_period) as u64,
        }
    }
}

/// A box with these axes and a `last` one, and its size.
fn radix<const N: usize>(extents: [u64; N], last: u64) -> Planned<(Radix<N>, u32)> {
    let size = extents.iter().try_fold(last, |size, &extent| size.checked_mul(extent));
    let size = size.filter(|&size| size <= MOST_COUNTED).ok_or(Refusal::TooLarge)?;
    Ok((Radix::new(extents.map(|extent| extent as u32)), size as u32))
}

/// The most splits, of so many `jobs` each, whose partial sums fit the scratch beside their total.
fn most_splits(plan: &Plan, conv: &Convolution, jobs: u64) -> u64 {
    let sets = plan.scratch_left() / conv.outputs.sums_bytes().next_multiple_of(SCRATCH_ALIGNMENT);
    sets.saturating_sub(1).min(MOST_COUNTED / jobs).max(1)
}

/// The cycles that it takes to store the partial sums of so many splits, and to add them up.
fn adding(facts: &Facts, conv: &Convolution, splits: u64) -> f64 {
    let partials = splits as f64 * conv.outputs.sums_bytes() as f64;
    if splits > 1 { 2.0 * cost::of_pass(facts, partials, 0.0).cycles } else { 0.0 }
}

/// `cycles` for the kernel if memory keeps up, with what it costs to start and to move each array once.
fn estimate(facts: &Facts, conv: &Convolution, cycles: f64) -> Estimate {
    let bytes =
        [&conv.input, &conv.filters, &conv.outputs.array].map(|tensor| tensor.bytes() as f64).iter().sum();
    let products = conv.outputs.array.len() as f64
        * (conv.filters.len() / conv.filters.shape[0] / conv.filters.shape[1]) as f64;
    cost::of_fma_kernel(facts, conv.input.kind, cycles, products, bytes)
}

/// For `blocks` that go through a dense input with its axes in this `order`, fastest first.
/// A wave's input must leave room in L2.
fn ahead(facts: &Facts, kernel: &EntryPoint, blocks: u32, input: &Tensor, order: [usize; 6]) -> Ahead {
    let (wave, bytes) =
        (u64::from(facts.multiprocessors * facts.resident_blocks(kernel)), input.bytes() as u64);
    let share = bytes.div_ceil(blocks.into()).next_multiple_of(Ahead::BURST.into());
    if !input.is_dense_in(order.into_iter()) || 2 * wave * share > facts.l2_bytes.into() {
        return Ahead::default();
    }
    Ahead { start: input.address + wave * share, end: input.address + bytes, share: share as u32 }
}

/// `walked` names the axes of the output that a kernel's epilogue has as columns, rows and batches. Along x and y, it
/// stays within a phase.
fn layer(conv: &Convolution, outputs: &Outputs, walked: &[usize], split_stride: i64) -> Layer {
    let axis = |i: usize| -> ProductAxis {
        let Some(&axis) = walked.get(i) else { return Axis::UNIT };
        let (all, period) =
            (outputs.axis(axis), axis.checked_sub(3).map_or(1, |i| conv.slides[i].periods().0 as u64));
        Axis { len: all.len.div_ceil(period), strides: all.at(period) }
    };
    let batch = [axis(2), axis(3)].into_iter().collect();
    let mut epilogue =
        Product { kind: conv.input.kind, n: axis(0), m: axis(1), batch, ..outputs.product() }.epilogue();
    epilogue.split_stride = split_stride;
    // The kernel adds the other axes' strides itself, so those must be aligned too.
    let matrices = [&mut epilogue.out, &mut epilogue.bias, &mut epilogue.residual];
    for (matrix, tensor) in matrices.into_iter().zip(outputs.tensors()) {
        let is_aligned = |(axis, (len, stride))| axis == walked[0] || len == 1 || stride % 4 == 0;
        matrix.vectors &=
            split_stride % 4 == 0 && tensor.is_some_and(|tensor| tensor.axes().enumerate().all(is_aligned));
    }
    epilogue.plain &= epilogue.out.vectors;
    let strides = |tensor: &Tensor| std::array::from_fn(|axis| tensor.strides[axis] as i64);
    let array = |tensor: &Tensor| Array { address: tensor.address, strides: strides(tensor) };
    Layer {
        input: array(&conv.input),
        filters: array(&conv.filters),
        slides: std::array::from_fn(|i| conv.slides[i].for_kernel(conv.input.shape[3 + i])),
        output_strides: outputs.tensors().map(|tensor| tensor.map_or([0; 6], strides)),
        epilogue,
        ahead: Ahead::default(),
    }
}
