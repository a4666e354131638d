//! The producer thread: for each k-iteration of each work tile, it acquires a stage and starts the TMA copies into it.

use super::config::Config;
use super::im2col::Im2colLoader;
use super::loader::{MatrixLoader, Slab, SlabLoader, SLAB_ROWS};
use super::params::HopperParams;
use super::work_tiles::WorkTiles;
use crate::gemm::format::Format;
use crate::gemm::{GemmParams, SIDE_A, SIDE_B};
use crate::hw;
use crate::tile::pipeline::Pipeline;

/// The slabs of either operand in the largest tile.
const MOST_SLABS: usize = 4;

/// Loads this cluster's share of `count` work tiles.
#[inline(always)]
pub unsafe fn run<C: Config>(p: &HopperParams, count: u32, pipeline: &mut Pipeline<C>) {
    match p.is_im2col {
        [true, _] => fill(p, im2col(p, SIDE_A), matrix::<C>(p, SIDE_B), count, pipeline),
        [_, true] => fill(p, matrix::<C>(p, SIDE_A), im2col(p, SIDE_B), count, pipeline),
        [false, false] => fill(p, matrix::<C>(p, SIDE_A), matrix::<C>(p, SIDE_B), count, pipeline),
    }
}

#[inline(always)]
fn matrix<C: Config>(p: &HopperParams, side: usize) -> MatrixLoader<C::Format> {
    let GemmParams { a, b, schedule, .. } = &p.gemm;
    MatrixLoader::new(p.map(side as u64), [a, b][side], [schedule.m, schedule.n][side])
}

#[inline(always)]
fn im2col(p: &HopperParams, side: usize) -> Im2colLoader<'_> {
    // Both operands of an implicit GEMM have the same order, so `a`'s serves for either side.
    Im2colLoader { operand: &p.im2col, map: p.map(side as u64), k_major: p.gemm.a.k_major }
}

#[inline(always)]
unsafe fn fill<C: Config>(
    p: &HopperParams,
    a: impl SlabLoader,
    b: impl SlabLoader,
    count: u32,
    pipeline: &mut Pipeline<C>,
) {
    let work_tiles = WorkTiles::<C>::for_producer(count);
    // The slabs of `b` that this block loads, and multicasts to its whole cluster.
    let own_slabs = C::B_SLABS / C::CLUSTER;
    let own_start = WorkTiles::<C>::cluster_rank() * own_slabs;
    for index in work_tiles {
        let work = &WorkTiles::<C>::locate(&p.gemm, index);
        let first_row = |corner: u64, slab: u32| corner as u32 + slab * SLAB_ROWS;
        let mut a_rows = [a.rows(work, first_row(work.row, 0)); MOST_SLABS];
        let mut b_rows = [b.rows(work, first_row(work.column, own_start)); MOST_SLABS];
        for slab in 1..MOST_SLABS as u32 {
            a_rows[slab as usize] = a.rows(work, first_row(work.row, slab));
            b_rows[slab as usize] = b.rows(work, first_row(work.column, own_start + slab));
        }
        let (mut k, mut end) = (work.k_start as u32, work.k_start as u32 + work.k_len);
        // Keeps the compiler from putting the index arithmetic off until after the wait.
        hw::fence_operand(&mut end);
        WorkTiles::<C>::wait_before_first(index);
        while k < end {
            pipeline.producer_acquire(p.stage_bytes);
            for term in 0..C::Format::TERMS {
                let slab = |slot: u32, multicast: u32| Slab {
                    k,
                    term,
                    to: C::slab_address(pipeline.stage, slot) + term * C::TERM_BYTES,
                    barrier: pipeline.full_barrier(),
                    multicast,
                };
                for i in 0..C::A_SLABS {
                    a.load(work, &a_rows[i as usize], &slab(i, 1));
                }
                for i in 0..own_slabs {
                    b.load(work, &b_rows[i as usize], &slab(C::A_SLABS + own_start + i, C::CLUSTER));
                }
            }
            pipeline.advance();
            k = hw::opaque(k + C::Format::BLOCK_K);
        }
    }
}
