//! The operands of an implicit GEMM, which its kernel gathers rather than reads as matrices.

use super::product::ProductAxis;
use std::rc::Rc;
use warpfold_kernels::conv::implicit::{Gather, tma};
use warpfold_kernels::gemm::{GemmTraits, Mainloop};
use warpfold_kernels::hw::{MmaType, TensorMap};

/// Kernels with one feed need their operands laid out alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Feed {
    pub mainloop: Mainloop,
    pub mma_type: Option<MmaType>,
    pub terms: u32,
    /// The k of one stage, on tensor cores.
    pub block_k: u32,
}

impl Feed {
    pub const FMA: Self = Self { mainloop: Mainloop::Fma, mma_type: None, terms: 1, block_k: 0 };

    pub fn of(&GemmTraits { mainloop, mma_type, terms, tile, .. }: &GemmTraits) -> Self {
        Self { mainloop, mma_type, terms, block_k: if mma_type.is_some() { tile[2] } else { 0 } }
    }
}

#[derive(Debug)]
pub struct Gathered {
    pub feed: Feed,
    /// Of the windows, and of the filters.
    pub gathers: [Gather; 2],
    /// The memory behind each.
    pub bytes: [u64; 2],
    /// On Hopper, TMA loads the windows by these, and the filters as the matrix that the product describes.
    pub tma: Option<(TensorMap, tma::Windows)>,
    /// The x, y, z and images that the windows run through, if those are not one axis of the output. Only TMA can then
    /// store the sums, and only with the windows as its rows.
    pub pixels: Option<[ProductAxis; 4]>,
    /// If the operands were split: the originals, and the fallback flag that says to use those.
    pub fallback: Option<(Rc<Gathered>, u64)>,
}
