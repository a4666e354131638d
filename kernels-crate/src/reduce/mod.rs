//! Reductions: `operators` say what is computed, `block` merges within a warp and a block, and `grid`
//! holds the kernels. The order of every merge is fixed by the plan, so results are repeatable.

pub mod block;
pub mod catalog;
pub mod grid;
pub mod operators;
pub mod statistics;

use crate::element::DType;
use crate::index::{FastDivmod32, Layout};
use crate::late_bound::late_bound;

pub const THREADS: u32 = 256;
/// The elements that a thread of [`grid::Long`] loads before it uses any.
pub const BATCH: usize = 16;
/// The outputs that a thread of [`grid::Short`] works on together.
pub const SHORT_OUTPUTS: usize = 4;

/// What a reduction computes. Options in [`Finalize`] make means and minima from these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Sum,
    Product,
    Max,
    ArgMax,
    Variance,
    Norm,
    LogSumExp,
    SumPair,
}

/// The kernels that each operator has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    Long,
    Short,
    Combine,
}

#[derive(Clone, Copy, Debug)]
pub struct ReduceTraits {
    pub operation: Operation,
    pub dtype: DType,
    pub pass: Pass,
    /// The size of one partial result.
    pub state_bytes: usize,
}

/// An operator's options.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Finalize {
    /// What a sum, or a sum of squared deviations, is divided by.
    pub divisor: f64,
    /// Seek the minimum, as the maximum of the negated values.
    pub negate: bool,
}

/// The reduced axis that is fastest in memory.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Line {
    pub len: u64,
    pub stride: i64,
    /// What one step adds to an `argmax` index.
    pub index_step: u64,
    /// Whether every line is contiguous and starts on 16 bytes.
    pub vectors: bool,
}

/// How a block's threads share out its outputs. Each output has a thread group of `lines * along` threads.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ThreadGroups {
    /// The outputs of one block.
    pub count: FastDivmod32,
    /// The threads of a thread group.
    pub size: FastDivmod32,
    /// Those of them that share a line.
    pub along: FastDivmod32,
    /// The lines that a thread group reads at once.
    pub lines: u32,
    /// Whether a thread group's threads are neighbours, a power of two of them, as suits reducing rows.
    /// Otherwise neighbours work on neighbouring outputs, as suits reducing columns.
    pub adjacent: bool,
}

/// How several blocks share the elements of an output.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Splits {
    /// The blocks that it takes to cover the outputs once.
    pub output_blocks: FastDivmod32,
    /// The partial results of each output. With 1, the output is written directly.
    pub count: u32,
    /// The pieces that each line is cut into.
    pub pieces: FastDivmod32,
    pub piece_len: u64,
    pub lines_per_split: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ReduceParams {
    pub input: u64,
    pub output: u64,
    /// 0, or else the outputs are the operator's two [statistics](operators::Operator::statistics). The second goes
    /// here, with the same strides as the first.
    pub second_output: u64,
    /// Partial results, as `[output][split]`.
    pub partials: u64,
    /// For each output, its offsets in the input and the output.
    pub kept: Layout<2>,
    /// For each line of one output, its offset in the input and its first `argmax` index.
    pub lines: Layout<2>,
    pub line: Line,
    pub groups: ThreadGroups,
    pub splits: Splits,
    pub finalize: Finalize,
}

late_bound!(ReduceParams: input, output, second_output, partials, finalize.divisor);
