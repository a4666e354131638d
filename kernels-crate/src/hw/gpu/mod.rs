//! The primitives on the GPU.

mod ampere;
mod hopper;
pub mod math;
mod memory;
mod slot;
mod thread;
mod tma;
mod wgmma;

pub use ampere::*;
pub use hopper::*;
pub use math::fma_outer;
pub use memory::*;
pub use slot::*;
pub use thread::*;
pub use tma::*;
pub use wgmma::*;
