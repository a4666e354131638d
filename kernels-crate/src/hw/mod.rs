//! What a thread can do. Kernels touch the hardware only through this module.
//!
//! `gpu` and `cpu` have the same signatures. The first holds all of the crate's inline PTX, and the
//! documentation; the second holds each primitive's twin on the emulator.

#[cfg(not(target_os = "cuda"))]
mod cpu;
mod formats;
#[cfg(target_os = "cuda")]
mod gpu;

#[cfg(not(target_os = "cuda"))]
pub use cpu::*;
pub use formats::*;
#[cfg(target_os = "cuda")]
pub use gpu::*;

/// The threads in a warp.
pub const WARP: u32 = 32;

/// The registers of one load or store. A narrower access uses the low bytes.
pub type Words = [u32; 4];

/// A thread's accumulators in the FMA product: `M` by `N` blocks of 4 by 4.
pub type Blocks<A, const M: usize, const N: usize> = [[[[A; 4]; N]; 4]; M];
