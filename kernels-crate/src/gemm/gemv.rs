//! GEMV: products whose `a` is one row. Memory bandwidth bounds them, so there is a kernel for each order of `b`, to
//! keep its loads coalesced. In both, a thread works on a few neighbouring outputs, and its sums are compensated.

use super::epilogue::{add_each, Vec4};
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
        let vector_end = if vectors { k_len - k_len % width as u32 } else { 0 };
        while k < vector_end {
            let (mut xs, mut bs) = ([[T::zeroed(); 8]; 2], [[[T::zeroed(); 8]; 4]; 2]);
            for half in 0..2 {
                let at = k + (half as u32 * LANES + lane) * width as u32;
                x.offset(at.into()).load_vector_if(at < vector_end, &mut xs[half][..width]);
                for i in 0..4 {
                    rows[i].offset(at.into()).load_vector_if(at < vector_end, &mut bs[half][i][..width]);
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
        k = vector_end;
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

        let sums = merge_lanes(sums.totals(), LANES, add_each);
        if lane == 0 && vec4.len > 0 {
            p.epilogue.store::<T>(&vec4, sums);
        }
    }
}

/// For an MN-major `b`: `THREADS_N` threads cover the outputs, `N` each, and the rest share out k.
pub struct Axpy<T, const THREADS_N: u32, const N: usize>(PhantomData<T>);

impl<T: Float, const THREADS_N: u32, const N: usize> Axpy<T, THREADS_N, N> {
    const COLUMNS: u32 = THREADS_N * N as u32;
    const THREADS_K: u32 = THREADS / THREADS_N;
    /// The rows of `b` that a thread loads before it uses any: 128 bytes.
    const IN_FLIGHT: usize = 128 / (N * T::BYTES);

    /// A thread's share of the sums, from its first k on. `load` gives its elements in one row of `b`, or zeros if that
    /// is not wanted. It takes `rows` at a time.
    #[inline(always)]
    unsafe fn sums(
        p: &GemmParams,
        work: &WorkTile,
        column: u64,
        rows: usize,
        load: impl Fn(Global<T>, bool) -> [T; N],
    ) -> [T::Accumulator; N] {
        let (x, b) =
            (p.a.element::<T>(work.batch, 0, work.k_start), p.b.element(work.batch, column, work.k_start));
        let (mut sums, mut k) = (CompensatedSums::ZERO, hw::thread_index() / THREADS_N);
        while k < work.k_len {
            let (mut xs, mut bs) = ([T::zeroed(); 8], [[T::zeroed(); N]; 8]);
            for j in 0..rows {
                let at = k + j as u32 * Self::THREADS_K;
                xs[j] = x.offset(span(at as u64, p.a.column_stride)).load_if(at < work.k_len);
                bs[j] = load(b.offset(span(at as u64, p.b.column_stride)), at < work.k_len);
            }
            let mut batch = [T::Accumulator::ZERO; N];
            for j in 0..rows {
                for i in 0..N {
                    batch[i] = bs[j][i].widen().fma(xs[j].widen(), batch[i]);
                }
            }
            sums.add(batch);
            k += rows as u32 * Self::THREADS_K;
        }
        sums.totals()
    }
}

impl<T: Float, const THREADS_N: u32, const N: usize> Kernel for Axpy<T, THREADS_N, N> {
    type Params = GemmParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = GemmTraits::plain(
        Mainloop::Axpy,
        T::DTYPE,
        1,
        Self::COLUMNS,
        Self::THREADS_K * Self::IN_FLIGHT as u32,
    );
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = THREADS * (N * T::Accumulator::BYTES) as u32;

    #[inline(always)]
    unsafe fn run(p: &GemmParams) {
        let work = p.schedule.work_tile(hw::block_index(), [1, Self::COLUMNS]);
        let (rank, place) = (hw::thread_index() / THREADS_N, hw::thread_index() % THREADS_N);
        let column = work.column + (place * N as u32) as u64;
        let len = remaining(column, p.schedule.n, N as u32);
        let mut sums = [T::Accumulator::ZERO; N];
        if p.b.vectors && !p.b.k_major && len == N as u32 {
            sums = Self::sums(
                p,
                &work,
                column,
                Self::IN_FLIGHT,
                #[inline(always)]
                |from, is_wanted| {
                    let mut values = [T::zeroed(); N];
                    from.load_vector_if(is_wanted, &mut values);
                    values
                },
            );
        } else if len > 0 {
            // Each element takes a register, so fewer rows of halves fit.
            sums = Self::sums(
                p,
                &work,
                column,
                Self::IN_FLIGHT.min(48 / N),
                #[inline(always)]
                |from, is_wanted| {
                    let mut values = [T::zeroed(); N];
                    for i in 0..N {
                        values[i] = from
                            .offset(span(i as u64, p.b.row_stride))
                            .load_if(is_wanted && (i as u32) < len);
                    }
                    values
                },
            );
        }

        let sums =
            GroupMember { rank, size: Self::THREADS_K, spacing: THREADS_N }.merge(sums, THREADS, add_each);
        for part in 0..N / 4 {
            let vec4 = outputs(p, &work, place * (N / 4) as u32 + part as u32);
            if rank == 0 && vec4.len > 0 {
                p.epilogue.store::<T>(
                    &vec4,
                    [sums[4 * part], sums[4 * part + 1], sums[4 * part + 2], sums[4 * part + 3]],
                );
            }
        }
    }
}
