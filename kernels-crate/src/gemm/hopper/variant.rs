//! The choices that select among a Hopper kernel's code. The driver compiles [one set at a time](crate::hw::variant).
//!
//! That matters most in the epilogue. A warp runs it alone on its scheduler, so each test of an option at run time
//! would cost it tens of cycles, for every box.

use crate::activation::Activation;
use crate::tile::cluster::Cluster;

/// How the results are stored. All but the first use TMA, and so need a tensor map of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum StoreMode {
    /// By ordinary stores, with any strides.
    General,
    /// The output's rows are contiguous.
    Rows,
    /// Its columns are contiguous.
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
    /// Whether half operands have an `f32` output.
    pub is_wide: bool,
    /// Whether there are addends beside the boxed one and a bias that is a row or a column.
    pub has_other_addends: bool,
    /// The groups of a convolution that lie side by side in a work tile: 1, or 2 or 4 on a
    /// [block diagonal](super::config::has_block_diagonal).
    pub groups: u32,
    pub store_mode: StoreMode,
    pub boxed_addend: BoxedAddend,
    pub bias_layout: BiasLayout,
    pub activation: Activation,
    pub cluster: Cluster,
}

/// [`Choices`], in that order: a byte of flags, whose last two stand for 2 and 4 groups, and then a hexadecimal digit for
/// each of the others, or two for the cluster.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Variant(pub u32);

impl Variant {
    /// For the host.
    pub fn new(choices: Choices) -> Self {
        let Choices { is_mn_major, is_im2col, is_wide, has_other_addends, groups, .. } = choices;
        let Choices { store_mode, boxed_addend, bias_layout, activation, cluster, .. } = choices;
        let flags = [is_mn_major, is_im2col, [is_wide, has_other_addends], [groups == 2, groups == 4]]
            .into_iter()
            .flatten();
        let epilogue = [store_mode as u32, boxed_addend as u32, bias_layout as u32, activation as u32];
        let digits = epilogue.into_iter().chain([cluster.rows, cluster.columns]);
        let flags: u32 = flags.enumerate().map(|(bit, flag)| u32::from(flag) << bit).sum();
        Self(flags | digits.enumerate().map(|(i, digit)| digit << (8 + 4 * i)).sum::<u32>())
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

    #[inline(always)]
    pub(super) fn cluster(self) -> Cluster {
        Cluster::new(self.digit(4), self.digit(5))
    }

    #[inline(always)]
    pub(super) fn is_wide(self) -> bool {
        self.flag(4)
    }

    #[inline(always)]
    pub(super) fn has_other_addends(self) -> bool {
        self.flag(5)
    }

    #[inline(always)]
    pub(super) fn groups(self) -> u32 {
        1 << (self.0 >> 6 & 3)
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
