//! The reduction kernels, generic over the operator.
//!
//! Each output has a *thread group*, which is part of a warp or of a block. Its threads reduce batches of elements
//! serially, and then merge by shuffles and through shared memory. Where there are few outputs, several blocks share
//! each, and a second pass merges their partial results.

use super::block::{for_each_word, merge_lanes, GroupMember};
use super::operators::{Batch, Operator};
use super::{Finalize, Pass, ReduceParams, ReduceTraits, ThreadGroups, BATCH, SHORT_OUTPUTS, THREADS};
use crate::element::{Arithmetic, Bits, Element};
use crate::hw::{self, WARP};
use crate::index::{remaining, span};
use crate::kernel::Kernel;
use crate::pointer::Global;
use core::marker::PhantomData;
use core::mem::size_of;

pub const fn traits<O: Operator>(pass: Pass) -> ReduceTraits {
    ReduceTraits { operation: O::OPERATION, dtype: O::Input::DTYPE, pass, state_bytes: size_of::<O::State>() }
}

/// Reductions go through their input backwards. The launch before has most likely just written its end, and the launch
/// after may want its start, so both find that part in L2.
#[inline(always)]
pub fn block_from_the_end() -> u32 {
    hw::grid_size() - 1 - hw::block_index()
}

/// Which of the block's outputs this thread works on, and its place in that output's thread group.
#[inline(always)]
pub fn join(groups: &ThreadGroups) -> (u32, GroupMember) {
    let size = groups.size.get();
    if groups.adjacent {
        let (group, rank) = groups.size.divmod(hw::thread_index());
        (group, GroupMember { rank, size, spacing: 1 })
    } else {
        let (rank, group) = groups.count.divmod(hw::thread_index());
        (group, GroupMember { rank, size, spacing: groups.count.get() })
    }
}

/// Merges a thread group's states into its member of rank 0.
#[inline(always)]
unsafe fn merge_group<O: Operator>(
    mut state: O::State,
    mut member: GroupMember,
    groups: &ThreadGroups,
) -> O::State {
    if groups.adjacent {
        state = merge_lanes(state, member.size.min(WARP), O::merge);
        member = member.across_warps();
    }
    member.merge(state, THREADS, O::merge)
}

#[inline(always)]
fn partial<O: Operator>(p: &ReduceParams, index: u64) -> Global<u32> {
    Global::new(p.partials + index * size_of::<O::State>() as u64)
}

#[inline(always)]
pub unsafe fn store_partial<O: Operator>(p: &ReduceParams, index: u64, mut state: O::State) {
    for_each_word(
        &mut state,
        #[inline(always)]
        |i, word| partial::<O>(p, index).offset(i as i64).store(*word),
    );
}

/// The `outputs` are as [`ReduceParams::output`] and [`ReduceParams::second_output`].
#[inline(always)]
pub unsafe fn store_result<O: Operator>(outputs: [u64; 2], options: &Finalize, offset: i64, state: O::State) {
    match O::statistics(state, options) {
        Some([first, second]) if outputs[1] != 0 => {
            Global::new(outputs[0]).offset(offset).store(first);
            Global::new(outputs[1]).offset(offset).store(second);
        }
        _ => Global::new(outputs[0]).offset(offset).store(O::finalize(state, options)),
    }
}

/// Loads `count` elements, `stride` apart.
#[inline(always)]
unsafe fn strided_batch<T: Element, const N: usize>(
    from: Global<T>,
    stride: i64,
    count: u32,
) -> Batch<T::Acc, N> {
    let mut batch = Batch { values: [T::Acc::ZERO; N], count };
    for i in 0..N {
        batch.values[i] = from.offset(span(i as u64, stride)).load_if((i as u32) < count).widen();
    }
    batch
}

/// A thread's share of one line of an output's terms.
pub struct Share {
    pub output: u64,
    pub line: u64,
    /// The line's offset in the input, and the `argmax` index of its first term.
    pub offset: i64,
    pub first_index: u64,
    /// The positions that the thread group has.
    pub start: u64,
    pub end: u64,
    /// The thread's place among those on the line.
    pub lane: u32,
}

/// A thread group of threads for each output, or for each of several partial results of it.
pub struct Long<O>(PhantomData<O>);

impl<O: Operator> Long<O> {
    /// Extends a `state` by a share of the input.
    #[inline(always)]
    unsafe fn walk(p: &ReduceParams, mut state: O::State, lost: &mut O::State, share: Share) -> O::State {
        let Share { offset, first_index, mut start, end, lane, .. } = share;
        let line = Global::<O::Input>::new(p.input).offset(offset);
        let along = p.groups.along.get();
        let stretch = along * BATCH as u32;
        let width = O::Input::PER_VECTOR;
        let index_at = |position: u64| first_index + position * p.line.index_step;
        while p.line.vectors && start + stretch as u64 <= end {
            let position =
                |i: u32| start + ((i / width as u32 * along + lane) * width as u32 + i % width as u32) as u64;
            let mut loaded = [O::Input::zeroed(); BATCH];
            for vector in 0..BATCH / width {
                let first = vector * width;
                line.offset(position(first as u32) as i64).load_vector(&mut loaded[first..first + width]);
            }
            let mut batch = Batch { values: [Arithmetic::ZERO; BATCH], count: BATCH as u32 };
            for i in 0..BATCH {
                batch.values[i] = loaded[i].widen();
            }
            state = O::extend(state, O::summarise(&batch, |i| index_at(position(i)), &p.finalize), lost);
            start += stretch as u64;
        }
        start += lane as u64;
        while start < end {
            let count = p.groups.along.divmod(remaining(start, end, stretch) + along - 1).0;
            let from = line.offset(span(start, p.line.stride));
            let batch = strided_batch::<_, BATCH>(from, span(along as u64, p.line.stride), count);
            let summary = O::summarise(&batch, |i| index_at(start + (i * along) as u64), &p.finalize);
            state = O::extend(state, summary, lost);
            start += stretch as u64;
        }
        state
    }

    /// The whole pass, in which `walk` extends a thread's state, and what that has lost, by each of its shares.
    #[inline(always)]
    pub unsafe fn reduce(p: &ReduceParams, walk: impl Fn(O::State, &mut O::State, Share) -> O::State) {
        let (split, output_block) = p.splits.output_blocks.divmod(block_from_the_end());
        let (group, member) = join(&p.groups);
        let output = output_block as u64 * p.groups.count.get() as u64 + group as u64;
        let employed = output < p.kept.len && member.rank < member.size;
        let [source, target] = p.kept.offsets(output);

        let (mut state, mut lost) = (O::EMPTY, O::EMPTY);
        if employed {
            let (line_group, piece) = p.splits.pieces.divmod(split);
            let (line_rank, lane) = p.groups.along.divmod(member.rank);
            let start = piece as u64 * p.splits.piece_len;
            let end = p.line.len.min(start + p.splits.piece_len);
            let first_line = line_group as u64 * p.splits.lines_per_split;
            let end_line = p.lines.len.min(first_line + p.splits.lines_per_split);
            let mut line = first_line + line_rank as u64;
            while line < end_line {
                let [offset, index] = p.lines.offsets(line);
                let (offset, first_index) = (source + offset, index as u64);
                state = walk(state, &mut lost, Share { output, line, offset, first_index, start, end, lane });
                line += p.groups.lines as u64;
            }
        }

        state = merge_group::<O>(state, member, &p.groups);
        if employed && member.rank == 0 {
            if p.splits.count == 1 {
                store_result::<O>([p.output, p.second_output], &p.finalize, target, state);
            } else {
                store_partial::<O>(p, output * p.splits.count as u64 + split as u64, state);
            }
        }
    }
}

impl<O: Operator> Kernel for Long<O> {
    type Params = ReduceParams;
    type Traits = ReduceTraits;
    const TRAITS: ReduceTraits = traits::<O>(Pass::Long);
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = THREADS * size_of::<O::State>() as u32;

    #[inline(always)]
    unsafe fn run(p: &ReduceParams) {
        Self::reduce(
            p,
            #[inline(always)]
            |state, lost, share| Self::walk(p, state, lost, share),
        );
    }
}

/// Merges the partial results that [`Long`] left, with a thread group for each output.
pub struct Combine<O>(PhantomData<O>);

impl<O: Operator> Kernel for Combine<O> {
    type Params = ReduceParams;
    type Traits = ReduceTraits;
    const TRAITS: ReduceTraits = traits::<O>(Pass::Combine);
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = THREADS * size_of::<O::State>() as u32;

    #[inline(always)]
    unsafe fn run(p: &ReduceParams) {
        const IN_FLIGHT: usize = 4;
        let (group, member) = join(&p.groups);
        let output = hw::block_index() as u64 * p.groups.count.get() as u64 + group as u64;
        let mut state = O::EMPTY;
        let mut first = member.rank;
        while output < p.kept.len && first < p.splits.count {
            let mut parts = [O::EMPTY; IN_FLIGHT];
            for i in 0..IN_FLIGHT {
                let split = first + i as u32 * member.size;
                if split < p.splits.count {
                    let from = partial::<O>(p, output * p.splits.count as u64 + split as u64);
                    for_each_word(
                        &mut parts[i],
                        #[inline(always)]
                        |i, word| *word = from.offset(i as i64).load(),
                    );
                }
            }
            state = O::merge(state, O::merge(O::merge(parts[0], parts[1]), O::merge(parts[2], parts[3])));
            first += IN_FLIGHT as u32 * member.size;
        }
        state = merge_group::<O>(state, member, &p.groups);
        if output < p.kept.len && member.rank == 0 {
            store_result::<O>([p.output, p.second_output], &p.finalize, p.kept.offsets(output)[1], state);
        }
    }
}

/// For outputs of one short line each. A thread takes several, so as to have enough loads in flight.
pub struct Short<O>(PhantomData<O>);

impl<O: Operator> Kernel for Short<O> {
    type Params = ReduceParams;
    type Traits = ReduceTraits;
    const TRAITS: ReduceTraits = traits::<O>(Pass::Short);
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &ReduceParams) {
        const STEP: usize = BATCH / SHORT_OUTPUTS;
        let first =
            hw::block_index() as u64 * (THREADS as u64 * SHORT_OUTPUTS as u64) + hw::thread_index() as u64;
        let output = |i: usize| first + i as u64 * THREADS as u64;
        let mut offsets = [[0; 2]; SHORT_OUTPUTS];
        for i in 0..SHORT_OUTPUTS {
            // Past the end, redo the last output: that is cheaper than a test at every load.
            offsets[i] = p.kept.offsets(output(i).min(p.kept.len - 1));
        }
        let mut states = [O::EMPTY; SHORT_OUTPUTS];
        let (mut start, len) = (0, p.line.len as u32);
        while start < len {
            let count = (len - start).min(STEP as u32);
            let from = Global::<O::Input>::new(p.input).offset(span(start as u64, p.line.stride));
            let load = |i: usize| strided_batch::<_, STEP>(from.offset(offsets[i][0]), p.line.stride, count);
            let batches: [_; SHORT_OUTPUTS] = [load(0), load(1), load(2), load(3)];
            for i in 0..SHORT_OUTPUTS {
                let summary = O::summarise(&batches[i], |position| (start + position) as u64, &p.finalize);
                states[i] = if start == 0 { summary } else { O::merge(states[i], summary) };
            }
            start += STEP as u32;
        }
        for i in 0..SHORT_OUTPUTS {
            if output(i) < p.kept.len {
                store_result::<O>([p.output, p.second_output], &p.finalize, offsets[i][1], states[i]);
            }
        }
    }
}
