//! What the host passes to a Hopper kernel.

use super::im2col::Im2colOperand;
use super::variant::{StoreMode, Variant};
use crate::gemm::{GemmParams, SIDE_A, SIDE_B};
use crate::hw::{self, TensorMap};
use crate::index::Unravel;
use crate::late_bound::late_bound;
use core::mem::size_of;

/// The places in [`HopperParams::maps`], after [`SIDE_A`] and [`SIDE_B`].
pub const OUTPUT_MAP: usize = 2;
pub const ADDEND_MAP: usize = 3;
pub const MAPS: usize = 4;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct HopperParams {
    /// Of `a`, `b`, the output and the boxed addend.
    pub maps: [TensorMap; MAPS],
    /// Where `maps` lies in the launch's parameter space, which is where TMA reads them. The entry point fills this in.
    pub maps_address: u64,
    pub variant: Variant,
    /// For [`StoreMode::Pixels`]: from a row's number to its x, y, z and image.
    pub pixels: Unravel<3>,
    /// In split-K: from one split's partial sums to the next's, along the last axis of the output's map.
    pub split_step: u32,
    /// What the copies into one stage add up to. A K-major operand with few rows is copied in shorter boxes, since TMA
    /// is slow to fill with zeros. The rest of its tile then holds stale data, which reaches only accumulators that lie
    /// outside the output.
    pub stage_bytes: u32,
    /// Its schedule counts the tiles of a whole cluster.
    pub gemm: GemmParams,
    pub im2col: Im2colOperand,
}

late_bound!(HopperParams: maps, gemm, im2col.gather);

impl HopperParams {
    #[inline(always)]
    pub(super) fn variant(&self) -> Variant {
        Variant(hw::variant(self.variant.0))
    }

    /// The address of a tensor map.
    #[inline(always)]
    pub(super) fn map(&self, index: usize) -> u64 {
        self.maps_address + (index * size_of::<TensorMap>()) as u64
    }

    #[inline(always)]
    pub(super) unsafe fn prefetch_maps(&self) {
        hw::prefetch_map(self.map(SIDE_A));
        hw::prefetch_map(self.map(SIDE_B));
        if !self.variant().stores(StoreMode::General) {
            hw::prefetch_map(self.map(OUTPUT_MAP));
        }
    }
}
