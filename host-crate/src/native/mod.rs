//! The kernels of the [fast CPU device](crate::Device::fast_cpu): products, closures and reductions, written for a CPU.
//!
//! To the planner and the emulator each is an ordinary kernel whose block has one thread. So they share the plan cache,
//! graphs, scratch and the spreading over cores, and mix in a program with the emulated kernels that do all the rest.
//! But they reach memory directly, and so without the emulator's checks.

pub mod fold;
mod gemm;
pub mod map;
pub mod sheet;

pub use gemm::GEMM;

use warpfold_kernels::kernel::{Architecture, Entry, Kernel, LaunchBounds};

const fn entry<K: Kernel>(name: &'static str) -> Entry<K::Params, K::Traits> {
    Entry::new::<K>(name, Architecture::Sm52, LaunchBounds { threads: 1, resident_blocks: 1 })
}
