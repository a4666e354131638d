//! One way to run a product.

use super::kernel::Kernel;
use crate::plan::chunking::Chunking;
use crate::plan::product::{EXTENTS, Extents, K, Product};

/// A kernel counts k in 32 bits, and TMA counts every axis so.
pub const LONGEST_AXIS: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub struct Config<'a> {
    /// The product as it was given, or transposed.
    pub product: &'a Product,
    pub kernel: Kernel,
    pub chunk: Chunk,
    /// The stretch of k that one work tile sums.
    pub k_per_split: u64,
}

/// The part of a product that one launch of the kernel does. It is the whole, unless that would not fit the scratch
/// limit or a grid.
#[derive(Clone, Copy)]
pub struct Chunk {
    pub extents: Extents,
    /// For `a` and `b`.
    pub loads: [Load; 2],
    /// For `a` and `b`: the scratch that a packed copy takes, or 0.
    pub packed_bytes: [u64; 2],
    /// The scratch for the sums that carry from one round along k to the next. It is 0 if there is one round, or if
    /// they carry in the output.
    pub carry_bytes: u64,
    /// All of those, with their padding. The partial sums of split-K come on top.
    pub scratch_bytes: u64,
}

/// How a kernel gets an operand.
#[derive(Clone, Copy)]
pub struct Load {
    /// Whether it is first copied, since the kernel cannot load it as it lies.
    pub is_packed: bool,
    /// Whether that copy is [prepared](crate::plan::repack), whole. If not, each chunk's is made in scratch.
    pub is_prepared: bool,
    /// The order in which the kernel finds it.
    pub k_major: bool,
}

impl Load {
    pub fn new(is_packed: bool, k_major: bool) -> Self {
        Self { is_packed, is_prepared: false, k_major }
    }

    pub fn needs_scratch(self) -> bool {
        self.is_packed && !self.is_prepared
    }
}

impl Config<'_> {
    pub fn chunking(&self) -> Chunking<EXTENTS> {
        Chunking { whole: self.product.extents(), chunk: self.chunk.extents }
    }

    /// Of one chunk.
    pub fn splits(&self) -> u64 {
        self.chunk.extents[K].div_ceil(self.k_per_split)
    }

    /// With k cut into about so many splits.
    pub fn split(&self, splits: u64) -> Self {
        let k_per_split = self.chunk.extents[K].div_ceil(splits).next_multiple_of(self.kernel.block_k());
        Self { k_per_split: k_per_split.min(LONGEST_AXIS), ..*self }
    }

    /// A bound on its launches. Each chunk has its kernel and perhaps a reduction of split-K, and one for each packed
    /// operand.
    pub fn most_launches(&self) -> u64 {
        let packed = self.chunk.loads.iter().filter(|load| load.needs_scratch()).count() as u64;
        self.chunking().count().saturating_mul(2 + packed)
    }
}
