//! Loaders that fill the ring with TMA.

use crate::gemm::schedule::Job;
use crate::gemm::{Matrix, BATCH_AXES};
use crate::hw;

/// The rows of an operand in one copy.
pub const CHUNK_ROWS: u32 = 64;

/// A chunk of an operand, and where it goes.
pub struct Chunk {
    pub k: u32,
    pub plane: u32,
    pub to: u32,
    pub barrier: u32,
    /// How many of the cluster's blocks get it.
    pub blocks: u32,
}

/// Feeds the Hopper mainloop. A chunk is swizzled lines: one for each row, or one of 128 bytes for each k.
pub trait ChunkLoader {
    /// What can be worked out once for all of a job's chunks that have the same rows.
    type Rows: Copy;

    fn rows(&self, job: &Job, first: u32) -> Self::Rows;
    /// Starts to load a chunk, with zeros past the end of k.
    unsafe fn load(&self, job: &Job, rows: &Self::Rows, chunk: &Chunk);
}

/// Loads a matrix through a tensor map whose axes are its faster one, its slower one, and the batch axes.
/// The planes of a split operand are interleaved on the first of those.
pub struct MatrixLoader {
    map: u64,
    along_k: bool,
    /// 0 for a batch axis that the operand is broadcast along, and that its map therefore lacks.
    batch_steps: [u32; BATCH_AXES],
}

impl MatrixLoader {
    #[inline(always)]
    pub fn new(map: u64, matrix: &Matrix, planes: u32) -> Self {
        let moves = |axis: usize| (matrix.batch_strides[axis] != 0) as u32;
        Self { map, along_k: matrix.row_major, batch_steps: [moves(0) * planes, moves(1)] }
    }
}

impl ChunkLoader for MatrixLoader {
    type Rows = u32;

    #[inline(always)]
    fn rows(&self, _job: &Job, first: u32) -> u32 {
        first
    }

    #[inline(always)]
    unsafe fn load(&self, job: &Job, &row: &u32, chunk: &Chunk) {
        let (x, y) = if self.along_k { (chunk.k, row) } else { (row, chunk.k) };
        let batch = |axis: usize| job.batch[axis] as u32 * self.batch_steps[axis];
        hw::tensor_load(
            chunk.to,
            self.map,
            [x, y, batch(0) + chunk.plane, batch(1)],
            chunk.barrier,
            chunk.blocks,
        );
    }
}
