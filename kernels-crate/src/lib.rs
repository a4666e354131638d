//! warpfold's kernels. The same source is compiled to PTX, and runs natively under the emulator.
//!
//! The device compiler is Rust 1.63. It unrolls every loop whose trip count is a constant, which is
//! what keeps arrays in registers; [`hw::opaque`] keeps a loop rolled. Everything is inlined.
#![no_std]
#![cfg_attr(target_os = "cuda", feature(register_attr, asm_experimental_arch, asm_const))]
#![cfg_attr(target_os = "cuda", register_attr(nvvm_internal))]

#[cfg(not(target_os = "cuda"))]
extern crate std;

pub mod activation;
pub mod catalog;
pub mod compensated;
pub mod conv;
pub mod copy;
pub mod element;
pub mod gemm;
pub mod hw;
pub mod index;
pub mod kernel;
pub mod map;
pub mod pointer;
pub mod reduce;
pub mod solver;
