//! What the host passes to a Hopper kernel.

use super::im2col::Im2colOperand;
use crate::gemm::GemmParams;
use crate::hw::TensorMap;
use crate::index::Unravel;
use crate::late_bound::late_bound;
use core::mem::size_of;

/// The output's place in [`HopperParams::maps`], after [`SIDE_A`](crate::gemm::SIDE_A) and
/// [`SIDE_B`](crate::gemm::SIDE_B).
pub const OUTPUT_MAP: u64 = 2;

/// How the results are stored. All but the first use TMA, and so need a tensor map of the output, and an epilogue that
/// [`BoxStore`](super::store::BoxStore) can apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum StoreMode {
    /// By ordinary stores, with any strides and any epilogue.
    General,
    /// The output's rows are contiguous.
    Rows,
    /// Its columns are contiguous, and it is `f32`, as the operands are.
    Columns,
    /// Its rows are contiguous but not evenly spaced: they are the pixels of a strided view of some images. It has an
    /// im2col map.
    Pixels,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct HopperParams {
    /// Of `a`, `b` and the output.
    pub maps: [TensorMap; 3],
    /// Where `maps` lies in the launch's parameter space, which is where TMA reads them. The entry point fills this in.
    pub maps_address: u64,
    pub store_mode: StoreMode,
    /// For [`StoreMode::Pixels`]: from a row's number to its x, y, z and image.
    pub pixels: Unravel<3>,
    /// In split-K: from one split's partial sums to the next's, along the last axis of the output's map.
    pub split_step: u32,
    /// What the copies into one stage add up to. An operand with under 64 rows is copied in shorter boxes, since TMA is
    /// slow to fill with zeros. The rest of its slab then holds stale data, which reaches only accumulators that lie
    /// outside the output.
    pub stage_bytes: u32,
    /// Its schedule counts the tiles of a whole cluster, which have `CLUSTER * BLOCK_M` rows.
    pub gemm: GemmParams,
    /// For `a` and `b`: whether it is the input of an implicit GEMM, whose map is an im2col map that `im2col` walks.
    pub is_im2col: [bool; 2],
    pub im2col: Im2colOperand,
}

late_bound!(HopperParams: maps, gemm, im2col.gather);

impl HopperParams {
    /// The address of a tensor map.
    #[inline(always)]
    pub(super) fn map(&self, index: u64) -> u64 {
        self.maps_address + index * size_of::<TensorMap>() as u64
    }
}
