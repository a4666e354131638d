//! What the host passes to a Hopper kernel.

use super::im2col::Im2colOperand;
use crate::gemm::{GemmParams, SIDE_A, SIDE_B};
use crate::hw::{self, TensorMap};
use crate::index::Unravel;
use crate::late_bound::late_bound;
use core::mem::size_of;

/// The places in [`HopperParams::maps`], after [`SIDE_A`] and [`SIDE_B`].
pub const OUTPUT_MAP: usize = 2;
pub const ADDEND_MAP: usize = 3;
pub const MAPS: usize = 4;

/// How the results are stored. All but the first use TMA, and so need a tensor map of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum StoreMode {
    /// By ordinary stores, with any strides.
    General,
    /// The output's rows are contiguous.
    Rows,
    /// Its columns are contiguous, and it is `f32`.
    Columns,
    /// Its rows are contiguous but not evenly spaced: they are the pixels of a strided view of some images. It has an
    /// im2col map.
    Pixels,
}

/// The addend that comes by TMA, through a map like the output's. Any others come by ordinary loads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum BoxedAddend {
    None,
    /// What beta multiplies.
    Output,
    Residual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum BiasLayout {
    /// One contiguous row, of aligned pairs.
    Row,
    Column,
    /// Anything else, or no bias.
    Other,
}

/// The choices that select among a kernel's code. The driver compiles [one set at a time](hw::variant).
#[derive(Clone, Copy, Debug)]
pub struct Choices {
    /// For `a` and `b`.
    pub is_mn_major: [bool; 2],
    /// For `a` and `b`: whether it is the input of an implicit GEMM.
    pub is_im2col: [bool; 2],
    /// Whether a cluster has two blocks, rather than one.
    pub is_pair: bool,
    /// Whether half operands have an `f32` output.
    pub is_wide: bool,
    /// Whether the store mode is [`StoreMode::General`].
    pub is_general: bool,
    /// Whether the epilogue has addends, or an activation other than ReLU.
    pub has_extras: bool,
}

/// [`Choices`], as bits.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Variant(pub u32);

impl Variant {
    /// For the host.
    pub fn new(choices: Choices) -> Self {
        let Choices { is_mn_major, is_im2col, is_pair, is_wide, is_general, has_extras } = choices;
        let flags =
            is_mn_major.into_iter().chain(is_im2col).chain([is_pair, is_wide, is_general, has_extras]);
        Self(flags.enumerate().map(|(bit, flag)| u32::from(flag) << bit).sum())
    }

    #[inline(always)]
    fn flag(self, bit: usize) -> bool {
        self.0 >> bit & 1 == 1
    }

    #[inline(always)]
    pub(super) fn is_k_major(self, side: usize) -> bool {
        !self.flag(side)
    }

    #[inline(always)]
    pub(super) fn is_im2col(self, side: usize) -> bool {
        self.flag(2 + side)
    }

    /// The base-2 logarithm of the blocks in a cluster.
    #[inline(always)]
    pub(super) fn cluster_bits(self) -> u32 {
        self.flag(4).into()
    }

    #[inline(always)]
    pub(super) fn cluster(self) -> u32 {
        1 << self.cluster_bits()
    }

    #[inline(always)]
    pub(super) fn is_wide(self) -> bool {
        self.flag(5)
    }

    #[inline(always)]
    pub(super) fn is_general(self) -> bool {
        self.flag(6)
    }

    #[inline(always)]
    pub(super) fn has_extras(self) -> bool {
        self.flag(7)
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct HopperParams {
    /// Of `a`, `b`, the output and the boxed addend.
    pub maps: [TensorMap; MAPS],
    /// Where `maps` lies in the launch's parameter space, which is where TMA reads them. The entry point fills this in.
    pub maps_address: u64,
    pub variant: Variant,
    pub store_mode: StoreMode,
    pub boxed_addend: BoxedAddend,
    pub bias_layout: BiasLayout,
    /// For [`StoreMode::Pixels`]: from a row's number to its x, y, z and image.
    pub pixels: Unravel<3>,
    /// In split-K: from one split's partial sums to the next's, along the last axis of the output's map.
    pub split_step: u32,
    /// What the copies into one stage add up to. A K-major operand with few rows is copied in shorter boxes, since TMA
    /// is slow to fill with zeros. The rest of its tile then holds stale data, which reaches only accumulators that lie
    /// outside the output.
    pub stage_bytes: u32,
    /// Its schedule counts the tiles of a whole cluster, which has `BLOCK_M` rows for each block.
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
        if !self.variant().is_general() {
            hw::prefetch_map(self.map(OUTPUT_MAP));
        }
    }
}
