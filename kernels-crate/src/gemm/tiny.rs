//! Products whose matrices are too small or too thin for a block's tile: a thread takes a whole work tile, of `ROWS`
//! rows by four columns, and loads its operands straight from global memory.
//!
//! Neighbouring threads have neighbouring work tiles, along a row, then down the matrix, and then through the batch. So
//! a warp reads one stretch of each operand whatever the matrices' size, and the L1 cache serves what its threads
//! share.
//!
//! Where k is the only long axis, as in a batch of dot products, several `LANES` share a work tile's k instead.

use super::epilogue::{add_each, Vec4};
use super::schedule::WorkTile;
use super::{GemmParams, GemmTraits, Mainloop, Matrix};
use crate::element::{Arithmetic, Bits, Float, Real};
use crate::hw;
use crate::index::{remaining, span};
use crate::kernel::Kernel;
use crate::pointer::Global;
use crate::reduce::block::merge_lanes;
use core::marker::PhantomData;

const THREADS: u32 = 256;
/// The columns of a work tile, and the k that a thread takes in one k-iteration.
const SIDE: usize = 4;

pub struct Tiny<T, const ROWS: usize, const LANES: u32>(PhantomData<T>);

/// The type of the tiny kernel with this configuration.
macro_rules! tiny {
    (element: $t:ty, rows: $rows:literal, lanes: $lanes:literal) => {
        crate::gemm::tiny::Tiny<$t, $rows, $lanes>
    };
}
pub(crate) use tiny;

/// A thread's way along k through `N` rows of an operand.
struct Strip<'a, T, const N: usize> {
    matrix: &'a Matrix,
    next: Global<T>,
    /// Those that are inside the matrix.
    rows: u32,
}

impl<'a, T: Bits, const N: usize> Strip<'a, T, N> {
    #[inline(always)]
    fn new(matrix: &'a Matrix, work: &WorkTile, first_row: u64, rows: u64, k: u32) -> Self {
        let next = matrix.element(work.batch, first_row, work.k_start + k as u64);
        Self { matrix, next, rows: remaining(first_row, rows, N as u32) }
    }

    /// Each row's next four elements, with zeros from `k_left` on.
    #[inline(always)]
    unsafe fn load(&self, k_left: i32) -> [[T; SIDE]; N] {
        let (Matrix { row_stride, column_stride, vectors, k_major, .. }, mut values) =
            (*self.matrix, [[T::zeroed(); SIDE]; N]);
        if vectors & k_major & (k_left >= SIDE as i32) {
            for i in 0..N {
                self.next
                    .offset(span(i as u64, row_stride))
                    .load_vector_if((i as u32) < self.rows, &mut values[i]);
            }
        } else if N == SIDE && vectors & !k_major & (self.rows == N as u32) {
            for k in 0..SIDE {
                let mut column = [T::zeroed(); N];
                self.next
                    .offset(span(k as u64, column_stride))
                    .load_vector_if((k as i32) < k_left, &mut column);
                for i in 0..N {
                    values[i][k] = column[i];
                }
            }
        } else {
            for i in 0..N {
                let (mut from, len) = (
                    self.next.offset(span(i as u64, row_stride)),
                    if (i as u32) < self.rows { k_left } else { 0 },
                );
                for k in 0..SIDE {
                    values[i][k] = from.load_if((k as i32) < len);
                    from = from.offset(column_stride);
                }
            }
        }
        values
    }

    #[inline(always)]
    fn advance(&mut self, k: u32) {
        self.next = self.next.offset(span(k.into(), self.matrix.column_stride));
    }
}

impl<T: Float, const ROWS: usize, const LANES: u32> Kernel for Tiny<T, ROWS, LANES> {
    type Params = GemmParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = GemmTraits {
        tiles_per_block: THREADS / LANES,
        ..GemmTraits::plain(Mainloop::Tiny, T::DTYPE, ROWS as u32, SIDE as u32, LANES * SIDE as u32)
    };
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &GemmParams) {
        let (index, lane) =
            (hw::block_index() * (THREADS / LANES) + hw::thread_index() / LANES, hw::thread_index() % LANES);
        // Threads past the last work tile do it again, since a warp's shuffles need all of its lanes.
        let work = p.schedule.work_tile(index.min(p.schedule.work_tiles - 1), [ROWS as u32, SIDE as u32]);
        let (first_k, block_k) = (lane * SIDE as u32, Self::TRAITS.tile.k);
        let mut a = Strip::<T, ROWS>::new(&p.a, &work, work.row, p.schedule.m, first_k);
        let mut b = Strip::<T, SIDE>::new(&p.b, &work, work.column, p.schedule.n, first_k);

        let (mut accumulators, mut k_left) =
            ([[T::Accumulator::ZERO; SIDE]; ROWS], work.k_len as i32 - first_k as i32);
        while k_left > 0 {
            let (left, right) = (a.load(k_left), b.load(k_left));
            for k in 0..SIDE {
                for output in 0..ROWS * SIDE {
                    let (i, j) = (output / SIDE, output % SIDE);
                    accumulators[i][j] = left[i][k].widen().fma(right[j][k].widen(), accumulators[i][j]);
                }
            }
            a.advance(block_k);
            b.advance(block_k);
            k_left = hw::opaque((k_left - block_k as i32) as u32) as i32;
        }
        for i in 0..ROWS {
            accumulators[i] = merge_lanes(accumulators[i], LANES, add_each);
        }
        if lane == 0 && index < p.schedule.work_tiles {
            p.epilogue.store_stack::<T, 1>(&Vec4 { len: b.rows, ..work.corner() }, a.rows, &mut accumulators);
        }
    }
}
