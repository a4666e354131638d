//! Split-K, for products and convolutions alike: where the partial sums lie, and the launch that adds them up.
//!
//! The main kernel runs with an epilogue that stores bare accumulators to scratch, one set for each split. A set is a
//! dense batch of matrices whose rows are padded to whole vec4s. The reduction then adds the sets in a fixed order, and
//! runs the real epilogue.

use super::builder::{Plan, Planned, Refusal, entry, floor_power_of_two};
use super::calibration::Cycles;
use super::model::Estimate;
use super::outputs::Outputs;
use super::product::{Extents, OPERANDS, OUT, Product, ProductAxis};
use super::properties::DeviceProperties;
use crate::layout::axes::{self, Axes, Axis};
use crate::layout::{PerAxis, Tensor};
use warpfold_kernels::element::DType;
use warpfold_kernels::gemm::catalog::SPLIT_K;
use warpfold_kernels::gemm::epilogue::Epilogue;
use warpfold_kernels::gemm::split_k::{IN_FLIGHT, SplitKParams, THREADS};
use warpfold_kernels::gemm::{BATCH_AXES, Matrix};
use warpfold_kernels::index::FastDivmod64;

/// The blocks of the reduction that keep a multiprocessor busy.
const BUSY_BLOCKS: u64 = 4;

/// The size of one split's partial sums, for operands of this type.
pub fn set_bytes(dtype: DType, &[m, n, _, inner, outer]: &Extents) -> u64 {
    (n.next_multiple_of(4) * m * inner * outer).saturating_mul(dtype.accumulator().bytes() as u64)
}

/// What it adds to a launch to have so many `splits`, for the part of a `product` that has these `extents`.
pub fn cycles(properties: &DeviceProperties, product: &Product, extents: &Extents, splits: u64) -> Cycles {
    if splits == 1 {
        return 0.0;
    }
    let (constants, &[m, n, _, inner, outer]) = (properties.calibration, extents);
    let bytes = splits as f64 * set_bytes(product.dtype, extents) as f64;
    // The reduction's threads run along n, whichever way the output lies.
    let is_scattered = n > 1 && product.n.strides[OUT].abs() > 1;
    let each = constants.split_k_output + if is_scattered { constants.split_k_scattered_store } else { 0.0 };
    constants.launch
        + constants.split_k_waiting
        + constants.split_k_traffic * properties.streaming_scratch(bytes)
        + each * (m * n * inner * outer) as f64 / f64::from(properties.multiprocessors)
}

/// The vec4s in one set.
fn vec4s(product: &Product) -> u64 {
    product.n.len.div_ceil(4) * product.m.len * product.matrices()
}

/// For a GEMM kernel: stores a product's partial sums from `address` on.
pub fn partial_epilogue(product: &Product, address: u64) -> Epilogue {
    let row_stride = product.n.len.next_multiple_of(4) as i64;
    let matrix = row_stride * product.m.len as i64;
    let batch_strides = [matrix, matrix * product.batch_axes()[0].len as i64];
    let out = Matrix { address, row_stride, column_stride: 1, batch_strides, vectors: true, k_major: true };
    let split_stride = 4 * vec4s(product) as i64;
    Epilogue { out, split_stride, alpha: 1.0, wide: true, plain: true, ..Epilogue::default() }
}

/// Adds up the sets at `partials`, and runs the product's epilogue on the totals. With no splits, those are zeros.
pub fn reduce(plan: &mut Plan, product: &Product, partials: u64, splits: u64) -> Planned {
    let (vec4s, threads) = (vec4s(product), u64::from(THREADS));
    // Several threads share the splits of one vec4, but only as many as it takes to keep the device busy.
    let to_fill =
        floor_power_of_two(u64::from(plan.properties.multiprocessors) * BUSY_BLOCKS * threads / vec4s);
    let sharing = splits.div_ceil(IN_FLIGHT.into()).next_power_of_two().min(to_fill);
    // A block keeps at least four neighbouring vec4s, so that its loads use whole sectors.
    let width = (threads / sharing.min(threads)).max(4);
    let params = SplitKParams {
        partials,
        splits: splits as u32,
        width_bits: width.ilog2(),
        vec4s,
        columns: product.n.len,
        row_vec4s: FastDivmod64::new(product.n.len.div_ceil(4)),
        rows: FastDivmod64::new(product.m.len),
        first_batch_axis: FastDivmod64::new(product.batch_axes()[0].len),
        epilogue: product.epilogue(),
    };
    plan.launch(entry(SPLIT_K, product.dtype), vec4s.div_ceil(width), params)
}

/// Split-K for a kernel that writes tensors of any axes: those axes, restated as the reduction's n, m and batches.
pub struct PartialSums<'a> {
    outputs: &'a Outputs,
    /// What one launch of the reduction covers.
    product: Product,
    /// The axes that it has no room for. Each position along them has all of its sets together, and a launch of its
    /// own.
    looped: Axes<OPERANDS>,
    /// For each axis of the outputs, its stride in a set, or for a looped one, how many such positions a step covers.
    places: PerAxis<Place>,
}

#[derive(Clone, Copy)]
enum Place {
    InSet { stride: u64 },
    Looped { positions: u64 },
}

/// Axes of the outputs that serve as one.
struct Merged {
    axis: ProductAxis,
    members: PerAxis<usize>,
}

impl<'a> PartialSums<'a> {
    /// The partial sums lie in the output's memory order, except that the `fastest` axis, if given, comes first.
    pub fn new(outputs: &'a Outputs, fastest: Option<usize>) -> Self {
        let mut order = outputs.array.memory_order();
        order.sort_by_key(|&axis| Some(axis) != fastest);
        let mut walked = vec![Merged { axis: Axis::UNIT, members: PerAxis::new() }];
        for member in order {
            let (last, axis) = (walked.len() - 1, outputs.axis(member));
            match walked[last].axis.merge(axis) {
                Some(both) => {
                    walked[last].axis = both;
                    walked[last].members.push(member);
                }
                None => walked.push(Merged { axis, members: [member].into_iter().collect() }),
            }
        }
        let mut looped = Vec::new();
        while walked.len() > 2 + BATCH_AXES {
            let shortest = (1..walked.len()).min_by_key(|&i| walked[i].axis.len).expect("there are several");
            looped.push(walked.remove(shortest));
        }

        let len = |member: usize| outputs.array.shape[member] as u64;
        let mut places = PerAxis::from_elem(Place::InSet { stride: 0 }, outputs.array.shape.len());
        let (mut stride, mut positions) = (1, 1);
        for merged in &walked {
            for &member in &merged.members {
                places[member] = Place::InSet { stride };
                stride *= len(member);
            }
            // This pads the rows. Every later stride is a multiple of theirs.
            stride = stride.next_multiple_of(4);
        }
        for &member in looped.iter().flat_map(|merged| &merged.members) {
            places[member] = Place::Looped { positions };
            positions *= len(member);
        }
        let mut walked = walked.iter().map(|merged| merged.axis);
        let [n, m] = [(); 2].map(|()| walked.next().unwrap_or(Axis::UNIT));
        let product = Product { m, n, batch: walked.collect(), ..outputs.product() };
        Self { outputs, product, looped: looped.iter().map(|merged| merged.axis).collect(), places }
    }

    /// The scratch that each split takes.
    pub fn bytes_per_split(&self) -> u64 {
        set_bytes(self.product.dtype, &self.product.extents()).saturating_mul(axes::size(&self.looped))
    }

    /// What it adds to a launch to have so many `splits`.
    pub fn cycles(&self, properties: &DeviceProperties, splits: u64) -> Cycles {
        axes::size(&self.looped) as f64 * cycles(properties, &self.product, &self.product.extents(), splits)
    }

    /// Has `fill` write the partial sums, given the first split's as its outputs, and the stride from one split to the
    /// next. Then it adds them up. With one split, `fill` gets the real outputs.
    pub fn plan(
        &self,
        plan: &mut Plan,
        splits: u64,
        fill: impl FnOnce(&mut Plan, Outputs, i64) -> Planned,
    ) -> Planned {
        if splits == 1 {
            return fill(plan, self.outputs.clone(), 0);
        }
        let bytes = self.bytes_per_split().saturating_mul(splits);
        if bytes > plan.scratch_left() {
            return Err(Refusal::NoRoom);
        }
        plan.scope(|plan| {
            let (dtype, set) = (self.product.dtype.accumulator(), 4 * vec4s(&self.product));
            let stride = |place: &Place| match *place {
                Place::InSet { stride } => stride as isize,
                Place::Looped { positions } => (positions * splits * set) as isize,
            };
            let (shape, strides) =
                (self.outputs.array.shape.clone(), self.places.iter().map(stride).collect());
            let first = Tensor { address: plan.reserve(bytes), dtype, shape, strides };
            fill(plan, Outputs::bare(first.clone()), set as i64)?;
            plan.charge(Estimate::overhead(self.cycles(&plan.properties, splits)))?;
            axes::positions(&self.looped).zip(0..).try_for_each(|(offsets, position)| {
                let mut product = self.product.clone();
                product.advance(offsets);
                reduce(plan, &product, first.address_at((position * splits * set) as i64), splits)
            })
        })
    }
}
