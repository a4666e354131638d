//! The choices that select among a window kernel's code. The driver compiles [one set at a time](crate::hw::variant).

use super::patch::{PatchShape, SLOTS};
use crate::kernel::variant_flags;

/// With up to this many taps, a winner is a `u8`, and otherwise a `u64`.
pub const FEW_TAPS: u64 = 256;
/// A sum of more terms is compensated.
pub const FEW_TERMS: u64 = 32;

/// What becomes of an output's terms. [`pool`](super::pool) and [`spread`](super::spread) each give the details.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Max,
    /// A maximum whose winners are kept, as `u8`s.
    Winners,
    /// The same, as `u64`s.
    WideWinners,
    /// Every window counts all of its taps.
    Mean,
    /// Those at the edges count fewer.
    UnevenMean,
    Weighted,
    Sum,
}

#[derive(Clone, Copy, Debug)]
pub struct Choices {
    pub kind: Kind,
    pub patch: PatchShape,
    /// Whether that holds all the terms of any output.
    pub is_one_patch: bool,
    /// Whether an output may have more than [`FEW_TERMS`].
    pub is_long: bool,
    /// Whether there is no dilation, and the threads and the pixels can be counted in 32 bits.
    pub is_small: bool,
    /// Whether there is a third spatial axis.
    pub has_depth: bool,
    /// Whether the source's pixels are contiguous along x, so that a row of terms needs only one address.
    pub has_dense_rows: bool,
    /// Whether each group is an aligned vector in the source, in the target, and in the other array.
    pub source_vectors: bool,
    pub target_vectors: bool,
    pub other_vectors: bool,
}

impl Choices {
    /// With no flag set.
    pub fn new(kind: Kind, patch: PatchShape) -> Self {
        Self {
            kind,
            patch,
            is_one_patch: false,
            is_long: false,
            is_small: false,
            has_depth: false,
            has_dense_rows: false,
            source_vectors: false,
            target_vectors: false,
            other_vectors: false,
        }
    }
}

/// [`Choices`], as bits: three for the kind, eight flags, and four for each side of the patch.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Variant(pub u32);

impl Variant {
    variant_flags!(
        is_one_patch = 3,
        is_long = 4,
        is_small = 5,
        has_depth = 6,
        has_dense_rows = 7,
        source_vectors = 8,
        target_vectors = 9,
        other_vectors = 10
    );

    /// For the host.
    pub fn new(choices: Choices) -> Self {
        let PatchShape { rows, columns } = choices.patch;
        assert!((1..=SLOTS as u32).contains(&(rows * columns)));
        Self(choices.kind as u32 | Self::flags(&choices) | (columns - 1) << 12 | (rows - 1) << 16)
    }

    #[inline(always)]
    pub(super) fn is(self, kind: Kind) -> bool {
        self.0 & 7 == kind as u32
    }

    #[inline(always)]
    pub(super) fn patch(self) -> PatchShape {
        PatchShape { columns: (self.0 >> 12 & 15) + 1, rows: (self.0 >> 16 & 15) + 1 }
    }
}
