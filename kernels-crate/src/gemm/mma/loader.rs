//! Loaders that fill an operand's tiles with `cp.async`.

use super::tile::{Tile, LINE_BYTES};
use crate::gemm::format::Format;
use crate::gemm::schedule::Job;
use crate::gemm::{GemmTraits, Matrix};
use crate::hw;
use crate::index::{remaining, span};
use crate::kernel::Kernel;
use crate::pointer::Global;
use core::marker::PhantomData;

/// Feeds the `mma` mainloop with tiles that are laid out as a [`Tile`] with the same `ALONG_K`.
pub trait AsyncLoader<const ALONG_K: bool> {
    /// Starts to copy the next tile to a shared address. Its elements from `k_left` on along k are zero.
    unsafe fn copy(&mut self, tile: u32, k_left: i32);
}

/// Loads a matrix that has `vectors`, for kernel `G`: its `a` if `SIDE` is 0, and its `b` if it is 1.
/// Eight threads copy a line.
pub struct MatrixLoader<F: Format, G, const SIDE: usize, const ALONG_K: bool> {
    from: Global<F::Element>,
    /// Where this thread's first piece starts, and the operand's rows from there on.
    k: i32,
    rows_left: i32,
    row_stride: i64,
    k_stride: i64,
    kernel: PhantomData<G>,
}

impl<F: Format, G: Kernel<Traits = GemmTraits>, const SIDE: usize, const ALONG_K: bool>
    MatrixLoader<F, G, SIDE, ALONG_K>
{
    const ROWS: u32 = G::TRAITS.tile[SIDE];
    const LINES_AT_ONCE: u32 = G::THREADS / 8;

    /// The row and the k of an element of a line.
    #[inline(always)]
    fn place(line: u32, element: u32) -> (u32, u32) {
        if ALONG_K {
            (line, element)
        } else {
            (line / F::DEPTH * F::DEPTH + element, line % F::DEPTH)
        }
    }

    /// Loads tiles from `first_row` on, of a matrix with `rows` rows.
    #[inline(always)]
    pub fn new(matrix: &Matrix, job: &Job, first_row: u64, rows: u64) -> Self {
        let (row, k) = Self::place(hw::thread_index() / 8, hw::thread_index() % 8 * F::DEPTH / 8);
        Self {
            from: matrix.element(job.batch, first_row + row as u64, job.k_start + k as u64),
            k: k as i32,
            rows_left: remaining(first_row + row as u64, rows, Self::ROWS) as i32,
            row_stride: if ALONG_K { matrix.row_stride } else { 1 },
            k_stride: if ALONG_K { 1 } else { matrix.column_stride },
            kernel: PhantomData,
        }
    }
}

impl<F: Format, G: Kernel<Traits = GemmTraits>, const SIDE: usize, const ALONG_K: bool> AsyncLoader<ALONG_K>
    for MatrixLoader<F, G, SIDE, ALONG_K>
{
    #[inline(always)]
    unsafe fn copy(&mut self, tile: u32, k_left: i32) {
        let first = tile + Tile::<F, ALONG_K>::swizzled(16 * hw::thread_index());
        // Stepping one address on takes fewer registers than keeping each line's offset.
        let mut from = self.from;
        for i in 0..Self::ROWS / Self::LINES_AT_ONCE {
            let (row, k) = Self::place(i * Self::LINES_AT_ONCE, 0);
            let (rows, ks) = (self.rows_left - row as i32, k_left - self.k - k as i32);
            let (lines, elements) = if ALONG_K { (rows, ks) } else { (ks, rows) };
            let bytes = elements.max(0).min(F::DEPTH as i32 / 8) as u32 * F::OPERAND.bytes();
            hw::copy_async(
                first + i * Self::LINES_AT_ONCE * LINE_BYTES,
                from.address(),
                if lines > 0 { bytes } else { 0 },
            );
            let (next_row, next_k) = Self::place((i + 1) * Self::LINES_AT_ONCE, 0);
            from = from.offset(
                span((next_row - row) as u64, self.row_stride) + (next_k as i64 - k as i64) * self.k_stride,
            );
        }
        self.from = self.from.offset(span(F::DEPTH as u64, self.k_stride));
    }
}
