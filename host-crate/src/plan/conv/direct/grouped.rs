//! Plans the direct kernel whose threads are spread over the groups.

use super::{Phases, adding, conv_params, estimate, most_splits, prefetch, unravel};
use crate::plan::axes::Axis;
use crate::plan::chains::{self, Sums};
use crate::plan::conv::{Convolution, K_AXES};
use crate::plan::gemm::cost;
use crate::plan::window::{AxisGeometry, Windows, walk};
use crate::plan::{Plan, Planned, Refusal, Tensor, copy};
use warpfold_kernels::catalog::{GROUPED, GROUPED_SM80};
use warpfold_kernels::conv::direct::TAP_BATCH;
use warpfold_kernels::conv::direct::grouped::{GroupedParams, VEC4};
use warpfold_kernels::conv::window::Walk;

const GROUP: usize = 1;
/// The channels of a group in the input and in the filters, and its filters in the output.
const MEMBER: usize = 2;
/// The kernel counts pixels in an `i32`, and looks a strip and a run of taps beyond those that it uses.
const LONGEST_STEP: usize = 1 << 24;

pub(super) fn convolve(plan: &mut Plan, conv: &Convolution) -> Planned {
    let (axis_geometry, run) = (conv.geometry[2], VEC4 as usize);
    let step = axis_geometry.periods().0.saturating_mul(axis_geometry.stride);
    let mixes = conv.input.has_vectors(MEMBER, run) && conv.filters.shape[0].is_multiple_of(run);
    if !(mixes || conv.input.has_vectors(GROUP, run)) || step > LONGEST_STEP {
        return Err(Refusal::Unsuited);
    }
    let mut kernels =
        GROUPED_SM80.iter().chain(GROUPED).filter(|entry| plan.properties.can_run(&entry.point));
    let kernel = kernels
        .find(|entry| (entry.traits.dtype, entry.traits.mixes) == (conv.input.dtype, mixes))
        .ok_or(Refusal::Unsuited)?;
    // The output's axis that a thread has four of, and the channels that each of those takes from a load.
    let (across, channels_per_load) = if mixes { (MEMBER, run) } else { (GROUP, 1) };
    let (width, phases) = (u64::from(kernel.traits.width), Phases::new(&axis_geometry));
    // A split takes whole rows of taps.
    let additions_per_step = phases.taps * channels_per_load as u64;
    if additions_per_step > chains::LONGEST {
        return Err(Refusal::Unsuited);
    }
    let conv = &Convolution { filters: with_outputs_fastest(plan, &conv.filters, mixes)?, ..conv.clone() };
    let [images, groups, filters, depth, height, _] =
        std::array::from_fn(|i| conv.outputs.array.shape[i] as u64);
    let rows = tap_rows(conv, phases, channels_per_load as u64)?;
    let (vec4s, others) = if mixes { (filters, groups) } else { (groups, filters) };
    let work_tiles = [
        vec4s / run as u64,
        others,
        height,
        phases.out_pixels.div_ceil(width),
        phases.of_outputs,
        depth,
        images,
    ];

    let (properties, threads) = (plan.properties, u64::from(unravel(work_tiles, 1)?.1));
    let slots = u64::from(
        properties.multiprocessors * properties.resident_blocks(&kernel.point) * kernel.point.threads,
    );
    let most_splits = most_splits(plan, conv, threads);
    let sums = Sums { steps: rows.len.into(), additions_per_step, work_tiles: threads, slots, most_splits };
    let cycles = |rows_per_split: u64| {
        let splits = sums.steps.div_ceil(rows_per_split);
        // In instructions of one thread, of which a multiprocessor issues 128 in a cycle.
        let runs = rows_per_split as f64 * phases.taps.div_ceil(TAP_BATCH.into()) as f64;
        let products =
            rows_per_split as f64 * (axis_geometry.taps * run * channels_per_load) as f64 * width as f64
                / phases.of_taps as f64;
        let is_coalesced = conv.outputs.array.strides[across] == 1 || splits > 1;
        let each = products * cost::fma_slots(&properties, conv.input.dtype)
            + (110.0 + 30.0 * channels_per_load as f64) * runs
            + if is_coalesced { 350.0 } else { 4000.0 };
        let issuing = 1.2 * each * (threads * splits) as f64 / 128.0 / f64::from(properties.multiprocessors);
        issuing.max((threads * splits).div_ceil(slots) as f64 * (each + 400.0 * runs))
    };
    // A split costs two more launches, which only many rows of taps repay.
    let for_speed = if sums.steps * phases.taps > 256 { slots / threads } else { 1 };
    let splits = sums.splits(plan, for_speed)?;
    let splits = sums.settle(plan, splits, |splits| {
        cycles(sums.steps.div_ceil(splits)) + adding(&properties, conv, splits)
    });
    let rows_per_split = rows.len.div_ceil(splits as u32);
    let splits = u64::from(rows.len.div_ceil(rows_per_split));
    let (work_tiles, threads) = unravel(work_tiles, splits)?;
    plan.charge(estimate(&properties, conv, cycles(rows_per_split.into())))?;
    conv.outputs.in_partial_sums(plan, (splits, Some(across)), |plan, outputs, split_stride| {
        let (mut conv_params, blocks) =
            (conv_params(conv, &outputs, &[across, 5], split_stride), threads.div_ceil(kernel.point.threads));
        // With wider elements, the loads alone keep memory busy.
        if splits == 1 && conv.input.dtype.bytes() == 2 {
            conv_params.prefetch = prefetch(
                &plan.properties,
                &kernel.point,
                blocks,
                &conv.input,
                if mixes { [MEMBER, GROUP, 5, 4, 3, 0] } else { [GROUP, 5, 4, 3, MEMBER, 0] },
            );
        }
        let (tap_period, mut filter_steps) =
            (axis_geometry.periods().1, [5, 4, 3, MEMBER].map(|axis| conv.filters.strides[axis] as i32));
        filter_steps[3] = filter_steps[3].wrapping_mul(channels_per_load as i32);
        let (row_taps, long_phases) =
            (phases.taps as u32, ((axis_geometry.taps - 1) % tap_period + 1) as u32);
        let params = GroupedParams {
            conv_params,
            threads,
            work_tiles,
            rows,
            filter_steps,
            row_taps,
            long_phases,
            rows_per_split,
        };
        plan.launch(kernel, blocks.into(), params)
    })
}

fn tap_rows(conv: &Convolution, phases: Phases, channels: u64) -> Planned<Walk> {
    let shared_tiles = [&conv.input, &conv.filters].map(|tensor| tensor.narrowed(0, 0, 1));
    let windows = Windows::new(&shared_tiles[0], &conv.geometry);
    windows.check_walkable()?;
    Windows::new(&shared_tiles[1], &[AxisGeometry::NONE; 3]).check_walkable()?;
    let mut axes = K_AXES.map(|name| (windows.axes[name], windows.axes[name].len));
    axes[0].1 = phases.of_taps;
    let len = axes[3].1 / channels;
    axes[3] = (Axis { len, strides: axes[3].0.at(channels) }, len);
    walk(axes, [0; 4])
}

fn with_outputs_fastest(plan: &mut Plan, filters: &Tensor, mixes: bool) -> Planned<Tensor> {
    let order = if mixes { [0, GROUP, MEMBER, 5, 4, 3] } else { [GROUP, 5, 4, 3, MEMBER, 0] };
    if filters.has_vectors(order[0], VEC4 as usize) {
        return Ok(filters.clone());
    }
    let packed = plan.temporary(filters.dtype, &filters.shape, order)?;
    plan.charge_pass(2 * filters.bytes(), filters.len())?;
    copy(plan, filters, &packed)?;
    Ok(packed)
}
