//! Launches a kernel that keeps each row in shared memory, if the rows suit one.

use super::arrays::Rows;
use super::grouping::{self, USUAL_THREADS};
use crate::expr::{Formula, Value};
use crate::layout::Tensor;
use crate::layout::axes::{self, Axes, Axis};
use crate::plan::builder::{Plan, Planned};
use crate::plan::closure::Map;
use crate::plan::copy::{ZEROS, fill};
use crate::plan::program::Block;
use warpfold_kernels::activation::Activation;
use warpfold_kernels::index::MAX_AXES;
use warpfold_kernels::kernel::{Architecture, Entry};
use warpfold_kernels::rows::catalog::{ROWS, ROWS_SM80, ROWS_SM90};
use warpfold_kernels::rows::group::Grouping;
use warpfold_kernels::rows::params::operand::{self, BIAS, OUT, RESIDUAL, SCALE, X};
use warpfold_kernels::rows::params::{
    Choices, EDGES, RowFunction, RowParams, RowTraits, Variant, state_bytes,
};
use warpfold_kernels::rows::{BATCH, MOST_THREADS};

/// Shifted copies of a norm's parameters cost two launches, which only so many elements repay.
const FEWEST_ELEMENTS_FOR_COPIES: u64 = 1 << 21;
/// The most blocks that every Hopper card takes.
const LARGEST_CLUSTER: u64 = 8;
/// Larger blocks lose more at each barrier.
const PREFERRED_THREADS: u32 = 512;
/// The least that a warp should read of neighbouring rows: one sector.
const SECTOR_BYTES: u64 = 32;

/// What a kernel does besides its function.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub is_logarithm: bool,
    pub is_centred: bool,
    pub activation: Activation,
    pub epsilon: f64,
}

/// A way to run a resident kernel on some rows.
pub struct Resident {
    kernel: &'static Entry<RowParams, RowTraits>,
    grouping: Grouping,
    stash_slots: u64,
    has_edges: bool,
    block: Block,
}

fn line(rows: &Rows) -> Axis<{ operand::COUNT }> {
    rows.along.first().map_or(Axis::UNIT, for_kernel)
}

fn across(rows: &Rows) -> Axes<{ operand::COUNT }> {
    rows.across.iter().map(for_kernel).collect()
}

fn for_kernel<const N: usize>(axis: &Axis<N>) -> Axis<{ operand::COUNT }> {
    Axis { len: axis.len, strides: std::array::from_fn(|i| axis.strides[i]) }
}

/// Whether an array's rows and the output's are contiguous, and each pair starts at the same place in a vector.
fn lies_like_output(rows: &Rows, place: usize) -> bool {
    let address = |place: usize| rows.firsts[place].as_ref().expect("the kernel needs this array").address;
    let (line, bytes) = (line(rows), rows.dtype().bytes() as i64);
    (line.strides[place], line.strides[OUT]) == (1, 1)
        && address(place) % 16 == address(OUT) % 16
        && rows.across.iter().all(|axis| (axis.strides[place] - axis.strides[OUT]) * bytes % 16 == 0)
}

fn newest_kernel(plan: &Plan, traits: RowTraits) -> &'static Entry<RowParams, RowTraits> {
    let mut kernels = ROWS_SM90.iter().chain(ROWS_SM80).chain(ROWS);
    let kernel = kernels.find(|entry| entry.traits == traits && plan.properties.can_run(&entry.point));
    kernel.expect("the catalog covers every float")
}

impl Resident {
    /// `None` if a row has several axes, or does not fit.
    pub fn choose(plan: &Plan, function: RowFunction, rows: &Rows) -> Option<Self> {
        // A CPU is sooner done with a native reduction and closure, even though they read a row again.
        if plan.properties.is_native || rows.along.len() > 1 || rows.across.len() > MAX_AXES {
            return None;
        }
        let (line, across, dtype) = (line(rows), across(rows), rows.dtype());
        let is_aligned = grouping::is_aligned(rows.firsts[OUT].as_ref()?.address, dtype, &line, &across, OUT);
        let per_slot = 16 / dtype.bytes() as u64;
        let (slots, has_edges) = (line.len / per_slot, !is_aligned || !line.len.is_multiple_of(per_slot));
        // One batch of loads is best, except for a norm, whose merges and set-up need spreading further.
        let turns = if function == RowFunction::Normalize { 2 } else { 1 } * BATCH as u64;
        // A few rows are sooner done by more threads.
        let filling = u64::from(plan.properties.multiprocessors * MOST_THREADS / 2).div_ceil(rows.count());
        let wanted =
            slots.div_ceil(turns).max(filling.min(slots).min(MOST_THREADS.into()) / 2).next_power_of_two();
        let kernel = newest_kernel(plan, RowTraits { function, dtype });
        let has_clusters = kernel.point.architecture == Architecture::Sm90;
        let widest = grouping::interleaved_rows(&line, &across, X);
        // Rows that are interleaved in memory are faster in two passes than in clusters.
        let most_blocks = if has_clusters && widest == 1 { LARGEST_CLUSTER } else { 1 };
        let with = |spacing: u64, most_threads: u64, least_blocks: u64| {
            let size = wanted.min(most_threads / spacing);
            // Merging over a cluster is slow, so it has only the blocks that the row needs, or that fill the device.
            let cluster = (wanted.min(filling.next_power_of_two()) / size).clamp(least_blocks, most_blocks);
            let grouping = grouping::grouping(spacing, size, USUAL_THREADS);
            let edges = if has_edges { EDGES * grouping.rows_per_block() } else { 0 };
            let stash_slots =
                slots.div_ceil(size * cluster) * u64::from(grouping.block_threads()) + u64::from(edges);
            let stash_bytes = 16 * stash_slots * function.stashed().len() as u64;
            let block = Block {
                cluster: cluster as u32,
                ..grouping::block(grouping, state_bytes(dtype), stash_bytes)
            };
            Self { kernel, grouping, stash_slots, has_edges, block }
        };

        // Two blocks on a multiprocessor are better than one, since one's loads then overlap the other's arithmetic.
        let half =
            (plan.properties.shared_per_multiprocessor / 2 - 1024).min(plan.properties.shared_per_block);
        let spacings = (0..=widest.ilog2()).rev().map(|bits| 1 << bits);
        let spacings =
            spacings.filter(|&spacing| spacing == widest || spacing * dtype.bytes() as u64 >= SECTOR_BYTES);
        let fitting = |most_threads: u32, most_bytes: u32| {
            let clusters = |spacing| (0..=most_blocks.ilog2()).map(move |bits| (spacing, 1 << bits));
            let mut ways = spacings
                .clone()
                .flat_map(clusters)
                .map(|(spacing, blocks)| with(spacing, most_threads.into(), blocks));
            ways.find(|way| way.block.shared_bytes <= most_bytes)
        };
        fitting(PREFERRED_THREADS, half).or_else(|| fitting(MOST_THREADS, plan.properties.shared_per_block))
    }

    pub fn launch(&self, plan: &mut Plan, rows: &Rows, options: Options) -> Planned {
        let (line, Options { is_logarithm, is_centred, activation, epsilon }) = (line(rows), options);
        let has_vectors =
            self.kernel.traits.function.stashed().iter().all(|&place| lies_like_output(rows, place));
        let mut choices = Choices {
            is_clustered: self.block.cluster > 1,
            has_edges: self.has_edges,
            has_vectors,
            copies_async: has_vectors && self.kernel.point.architecture >= Architecture::Sm80,
            has_scale: rows.has(SCALE),
            has_bias: rows.has(BIAS),
            has_parameter_vectors: false,
            has_residual: rows.has(RESIDUAL),
            has_relu: activation == Activation::Relu,
            has_curve: !matches!(activation, Activation::Identity | Activation::Relu),
            is_logarithm,
        };
        let mut params = RowParams {
            addresses: std::array::from_fn(|i| rows.firsts[i].as_ref().map_or(0, |first| first.address)),
            strides: line.strides,
            rows: axes::layout(&across(rows)),
            len: line.len as u32,
            grouping: self.grouping,
            stash_slots: self.stash_slots as u32,
            cluster_bits: self.block.cluster.ilog2(),
            copy_pitch: 0,
            variant: Variant::new(choices),
            is_centred,
            activation,
            epsilon,
        };
        let blocks =
            rows.count().div_ceil(self.grouping.rows_per_block().into()) * u64::from(self.block.cluster);
        plan.scope(|plan| {
            choices.has_parameter_vectors = self.align_parameters(plan, rows, &mut params)?;
            params.variant = Variant::new(choices);
            plan.launch_sized(self.kernel, blocks, self.block, params)?;
            plan.specialise(params.variant.0);
            Ok(())
        })
    }

    /// Whether the scale and the bias can be loaded in whole vectors. If they cannot as they lie, and all rows share
    /// them, it may make [shifted copies](RowParams::copy_pitch) that can.
    fn align_parameters(&self, plan: &mut Plan, rows: &Rows, params: &mut RowParams) -> Planned<bool> {
        let places: Vec<usize> = [SCALE, BIAS].into_iter().filter(|&place| rows.has(place)).collect();
        let (dtype, len, line) = (rows.dtype(), rows.len() as usize, line(rows));
        let per_slot = 16 / dtype.bytes();
        let has_vectors = |&place: &usize| {
            let is_aligned =
                grouping::is_aligned(params.addresses[place], dtype, &line, &across(rows), place);
            !self.has_edges && line.strides[place] == 1 && is_aligned
        };
        if places.iter().all(has_vectors) {
            return Ok(!places.is_empty());
        }

        let is_shared = |&place: &usize| rows.across.iter().all(|axis| axis.strides[place] == 0);
        let is_repaid =
            rows.count() >= 8 * per_slot as u64 && rows.count() * rows.len() >= FEWEST_ELEMENTS_FOR_COPIES;
        if !is_repaid || !places.iter().all(is_shared) {
            return Ok(false);
        }
        let shape = [places.len(), per_slot, (len + per_slot).next_multiple_of(per_slot)];
        let Ok(copies) = plan.temporary(dtype, &shape, [2, 1, 0]) else { return Ok(false) };
        fill(plan, &copies, ZEROS)?;
        let (mut arrays, pitch) = (Vec::new(), shape[2]);
        for (number, &place) in places.iter().enumerate() {
            let view = |address, strides: [isize; 2]| Tensor {
                address,
                dtype,
                shape: [per_slot, len][..].into(),
                strides: strides[..].into(),
            };
            let first_copy = copies.narrowed(0, number, 1).address;
            arrays.extend([
                view(params.addresses[place], [0, params.strides[place] as isize]),
                view(first_copy, [pitch as isize + 1, 1]),
            ]);
            params.addresses[place] = first_copy;
        }
        params.copy_pitch = pitch as u32;
        let trace = Formula::trace(|recording| {
            (0..places.len()).for_each(|number| recording.store(2 * number + 1, Value::operand(2 * number)));
        });
        Map { trace, arrays }.plan(plan).map(|()| true)
    }
}
