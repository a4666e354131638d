//! What the plans for both direct kernels share.

use crate::layout::Tensor;
use crate::layout::axes::Axis;
use crate::plan::builder::{Plan, Planned, Refusal};
use crate::plan::calibration::Cycles;
use crate::plan::conv::convolution::Convolution;
use crate::plan::geometry::{self, AxisGeometry};
use crate::plan::model::Estimate;
use crate::plan::outputs::Outputs;
use crate::plan::product::{Product, ProductAxis};
use crate::plan::properties::DeviceProperties;
use crate::plan::split_k::PartialSums;
use warpfold_kernels::conv::axis::{self, CHANNEL, Z};
use warpfold_kernels::conv::direct::{Array, DirectParams, L2Prefetch};
use warpfold_kernels::index::Unravel;
use warpfold_kernels::kernel::EntryPoint;

/// The kernels count their work tiles and their k-iterations up to this.
const MOST_COUNTED: u64 = (1 << 30) - 1;

/// How the output pixels and the taps along one axis fall into phases.
#[derive(Clone, Copy)]
pub struct Phases {
    pub of_outputs: u64,
    pub of_taps: u64,
    /// In the longest phase of each.
    pub out_pixels: u64,
    pub taps: u64,
}

impl Phases {
    pub fn new(along: &AxisGeometry) -> Self {
        let (output_period, tap_period) = (along.output_period(), along.tap_period());
        Self {
            of_outputs: output_period.min(along.out_pixels) as u64,
            of_taps: tap_period.min(along.taps) as u64,
            out_pixels: along.out_pixels.div_ceil(output_period) as u64,
            taps: along.taps.div_ceil(tap_period) as u64,
        }
    }
}

/// The positions in a box, numbered with its first axis fastest.
pub struct Numbering<const N: usize> {
    pub unravel: Unravel<N>,
    pub count: u32,
}

impl<const N: usize> Numbering<N> {
    /// For a box with these axes and a `last` one.
    pub fn new(extents: [u64; N], last: u64) -> Planned<Self> {
        let count = extents.iter().try_fold(last, |count, &extent| count.checked_mul(extent));
        let count = count.filter(|&count| count <= MOST_COUNTED).ok_or(Refusal::TooLarge)?;
        Ok(Self { unravel: Unravel::new(extents.map(|extent| extent as u32)), count: count as u32 })
    }
}

/// The most splits, of so many `work_tiles` each, that a kernel can count and whose partial sums fit the scratch.
pub fn most_splits(plan: &Plan, partial_sums: &PartialSums, work_tiles: u64) -> u64 {
    (plan.scratch_left() / partial_sums.bytes_per_split()).min(MOST_COUNTED / work_tiles).max(1)
}

/// Of a launch that would take `working` cycles if memory kept up.
pub fn estimate(properties: &DeviceProperties, conv: &Convolution, working: Cycles) -> Estimate {
    let bytes =
        [&conv.input, &conv.filters, &conv.outputs.array].map(|tensor| tensor.bytes() as f64).iter().sum();
    let fmas =
        conv.outputs.array.len() as f64 * conv.filters.shape[CHANNEL..].iter().product::<usize>() as f64;
    Estimate {
        cycles: properties.launch(working, bytes),
        arithmetic: fmas / properties.fma_rate(conv.input.dtype) / f64::from(properties.multiprocessors),
        memory: bytes / properties.bytes_per_cycle,
    }
}

/// For `blocks` that go through a dense input with its axes in this `order`, fastest first. A wave's input must leave
/// room in L2.
pub fn prefetch(
    properties: &DeviceProperties,
    kernel: &EntryPoint,
    blocks: u32,
    input: &Tensor,
    order: [usize; axis::COUNT],
) -> L2Prefetch {
    let (wave, bytes) = (properties.wave(kernel), input.bytes() as u64);
    let share = bytes.div_ceil(blocks.into()).next_multiple_of(L2Prefetch::BURST.into());
    if !input.is_dense_in(order.into_iter()) || 2 * wave * share > properties.l2_bytes.into() {
        return L2Prefetch::default();
    }
    L2Prefetch { start: input.address + wave * share, end: input.address + bytes, share: share as u32 }
}

/// The axes of the output that a kernel's epilogue walks as matrices. Along x and y, it stays within one phase.
pub struct EpilogueAxes<'a> {
    pub columns: usize,
    pub rows: usize,
    pub batch: &'a [usize],
}

/// The kernel writes to `outputs`, and each split `split_stride` further on than the one before.
pub fn direct_params(
    conv: &Convolution,
    outputs: &Outputs,
    walked: EpilogueAxes,
    split_stride: i64,
) -> DirectParams {
    let within_phase = |axis: usize| -> ProductAxis {
        let period = axis.checked_sub(Z).map_or(1, |spatial| conv.geometry[spatial].output_period() as u64);
        let all = outputs.axis(axis);
        Axis { len: all.len.div_ceil(period), strides: all.at(period) }
    };
    let (n, m) = (within_phase(walked.columns), within_phase(walked.rows));
    let batch = walked.batch.iter().copied().map(within_phase).collect();
    let mut epilogue = Product { dtype: conv.input.dtype, n, m, batch, ..outputs.product() }.epilogue();
    epilogue.split_stride = split_stride;
    // The kernel adds the other axes' strides itself, so those must keep a vec4 aligned too.
    let keeps_aligned = |tensor: &Tensor| {
        tensor
            .axes()
            .enumerate()
            .all(|(axis, (len, stride))| axis == walked.columns || len == 1 || stride % 4 == 0)
    };
    epilogue.out.vectors &= keeps_aligned(&outputs.array);
    epilogue.bias.vectors &= outputs.bias.as_ref().is_some_and(keeps_aligned);
    epilogue.residual.vectors &= outputs.residual.as_ref().is_some_and(keeps_aligned);
    epilogue.plain &= epilogue.out.vectors;

    let strides = |tensor: &Tensor| std::array::from_fn(|axis| tensor.strides[axis] as i64);
    let array = |tensor: &Tensor| Array { address: tensor.address, strides: strides(tensor) };
    DirectParams {
        input: array(&conv.input),
        filters: array(&conv.filters),
        geometry: geometry::for_kernel(&conv.geometry, &conv.input.shape),
        out_strides: strides(&outputs.array),
        bias_strides: outputs.bias.as_ref().map(strides).unwrap_or_default(),
        residual_strides: outputs.residual.as_ref().map(strides).unwrap_or_default(),
        epilogue,
        prefetch: L2Prefetch::default(),
    }
}
