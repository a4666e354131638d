//! What the producer needs of an operand's loader, and the loader of plain matrices.

use crate::gemm::format::Format;
use crate::gemm::schedule::WorkTile;
use crate::gemm::{Matrix, BATCH_AXES};
use crate::hw::{self, MmaType};
use core::marker::PhantomData;

/// The rows of an operand in one copy.
pub const SLAB_ROWS: u32 = 64;

/// The bytes of a line of an MN-major operand: the widest that TMA can swizzle.
pub const MN_MAJOR_LINE_BYTES: u32 = 128;

/// A slab of an operand, and where it goes.
pub struct Slab {
    pub k: u32,
    pub term: u32,
    pub to: u32,
    pub barrier: u32,
    /// How many of the cluster's blocks get it.
    pub multicast: u32,
}

/// In shared memory a slab is swizzled lines. K-major, it has a line for each row. MN-major, it has a line for each k,
/// which holds all 64 rows, or in TF32 the first 32, with the lines of the other 32 after them.
pub trait SlabLoader {
    /// What can be worked out once for all of a work tile's slabs that have the same rows.
    type Rows: Copy;

    fn rows(&self, work: &WorkTile, first: u32) -> Self::Rows;
    /// Starts to load a slab, with zeros past the end of k.
    unsafe fn load(&self, work: &WorkTile, rows: &Self::Rows, slab: &Slab);
}

/// Loads a matrix through a tensor map whose axes are its faster one, its slower one, and the batch axes.
/// In bf16x3, term `t` of matrix `i` is at `3 i + t` on the first batch axis.
pub struct MatrixLoader<F> {
    map: u64,
    rows: u32,
    k_major: bool,
    /// 0 for a batch axis that the operand is broadcast along, and that its map therefore lacks.
    batch_steps: [u32; BATCH_AXES],
    format: PhantomData<F>,
}

impl<F: Format> MatrixLoader<F> {
    #[inline(always)]
    pub fn new(map: u64, matrix: &Matrix, rows: u64) -> Self {
        let moves = |axis: usize| (matrix.batch_strides[axis] != 0) as u32;
        let batch_steps = [moves(0) * F::TERMS, moves(1)];
        Self { map, rows: rows as u32, k_major: matrix.k_major, batch_steps, format: PhantomData }
    }
}

impl<F: Format> SlabLoader for MatrixLoader<F> {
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
    unsafe fn load(&self, work: &WorkTile, &row: &u32, slab: &Slab) {
        let (x, y) = if self.k_major { (slab.k, row) } else { (row, slab.k) };
        let batch = |axis: usize| work.batch[axis] as u32 * self.batch_steps[axis];
        let load = |to: u32, x: u32| {
            hw::tensor_load(
                to,
                self.map,
                [x, y, batch(0) + slab.term, batch(1)],
                slab.barrier,
                slab.multicast,
            )
        };
        load(slab.to, x);
        if F::MMA_TYPE == MmaType::Tf32 && !self.k_major {
            load(slab.to + F::BLOCK_K * MN_MAJOR_LINE_BYTES, self.rows(work, x + SLAB_ROWS / 2));
        }
    }
}
