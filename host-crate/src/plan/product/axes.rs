//! The names of a product's operands and axes.

use crate::layout::axes::Axis;
use warpfold_kernels::gemm::{BATCH_AXES, SIDE_A, SIDE_B};

/// The operands, as positions in an [`Axis`]'s strides.
pub const A: usize = SIDE_A;
pub const B: usize = SIDE_B;
pub const OUT: usize = 2;
pub const BIAS: usize = 3;
pub const RESIDUAL: usize = 4;
/// The sums that earlier [rounds](crate::plan::chunking::Round) left.
pub const CARRY: usize = 5;
pub const OPERANDS: usize = 6;

pub type ProductAxis = Axis<OPERANDS>;

/// A length, or a position, along each of the axes below.
pub type Extents = [u64; EXTENTS];
pub const EXTENTS: usize = 3 + BATCH_AXES;
/// The rows of `a` are m and those of `b` are n, so an operand's number is also that of its own axis.
pub const M: usize = A;
pub const N: usize = B;
pub const K: usize = 2;
pub const INNER_BATCH: usize = 3;
pub const OUTER_BATCH: usize = 4;
