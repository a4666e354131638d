//! GEMM: `out = epilogue(a * b^T)`, where `a` is m by k and `b` is n by k, in batches.
//!
//! The [`schedule`] cuts the output into *work tiles*. For each, a block runs a *mainloop*, whose every *k-iteration*
//! adds the product of a tile of `a` and one of `b` to *accumulators* in registers. Then the [`epilogue`] scales them,
//! adds the bias and so on, and stores them. A kernel is a mainloop with a loader for each operand, so a convolution
//! needs only other loaders: see [`gather`].
//!
//! An operand is *K-major* if k is its faster axis in memory, and otherwise *MN-major*. A *line* is a stretch of
//! elements along the faster axis.

pub mod catalog;
pub mod epilogue;
pub mod fma;
pub mod format;
pub mod fragments;
pub mod gather;
pub mod gemv;
pub mod hopper;
pub mod ladder;
pub mod mma;
pub mod pack;
pub mod pieces;
pub mod schedule;
pub mod skinny;
pub mod split_k;
pub mod staged;
pub mod tiny;
pub mod unstaged;

use crate::element::{Bits, DType, Element};
use crate::hw::MmaType;
use crate::index::span;
use crate::late_bound::late_bound;
use crate::pointer::Global;
use epilogue::Epilogue;
use format::Format;
use schedule::Schedule;

/// The batch axes that a kernel walks. The planner loops over any more.
pub const BATCH_AXES: usize = 2;

/// The two operands, as positions in a pair.
pub const SIDE_A: usize = 0;
pub const SIDE_B: usize = 1;

/// A batch of matrices in global memory. Strides count elements.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Matrix {
    pub address: u64,
    pub row_stride: i64,
    pub column_stride: i64,
    pub batch_strides: [i64; BATCH_AXES],
    /// Whether the faster axis is contiguous, with every line aligned for the kernel's vector accesses.
    pub vectors: bool,
    /// For `a` and `b`, whose columns are k: whether that is the faster axis.
    pub k_major: bool,
}

late_bound!(Matrix: address);

impl Matrix {
    #[inline(always)]
    pub fn element<T: Bits>(&self, batch: [u64; BATCH_AXES], row: u64, column: u64) -> Global<T> {
        let matrix = span(batch[0], self.batch_strides[0]) + span(batch[1], self.batch_strides[1]);
        let within = span(row, self.row_stride).wrapping_add(span(column, self.column_stride));
        Global::new(self.address).offset(matrix.wrapping_add(within))
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct GemmParams {
    pub a: Matrix,
    pub b: Matrix,
    pub schedule: Schedule,
    pub epilogue: Epilogue,
}

late_bound!(GemmParams: a, b, epilogue);

/// How a kernel moves its operands and multiplies them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mainloop {
    /// Register tiles of plain FMA.
    Fma,
    /// One row of `a`, with threads spread along the rows of `b`.
    Dots,
    /// One row of `a`, with threads spread across the rows of `b`.
    Axpy,
    /// A few rows of `a`, with threads spread across the rows of `b`, which must be neighbours.
    Skinny,
    /// `mma.sync` on tiles in shared memory.
    Mma,
    /// `mma.sync` on elements that come straight from global memory.
    Unstaged,
    /// The same for an implicit GEMM, whose lanes gather vectors of channels.
    Narrow,
    /// A thread, or a few, for each work tile.
    Tiny,
    /// TMA and `wgmma`.
    Hopper,
    /// One thread for each output, to measure the others against.
    Ladder,
    /// A CPU's own library. The host crate has this kernel, for its fast CPU device.
    Native,
}

/// What a block covers in one k-iteration.
#[derive(Clone, Copy, Debug)]
pub struct TileShape {
    pub m: u32,
    pub n: u32,
    pub k: u32,
}

impl TileShape {
    /// Of the tile of `a` or of `b`.
    #[inline(always)]
    pub const fn rows_of(&self, side: usize) -> u32 {
        [self.m, self.n][side]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct GemmTraits {
    pub mainloop: Mainloop,
    /// The operands' type.
    pub dtype: DType,
    pub tile: TileShape,
    /// The k-iterations that it has loaded or is loading at once.
    pub stages: u32,
    /// For [`Mainloop::Fma`], the elements in each load. Above 1, both operands need `vectors`, and a faster axis
    /// whose length is a multiple of this.
    pub vector: u32,
    /// For [`Mainloop::Mma`], whether it loads [words](mma::words), and so needs no `vectors`.
    pub copies_words: bool,
    /// What the tensor cores multiply, if they are used, and how many of those stand for one element.
    pub mma_type: Option<MmaType>,
    pub terms: u32,
    /// The work tiles that a block does side by side.
    pub tiles_per_block: u32,
    /// Whether two consumers take turns, so that one's epilogue hides behind the other's mainloop.
    pub is_ping_pong: bool,
}

impl GemmTraits {
    pub const fn plain(mainloop: Mainloop, dtype: DType, m: u32, n: u32, k: u32) -> Self {
        let tile = TileShape { m, n, k };
        Self {
            mainloop,
            dtype,
            tile,
            stages: 2,
            vector: 1,
            copies_words: false,
            mma_type: None,
            terms: 1,
            tiles_per_block: 1,
            is_ping_pong: false,
        }
    }

    const fn tensor_cores<F: Format>(mainloop: Mainloop, m: u32, n: u32, stages: u32) -> Self {
        let plain = Self::plain(mainloop, F::Element::DTYPE, m, n, F::BLOCK_K);
        Self { stages, mma_type: Some(F::MMA_TYPE), terms: F::TERMS, ..plain }
    }
}
