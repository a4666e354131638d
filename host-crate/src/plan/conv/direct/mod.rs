//! Plans the direct kernels.

mod grouped;
mod tiled;

use super::Convolution;
use super::outputs::Outputs;
use super::pieces::in_pieces;
use crate::plan::axes::Axis;
use crate::plan::gemm::product::ProductAxis;
use crate::plan::gemm::{Estimate, Product, cost};
use crate::plan::window::AxisGeometry;
use crate::plan::{DeviceProperties, Plan, Planned, Refusal, SCRATCH_ALIGNMENT, Tensor};
use warpfold_kernels::conv::direct::{Array, DirectParams, L2Prefetch};
use warpfold_kernels::index::Unravel;
use warpfold_kernels::kernel::EntryPoint;

pub(super) fn convolve(plan: &mut Plan, conv: &Convolution) -> Planned {
    plan.cheapest([tiled::convolve, grouped::convolve], |plan, kernel| in_pieces(plan, conv, kernel))
}

/// For a convolution with any border.
pub fn filter(plan: &mut Plan, conv: &Convolution) -> Planned {
    in_pieces(plan, conv, tiled::convolve)
}

/// The kernels count their work tiles and their stages up to this.
const MOST_COUNTED: u64 = (1 << 30) - 1;

/// How a [`AxisGeometry`] falls into phases.
#[derive(Clone, Copy)]
struct Phases {
    of_outputs: u64,
    of_taps: u64,
    /// In the longest phase.
    out_pixels: u64,
    taps: u64,
}

impl Phases {
    fn new(axis_geometry: &AxisGeometry) -> Self {
        let (output_period, tap_period) = axis_geometry.periods();
        Self {
            of_outputs: output_period.min(axis_geometry.out_pixels) as u64,
            of_taps: tap_period.min(axis_geometry.taps) as u64,
            out_pixels: axis_geometry.out_pixels.div_ceil(output_period) as u64,
            taps: axis_geometry.taps.div_ceil(tap_period) as u64,
        }
    }
}

/// A box with these axes and a `last` one, and its size.
fn unravel<const N: usize>(extents: [u64; N], last: u64) -> Planned<(Unravel<N>, u32)> {
    let size = extents.iter().try_fold(last, |size, &extent| size.checked_mul(extent));
    let size = size.filter(|&size| size <= MOST_COUNTED).ok_or(Refusal::TooLarge)?;
    Ok((Unravel::new(extents.map(|extent| extent as u32)), size as u32))
}

/// The most splits, of so many `work_tiles` each, whose partial sums fit the scratch beside their total.
fn most_splits(plan: &Plan, conv: &Convolution, work_tiles: u64) -> u64 {
    let sets = plan.scratch_left() / conv.outputs.sums_bytes().next_multiple_of(SCRATCH_ALIGNMENT);
    sets.saturating_sub(1).min(MOST_COUNTED / work_tiles).max(1)
}

/// The cycles that it takes to store the partial sums of so many splits, and to add them up.
fn adding(properties: &DeviceProperties, conv: &Convolution, splits: u64) -> f64 {
    let partials = splits as f64 * conv.outputs.sums_bytes() as f64;
    if splits > 1 { 2.0 * cost::of_pass(properties, partials, 0.0).cycles } else { 0.0 }
}

/// `cycles` for the kernel if memory keeps up, with what it costs to start and to move each array once.
fn estimate(properties: &DeviceProperties, conv: &Convolution, cycles: f64) -> Estimate {
    let bytes =
        [&conv.input, &conv.filters, &conv.outputs.array].map(|tensor| tensor.bytes() as f64).iter().sum();
    let products = conv.outputs.array.len() as f64
        * (conv.filters.len() / conv.filters.shape[0] / conv.filters.shape[1]) as f64;
    cost::of_fma_kernel(properties, conv.input.dtype, cycles, products, bytes)
}

/// For `blocks` that go through a dense input with its axes in this `order`, fastest first.
/// A wave's input must leave room in L2.
fn prefetch(
    properties: &DeviceProperties,
    kernel: &EntryPoint,
    blocks: u32,
    input: &Tensor,
    order: [usize; 6],
) -> L2Prefetch {
    let (wave, bytes) =
        (u64::from(properties.multiprocessors * properties.resident_blocks(kernel)), input.bytes() as u64);
    let share = bytes.div_ceil(blocks.into()).next_multiple_of(L2Prefetch::BURST.into());
    if !input.is_dense_in(order.into_iter()) || 2 * wave * share > properties.l2_bytes.into() {
        return L2Prefetch::default();
    }
    L2Prefetch { start: input.address + wave * share, end: input.address + bytes, share: share as u32 }
}

/// `walked` names the axes of the output that a kernel's epilogue has as columns, rows and batches. Along x and y, it
/// stays within a phase.
fn conv_params(conv: &Convolution, outputs: &Outputs, walked: &[usize], split_stride: i64) -> DirectParams {
    let axis = |i: usize| -> ProductAxis {
        let Some(&axis) = walked.get(i) else { return Axis::UNIT };
        let (all, period) =
            (outputs.axis(axis), axis.checked_sub(3).map_or(1, |i| conv.geometry[i].periods().0 as u64));
        Axis { len: all.len.div_ceil(period), strides: all.at(period) }
    };
    let batch = [axis(2), axis(3)].into_iter().collect();
    let mut epilogue =
        Product { dtype: conv.input.dtype, n: axis(0), m: axis(1), batch, ..outputs.product() }.epilogue();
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
    DirectParams {
        input: array(&conv.input),
        filters: array(&conv.filters),
        geometry: std::array::from_fn(|i| conv.geometry[i].for_kernel(conv.input.shape[3 + i])),
        output_strides: outputs.tensors().map(|tensor| tensor.map_or([0; 6], strides)),
        epilogue,
        prefetch: L2Prefetch::default(),
    }
}
