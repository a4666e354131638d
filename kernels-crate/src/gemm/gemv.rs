//! Products whose `a` is one row: a matrix times a vector. Memory bounds them, so the two kernels differ in
//! which way they spread their threads over `b`. In both, a thread works on four neighbouring outputs.

use super::epilogue::{add_quads, Quad};
use super::schedule::Job;
use super::{GemmParams, GemmTraits, Pipeline};
use crate::compensated::CompensatedSums;
use crate::element::{Bits, Float, Number, Real};
use crate::hw;
use crate::index::{remaining, span};
use crate::kernel::Kernel;
use crate::pointer::Global;
use crate::reduce::block::{merge_lanes, Member};
use core::marker::PhantomData;

const THREADS: u32 = 256;

/// The block's quad number `index`. Its `len` is 0 past the edge.
#[inline(always)]
fn outputs(p: &GemmParams, job: &Job, index: u32) -> Quad {
    let column = job.column + 4 * index as u64;
    Quad { row: 0, column, len: remaining(column, p.schedule.n, 4), ..job.corner() }
}

/// For a `b` that is contiguous along k: `TEAM` lanes share four dot products.
pub struct Dots<T, const TEAM: u32>(PhantomData<T>);

impl<T: Float, const TEAM: u32> Dots<T, TEAM> {
    const COLUMNS: u32 = THREADS / TEAM * 4;
    /// Two vectors of each row for each lane.
    const STRETCH: u32 = TEAM * 2 * T::PER_VECTOR as u32;
}

impl<T: Float, const TEAM: u32> Kernel for Dots<T, TEAM> {
    type Params = GemmParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits =
        GemmTraits::plain(Pipeline::Dots, T::KIND, [1, Self::COLUMNS, Self::STRETCH], 1);
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &GemmParams) {
        let job = p.schedule.job(hw::block_index(), [1, Self::COLUMNS]);
        let (quad, lane) = (outputs(p, &job, hw::thread_index() / TEAM), hw::thread_index() % TEAM);
        let x = p.a.element::<T>(job.batch, 0, job.k_start);
        // Past the edge, redo the last row.
        let row = |i: u64| p.b.element::<T>(job.batch, (quad.column + i).min(p.schedule.n - 1), job.k_start);
        let rows = [row(0), row(1), row(2), row(3)];
        let k_len = if quad.len > 0 { job.k_len } else { 0 };
        let mut sums = CompensatedSums::ZERO;
        let mut k = 0;

        let width = T::PER_VECTOR;
        let vectors = p.a.vectors && p.a.row_major && p.b.vectors && p.b.row_major;
        while vectors && k + Self::STRETCH <= k_len {
            let (mut xs, mut bs) = ([[T::zeroed(); 8]; 2], [[[T::zeroed(); 8]; 4]; 2]);
            for half in 0..2 {
                let at = (k + (half as u32 * TEAM + lane) * width as u32) as i64;
                x.offset(at).load_run(&mut xs[half][..width]);
                for i in 0..4 {
                    rows[i].offset(at).load_run(&mut bs[half][i][..width]);
                }
            }
            let mut batch = [T::Sum::ZERO; 4];
            for j in 0..2 * width {
                for i in 0..4 {
                    batch[i] =
                        bs[j / width][i][j % width].widen().fma(xs[j / width][j % width].widen(), batch[i]);
                }
            }
            sums.add(batch);
            k += Self::STRETCH;
        }
        while k < k_len {
            let (mut xs, mut bs) = ([T::zeroed(); 4], [[T::zeroed(); 4]; 4]);
            for j in 0..4 {
                let at = k + j as u32 * TEAM + lane;
                xs[j] = x.offset(span(at as u64, p.a.column_stride)).load_if(at < k_len);
                for i in 0..4 {
                    bs[j][i] = rows[i].offset(span(at as u64, p.b.column_stride)).load_if(at < k_len);
                }
            }
            let mut batch = [T::Sum::ZERO; 4];
            for j in 0..4 {
                for i in 0..4 {
                    batch[i] = bs[j][i].widen().fma(xs[j].widen(), batch[i]);
                }
            }
            sums.add(batch);
            k += 4 * TEAM;
        }

        let sums = merge_lanes(sums.totals(), TEAM, add_quads);
        if lane == 0 && quad.len > 0 {
            p.epilogue.store::<T>(&quad, sums);
        }
    }
}

/// For a `b` that is contiguous along n: `ACROSS` threads cover the outputs, and the rest share out k.
pub struct Axpy<T, const ACROSS: u32>(PhantomData<T>);

impl<T: Float, const ACROSS: u32> Axpy<T, ACROSS> {
    const DOWN: u32 = THREADS / ACROSS;
    const IN_FLIGHT: usize = 2 * T::PER_VECTOR;
    const STRETCH: u32 = Self::DOWN * Self::IN_FLIGHT as u32;

    /// Adds the terms at `k` and at the next multiples of `DOWN`. `load` gives the outputs' elements of `b`.
    #[inline(always)]
    unsafe fn accumulate(
        p: &GemmParams,
        sums: &mut CompensatedSums<T::Sum, 4>,
        (x, b): (Global<T>, Global<T>),
        (k, k_len): (u32, u32),
        load: impl Fn(Global<T>, bool) -> [T; 4],
    ) {
        let mut terms = [(T::zeroed(), [T::zeroed(); 4]); 16];
        for j in 0..Self::IN_FLIGHT {
            let at = k + j as u32 * Self::DOWN;
            let factor = x.offset(span(at as u64, p.a.column_stride)).load_if(at < k_len);
            terms[j] = (factor, load(b.offset(span(at as u64, p.b.column_stride)), at < k_len));
        }
        let mut batch = [T::Sum::ZERO; 4];
        for j in 0..Self::IN_FLIGHT {
            for i in 0..4 {
                batch[i] = terms[j].1[i].widen().fma(terms[j].0.widen(), batch[i]);
            }
        }
        sums.add(batch);
    }
}

impl<T: Float, const ACROSS: u32> Kernel for Axpy<T, ACROSS> {
    type Params = GemmParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = GemmTraits::plain(Pipeline::Axpy, T::KIND, [1, 4 * ACROSS, Self::STRETCH], 1);
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = THREADS * 4 * T::Sum::BYTES as u32;

    #[inline(always)]
    unsafe fn run(p: &GemmParams) {
        let job = p.schedule.job(hw::block_index(), [1, 4 * ACROSS]);
        let (quad, rank) = (outputs(p, &job, hw::thread_index() % ACROSS), hw::thread_index() / ACROSS);
        let operands =
            (p.a.element(job.batch, 0, job.k_start), p.b.element(job.batch, quad.column, job.k_start));
        let mut sums = CompensatedSums::ZERO;
        let mut k = 0;
        while p.b.vectors && !p.b.row_major && quad.len == 4 && k + Self::STRETCH <= job.k_len {
            Self::accumulate(
                p,
                &mut sums,
                operands,
                (k + rank, u32::MAX),
                #[inline(always)]
                |from, _| {
                    let mut values = [T::zeroed(); 4];
                    from.load_run(&mut values);
                    values
                },
            );
            k += Self::STRETCH;
        }
        while quad.len > 0 && k < job.k_len {
            Self::accumulate(
                p,
                &mut sums,
                operands,
                (k + rank, job.k_len),
                #[inline(always)]
                |from, inside| {
                    let load =
                        |i: u32| from.offset(span(i as u64, p.b.row_stride)).load_if(inside && i < quad.len);
                    [load(0), load(1), load(2), load(3)]
                },
            );
            k += Self::STRETCH;
        }

        let sums =
            Member { rank, size: Self::DOWN, spacing: ACROSS }.merge(sums.totals(), THREADS, add_quads);
        if rank == 0 && quad.len > 0 {
            p.epilogue.store::<T>(&quad, sums);
        }
    }
}
