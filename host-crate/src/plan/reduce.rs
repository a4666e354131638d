//! Plans reductions: how many threads share each output, and whether several blocks do.

use super::builder::{Plan, Planned, floor_power_of_two, grid};
use super::many_axes::{self, Access, Participant};
use super::slots::Scalar;
use super::watchdog;
use crate::expr::Trace;
use crate::layout::Tensor;
use crate::layout::axes::{self, Axes, Axis};
use warpfold_kernels::element::DType;
use warpfold_kernels::hw::WARP;
use warpfold_kernels::index::{FastDivmod32, MAX_AXES};
use warpfold_kernels::kernel::Entry;
use warpfold_kernels::reduce::catalog::REDUCE;
use warpfold_kernels::reduce::{
    BATCH, Finalize, Line, Operation, Pass, ReduceParams, ReduceTraits, SHORT_OUTPUTS, Splits, THREADS,
    ThreadGroups,
};

/// The longest line for which a thread takes several outputs.
const SHORT_LINE: u64 = 8;

/// Every axis has its stride in the input first. A reduced one then has its step in an `argmax`'s index, and a kept one
/// its stride in the output.
const INPUT: usize = 0;
const INDEX: usize = 1;

/// Reduces a non-empty `input` along the axes that have length 1 in `output`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Reduction {
    pub operation: Operation,
    /// What a sum or a variance is divided by.
    pub divisor: Divisor,
    /// Whether a maximum is taken of the negated values, which finds the minimum.
    pub negate: bool,
    pub input: Tensor,
    pub output: Tensor,
    /// If there is one, the outputs are the operation's two statistics, in the accumulator's type. This is the address
    /// of the second, which has the first's strides. No more axes may then be kept than the kernels walk.
    pub second_output: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Divisor {
    Count(u64),
    Given(Scalar),
}

impl Divisor {
    pub(super) fn finalize(self, negate: bool) -> Finalize {
        let divisor = match self {
            Self::Count(count) => count as f64,
            Self::Given(scalar) => scalar.number(),
        };
        Finalize { divisor, negate }
    }
}

/// The reduced axes of an input.
pub(super) struct Reduced {
    /// Of the element that the first output starts at.
    pub address: u64,
    pub dtype: DType,
    pub line: Axis<2>,
    pub lines: Axes<2>,
}

/// What the first output is made from: the input along the axes that have length 1 in `output_shape`.
fn terms(input: &Tensor, output_shape: &[usize]) -> Tensor {
    let reduced = input.axes().zip(output_shape).filter(|(_, kept)| **kept == 1);
    let (shape, strides) = reduced.map(|(axis, _)| axis).unzip();
    Tensor { shape, strides, ..*input }
}

impl Reduced {
    fn new(operation: Operation, terms: &Tensor) -> Self {
        let is_indexed = operation == Operation::ArgMax;
        let (mut all, mut index_step) = (Axes::new(), isize::from(is_indexed));
        for (len, stride) in terms.axes().rev() {
            all.push(Axis::new(len, [stride, index_step]));
            index_step *= len as isize;
        }
        // A thread takes the first of equal values in its batch, so indices must rise along a line.
        let [origin, _] = if is_indexed { [0, 0] } else { axes::make_ascending(&mut all, INPUT) };
        let mut lines = axes::simplify(all, INPUT);
        let line = if lines.is_empty() { Axis::UNIT } else { lines.remove(0) };
        Self { address: terms.address_at(origin), dtype: terms.dtype, line, lines }
    }

    /// Shares the terms out among threads and blocks. They load `vectors` along the line, or single elements.
    pub fn share_out(
        &self,
        plan: &Plan,
        operation: Operation,
        finalize: Finalize,
        kept: &[Axis<2>],
        [output, second_output]: [u64; 2],
        vectors: bool,
    ) -> Planned<ReduceParams> {
        let (groups, Axis { len, strides }) = (choose_groups(plan, kept, self, vectors), self.line);
        let state_bytes = kernel(operation, self.dtype, Pass::Combine).traits.state_bytes;
        Ok(ReduceParams {
            input: self.address,
            output,
            second_output,
            partials: 0,
            kept: axes::layout(kept),
            lines: axes::layout(&self.lines),
            line: Line { len, stride: strides[INPUT], index_step: strides[INDEX] as u64, vectors },
            splits: choose_splits(plan, axes::size(kept), self, &groups, state_bytes)?,
            groups,
            finalize,
        })
    }
}

/// Whether the kernels can walk the reduced axes as they lie. They can unless over seven are left after merging.
pub fn can_walk(operation: Operation, input: &Tensor, output_shape: &[usize]) -> bool {
    Reduced::new(operation, &terms(input, output_shape)).lines.len() <= MAX_AXES
}

impl Reduction {
    pub fn plan(&self, plan: &mut Plan) -> Planned {
        let Self { operation, divisor, negate, ref input, ref output, second_output } = *self;
        let kept =
            input.strides.iter().zip(output.axes()).map(|(&from, (len, to))| Axis::new(len, [from, to]));
        plan.unranked += watchdog::element_wise(
            &plan.properties,
            std::slice::from_ref(input),
            Trace::element(input.dtype).usage().cost,
        );
        let participants = [
            Participant { item: terms(input, &output.shape), access: Access::Read },
            Participant::element(output.address, output.dtype, Access::Write),
        ];
        many_axes::walk(
            plan,
            axes::simplify(kept, INPUT),
            MAX_AXES,
            participants.map(Some),
            |plan, kept, items| {
                let [terms, output] = items.map(|item| item.expect("both operands are there"));
                let reduced = Reduced::new(operation, &terms);
                let outputs = [output.address, second_output.unwrap_or(0)];
                launch(plan, operation, divisor.finalize(negate), &reduced, &kept, outputs)
            },
        )
    }
}

/// For no more axes than the kernels walk.
fn launch(
    plan: &mut Plan,
    operation: Operation,
    finalize: Finalize,
    reduced: &Reduced,
    kept: &[Axis<2>],
    addresses: [u64; 2],
) -> Planned {
    let (line, outputs) = (reduced.line, axes::size(kept));
    let per_vector = 16 / reduced.dtype.bytes() as i64;
    let lines_stay_aligned =
        kept.iter().chain(&reduced.lines).all(|axis| axis.strides[INPUT] % per_vector == 0);
    let pass = |pass| kernel(operation, reduced.dtype, pass);

    let vectors = line.strides[INPUT] == 1 && lines_stay_aligned && reduced.address.is_multiple_of(16);
    let params = reduced.share_out(plan, operation, finalize, kept, addresses, vectors)?;
    if reduced.lines.is_empty() && line.len <= SHORT_LINE {
        let blocks = outputs.div_ceil(u64::from(THREADS) * SHORT_OUTPUTS as u64);
        return plan.launch(pass(Pass::Short), blocks, params);
    }
    launch_passes(plan, operation, reduced.dtype, params, |plan, blocks, params| {
        plan.launch(pass(Pass::Long), blocks, params)
    })
}

/// Has `long_pass` launch so many blocks. If several share each output, it then merges their partial results.
pub(super) fn launch_passes(
    plan: &mut Plan,
    operation: Operation,
    dtype: DType,
    params: ReduceParams,
    long_pass: impl FnOnce(&mut Plan, u64, ReduceParams) -> Planned,
) -> Planned {
    let blocks = u64::from(params.splits.output_blocks.get()) * u64::from(params.splits.count);
    if params.splits.count == 1 {
        return long_pass(plan, blocks, params);
    }
    combine_after(plan, operation, dtype, params, |plan, params| long_pass(plan, blocks, params))
}

/// Gives `first_pass` room for its partial results, and then merges them.
pub(super) fn combine_after(
    plan: &mut Plan,
    operation: Operation,
    dtype: DType,
    mut params: ReduceParams,
    first_pass: impl FnOnce(&mut Plan, ReduceParams) -> Planned,
) -> Planned {
    let (outputs, splits) = (params.kept.len, u64::from(params.splits.count));
    plan.scope(|plan| {
        let combine = kernel(operation, dtype, Pass::Combine);
        params.partials = plan.reserve(outputs * splits * combine.traits.state_bytes as u64);
        first_pass(plan, params)?;
        params.groups = new_groups(splits.div_ceil(4).next_power_of_two().min(THREADS.into()), 1, true);
        plan.launch(combine, outputs.div_ceil(params.groups.count.get().into()), params)
    })
}

fn kernel(operation: Operation, dtype: DType, pass: Pass) -> &'static Entry<ReduceParams, ReduceTraits> {
    let wanted =
        |traits: &ReduceTraits| (traits.operation, traits.dtype, traits.pass) == (operation, dtype, pass);
    REDUCE
        .iter()
        .find(|entry| wanted(&entry.traits))
        .expect("the public traits admit only what the catalog has")
}

fn new_groups(along: u64, lines: u64, adjacent: bool) -> ThreadGroups {
    let (along, lines) = (along as u32, lines as u32);
    let size = FastDivmod32::new(along * lines);
    ThreadGroups {
        count: FastDivmod32::new(THREADS / size.get()),
        size,
        along: FastDivmod32::new(along),
        lines,
        adjacent,
    }
}

/// Neighbouring threads must read neighbouring memory, so thread groups lie along whichever axis is faster.
fn choose_groups(plan: &Plan, kept: &[Axis<2>], reduced: &Reduced, vectors: bool) -> ThreadGroups {
    let (threads, batch) = (u64::from(THREADS), BATCH as u64);
    let (len, lines, outputs) = (reduced.line.len, axes::size(&reduced.lines), axes::size(kept));
    let pace = |axis: &Axis<2>| axis.strides[INPUT].unsigned_abs().wrapping_sub(1);
    // The thread group size at which there are threads enough to fill the device.
    let filling = (u64::from(plan.properties.multiprocessors) * 4 * threads).div_ceil(outputs);

    if kept.first().is_some_and(|fastest| pace(fastest) < pace(&reduced.line)) {
        let across = outputs.min(if filling > 1 { 64 } else { threads });
        let size = (threads / across).min((len * lines).div_ceil(batch));
        let along = size.min(len.div_ceil(batch));
        let mut groups = new_groups(along, size / along, false);
        groups.count = FastDivmod32::new(groups.count.get().min(outputs.min(threads) as u32));
        return groups;
    }
    // One batch each is the finest useful cut. Several each spread the cost of merging further, and leave less of a
    // line to its ragged end. So to fill the device, a group takes more lines before it cuts them finer.
    let finest =
        if vectors { floor_power_of_two(len / batch) } else { len.div_ceil(batch).next_power_of_two() };
    let coarse = (finest / 4).max(WARP.into()).max(filling.div_ceil(lines).next_power_of_two());
    let along = finest.min(coarse).min(threads);
    let lines =
        floor_power_of_two(lines).min(threads / along).min(filling.div_ceil(along).next_power_of_two());
    new_groups(along, lines, true)
}

/// With few outputs, blocks share them until the grid is several waves, or each thread has one batch.
fn choose_splits(
    plan: &Plan,
    outputs: u64,
    reduced: &Reduced,
    groups: &ThreadGroups,
    state_bytes: usize,
) -> Planned<Splits> {
    let (len, lines) = (reduced.line.len, axes::size(&reduced.lines));
    let output_blocks = outputs.div_ceil(groups.count.get().into());
    let stretch = u64::from(groups.along.get()) * BATCH as u64;
    let (stretches, rounds) = (len.div_ceil(stretch), lines.div_ceil(groups.lines.into()));

    let multiprocessors = u64::from(plan.properties.multiprocessors);
    // A second launch costs about as much as four batches in a row.
    let worthwhile = stretches * rounds > 4 && output_blocks < 8 * multiprocessors;
    let room = plan.scratch_left() / outputs / state_bytes as u64;
    let wanted = if worthwhile { (16 * multiprocessors / output_blocks).min(room).max(1) } else { 1 };

    let lines_per_split = rounds.div_ceil(wanted) * u64::from(groups.lines);
    let line_groups = lines.div_ceil(lines_per_split);
    let piece_len = stretches.div_ceil(wanted / line_groups) * stretch;
    let pieces = len.div_ceil(piece_len);
    Ok(Splits {
        output_blocks: FastDivmod32::new(grid(output_blocks)?),
        count: (line_groups * pieces) as u32,
        pieces: FastDivmod32::new(pieces as u32),
        piece_len,
        lines_per_split,
    })
}
