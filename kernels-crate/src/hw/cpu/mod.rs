//! The primitives on the emulator. Their documentation is in `gpu`.

mod ampere;
mod hopper;
pub mod math;
mod memory;
mod tensor_core;
mod thread;
mod tma;
mod wgmma;

pub use ampere::*;
pub use hopper::*;
pub use math::fma_outer;
pub use memory::*;
pub use thread::*;
pub use tma::*;
pub use wgmma::*;
