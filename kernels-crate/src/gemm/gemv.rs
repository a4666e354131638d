//! GEMV: products whose `a` is one row. Memory bandwidth bounds them, so there is a kernel for each order of `b`, to
//! keep its loads coalesced. In both, a thread works on four neighbouring outputs, and its sums are compensated.

use super::epilogue::{add_vec4, Vec4};
use super::schedule::WorkTile;
use super::{GemmParams, GemmTraits, Mainloop};
use crate::compensated::CompensatedSums;
use crate::element::{Arithmetic, Bits, Float, Real};
use crate::hw;
use crate::index::{remaining, span};
use crate::kernel::Kernel;
use crate::pointer::Global;
use crate::reduce::block::{merge_lanes, GroupMember};
use core::marker::PhantomData;

const THREADS: u32 = 256;

/// The block's vec4 number `index`. Its `len` is 0 past the edge.
#[inline(always)]
fn outputs(p: &GemmParams, work: &WorkTile, index: u32) -> Vec4 {
    let column = work.column + 4 * index as u64;
    Vec4 { row: 0, column, len: remaining(column, p.schedule.n, 4), ..work.corner() }
}

/// For a K-major `b`: `LANES` lanes share four dot products.
pub struct Dots<T, const LANES: u32>(PhantomData<T>);

impl<T: Float, const LANES: u32> Dots<T, LANES> {
    const COLUMNS: u32 = THREADS / LANES * 4;
    /// Two vectors of each row for each lane.
    const BLOCK_K: u32 = LANES * 2 * T::PER_VECTOR as u32;
}

impl<T: Float, const LANES: u32> Kernel for Dots<T, LANES> {
    type Params = GemmParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = GemmTraits::plain(Mainloop::Dots, T::DTYPE, 1, Self::COLUMNS, Self::BLOCK_K);
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &GemmParams) {
        let work = p.schedule.work_tile(hw::block_index(), [1, Self::COLUMNS]);
        let (vec4, lane) = (outputs(p, &work, hw::thread_index() / LANES), hw::thread_index() % LANES);
        let x = p.a.element::<T>(work.batch, 0, work.k_start);
        // Past the edge, redo the last row.
        let row =
            |i: u64| p.b.element::<T>(work.batch, (vec4.column + i).min(p.schedule.n - 1), work.k_start);
        let rows = [row(0), row(1), row(2), row(3)];
        let k_len = if vec4.len > 0 { work.k_len } else { 0 };
        let mut sums = CompensatedSums::ZERO;
        let mut k = 0;

        let width = T::PER_VECTOR;
        let vectors = p.a.vectors && p.a.k_major && p.b.vectors && p.b.k_major;
        while vectors && k + Self::BLOCK_K <= k_len {
            let (mut xs, mut bs) = ([[T::zeroed(); 8]; 2], [[[T::zeroed(); 8]; 4]; 2]);
            for half in 0..2 {
                let at = (k + (half as u32 * LANES + lane) * width as u32) as i64;
                x.offset(at).load_vector(&mut xs[half][..width]);
                for i in 0..4 {
                    rows[i].offset(at).load_vector(&mut bs[half][i][..width]);
                }
            }
            let mut batch = [T::Accumulator::ZERO; 4];
            for j in 0..2 * width {
                for i in 0..4 {
                    batch[i] =
                        bs[j / width][i][j % width].widen().fma(xs[j / width][j % width].widen(), batch[i]);
                }
            }
            sums.add(batch);
            k += Self::BLOCK_K;
        }
        while k < k_len {
            let (mut xs, mut bs) = ([T::zeroed(); 4], [[T::zeroed(); 4]; 4]);
            for j in 0..4 {
                let at = k + j as u32 * LANES + lane;
                xs[j] = x.offset(span(at as u64, p.a.column_stride)).load_if(at < k_len);
                for i in 0..4 {
                    bs[j][i] = rows[i].offset(span(at as u64, p.b.column_stride)).load_if(at < k_len);
                }
            }
            let mut batch = [T::Accumulator::ZERO; 4];
            for j in 0..4 {
                for i in 0..4 {
                    batch[i] = bs[j][i].widen().fma(xs[j].widen(), batch[i]);
                }
            }
            sums.add(batch);
            k += 4 * LANES;
        }

        let sums = merge_lanes(sums.totals(), LANES, add_vec4);
        if lane == 0 && vec4.len > 0 {
            p.epilogue.store::<T>(&vec4, sums);
        }
    }
}

/// For an MN-major `b`: `THREADS_N` threads cover the outputs, and the rest share out k.
pub struct Axpy<T, const THREADS_N: u32>(PhantomData<T>);

impl<T: Float, const THREADS_N: u32> Axpy<T, THREADS_N> {
    const THREADS_K: u32 = THREADS / THREADS_N;
    const IN_FLIGHT: usize = 2 * T::PER_VECTOR;
    const BLOCK_K: u32 = Self::THREADS_K * Self::IN_FLIGHT as u32;

    /// Adds the terms at `k` and at the next multiples of `THREADS_K`. `load` gives the outputs' elements of `b`.
    #[inline(always)]
    unsafe fn accumulate(
        p: &GemmParams,
        sums: &mut CompensatedSums<T::Accumulator, 4>,
        (x, b): (Global<T>, Global<T>),
        k: u32,
        k_len: u32,
        load: impl Fn(Global<T>, bool) -> [T; 4],
    ) {
        let mut terms = [(T::zeroed(), [T::zeroed(); 4]); 16];
        for j in 0..Self::IN_FLIGHT {
            let at = k + j as u32 * Self::THREADS_K;
            let factor = x.offset(span(at as u64, p.a.column_stride)).load_if(at < k_len);
            terms[j] = (factor, load(b.offset(span(at as u64, p.b.column_stride)), at < k_len));
        }
        let mut batch = [T::Accumulator::ZERO; 4];
        for j in 0..Self::IN_FLIGHT {
            for i in 0..4 {
                batch[i] = terms[j].1[i].widen().fma(terms[j].0.widen(), batch[i]);
            }
        }
        sums.add(batch);
    }
}

impl<T: Float, const THREADS_N: u32> Kernel for Axpy<T, THREADS_N> {
    type Params = GemmParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = GemmTraits::plain(Mainloop::Axpy, T::DTYPE, 1, 4 * THREADS_N, Self::BLOCK_K);
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = THREADS * 4 * T::Accumulator::BYTES as u32;

    #[inline(always)]
    unsafe fn run(p: &GemmParams) {
        let work = p.schedule.work_tile(hw::block_index(), [1, 4 * THREADS_N]);
        let (vec4, rank) =
            (outputs(p, &work, hw::thread_index() % THREADS_N), hw::thread_index() / THREADS_N);
        let operands =
            (p.a.element(work.batch, 0, work.k_start), p.b.element(work.batch, vec4.column, work.k_start));
        let mut sums = CompensatedSums::ZERO;
        let mut k = 0;
        while p.b.vectors && !p.b.k_major && vec4.len == 4 && k + Self::BLOCK_K <= work.k_len {
            Self::accumulate(
                p,
                &mut sums,
                operands,
                k + rank,
                u32::MAX,
                #[inline(always)]
                |from, _| {
                    let mut values = [T::zeroed(); 4];
                    from.load_vector(&mut values);
                    values
                },
            );
            k += Self::BLOCK_K;
        }
        while vec4.len > 0 && k < work.k_len {
            Self::accumulate(
                p,
                &mut sums,
                operands,
                k + rank,
                work.k_len,
                #[inline(always)]
                |from, inside| {
                    let load =
                        |i: u32| from.offset(span(i as u64, p.b.row_stride)).load_if(inside && i < vec4.len);
                    [load(0), load(1), load(2), load(3)]
                },
            );
            k += Self::BLOCK_K;
        }

        let sums = GroupMember { rank, size: Self::THREADS_K, spacing: THREADS_N }.merge(
            sums.totals(),
            THREADS,
            add_vec4,
        );
        if rank == 0 && vec4.len > 0 {
            p.epilogue.store::<T>(&vec4, sums);
        }
    }
}
