//! The choices that select among a Hopper kernel's code. The driver compiles [one set at a time](crate::hw::variant).
//!
//! That matters most in the epilogue. A warp runs it alone on its scheduler, so each test of an option at run time
//! would cost it tens of cycles, for every box.

use crate::activation::Activation;
use crate::gemm::{SIDE_A, SIDE_B};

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

#[derive(Clone, Copy, Debug)]
pub struct Choices {
    /// For `a` and `b`.
    pub is_mn_major: [bool; 2],
    /// For `a` and `b`: whether it is the input of an implicit GEMM.
    pub is_im2col: [bool; 2],
    /// For `a` and `b`: whether two blocks of a cluster share each tile of it.
    pub is_shared: [bool; 2],
    /// Whether half operands have an `f32` output.
    pub is_wide: bool,
    /// Whether there are addends beside the boxed one and a bias that is a row or a column.
    pub has_other_addends: bool,
    pub store_mode: StoreMode,
    pub boxed_addend: BoxedAddend,
    pub bias_layout: BiasLayout,
    pub activation: Activation,
}

/// [`Choices`], in that order: a bit for each flag, and then a hexadecimal digit for each of the others.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Variant(pub u32);

impl Variant {
    /// For the host.
    pub fn new(choices: Choices) -> Self {
        let Choices { is_mn_major, is_im2col, is_shared, is_wide, has_other_addends, .. } = choices;
        let Choices { store_mode, boxed_addend, bias_layout, activation, .. } = choices;
        let flags = [is_mn_major, is_im2col, is_shared, [is_wide, has_other_addends]].into_iter().flatten();
        let digits = [store_mode as u32, boxed_addend as u32, bias_layout as u32, activation as u32];
        let flags: u32 = flags.enumerate().map(|(bit, flag)| u32::from(flag) << bit).sum();
        Self(flags | digits.into_iter().enumerate().map(|(i, digit)| digit << (8 + 4 * i)).sum::<u32>())
    }

    #[inline(always)]
    fn flag(self, bit: usize) -> bool {
        self.0 >> bit & 1 == 1
    }

    #[inline(always)]
    fn digit(self, i: u32) -> u32 {
        self.0 >> (8 + 4 * i) & 15
    }

    #[inline(always)]
    pub(super) fn is_k_major(self, side: usize) -> bool {
        !self.flag(side)
    }

    #[inline(always)]
    pub(super) fn is_im2col(self, side: usize) -> bool {
        self.flag(2 + side)
    }

    /// The base-2 logarithm of the blocks that share a tile of an operand.
    #[inline(always)]
    pub(super) fn sharing_bits(self, side: usize) -> u32 {
        self.flag(4 + side).into()
    }

    /// That of all the blocks in a cluster.
    #[inline(always)]
    pub(super) fn cluster_bits(self) -> u32 {
        self.sharing_bits(SIDE_A) + self.sharing_bits(SIDE_B)
    }

    #[inline(always)]
    pub(super) fn cluster(self) -> u32 {
        1 << self.cluster_bits()
    }

    #[inline(always)]
    pub(super) fn is_wide(self) -> bool {
        self.flag(6)
    }

    #[inline(always)]
    pub(super) fn has_other_addends(self) -> bool {
        self.flag(7)
    }

    #[inline(always)]
    pub(super) fn stores(self, mode: StoreMode) -> bool {
        self.digit(0) == mode as u32
    }

    #[inline(always)]
    pub(super) fn boxes(self, addend: BoxedAddend) -> bool {
        self.digit(1) == addend as u32
    }

    #[inline(always)]
    pub(super) fn has_bias(self, layout: BiasLayout) -> bool {
        self.digit(2) == layout as u32
    }

    #[inline(always)]
    pub(super) fn activation(self) -> Activation {
        let or = |other: Activation, one: Activation| if self.digit(3) == one as u32 { one } else { other };
        let simple = or(Activation::Identity, Activation::Relu);
        or(or(or(or(simple, Activation::Gelu), Activation::Silu), Activation::Sigmoid), Activation::Tanh)
    }
}
