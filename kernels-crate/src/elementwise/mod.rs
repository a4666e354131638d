//! Kernels that move elements without looking at them. Element-wise arithmetic is in [`closure`](crate::closure).

pub mod catalog;
pub mod copy;
