//! warpfold's kernels. The same source is compiled to PTX, and runs natively under the emulator.
//!
//! **This crate is internal to `warpfold`.** Its API, and the kernels' names, may change in any release. Depend on
//! `warpfold` instead.
//!
//! The device compiler is Rust 1.63. It unrolls every loop whose trip count is a constant, which is
//! what keeps arrays in registers; [`hw::opaque`] keeps a loop rolled. Everything is inlined.
#![no_std]
#![cfg_attr(target_os = "cuda", feature(register_attr, asm_experimental_arch, asm_const))]
#![cfg_attr(target_os = "cuda", register_attr(nvvm_internal))]
// A device build compiles one family's entry points, and so uses only some of the catalogs' imports and macros,
// and perhaps none of the primitives.
#![cfg_attr(target_os = "cuda", allow(unused_imports, unused_macros, dead_code))]

#[cfg(not(target_os = "cuda"))]
extern crate std;

pub mod activation;
pub mod attention;
pub mod closure;
pub mod compensated;
pub mod conv;
pub mod element;
pub mod elementwise;
pub mod gemm;
pub mod hw;
pub mod index;
pub mod indexing;
pub mod kernel;
pub mod late_bound;
pub mod pointer;
pub mod random;
pub mod reduce;
pub mod rows;
pub mod solver;
pub mod sort;
pub mod tile;

/// Every entry point of every family.
#[cfg(not(target_os = "cuda"))]
pub fn entry_points() -> impl Iterator<Item = &'static kernel::EntryPoint> {
    elementwise::catalog::entry_points()
        .chain(reduce::catalog::entry_points())
        .chain(closure::catalog::entry_points())
        .chain(rows::catalog::entry_points())
        .chain(sort::catalog::entry_points())
        .chain(indexing::catalog::entry_points())
        .chain(random::catalog::entry_points())
        .chain(gemm::catalog::entry_points())
        .chain(conv::catalog::entry_points())
        .chain(attention::catalog::entry_points())
        .chain(solver::catalog::entry_points())
}
