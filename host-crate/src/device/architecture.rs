//! The generations of kernels, as users name them.

use std::cmp::Ordering;
use std::fmt;
use warpfold_kernels::kernel;

/// A generation of kernels. They are ordered by age, and each includes the older ones. A GPU newer than Hopper uses
/// `Sm80`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Architecture {
    /// Plain FMA, for the GTX 900 series and everything after it.
    Sm52,
    /// Tensor cores through `mma.sync`, for Ampere and everything after it.
    Sm80,
    /// TMA and `wgmma`, for Hopper alone.
    Sm90,
    /// Tensor cores for `f16`, for the T4 and the RTX 20 series. It lies between `Sm52` and `Sm80`.
    Sm75,
}

/// A new variant goes last, so that `as` gives the others the same numbers. So the order cannot be derived.
impl Ord for Architecture {
    fn cmp(&self, other: &Self) -> Ordering {
        self.kernels().cmp(&other.kernels())
    }
}

impl PartialOrd for Architecture {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Architecture {
    pub(crate) fn of(architecture: kernel::Architecture) -> Self {
        match architecture {
            kernel::Architecture::Sm52 => Self::Sm52,
            kernel::Architecture::Sm75 => Self::Sm75,
            kernel::Architecture::Sm80 => Self::Sm80,
            kernel::Architecture::Sm90 => Self::Sm90,
        }
    }

    pub(crate) fn kernels(self) -> kernel::Architecture {
        match self {
            Self::Sm52 => kernel::Architecture::Sm52,
            Self::Sm75 => kernel::Architecture::Sm75,
            Self::Sm80 => kernel::Architecture::Sm80,
            Self::Sm90 => kernel::Architecture::Sm90,
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sm52 => "sm_52",
            Self::Sm75 => "sm_75",
            Self::Sm80 => "sm_80",
            Self::Sm90 => "sm_90",
        })
    }
}
