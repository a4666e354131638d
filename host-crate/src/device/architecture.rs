//! The generations of kernels, as users name them.

use std::fmt;
use warpfold_kernels::kernel;

/// A generation of kernels. Each includes those before it, and a GPU newer than Hopper uses `Sm80`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Architecture {
    /// Plain FMA, for the GTX 900 series and everything after it.
    Sm52,
    /// Tensor cores through `mma.sync`, for Ampere and everything after it.
    Sm80,
    /// TMA and `wgmma`, for Hopper alone.
    Sm90,
}

impl Architecture {
    pub(crate) fn of(architecture: kernel::Architecture) -> Self {
        match architecture {
            kernel::Architecture::Sm52 => Self::Sm52,
            kernel::Architecture::Sm80 => Self::Sm80,
            kernel::Architecture::Sm90 => Self::Sm90,
        }
    }

    pub(crate) fn kernels(self) -> kernel::Architecture {
        match self {
            Self::Sm52 => kernel::Architecture::Sm52,
            Self::Sm80 => kernel::Architecture::Sm80,
            Self::Sm90 => kernel::Architecture::Sm90,
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sm52 => "sm_52",
            Self::Sm80 => "sm_80",
            Self::Sm90 => "sm_90",
        })
    }
}
