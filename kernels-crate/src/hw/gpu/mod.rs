//! The primitives on the GPU.

pub mod math;
mod memory;
mod thread;

pub use math::fma_outer;
pub use memory::*;
pub use thread::*;
