//! The launches of fused attention: copies of the arrays that a kernel cannot take as they lie, the kernel, and the
//! merging of its splits.

use super::choice::{Kernel, Tiling};
use super::problem::{Attention, BATCH, COLUMNS, HEADS, ROWS};
use crate::layout::Tensor;
use crate::plan::builder::{Plan, Planned, Refusal, entry};
use crate::plan::copy;
use crate::plan::gemm::tma;
use warpfold_kernels::attention::STEP;
use warpfold_kernels::attention::catalog::MERGE;
use warpfold_kernels::attention::merge::{self, MergeParams};
use warpfold_kernels::attention::params::{
    AttentionParams, Choices, Heads, HopperAttentionParams, K, Q, V, Variant,
};
use warpfold_kernels::attention::schedule::Schedule;
use warpfold_kernels::element::DType;
use warpfold_kernels::hw::{TensorMap, WARP};
use warpfold_kernels::index::{FastDivmod32, Unravel};
use warpfold_kernels::tile::shared::WIDEST_LINE_BYTES;

/// A kernel takes rows in pieces of so many elements.
const PIECE: usize = 8;

pub fn attend(plan: &mut Plan, given: &Attention) -> Planned {
    let kernels = Kernel::candidates(plan, given);
    if kernels.is_empty() || given.q.is_empty() {
        return Err(Refusal::Unsuited);
    }
    plan.scope(|plan| {
        let (q, k, v) = (loadable(plan, &given.q)?, loadable(plan, &given.k)?, loadable(plan, &given.v)?);
        let output =
            if lies_well(&given.output) { given.output.clone() } else { padded(plan, &given.output)? };
        let attention = &Attention { q, k, v, output, ..given.clone() };
        plan.cheapest(kernels, |plan, kernel| plan.scope(|plan| launch(plan, attention, kernel)))?;
        if attention.output == given.output {
            return Ok(());
        }
        plan.charge_pass(2 * given.output.bytes(), 0)?;
        copy::copy(plan, &attention.output.narrowed(COLUMNS, 0, given.output.shape[COLUMNS]), &given.output)
    })
}

/// Whether its rows are whole aligned pieces, which TMA can step through.
fn lies_well(array: &Tensor) -> bool {
    let bytes = array.dtype.bytes();
    let can_step = |axis: usize| {
        let (len, stride) = (array.shape[axis], array.strides[axis]);
        len == 1 || (stride == 0 && axis != ROWS) || tma::is_legal_stride(stride as i64, bytes)
    };
    array.shape[COLUMNS].is_multiple_of(PIECE)
        && array.has_vectors(COLUMNS, 16 / bytes)
        && [BATCH, HEADS, ROWS].into_iter().all(can_step)
}

/// Room in scratch for an array, with rows of whole pieces.
fn padded(plan: &mut Plan, array: &Tensor) -> Planned<Tensor> {
    let mut shape = array.shape.clone();
    shape[COLUMNS] = shape[COLUMNS].next_multiple_of(PIECE);
    plan.temporary(array.dtype, &shape, [COLUMNS, ROWS, HEADS, BATCH])
}

fn loadable(plan: &mut Plan, input: &Tensor) -> Planned<Tensor> {
    if lies_well(input) {
        return Ok(input.clone());
    }
    let (staged, columns) = (padded(plan, input)?, input.shape[COLUMNS]);
    if columns < staged.shape[COLUMNS] {
        copy::fill(plan, &staged.narrowed(COLUMNS, columns, staged.shape[COLUMNS] - columns), copy::ZEROS)?;
    }
    plan.charge_pass(2 * input.bytes(), 0)?;
    copy::copy(plan, input, &staged.narrowed(COLUMNS, 0, columns))?;
    Ok(staged)
}

/// `q` with the heads that share their keys as one, if that fills its work tiles better and needs no copy.
fn stacked_queries(attention: &Attention, kernel: Kernel) -> Option<Tensor> {
    let mut shape = attention.k.shape.clone();
    shape[ROWS] = attention.sharers() * attention.queries();
    let is_few = attention.queries() < kernel.traits().rows as usize;
    attention.q.reshape(&shape).filter(|stacked| is_few && lies_well(stacked))
}

fn launch(plan: &mut Plan, attention: &Attention, kernel: Kernel) -> Planned {
    let q = stacked_queries(attention, kernel).unwrap_or_else(|| attention.q.clone());
    let tiling = Tiling::choose(plan, attention, kernel, (q.shape[ROWS] / attention.queries()) as u64)?;
    plan.charge(tiling.estimate(&plan.properties))?;
    let partials = (tiling.splits() > 1).then(|| Partials::new(plan, &tiling)).transpose()?;

    let (inputs, choices) = ([&q, &attention.k, &attention.v], choices(&tiling));
    let (scale, wave) = (attention.scale.value.number(), plan.properties.wave(kernel.point()));
    let params = AttentionParams {
        inputs: inputs.map(heads),
        mask: attention.mask.as_ref().map(heads).unwrap_or_default(),
        out: heads(partials.as_ref().map_or(&attention.output, |partials| &partials.outputs)),
        statistics: partials.as_ref().map(|partials| heads(&partials.statistics)).unwrap_or_default(),
        score_scale: if choices.scales_scores { scale } else { 1.0 },
        exponent_scale: if choices.scales_scores { 1.0 } else { scale },
        schedule: schedule(&tiling, wave),
        variant: Variant::new(choices),
    };
    let count = u64::from(params.schedule.count);
    match kernel {
        Kernel::Ampere(entry) => plan.launch(entry, count, params)?,
        Kernel::Hopper(entry) => {
            let uses_tma = entry.traits.terms == 1;
            let map = |input| if uses_tma { map(kernel, input, inputs[input]) } else { TensorMap::default() };
            let params =
                HopperAttentionParams { maps: [Q, K, V].map(map), maps_address: 0, attention: params };
            plan.launch(entry, count.min(wave), params)?;
        }
    }
    plan.specialise(params.variant.0);
    partials.map_or(Ok(()), |partials| partials.merge(plan, &tiling, params.exponent_scale))
}

fn heads(array: &Tensor) -> Heads {
    let stride = |axis: usize| if array.shape[axis] > 1 { array.strides[axis] as i64 } else { 0 };
    Heads {
        address: array.address,
        batch_stride: stride(BATCH),
        head_stride: stride(HEADS),
        row_stride: stride(ROWS),
        column_stride: stride(COLUMNS),
        rows: array.shape[ROWS] as u32,
        columns: array.shape[COLUMNS] as u32,
    }
}

fn map(kernel: Kernel, input: usize, array: &Tensor) -> TensorMap {
    let (traits, bytes) = (kernel.traits(), array.dtype.bytes() as u32);
    let outer =
        [ROWS, HEADS, BATCH].map(|axis| tma::axis(array.shape[axis] as u64, array.strides[axis] as i64));
    let tile =
        [traits.head.min(WIDEST_LINE_BYTES / bytes), if input == Q { traits.rows } else { traits.keys }];
    TensorMap { tile, ..tma::map(array.address, bytes, array.shape[COLUMNS] as u64, &outer) }
}

fn choices(tiling @ Tiling { attention, stack, .. }: &Tiling) -> Choices {
    let (mask, steps) =
        (attention.mask.as_ref(), |array: &Tensor| (array.shape[COLUMNS] as u32).div_ceil(STEP));
    let is_one_row = |mask: Heads| mask.row_stride == 0 && (*stack == 1 || mask.head_stride == 0);
    Choices {
        is_causal: attention.is_causal && attention.queries() > 1,
        scales_scores: mask.is_some() || !attention.scale.is_ordinary,
        has_mask: mask.is_some(),
        is_mask_one_row: mask.map(heads).is_some_and(is_one_row),
        has_mask_pairs: mask.is_some_and(|mask| mask.has_vectors(COLUMNS, 2)),
        is_split: tiling.splits() > 1,
        key_steps: steps(&attention.k),
        value_steps: steps(&attention.v),
    }
}

fn schedule(tiling @ Tiling { attention, kernel, stack, .. }: &Tiling, wave: u64) -> Schedule {
    let (row_tiles, work_tiles) = (tiling.row_tiles(), tiling.work_tiles());
    // Pairs balance the blocks of a persistent kernel, unless they leave some with no work.
    let is_paired = matches!(kernel, Kernel::Hopper(_)) && attention.is_causal && work_tiles > wave;
    let places = if is_paired { row_tiles.div_ceil(2) } else { row_tiles };
    Schedule {
        count: (work_tiles / row_tiles * places) as u32,
        places: Unravel::new([places, tiling.splits(), tiling.heads()].map(|count| count as u32)),
        is_paired,
        row_tiles: row_tiles as u32,
        stack: *stack as u32,
        sharers: FastDivmod32::new(attention.sharers() as u32 / *stack as u32),
        batches: attention.q.shape[BATCH] as u32,
        queries: FastDivmod32::new(attention.queries() as u32),
        keys: attention.keys() as u32,
        keys_per_split: tiling.keys_per_split() as u32,
    }
}

/// What the splits leave in scratch. Each has a batch of its own.
struct Partials {
    outputs: Tensor,
    statistics: Tensor,
}

impl Partials {
    fn new(plan: &mut Plan, tiling: &Tiling) -> Planned<Self> {
        let mut shape = tiling.attention.output.shape.clone();
        shape[BATCH] *= tiling.splits() as usize;
        let outputs = plan.temporary(DType::F32, &shape, [COLUMNS, ROWS, HEADS, BATCH])?;
        shape[COLUMNS] = 2;
        Ok(Self { outputs, statistics: plan.temporary(DType::F32, &shape, [COLUMNS, ROWS, HEADS, BATCH])? })
    }

    fn merge(&self, plan: &mut Plan, tiling: &Tiling, exponent_scale: f64) -> Planned {
        let (output, splits) = (&tiling.attention.output, tiling.splits());
        let vec4s = output.len() as u64 / 4;
        // A thread waits for each of its splits in turn, so lanes share them out while the device has threads to spare.
        let threads = u64::from(plan.properties.multiprocessors * plan.properties.threads_per_multiprocessor);
        let sharer_bits = (threads / vec4s).min(splits).clamp(1, WARP.into()).ilog2();
        let params = MergeParams {
            partials: heads(&self.outputs),
            statistics: heads(&self.statistics),
            exponent_scale,
            out: heads(output),
            vec4s: vec4s as u32,
            places: Unravel::new(
                [output.shape[COLUMNS] / 4, output.shape[ROWS], output.shape[HEADS]].map(|len| len as u32),
            ),
            batches: output.shape[BATCH] as u32,
            splits: splits as u32,
            sharer_bits,
        };
        plan.launch(
            entry(MERGE, output.dtype),
            (vec4s << sharer_bits).div_ceil(merge::THREADS.into()),
            params,
        )
    }
}
