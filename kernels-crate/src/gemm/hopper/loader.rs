//! Loaders that fill the pipeline with TMA.

use crate::gemm::format::Format;
use crate::gemm::schedule::WorkTile;
use crate::gemm::{Matrix, BATCH_AXES};
use crate::hw::{self, MmaType};
use core::marker::PhantomData;

/// The rows of an operand in one copy.
pub const CHUNK_ROWS: u32 = 64;

/// The bytes of a line that runs across the rows.
pub const MN_MAJOR_LINE_BYTES: u32 = 128;

/// A chunk of an operand, and where it goes.
pub struct Chunk {
    pub k: u32,
    pub term: u32,
    pub to: u32,
    pub barrier: u32,
    /// How many of the cluster's blocks get it.
    pub blocks: u32,
}

/// Feeds the Hopper mainloop. A chunk is swizzled lines: one for each row, or one across the rows for each k.
/// In TF32 such a line holds half of the rows, and the other half's lines follow.
pub trait ChunkLoader {
    /// What can be worked out once for all of a work tile's chunks that have the same rows.
    type Rows: Copy;

    fn rows(&self, work: &WorkTile, first: u32) -> Self::Rows;
    /// Starts to load a chunk, with zeros past the end of k.
    unsafe fn load(&self, work: &WorkTile, rows: &Self::Rows, chunk: &Chunk);
}

/// Loads a matrix through a tensor map whose axes are its faster one, its slower one, and the batch axes.
/// The terms of a split operand are interleaved on the first of those.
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

impl<F: Format> ChunkLoader for MatrixLoader<F> {
    type Rows = u32;

    #[inline(always)]
    fn rows(&self, _job: &WorkTile, first: u32) -> u32 {
        // Rows past the last may hold anything, and TMA loads real ones much faster than it fills with zeros.
        if first < self.rows {
            first
        } else {
            0
        }
    }

    #[inline(always)]
    unsafe fn load(&self, work: &WorkTile, &row: &u32, chunk: &Chunk) {
        let (x, y) = if self.k_major { (chunk.k, row) } else { (row, chunk.k) };
        let batch = |axis: usize| work.batch[axis] as u32 * self.batch_steps[axis];
        let load = |to: u32, x: u32| {
            hw::tensor_load(
                to,
                self.map,
                [x, y, batch(0) + chunk.term, batch(1)],
                chunk.barrier,
                chunk.blocks,
            )
        };
        load(chunk.to, x);
        if F::MMA_TYPE == MmaType::Tf32 && !self.k_major {
            load(chunk.to + F::BLOCK_K * MN_MAJOR_LINE_BYTES, self.rows(work, x + CHUNK_ROWS / 2));
        }
    }
}
