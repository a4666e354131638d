//! What the producer needs of an operand's loader, and the loader of matrices and of filters.

use super::im2col::Im2colOperand;
use super::params::HopperParams;
use crate::gemm::format::Format;
use crate::gemm::schedule::WorkTile;
use crate::gemm::{GemmParams, BATCH_AXES, SIDE_A, SIDE_B};
use crate::hw;

/// One of TMA's copies. The operand's map has the size of its box.
#[derive(Clone, Copy)]
pub struct BoxCopy {
    pub k: u32,
    /// How far past the located rows it starts. It stays within 64 of them.
    pub later_rows: u32,
    pub term: u32,
    pub to: u32,
    pub barrier: u32,
    /// The cluster's blocks that get it, as a mask, unless it is for this one alone.
    pub multicast: Option<u32>,
}

pub trait Loader {
    /// What can be worked out once for all of a work tile's copies that have the same rows.
    type Rows: Copy;

    fn rows(&self, work: &WorkTile, first: u32) -> Self::Rows;
    /// Starts a copy, with zeros past the end of k.
    unsafe fn load(&self, work: &WorkTile, rows: &Self::Rows, copy: &BoxCopy);
}

/// Loads a matrix through a tensor map whose axes are its faster one, its slower one, and the batch axes.
///
/// Two kinds of operand put something else on the first batch axis. In bf16x3, term `t` of matrix `i` is at `3 i + t`.
/// For a convolution's filters, k is only the channel, and the tap goes there.
pub struct MatrixLoader<'a> {
    map: u64,
    rows: u32,
    k_major: bool,
    /// 0 for a batch axis that the operand is broadcast along, and that its map therefore lacks.
    batch_steps: [u32; BATCH_AXES],
    has_taps: bool,
    im2col: &'a Im2colOperand,
}

impl<'a> MatrixLoader<'a> {
    #[inline(always)]
    pub fn new<F: Format>(p: &'a HopperParams, side: usize) -> Self {
        let (GemmParams { a, b, schedule, .. }, variant, other) =
            (&p.gemm, p.variant(), SIDE_A + SIDE_B - side);
        let terms = if side == SIDE_B { F::TERMS } else { 1 };
        let moves = |axis: usize| ([a, b][side].batch_strides[axis] != 0) as u32;
        Self {
            map: p.map(side),
            rows: [schedule.m, schedule.n][side] as u32,
            k_major: variant.is_k_major(side),
            batch_steps: [moves(0) * terms, moves(1)],
            has_taps: F::TERMS == 1 && variant.is_im2col(other) && variant.is_k_major(other),
            im2col: &p.im2col,
        }
    }
}

impl Loader for MatrixLoader<'_> {
    type Rows = u32;

    #[inline(always)]
    fn rows(&self, _work: &WorkTile, first: u32) -> u32 {
        // Rows past the last may hold anything, and TMA loads real ones much faster than it fills with zeros.
        if first < self.rows {
            first
        } else {
            0
        }
    }

    #[inline(always)]
    unsafe fn load(&self, work: &WorkTile, &first: &u32, copy: &BoxCopy) {
        let batch = |axis: usize| work.batch[axis] as u32 * self.batch_steps[axis];
        let row = if copy.later_rows == 0 { first } else { self.rows(work, first + copy.later_rows) };
        let [k, third] =
            if self.has_taps { self.im2col.channel_and_tap(copy.k) } else { [copy.k, batch(0) + copy.term] };
        let [x, y] = if self.k_major { [k, row] } else { [row, k] };
        hw::tensor_load(copy.to, self.map, [x, y, third, batch(1)], copy.barrier, copy.multicast);
    }
}
