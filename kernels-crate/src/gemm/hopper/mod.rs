//! GEMM on Hopper: a persistent, warp-specialised kernel, with TMA loads and `wgmma`.
//!
//! *Persistent*: the grid is one wave of blocks, and each block loops over work tiles of `BLOCK_M` by `BLOCK_N`
//! outputs. *Warp-specialised*: one producer thread issues all the loads, and one or two consumer warpgroups (of four
//! warps) do all the arithmetic. They meet only in a [pipeline](crate::tile::pipeline), so the producer is already
//! loading the next work tile while the consumers store this one.
//!
//! ```text
//!   global memory           shared memory                      registers
//!
//!                           stage 0   stage 1   ...
//!                          +---------+---------+---
//!   a  -----.              | a: 64 rows        |      wgmma    consumer 0: rows  0..64,  all BLOCK_N columns
//!            \     TMA     | a: 64 rows        |    ------->   consumer 1: rows 64..128, all BLOCK_N columns
//!             +--------->  +---------+---------+---                 |
//!            /  producer   | b: BLOCK_N rows   |                    |  epilogue: alpha, bias, residual, ReLU
//!   b  -----'              +---------+---------+---                 v
//!                           <BLOCK_K>
//!   out <------- TMA ----- two buffers for each consumer warp <-----'
//! ```
//!
//! That is a `BLOCK_M` of 128. Other [shapes](config) have one consumer, or 128 rows for each.
//!
//! In a cluster of two, the blocks take tiles one below the other, which need the same tile of `b`. Each block loads
//! half of it, and TMA multicasts that half to both.
//!
//! | File | Holds |
//! |---|---|
//! | [`config`] | The tile shapes, and the layout of shared memory |
//! | [`params`] | What the host passes in |
//! | `work_tiles` | Which work tiles a block takes |
//! | `producer`, [`loader`], [`im2col`] | The loop that fills the pipeline, from matrices or from a convolution's input |
//! | `mainloop` | The consumers' loops over k |
//! | [`store`], `addends` | The epilogue |

mod addends;
pub mod config;
pub mod im2col;
pub mod loader;
mod mainloop;
pub mod params;
mod producer;
pub mod store;
mod work_tiles;

use super::format::Format;
use super::fragments::WarpTile;
use super::schedule::WorkTile;
use super::{GemmTraits, Mainloop};
use crate::activation::Activation;
use crate::element::Bits;
use crate::hw::{self, WARP};
use crate::kernel::Kernel;
use crate::pointer::Shared;
use crate::tile::pipeline::Pipeline;
use config::{Config, STORE_BUFFERS, SUBTILE_ROWS, WARPGROUP};
use core::marker::PhantomData;
use mainloop::KLoop;
use params::{HopperParams, StoreMode};
use store::{BoxStore, BOX_BYTES};
use work_tiles::WorkTiles;

/// Each consumer thread holds `ACCUMULATORS`. The catalog's `hopper!` works that out from the tile's shape.
pub struct Hopper<C, const ACCUMULATORS: usize>(PhantomData<C>);

impl<C: Config, const ACCUMULATORS: usize> Kernel for Hopper<C, ACCUMULATORS> {
    type Params = HopperParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits =
        GemmTraits::tensor_cores::<C::Format>(Mainloop::Hopper, C::BLOCK_M, C::BLOCK_N, C::STAGES);
    const THREADS: u32 = C::CONSUMERS * WARPGROUP + C::PRODUCER_THREADS;
    const SHARED_BYTES: u32 = {
        assert!(ACCUMULATORS as u32 * C::CONSUMERS * WARPGROUP == C::BLOCK_M * C::BLOCK_N);
        C::BARRIERS_START + Pipeline::<C>::BARRIER_BYTES
    };
    const CLUSTER: u32 = C::CLUSTER;
    const TENSOR_MAPS: usize = 3;
    const DEPENDENT_LAUNCH: bool = true;

    #[inline(always)]
    fn locate_maps(p: &mut HopperParams, address: u64) {
        p.maps_address = address;
    }

    #[inline(always)]
    unsafe fn run(p: &HopperParams) {
        let producer_thread = C::CONSUMERS * WARPGROUP;
        if hw::thread_index() == producer_thread {
            for map in 0..2 + (p.store_mode != StoreMode::General) as u64 {
                hw::prefetch_map(p.map(map));
            }
        }
        let mut pipeline = Pipeline::<C>::new(hw::shared_base() + C::BARRIERS_START, 4 * C::CONSUMERS);
        // A bf16x3 product does nothing if its fallback flag is set, since FMA then does the work. An earlier launch
        // writes that flag, so this kernel must wait for it here. The other formats wait later: see
        // `WorkTiles::wait_before_first`.
        if C::IS_BF16X3 {
            hw::grid_dependency_wait();
        }
        let count = if C::IS_BF16X3 && p.gemm.fallback_is_set() { 0 } else { p.gemm.schedule.work_tiles };

        let warpgroup = || hw::uniform(hw::thread_index() / WARPGROUP);
        if warpgroup() == C::CONSUMERS {
            if C::REALLOCATES_REGISTERS {
                hw::donate_registers();
            }
            if hw::thread_index() == producer_thread {
                producer::run::<C>(p, count, &mut pipeline);
            }
        } else {
            if C::REALLOCATES_REGISTERS {
                hw::claim_registers();
            }
            let mut boxes = BoxStore::new(Self::warp_buffers().address());
            for index in WorkTiles::<C>::for_consumers(count) {
                let work = WorkTiles::<C>::locate(&p.gemm, index);
                WorkTiles::<C>::wait_before_first(index);
                Self::consume(p, &work, warpgroup(), &mut pipeline, &mut boxes);
            }
            boxes.wait_until_stored();
        }
        // The other block's consumers arrive at this block's barriers, so its shared memory must outlive them.
        if C::CLUSTER > 1 {
            hw::sync_cluster();
        }
    }
}

impl<C: Config, const ACCUMULATORS: usize> Hopper<C, ACCUMULATORS> {
    /// One consumer warpgroup's share of a work tile: the mainloop, and then the epilogue.
    #[inline(always)]
    unsafe fn consume(
        p: &HopperParams,
        work: &WorkTile,
        consumer: u32,
        pipeline: &mut Pipeline<C>,
        boxes: &mut BoxStore,
    ) {
        let mut accumulators = [0.0; ACCUMULATORS];
        addends::prefetch_bias::<C::Element>(&p.gemm, work, C::BLOCK_N);
        let iterations = (work.k_len + C::Format::BLOCK_K - 1) / C::Format::BLOCK_K;
        KLoop { consumer, iterations, pipeline }.run(&p.gemm, &mut accumulators);
        for subtile in 0..C::SUBTILES {
            // Each of the four warps has 16 rows of a sub-tile.
            let row = (consumer * C::SUBTILES + subtile) * SUBTILE_ROWS + hw::thread_index() / WARP % 4 * 16;
            let own = &accumulators[C::accumulators_of(subtile)];
            Self::store(p, &WarpTile::new(own, C::BLOCK_N, work, row, 0), boxes);
        }
    }

    /// Each branch is a copy of the epilogue that holds only the code for its case.
    #[inline(always)]
    unsafe fn store(p: &HopperParams, tile: &WarpTile<f32>, boxes: &mut BoxStore) {
        let epilogue = &p.gemm.epilogue;
        let has_addends = epilogue.bias.address | epilogue.residual.address != 0
            || epilogue.activation != Activation::Identity;
        if p.store_mode == StoreMode::General {
            tile.store_general::<C::Element>(&p.gemm, Self::warp_buffers().cast());
        } else if C::Element::BYTES == 2 && epilogue.wide {
            boxes.store_wide(p, tile);
        } else if has_addends {
            boxes.store_with_addends::<C::Element>(p, tile);
        } else {
            boxes.store_plain::<C::Element>(p, tile);
        }
    }

    #[inline(always)]
    fn warp_buffers() -> Shared<u8> {
        Shared::base().at(C::BUFFERS_START + hw::thread_index() / WARP * STORE_BUFFERS * BOX_BYTES)
    }
}
