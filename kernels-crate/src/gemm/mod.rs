//! Matrix products: `out = epilogue(a * b^T)`, where `a` is m by k and `b` is n by k, in batches.
//!
//! A kernel is a mainloop, a loader for each operand, and the shared [`epilogue`].

pub mod epilogue;
pub mod fma;
pub mod format;
pub mod fragments;
pub mod gemv;
pub mod hopper;
pub mod ladder;
pub mod mma;
pub mod pack;
pub mod schedule;
pub mod skinny;
pub mod split_k;
pub mod staged;
pub mod unstaged;

use crate::element::{Bits, DType, Element};
use crate::hw::MmaType;
use crate::index::span;
use crate::pointer::Global;
use epilogue::Epilogue;
use format::Format;
use schedule::Schedule;

/// The batch axes that a kernel walks. The planner loops over any more.
pub const BATCH_AXES: usize = 2;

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
    /// Whether the faster axis is the one along a row.
    pub k_major: bool,
}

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
    /// The address of the word that [`pack::SplitBf16x3`] sets, or 0. A split product is launched both on tensor cores
    /// and on FMA, and this word lets just one of the two run.
    pub fallback_flag: u64,
}

impl GemmParams {
    #[inline(always)]
    pub unsafe fn fallback_is_set(&self) -> bool {
        let mut word = [0u32];
        Global::new(self.fallback_flag).load_mutable_vector(&mut word);
        word[0] != 0
    }
}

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
    /// `cp.async` and `mma.sync`.
    Mma,
    /// `mma.sync` on elements that come straight from global memory.
    Unstaged,
    /// TMA and `wgmma`.
    Hopper,
    /// One thread for each output, to measure the others against.
    Ladder,
}

#[derive(Clone, Copy, Debug)]
pub struct GemmTraits {
    pub mainloop: Mainloop,
    /// The operands' type.
    pub dtype: DType,
    /// The m, n and k that a block covers in one k-iteration of its mainloop.
    pub tile: [u32; 3],
    /// The tiles that it has room for.
    pub stages: u32,
    /// For [`Mainloop::Fma`], the elements in each load. Above 1, both operands need `vectors`, and a faster axis
    /// whose length is a multiple of this.
    pub access: u32,
    /// What the tensor cores multiply, if they are used, and how many of those stand for one element.
    pub mma_type: Option<MmaType>,
    pub terms: u32,
}

impl GemmTraits {
    const fn plain(mainloop: Mainloop, dtype: DType, tile: [u32; 3], access: u32) -> Self {
        Self { mainloop, dtype, tile, stages: 2, access, mma_type: None, terms: 1 }
    }

    const fn tensor_cores<F: Format>(mainloop: Mainloop, [rows, columns]: [u32; 2], stages: u32) -> Self {
        let plain = Self::plain(mainloop, F::Element::DTYPE, [rows, columns, F::BLOCK_K], 1);
        Self { stages, mma_type: Some(F::MMA_TYPE), terms: F::TERMS, ..plain }
    }
}
