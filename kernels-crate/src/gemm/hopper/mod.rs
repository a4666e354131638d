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
//!            /  producer   | b: BLOCK_N rows   |                    |  epilogue
//!   b  -----'              +---------+---------+---                 |
//!                           <BLOCK_K>                               v
//!   out <------- TMA ----- a few buffers for each consumer warp <---'
//! ```
//!
//! Those two consumers are *cooperative*. In *ping-pong*, each has whole work tiles instead, and runs its epilogue
//! while the other runs its mainloop.
//!
//! The blocks of a [cluster](crate::tile::cluster) take a rectangle of tiles, so two or four of them need the same tile
//! of an operand. Each loads a share of it, and TMA multicasts that to all.
//!
//! | File | Holds |
//! |---|---|
//! | [`config`] | The tile shapes, and the layout of shared memory |
//! | [`params`], [`variant`] | What the host passes in, and the variants that the driver compiles one at a time |
//! | `work_tiles` | Which work tiles a block takes |
//! | `producer`, `loader`, [`im2col`] | The loop that fills the pipeline, from matrices or from a convolution's input |
//! | `mainloop`, `bf16x3` | The consumers' loops over k |
//! | `epilogue`, `addends`, [`boxes`] | From the accumulators to the output |

mod addends;
mod bf16x3;
pub mod boxes;
pub mod config;
mod epilogue;
pub mod im2col;
mod loader;
mod mainloop;
pub mod params;
mod producer;
pub mod variant;
mod work_tiles;

use super::format::Format;
use super::{GemmTraits, Mainloop};
use crate::element::Bits;
use crate::hw::{self, WARP};
use crate::kernel::Kernel;
use crate::tile::pipeline::{Pipeline, PipelineShape, Reallocation, Turns};
use crate::tile::register;
use boxes::Buffers;
use config::{Config, SUBTILE_ROWS};
use core::marker::PhantomData;
use epilogue::WarpEpilogue;
use mainloop::KLoop;
use params::HopperParams;
use variant::BoxedAddend;
use work_tiles::WorkTiles;

/// If the consumers need it.
const REALLOCATION: Reallocation = Reallocation::new(2, 56);

/// Each consumer thread holds `ACCUMULATORS`. The catalog's `hopper!` works that out from the tile's shape.
pub struct Hopper<C, const ACCUMULATORS: usize>(PhantomData<C>);

impl<C: Config, const ACCUMULATORS: usize> Kernel for Hopper<C, ACCUMULATORS> {
    type Params = HopperParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = GemmTraits {
        is_ping_pong: C::IS_PING_PONG,
        ..GemmTraits::tensor_cores::<C::Format>(Mainloop::Hopper, C::BLOCK_M, C::BLOCK_N, C::STAGES)
    };
    const THREADS: u32 = C::CONSUMER_THREADS + C::PRODUCER_THREADS;
    const SHARED_BYTES: u32 = C::SHARED_BYTES;
    const TENSOR_MAPS: usize = params::MAPS;
    const DEPENDENT_LAUNCH: bool = true;

    #[inline(always)]
    fn locate_maps(p: &mut HopperParams, address: u64) {
        p.maps_address = address;
    }

    #[inline(always)]
    unsafe fn run(p: &HopperParams) {
        let (thread, cluster) = (hw::thread_index(), p.variant().cluster());
        if thread == C::CONSUMER_THREADS {
            p.prefetch_maps();
            if C::IS_PING_PONG {
                <Turns>::set_up(hw::shared_base() + C::TURNS_START);
            }
        } else if thread < C::CONSUMER_THREADS && !p.variant().boxes(BoxedAddend::None) {
            Buffers::<C>::set_up(p);
        }
        let shape = PipelineShape {
            stages: C::STAGES,
            cluster,
            producers: 1,
            consumer_warps: 4 * C::CONSUMERS.on_each_tile(),
        };
        let mut pipeline = Pipeline::new(shape, hw::shared_base() + C::BARRIERS_START);

        // What follows from a uniform value stays out of the registers that the accumulators need.
        let warp = || hw::uniform(hw::thread_index() / WARP);
        if warp() >= C::CONSUMER_THREADS / WARP {
            if C::REALLOCATES_REGISTERS {
                REALLOCATION.as_producer();
            }
            if hw::thread_index() == C::CONSUMER_THREADS {
                producer::run::<C>(p, &mut pipeline);
            }
        } else {
            if C::REALLOCATES_REGISTERS {
                REALLOCATION.as_consumer();
            }
            Self::consume(p, warp(), &mut pipeline);
        }
    }
}

impl<C: Config, const ACCUMULATORS: usize> Hopper<C, ACCUMULATORS> {
    /// One consumer warp's share of the block's work tiles.
    #[inline(always)]
    unsafe fn consume(p: &HopperParams, warp: u32, pipeline: &mut Pipeline) {
        let consumer = warp / 4;
        let mut buffers = Buffers::<C>::new(p, warp);
        let mut turns = Turns::new(hw::shared_base() + C::TURNS_START, consumer);
        let first_subtile = if C::IS_PING_PONG { 0 } else { consumer * C::SUBTILES };
        let first_row = first_subtile * SUBTILE_ROWS + warp % 4 * register::ROWS;
        let is_wide = C::Element::BYTES == 2 && p.variant().is_wide();
        let mut owner = 1;
        for index in WorkTiles::for_consumers(p) {
            let work = WorkTiles::locate::<C>(p, index);
            let iterations = (work.k_len + C::Format::BLOCK_K - 1) / C::Format::BLOCK_K;
            WorkTiles::wait_before_first(p, index);
            owner ^= 1;
            if C::IS_PING_PONG && owner != consumer {
                pipeline.skip(iterations);
                continue;
            }
            let bias = if is_wide {
                WarpEpilogue::<C, f32>::new(p, &work, first_row).prefetch(&mut buffers)
            } else {
                WarpEpilogue::<C, C::Element>::new(p, &work, first_row).prefetch(&mut buffers)
            };

            let mut accumulators = [0.0; ACCUMULATORS];
            if C::IS_PING_PONG {
                turns.take();
            }
            KLoop::<C> {
                p,
                work: &work,
                first_subtile,
                iterations,
                pipeline,
                turns: &turns,
                config: PhantomData,
            }
            .run(&mut accumulators);

            // Locating the work tile again, from an index that the compiler cannot see, frees its registers in the
            // mainloop.
            let work = WorkTiles::locate::<C>(p, hw::opaque(index));
            if is_wide {
                WarpEpilogue::<C, f32>::new(p, &work, first_row).run(&accumulators, &bias, &mut buffers);
            } else {
                WarpEpilogue::<C, C::Element>::new(p, &work, first_row).run(
                    &accumulators,
                    &bias,
                    &mut buffers,
                );
            }
        }
        buffers.wait_until_stored();
    }
}
