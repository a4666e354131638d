//! Kernels in which each output element depends on one element of each input.

pub mod catalog;
pub mod copy;
pub mod map;
