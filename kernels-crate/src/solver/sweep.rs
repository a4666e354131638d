//! `y = A x + b`, `A^T f(y)` and `A^T r` in one pass over a row-major `A`, which halves a solver's traffic.
//!
//! A block takes every so many rows. It reads each twice, the second time from its cache, and keeps its share of the
//! two transposed products in registers. A reduction then adds up the blocks' shares.

use crate::element::{DType, Float, Real};
use crate::hw::{self, WARP};
use crate::index::span;
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::{Global, Shared};
use crate::reduce::block::merge_lanes;
use core::marker::PhantomData;

const THREADS: u32 = 512;
const WARPS: u32 = THREADS / WARP;
/// The 16-byte vectors of a row that one thread covers, at most.
const VECTORS: usize = 9;
const IN_FLIGHT: usize = 3;
pub const LONGEST_ROW_BYTES: usize = 16 * THREADS as usize * VECTORS;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct SweepParams {
    /// Its rows, like `x` and `shares`, are whole aligned vectors.
    pub a: u64,
    pub row_stride: i64,
    pub rows: u32,
    pub row_vectors: u32,
    pub x: u64,
    /// These two are contiguous, and zero if their address is.
    pub b: u64,
    pub r: u64,
    /// What `A` is multiplied by.
    pub scale: f64,
    /// `f` zeroes what is no larger than this.
    pub dead_zone: f64,
    pub y: u64,
    /// For each block, its share of `-A^T f(y)` and then of `-A^T r`.
    pub shares: u64,
}

late_bound!(SweepParams: a, x, b, r, scale, dead_zone, y, shares);

/// A vector is `VECTOR` elements.
pub struct Sweep<T, const VECTOR: usize>(PhantomData<T>);

impl<T: Float<Accumulator = T> + Real, const VECTOR: usize> Sweep<T, VECTOR> {
    /// This thread's `i`th vector of a row, or zeros past its end.
    #[inline(always)]
    unsafe fn load(p: &SweepParams, row: Global<T>, i: usize) -> [T; VECTOR] {
        let (mine, skipped) = (row.offset(hw::thread_index() as i64 * VECTOR as i64), i as u32 * THREADS);
        let (left, mut values) = (p.row_vectors as i32 - hw::thread_index() as i32, [T::ZERO; VECTOR]);
        mine.offset(skipped as i64 * VECTOR as i64).load_vector_if((skipped as i32) < left, &mut values);
        values
    }

    /// Visits this thread's vectors a few at a time, as far as the block's reach.
    #[inline(always)]
    fn in_batches(p: &SweepParams, mut visit: impl FnMut(usize)) {
        for batch in 0..VECTORS / IN_FLIGHT {
            if (batch * IN_FLIGHT) as u32 * THREADS < p.row_vectors {
                for i in 0..IN_FLIGHT {
                    visit(batch * IN_FLIGHT + i);
                }
            }
        }
    }

    /// The block's total, in every thread. Turns alternate between two sets of slots, so one barrier is enough.
    #[inline(always)]
    unsafe fn total(sum: T, round: u32) -> T {
        let (slots, lane) = (Shared::<T>::base().at(round % 2 * WARPS), hw::thread_index() % WARP);
        let sum = merge_lanes(sum, WARP, T::plus);
        if lane == 0 {
            slots.at(hw::thread_index() / WARP).store(sum);
        }
        hw::sync_threads();
        // Addition commutes, so every lane gets what the first does.
        merge_lanes(slots.at(lane % WARPS).load(), WARPS, T::plus)
    }
}

impl<T: Float<Accumulator = T> + Real, const VECTOR: usize> Kernel for Sweep<T, VECTOR> {
    type Params = SweepParams;
    type Traits = DType;
    const TRAITS: DType = T::DTYPE;
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = 2 * WARPS * T::BYTES as u32;

    #[inline(always)]
    unsafe fn run(p: &SweepParams) {
        let (scale, dead_zone) = (T::from_f64(p.scale), T::from_f64(p.dead_zone));
        let start = |row: u32| Global::<T>::new(p.a).offset(span(row.into(), p.row_stride));
        let (mut row, mut round, mut shares) = (hw::block_index(), 0, [[[T::ZERO; VECTOR]; VECTORS]; 2]);
        while row < p.rows {
            // The next row leaves memory while this one is worked on.
            let (next, mut burst) = (row + hw::grid_size(), hw::thread_index());
            while next < p.rows && 4 * burst < p.row_vectors {
                hw::prefetch(start(next).address() + 64 * burst as u64);
                burst = hw::opaque(burst + THREADS);
            }
            let mut sum = T::ZERO;
            Self::in_batches(
                p,
                #[inline(always)]
                |i| {
                    let (a, x) = (Self::load(p, start(row), i), Self::load(p, Global::new(p.x), i));
                    for j in 0..VECTOR {
                        sum = a[j].fma(x[j], sum);
                    }
                },
            );
            let element = |vector: u64| Global::<T>::new(vector).offset(row.into()).load_if(vector != 0);
            let (b, r) = (element(p.b), element(p.r));
            let y = Self::total(sum, round).fma(scale, b);
            if hw::thread_index() == 0 {
                Global::new(p.y).offset(row as i64).store(y);
            }
            let y = if y.abs() <= dead_zone { T::ZERO } else { y };
            Self::in_batches(
                p,
                #[inline(always)]
                |i| {
                    let a = Self::load(p, start(row), i);
                    for j in 0..VECTOR {
                        shares[0][i][j] = a[j].fma(y, shares[0][i][j]);
                        shares[1][i][j] = a[j].fma(r, shares[1][i][j]);
                    }
                },
            );
            (row, round) = (next, round + 1);
        }
        for place in 0..2 * VECTORS {
            let (which, i) = (place / VECTORS, place % VECTORS);
            let (vector, mut values) = (i as u32 * THREADS + hw::thread_index(), shares[which][i]);
            for j in 0..VECTOR {
                values[j] = -scale * values[j];
            }
            if vector < p.row_vectors {
                let line = (2 * hw::block_index() + which as u32) as i64 * p.row_vectors as i64;
                Global::new(p.shares).offset((line + vector as i64) * VECTOR as i64).store_vector(&values);
            }
        }
    }
}
