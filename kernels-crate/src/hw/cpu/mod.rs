//! The primitives on the emulator. Their documentation is in `gpu`.

pub mod math;
mod memory;
mod thread;

pub use math::fma_outer;
pub use memory::*;
pub use thread::*;
