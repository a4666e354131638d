//! What the planner knows of each kind of mainloop: which products it takes, and what its parts cost.

mod ampere;
mod hopper;
mod native;
mod simt;
mod tiny;
mod traits;

pub use traits::{Family, KIteration};

use super::kernel::Kernel;
use warpfold_kernels::gemm::Mainloop;

impl Kernel {
    pub(super) fn family(&self) -> &'static dyn Family {
        match self.traits.mainloop {
            Mainloop::Fma => &simt::Fma,
            Mainloop::Dots => &simt::Gemv { wants_k_major: true },
            Mainloop::Axpy => &simt::Gemv { wants_k_major: false },
            Mainloop::Skinny => &simt::Skinny,
            Mainloop::Ladder => &simt::Ladder,
            Mainloop::Mma => &ampere::Mma,
            Mainloop::Unstaged => &ampere::Unstaged,
            Mainloop::Narrow => &ampere::Narrow,
            Mainloop::Tiny => &tiny::Tiny,
            Mainloop::Native => &native::Native,
            Mainloop::Hopper => &hopper::Hopper,
        }
    }
}
