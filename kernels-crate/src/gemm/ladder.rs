//! The first two rungs of the benchmark's ladder, which `docs/kernels.md` walks through. The planner never picks them.

use super::epilogue::Vec4;
use super::schedule::WorkTile;
use super::{GemmParams, GemmTraits, Mainloop};
use crate::element::{DType, Real};
use crate::hw;
use crate::index::remaining;
use crate::kernel::Kernel;
use crate::pointer::Shared;

/// A block is a square of threads, one for each output.
const SIDE: u32 = 32;
const TRAITS: GemmTraits = GemmTraits::plain(Mainloop::Ladder, DType::F32, SIDE, SIDE, SIDE);

/// The block's work tile, and this thread's row and column in it. A warp is one row, so its loads from a row-major `b`,
/// and its stores, are coalesced.
#[inline(always)]
fn place(p: &GemmParams) -> (WorkTile, u32, u32) {
    (p.schedule.work_tile(hw::block_index(), [SIDE; 2]), hw::thread_index() / SIDE, hw::thread_index() % SIDE)
}

#[inline(always)]
unsafe fn store(p: &GemmParams, sum: f32) {
    let (work, row, column) = place(p);
    let (row, column) = (work.row + row as u64, work.column + column as u64);
    if row < p.schedule.m && column < p.schedule.n {
        p.epilogue.store::<f32>(&Vec4 { row, column, len: 1, ..work.corner() }, [sum, 0.0, 0.0, 0.0]);
    }
}

/// Two loads from global memory for each FMA.
pub struct EachOutput;

impl Kernel for EachOutput {
    type Params = GemmParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = TRAITS;
    const THREADS: u32 = SIDE * SIDE;

    #[inline(always)]
    unsafe fn run(p: &GemmParams) {
        let (work, row, column) = place(p);
        let (row, column) = (work.row + row as u64, work.column + column as u64);
        let mut a = p.a.element::<f32>(work.batch, row, work.k_start);
        let mut b = p.b.element::<f32>(work.batch, column, work.k_start);
        let mut sum = 0.0;
        for _ in 0..if row < p.schedule.m && column < p.schedule.n { work.k_len } else { 0 } {
            sum = a.load().fma(b.load(), sum);
            (a, b) = (a.offset(p.a.column_stride), b.offset(p.b.column_stride));
        }
        store(p, sum);
    }
}

/// Each element comes from global memory once for a block, but each FMA still takes a load from shared memory.
pub struct SharedTiles;

impl Kernel for SharedTiles {
    type Params = GemmParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = TRAITS;
    const THREADS: u32 = SIDE * SIDE;
    const SHARED_BYTES: u32 = 2 * SIDE * SIDE * 4;

    #[inline(always)]
    unsafe fn run(p: &GemmParams) {
        let (work, row, column) = place(p);
        let (a, b) = (Shared::<f32>::base(), Shared::<f32>::base().at(SIDE * SIDE));
        let (rows, columns) =
            (remaining(work.row, p.schedule.m, SIDE), remaining(work.column, p.schedule.n, SIDE));
        let mut from_a = p.a.element(work.batch, work.row + row as u64, work.k_start + column as u64);
        let mut from_b = p.b.element(work.batch, work.column + column as u64, work.k_start + row as u64);
        let mut fetch = |k: u32| {
            let elements = (
                from_a.load_if(row < rows && k + column < work.k_len),
                from_b.load_if(column < columns && k + row < work.k_len),
            );
            from_a = from_a.offset(SIDE as i64 * p.a.column_stride);
            from_b = from_b.offset(SIDE as i64 * p.b.column_stride);
            elements
        };
        let (mut sum, mut done, mut next) = (0.0, 0, fetch(0));
        while done < work.k_len {
            a.at(row * SIDE + column).store(next.0);
            b.at(row * SIDE + column).store(next.1);
            hw::sync_threads();
            next = fetch(done + SIDE);
            // A warp reads one vector of `a`, which is broadcast, and one word of `b` from each bank.
            for part in 0..((work.k_len - done).min(SIDE) + 15) / 16 {
                let mut from_row = [0.0; 16];
                a.at(row * SIDE + 16 * part).load_vector(&mut from_row);
                for k in 0..16 {
                    sum = from_row[k as usize].fma(b.at((16 * part + k) * SIDE + column).load(), sum);
                }
            }
            hw::sync_threads();
            done += SIDE;
        }
        store(p, sum);
    }
}
