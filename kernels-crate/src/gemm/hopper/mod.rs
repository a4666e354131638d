//! The product on Hopper: persistent blocks, in which one producer thread feeds consumer warpgroups.
//!
//! Each of `CONSUMERS` warpgroups multiplies `SUBTILES` bands of 64 rows with `wgmma`, and each of its threads holds `ACCUMULATORS`
//! accumulators. The blocks of a cluster take tiles one below another, and each loads a share of their common `b` for all.

mod addends;
pub mod loader;
mod mainloop;
pub mod pipeline;
pub mod store;

use super::format::Format;
use super::fragments::WarpTile;
use super::schedule::WorkTile;
use super::{GemmParams, GemmTraits, Mainloop};
use crate::activation::Activation;
use crate::conv::implicit::tma::{WindowLoader, Windows};
use crate::element::{Bits, Float};
use crate::hw::{self, TensorMap, WARP};
use crate::index::Unravel;
use crate::kernel::Kernel;
use crate::pointer::Shared;
use core::marker::PhantomData;
use core::mem::size_of;
use loader::{Chunk, ChunkLoader, MatrixLoader, CHUNK_ROWS};
use pipeline::Pipeline;
use store::{BoxStore, StoreMode, BOX_BYTES};

const WARPGROUP: u32 = 4 * WARP;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct HopperParams {
    /// Of `a`, `b` and the output.
    pub maps: [TensorMap; 3],
    /// Where `maps` lies. The entry point fills this in.
    pub maps_address: u64,
    pub store_mode: StoreMode,
    /// For [`StoreMode::Pixels`]: the x, y, z and image of each row.
    pub pixels: Unravel<3>,
    /// From one split's partial sums to the next's, along the last axis of the output's map.
    pub split_step: u32,
    /// What the copies into one stage add up to. An operand with under 64 rows has shorter boxes, since TMA is slow
    /// to fill with zeros. The rest of its chunk is then stale, and so are accumulators that nobody stores.
    pub stage_bytes: u32,
    /// Its schedule's tiles are a whole cluster's.
    pub gemm: GemmParams,
    /// In an implicit GEMM, the map of `a` or of `b` is an im2col map, which `windows` walks.
    pub is_windowed: [bool; 2],
    pub windows: Windows,
}

impl HopperParams {
    #[inline(always)]
    fn map(&self, index: u64) -> u64 {
        self.maps_address + index * size_of::<TensorMap>() as u64
    }

    /// The loader of `a` if `side` is 0, and of `b` if it is 1.
    #[inline(always)]
    fn matrix<F: Format>(&self, side: usize) -> MatrixLoader<F> {
        let GemmParams { a, b, schedule, .. } = &self.gemm;
        MatrixLoader::new(self.map(side as u64), [a, b][side], [schedule.m, schedule.n][side])
    }

    #[inline(always)]
    fn windows(&self, side: u64) -> WindowLoader<'_> {
        WindowLoader { windows: &self.windows, map: self.map(side), k_major: self.gemm.a.k_major }
    }
}

/// The numbers of a cluster's work tiles.
struct WorkTiles {
    next: u32,
    step: u32,
    end: u32,
}

impl Iterator for WorkTiles {
    type Item = u32;

    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        let index = self.next;
        self.next += self.step;
        Some(index).filter(|_| index < self.end)
    }
}

pub struct Hopper<
    F,
    const CONSUMERS: u32,
    const SUBTILES: u32,
    const ACCUMULATORS: usize,
    const STAGES: u32,
    const BUFFERS: u32,
    const CLUSTER: u32,
>(PhantomData<F>);

impl<
        F: Format,
        const CONSUMERS: u32,
        const SUBTILES: u32,
        const ACCUMULATORS: usize,
        const STAGES: u32,
        const BUFFERS: u32,
        const CLUSTER: u32,
    > Hopper<F, CONSUMERS, SUBTILES, ACCUMULATORS, STAGES, BUFFERS, CLUSTER>
where
    F::Element: Float<Accumulator = f32>,
{
    const A_CHUNKS: u32 = CONSUMERS * SUBTILES;
    const SUBTILE_ACCUMULATORS: usize = ACCUMULATORS / SUBTILES as usize;
    const ROWS: u32 = Self::A_CHUNKS * CHUNK_ROWS;
    const COLUMNS: u32 = 2 * Self::SUBTILE_ACCUMULATORS as u32;
    const B_CHUNKS: u32 = Self::COLUMNS / CHUNK_ROWS;
    // Shared memory holds the stages, then the output's buffers, then the barriers. A stage is a term after
    // another, and a term is the chunks of `a` and then those of `b`.
    const CHUNK_BYTES: u32 = CHUNK_ROWS * F::BLOCK_K_BYTES;
    const TERM_BYTES: u32 = (Self::A_CHUNKS + Self::B_CHUNKS) * Self::CHUNK_BYTES;
    const STAGE_BYTES: u32 = F::TERMS * Self::TERM_BYTES;
    const BUFFERS_START: u32 = STAGES * Self::STAGE_BYTES;
    const BARRIERS_START: u32 = Self::BUFFERS_START + 4 * CONSUMERS * BUFFERS * BOX_BYTES;
    /// Two consumers with this many accumulators need the registers of a whole producer warpgroup.
    const MOVES_REGISTERS: bool = CONSUMERS == 2 && ACCUMULATORS * if F::TERMS > 1 { 2 } else { 1 } == 128;

    /// This block's part of the cluster's work tile number `index`.
    #[inline(always)]
    fn work(p: &GemmParams, index: u32) -> WorkTile {
        let work = p.schedule.work(index, [CLUSTER * Self::ROWS, Self::COLUMNS]);
        WorkTile { row: work.row + (Self::rank() * Self::ROWS) as u64, ..work }
    }

    #[inline(always)]
    fn rank() -> u32 {
        if CLUSTER > 1 {
            hw::cluster_rank()
        } else {
            0
        }
    }

    /// Every block has a first work tile, and works it out while the launch before this one ends.
    #[inline(always)]
    unsafe fn follow_at_first(index: u32) {
        if F::TERMS == 1 && index < hw::grid_size() / CLUSTER {
            hw::grid_dependency_wait();
        }
    }

    /// The address of a chunk in a stage's first term.
    #[inline(always)]
    fn chunk(stage: u32, slot: u32) -> u32 {
        hw::shared_base() + stage * Self::STAGE_BYTES + slot * Self::CHUNK_BYTES
    }

    /// Fills the pipeline for the block's work tiles, with these loaders for the operands.
    #[inline(always)]
    unsafe fn produce(
        p: &HopperParams,
        (a, b): (impl ChunkLoader, impl ChunkLoader),
        work_tiles: WorkTiles,
        pipeline: &mut Pipeline<STAGES, CLUSTER>,
    ) {
        let (own_chunks, own_start) = (Self::B_CHUNKS / CLUSTER, Self::rank() * (Self::B_CHUNKS / CLUSTER));
        for index in work_tiles {
            let work = &Self::work(&p.gemm, index);
            let first = |corner: u64, chunk: u32| corner as u32 + chunk * CHUNK_ROWS;
            let (mut a_rows, mut b_rows) =
                ([a.rows(work, first(work.row, 0)); 4], [b.rows(work, first(work.column, own_start)); 4]);
            for chunk in 1..4 {
                a_rows[chunk as usize] = a.rows(work, first(work.row, chunk));
                b_rows[chunk as usize] = b.rows(work, first(work.column, own_start + chunk));
            }
            let (mut k, mut end) = (work.k_start as u32, work.k_start as u32 + work.k_len);
            hw::fence_operand(&mut end);
            Self::follow_at_first(index);
            while k < end {
                pipeline.producer_acquire(p.stage_bytes);
                for term in 0..F::TERMS {
                    let chunk = |slot: u32, blocks: u32| Chunk {
                        k,
                        term,
                        to: Self::chunk(pipeline.stage, slot) + term * Self::TERM_BYTES,
                        barrier: pipeline.full(),
                        blocks,
                    };
                    for i in 0..Self::A_CHUNKS {
                        a.load(work, &a_rows[i as usize], &chunk(i, 1));
                    }
                    for i in 0..own_chunks {
                        b.load(work, &b_rows[i as usize], &chunk(Self::A_CHUNKS + own_start + i, CLUSTER));
                    }
                }
                pipeline.advance();
                k = hw::opaque(k + F::BLOCK_K);
            }
        }
    }

    #[inline(always)]
    unsafe fn consume(
        p: &HopperParams,
        work: &WorkTile,
        consumer: u32,
        pipeline: &mut Pipeline<STAGES, CLUSTER>,
        boxes: &mut BoxStore<BUFFERS>,
    ) {
        let mut accumulators = [0.0; ACCUMULATORS];
        addends::prefetch_bias::<F::Element>(&p.gemm, work, Self::COLUMNS);
        Self::multiply(
            &p.gemm,
            (consumer, (work.k_len + F::BLOCK_K - 1) / F::BLOCK_K),
            pipeline,
            &mut accumulators,
        );
        for subtile in 0..SUBTILES {
            let row = (consumer * SUBTILES + subtile) * CHUNK_ROWS + hw::thread_index() / WARP % 4 * 16;
            Self::store(
                p,
                &WarpTile::new(&accumulators[Self::subtile(subtile)], Self::COLUMNS, work, row, 0),
                boxes,
            );
        }
    }

    #[inline(always)]
    unsafe fn store(p: &HopperParams, tile: &WarpTile<f32>, boxes: &mut BoxStore<BUFFERS>) {
        let epilogue = &p.gemm.epilogue;
        let has_addends = epilogue.bias.address | epilogue.residual.address != 0
            || epilogue.activation != Activation::Identity;
        if p.store_mode == StoreMode::General {
            tile.store_general::<F::Element>(&p.gemm, Self::warp_buffers().cast());
        } else if F::Element::BYTES == 2 && epilogue.wide {
            boxes.store::<f32, false, true>(p, tile);
        } else if has_addends {
            boxes.store::<F::Element, true, false>(p, tile);
        } else {
            boxes.store::<F::Element, false, false>(p, tile);
        }
    }

    #[inline(always)]
    fn warp_buffers() -> Shared<u8> {
        Shared::base().at(Self::BUFFERS_START + hw::thread_index() / WARP * BUFFERS * BOX_BYTES)
    }
}

impl<
        F: Format,
        const CONSUMERS: u32,
        const SUBTILES: u32,
        const ACCUMULATORS: usize,
        const STAGES: u32,
        const BUFFERS: u32,
        const CLUSTER: u32,
    > Kernel for Hopper<F, CONSUMERS, SUBTILES, ACCUMULATORS, STAGES, BUFFERS, CLUSTER>
where
    F::Element: Float<Accumulator = f32>,
{
    type Params = HopperParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits =
        GemmTraits::tensor_cores::<F>(Mainloop::Hopper, [Self::ROWS, Self::COLUMNS], STAGES);
    const THREADS: u32 = CONSUMERS * WARPGROUP + if Self::MOVES_REGISTERS { WARPGROUP } else { WARP };
    const SHARED_BYTES: u32 = Self::BARRIERS_START + Pipeline::<STAGES, CLUSTER>::BARRIER_BYTES;
    const CLUSTER: u32 = CLUSTER;
    const TENSOR_MAPS: usize = 3;
    const DEPENDENT_LAUNCH: bool = true;

    #[inline(always)]
    fn locate_maps(p: &mut HopperParams, address: u64) {
        p.maps_address = address;
    }

    #[inline(always)]
    unsafe fn run(p: &HopperParams) {
        let producer = CONSUMERS * WARPGROUP;
        if hw::thread_index() == producer {
            for map in 0..2 + (p.store_mode != StoreMode::General) as u64 {
                hw::prefetch_map(p.map(map));
            }
        }
        let mut pipeline = Pipeline::new(hw::shared_base() + Self::BARRIERS_START, 4 * CONSUMERS);
        // Only the fallback flag must be read before the first work tile has been worked out.
        if F::TERMS > 1 {
            hw::grid_dependency_wait();
        }
        let end = if F::TERMS > 1 && p.gemm.fallback_is_set() { 0 } else { p.gemm.schedule.work_tiles };
        // Each role makes its own, or ptxas would keep one counter for both, in memory.
        let work_tiles = |role: u32| WorkTiles {
            next: (hw::opaque(hw::block_index() + role) - role) / CLUSTER,
            step: hw::grid_size() / CLUSTER,
            end,
        };

        let consumer = || hw::uniform(hw::thread_index() / WARPGROUP);
        if consumer() == CONSUMERS {
            if Self::MOVES_REGISTERS {
                hw::donate_registers();
            }
            if hw::thread_index() == producer {
                match p.is_windowed {
                    [true, _] => {
                        Self::produce(p, (p.windows(0), p.matrix::<F>(1)), work_tiles(1), &mut pipeline)
                    }
                    [_, true] => {
                        Self::produce(p, (p.matrix::<F>(0), p.windows(1)), work_tiles(1), &mut pipeline)
                    }
                    _ => Self::produce(p, (p.matrix::<F>(0), p.matrix::<F>(1)), work_tiles(1), &mut pipeline),
                }
            }
        } else {
            if Self::MOVES_REGISTERS {
                hw::claim_registers();
            }
            let mut boxes = BoxStore::new(Self::warp_buffers().address());
            for index in work_tiles(0) {
                let work = Self::work(&p.gemm, index);
                Self::follow_at_first(index);
                Self::consume(p, &work, consumer(), &mut pipeline, &mut boxes);
            }
            boxes.finish();
        }
        // A block must outlive its neighbours' arrivals at its barriers.
        if CLUSTER > 1 {
            hw::sync_cluster();
        }
    }
}
