//! The operands of an implicit GEMM, which its kernel gathers rather than reads as matrices.

use super::axes::ProductAxis;
use std::rc::Rc;
use warpfold_kernels::gemm::gather::Gather;
use warpfold_kernels::gemm::hopper::im2col::Im2colOperand;
use warpfold_kernels::gemm::{GemmTraits, Mainloop};
use warpfold_kernels::hw::{MmaType, TensorMap};

/// What a kernel needs of the layout of gathered operands. The convolution lays them out for one feed, and the GEMM
/// planner then chooses among the kernels that have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Feed {
    pub mainloop: Mainloop,
    pub mma_type: Option<MmaType>,
    pub terms: u32,
    /// 0 for plain FMA, where it does not matter.
    pub block_k: u32,
}

impl Feed {
    pub const FMA: Self = Self { mainloop: Mainloop::Fma, mma_type: None, terms: 1, block_k: 0 };

    pub fn of(&GemmTraits { mainloop, mma_type, terms, tile, .. }: &GemmTraits) -> Self {
        Self { mainloop, mma_type, terms, block_k: if mma_type.is_some() { tile.k } else { 0 } }
    }

    /// The terms in which each element of `b` arrives. Only `wgmma` needs it split beforehand.
    pub fn loaded_terms(self) -> u32 {
        if self.mainloop == Mainloop::Hopper { self.terms } else { 1 }
    }
}

/// What makes a product an implicit GEMM.
#[derive(Clone, Debug)]
pub struct Implicit {
    pub operands: Rc<Gathered>,
    /// Which of `a` and `b` is the convolution's input. The other is its filters.
    pub input_side: usize,
}

#[derive(Debug)]
pub struct Gathered {
    pub feed: Feed,
    pub input: Gather,
    pub filters: Gather,
    /// The memory behind each, for the cost model.
    pub input_bytes: u64,
    pub filter_bytes: u64,
    /// Their [`line_alignment`](super::line_alignment)s, likewise.
    pub input_alignment: u64,
    pub filter_alignment: u64,
    /// As [`Choices::groups`](warpfold_kernels::gemm::hopper::variant::Choices::groups).
    pub groups_in_line: u32,
    /// On Hopper.
    pub tma: Option<Im2colMaps>,
    /// The x, y, z and images that the output pixels run through, if those do not merge into one axis of the output.
    /// Only TMA can then store the results, and only with the input as `a`.
    pub pixels: Option<[ProductAxis; 4]>,
}

/// The GEMM planner gives these maps their boxes.
#[derive(Clone, Copy, Debug)]
pub struct Im2colMaps {
    pub input: TensorMap,
    /// It has an axis for the taps. With none, the filters are the matrix that the product describes.
    pub filters: Option<TensorMap>,
    pub operand: Im2colOperand,
}
