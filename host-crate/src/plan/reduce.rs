//! Plans reductions: how threads are teamed up on the outputs, and whether blocks share an output.

use super::axes::{self, Axes, Axis};
use super::many_axes::{self, Access, Operand};
use super::{Plan, Planned, Tensor, floor_power_of_two, grid};
use warpfold_kernels::catalog::REDUCE;
use warpfold_kernels::element::Kind;
use warpfold_kernels::hw::WARP;
use warpfold_kernels::index::{Divisor32, MAX_AXES};
use warpfold_kernels::kernel::Entry;
use warpfold_kernels::reduce::{
    BATCH, Finish, Line, Operation, ReduceParams, ReduceTraits, SHORT_OUTPUTS, Splits, Stage, THREADS, Teams,
};

/// The longest line for which a thread takes several outputs.
const SHORT_LINE: u64 = 8;

/// The reduced axes of an input: strides in it, and in an `argmax` index.
struct Reduced {
    /// Of the element that the first output starts at.
    address: u64,
    kind: Kind,
    line: Axis<2>,
    lines: Axes<2>,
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
        let [origin, _] = if is_indexed { [0, 0] } else { axes::make_ascending(&mut all, 0) };
        let mut lines = axes::simplify(all, 0);
        let line = if lines.is_empty() { Axis::UNIT } else { lines.remove(0) };
        Self { address: terms.address_at(origin), kind: terms.kind, line, lines }
    }
}

/// Whether the kernels can walk the reduced axes as they lie. They can unless over seven are left after merging.
pub fn can_walk(operation: Operation, input: &Tensor, output_shape: &[usize]) -> bool {
    Reduced::new(operation, &terms(input, output_shape)).lines.len() <= MAX_AXES
}

/// Reduces a non-empty `input` along the axes that have length 1 in `output`.
pub fn reduce(
    plan: &mut Plan,
    operation: Operation,
    finish: Finish,
    input: &Tensor,
    output: &Tensor,
) -> Planned {
    let kept = input.strides.iter().zip(output.axes()).map(|(&from, (len, to))| Axis::new(len, [from, to]));
    let operands = [
        Operand { item: terms(input, &output.shape), access: Access::Read },
        Operand::element(output.address, output.kind, Access::Write),
    ];
    many_axes::walk(plan, axes::simplify(kept, 0), MAX_AXES, operands.map(Some), |plan, kept, items| {
        let [terms, output] = items.map(|item| item.expect("both operands are there"));
        launch(plan, operation, finish, &Reduced::new(operation, &terms), &kept, output.address)
    })
}

/// For no more axes than the kernels walk.
fn launch(
    plan: &mut Plan,
    operation: Operation,
    finish: Finish,
    reduced: &Reduced,
    kept: &[Axis<2>],
    output: u64,
) -> Planned {
    let (line, outputs) = (reduced.line, axes::size(kept));
    let per_vector = 16 / reduced.kind.bytes() as i64;
    let lines_stay_aligned = kept.iter().chain(&reduced.lines).all(|axis| axis.strides[0] % per_vector == 0);
    let stage = |stage| kernel(operation, reduced.kind, stage);

    let vectors = line.strides[0] == 1 && lines_stay_aligned && reduced.address.is_multiple_of(16);
    let teams = choose_teams(plan, kept, reduced, vectors);
    let splits = choose_splits(plan, outputs, reduced, &teams, stage(Stage::Long).traits.state_bytes)?;
    let mut params = ReduceParams {
        input: reduced.address,
        output,
        partials: 0,
        kept: axes::layout(kept),
        lines: axes::layout(&reduced.lines),
        line: Line { len: line.len, stride: line.strides[0], index_step: line.strides[1] as u64, vectors },
        teams,
        splits,
        finish,
    };
    if reduced.lines.is_empty() && line.len <= SHORT_LINE {
        let blocks = outputs.div_ceil(u64::from(THREADS) * SHORT_OUTPUTS as u64);
        return plan.launch(stage(Stage::Short), blocks, params);
    }
    let blocks = u64::from(splits.output_blocks.get()) * u64::from(splits.count);
    if splits.count == 1 {
        return plan.launch(stage(Stage::Long), blocks, params);
    }
    plan.scope(|plan| {
        let state_bytes = stage(Stage::Long).traits.state_bytes as u64;
        params.partials = plan.reserve(outputs * u64::from(splits.count) * state_bytes);
        plan.launch(stage(Stage::Long), blocks, params)?;
        let size = u64::from(splits.count).div_ceil(4).next_power_of_two().min(THREADS.into());
        params.teams = new_teams(size, 1, true);
        plan.launch(stage(Stage::Combine), outputs.div_ceil(params.teams.count.get().into()), params)
    })
}

fn kernel(operation: Operation, kind: Kind, stage: Stage) -> &'static Entry<ReduceParams, ReduceTraits> {
    let wanted =
        |traits: &ReduceTraits| (traits.operation, traits.kind, traits.stage) == (operation, kind, stage);
    REDUCE
        .iter()
        .find(|entry| wanted(&entry.traits))
        .expect("the public traits admit only what the catalog has")
}

fn new_teams(along: u64, lines: u64, adjacent: bool) -> Teams {
    let (along, lines) = (along as u32, lines as u32);
    let size = Divisor32::new(along * lines);
    Teams { count: Divisor32::new(THREADS / size.get()), size, along: Divisor32::new(along), lines, adjacent }
}

/// Neighbouring threads must read neighbouring memory, so teams lie along whichever axis is faster.
fn choose_teams(plan: &Plan, kept: &[Axis<2>], reduced: &Reduced, vectors: bool) -> Teams {
    let (threads, batch) = (u64::from(THREADS), BATCH as u64);
    let (len, lines, outputs) = (reduced.line.len, axes::size(&reduced.lines), axes::size(kept));
    let pace = |axis: &Axis<2>| axis.strides[0].unsigned_abs().wrapping_sub(1);
    // The team size at which there are threads enough to fill the device.
    let filling = (u64::from(plan.facts.multiprocessors) * 4 * threads).div_ceil(outputs);

    if kept.first().is_some_and(|fastest| pace(fastest) < pace(&reduced.line)) {
        let across = outputs.min(if filling > 1 { 64 } else { threads });
        let size = (threads / across).min((len * lines).div_ceil(batch));
        let along = size.min(len.div_ceil(batch));
        let mut teams = new_teams(along, size / along, false);
        teams.count = Divisor32::new(teams.count.get().min(outputs.min(threads) as u32));
        return teams;
    }
    // One batch each is the finest useful cut. Several each spread the cost of merging further.
    let finest =
        if vectors { floor_power_of_two(len / batch) } else { len.div_ceil(batch).next_power_of_two() };
    let coarse = (finest / 4).max(WARP.into()).max(filling.next_power_of_two());
    let along = finest.min(coarse).min(threads);
    let lines =
        floor_power_of_two(lines).min(threads / along).min(filling.div_ceil(along).next_power_of_two());
    new_teams(along, lines, true)
}

/// With few outputs, blocks share them until the grid is several waves, or each thread has one batch.
fn choose_splits(
    plan: &Plan,
    outputs: u64,
    reduced: &Reduced,
    teams: &Teams,
    state_bytes: usize,
) -> Planned<Splits> {
    let (len, lines) = (reduced.line.len, axes::size(&reduced.lines));
    let output_blocks = outputs.div_ceil(teams.count.get().into());
    let stretch = u64::from(teams.along.get()) * BATCH as u64;
    let (stretches, rounds) = (len.div_ceil(stretch), lines.div_ceil(teams.lines.into()));

    let multiprocessors = u64::from(plan.facts.multiprocessors);
    // A second launch costs about as much as four batches in a row.
    let worthwhile = stretches * rounds > 4 && output_blocks < 8 * multiprocessors;
    let room = plan.scratch_left() / outputs / state_bytes as u64;
    let wanted = if worthwhile { (16 * multiprocessors / output_blocks).min(room).max(1) } else { 1 };

    let lines_per_split = rounds.div_ceil(wanted) * u64::from(teams.lines);
    let line_groups = lines.div_ceil(lines_per_split);
    let piece_len = stretches.div_ceil(wanted / line_groups) * stretch;
    let pieces = len.div_ceil(piece_len);
    Ok(Splits {
        output_blocks: Divisor32::new(grid(output_blocks)?),
        count: (line_groups * pieces) as u32,
        pieces: Divisor32::new(pieces as u32),
        piece_len,
        lines_per_split,
    })
}
