//! The shape of a Hopper kernel, and all that follows from it.
//!
//! Shared memory holds the pipeline's stages, then the epilogue's buffers, then the barriers. A stage holds a tile of
//! `a` and then one of `b`, each as *slabs* of 64 rows by `BLOCK_K`: one TMA copy fills one slab, or two copies if it
//! is MN-major TF32. In bf16x3, a stage holds all of that three times, once for each term.

use super::loader::SLAB_ROWS;
use super::store::BOX_BYTES;
use crate::element::Float;
use crate::gemm::format::Format;
use crate::hw::{self, WARP};
use crate::tile::pipeline::PipelineShape;
use core::marker::PhantomData;
use core::ops::Range;

/// The threads that issue a `wgmma` together.
pub const WARPGROUP: u32 = 4 * WARP;
/// The m of every `wgmma`. A consumer's rows are one or two such *sub-tiles*.
pub const SUBTILE_ROWS: u32 = 64;
/// The output buffers of each consumer warp. It fills one while TMA stores the other.
pub const STORE_BUFFERS: u32 = 2;

pub trait Config: PipelineShape {
    type Element: Float<Accumulator = f32>;
    type Format: Format<Element = Self::Element>;
    const BLOCK_M: u32;
    const BLOCK_N: u32;
    /// The consumer warpgroups, which share out the rows.
    const CONSUMERS: u32;

    const IS_BF16X3: bool = Self::Format::TERMS > 1;
    /// The sub-tiles of one consumer.
    const SUBTILES: u32 = Self::BLOCK_M / SUBTILE_ROWS / Self::CONSUMERS;
    /// The accumulators that one thread has for one sub-tile.
    const SUBTILE_ACCUMULATORS: u32 = SUBTILE_ROWS * Self::BLOCK_N / WARPGROUP;

    const A_SLABS: u32 = Self::BLOCK_M / SLAB_ROWS;
    const B_SLABS: u32 = Self::BLOCK_N / SLAB_ROWS;
    const SLAB_BYTES: u32 = SLAB_ROWS * Self::Format::BLOCK_K_BYTES;
    const TERM_BYTES: u32 = (Self::A_SLABS + Self::B_SLABS) * Self::SLAB_BYTES;
    const STAGE_BYTES: u32 = Self::Format::TERMS * Self::TERM_BYTES;
    const BUFFERS_START: u32 = Self::STAGES * Self::STAGE_BYTES;
    const BARRIERS_START: u32 = Self::BUFFERS_START + 4 * Self::CONSUMERS * STORE_BUFFERS * BOX_BYTES;

    /// Two consumers with 128 accumulators a thread need more than an even share of the registers, so they take the
    /// producer's by `setmaxnreg`. bf16x3 keeps two sets of accumulators.
    const REALLOCATES_REGISTERS: bool = Self::CONSUMERS == 2
        && Self::SUBTILES * Self::SUBTILE_ACCUMULATORS * if Self::IS_BF16X3 { 2 } else { 1 } == 128;
    /// The threads of the producer, of which only one works. `setmaxnreg` needs a whole warpgroup, and otherwise a warp
    /// will do.
    const PRODUCER_THREADS: u32 = if Self::REALLOCATES_REGISTERS { WARPGROUP } else { WARP };

    /// The shared address of a slab of a stage's first term. The slabs of `b` are numbered on from those of `a`.
    #[inline(always)]
    fn slab_address(stage: u32, slab: u32) -> u32 {
        hw::shared_base() + stage * Self::STAGE_BYTES + slab * Self::SLAB_BYTES
    }

    /// Which of a thread's accumulators belong to a sub-tile.
    #[inline(always)]
    fn accumulators_of(subtile: u32) -> Range<usize> {
        let each = Self::SUBTILE_ACCUMULATORS as usize;
        subtile as usize * each..(subtile as usize + 1) * each
    }
}

/// The [`Config`] that `hopper!` makes.
pub struct Shape<
    F,
    const BLOCK_M: u32,
    const BLOCK_N: u32,
    const CONSUMERS: u32,
    const STAGES: u32,
    const CLUSTER: u32,
>(PhantomData<F>);

impl<
        F,
        const BLOCK_M: u32,
        const BLOCK_N: u32,
        const CONSUMERS: u32,
        const STAGES: u32,
        const CLUSTER: u32,
    > PipelineShape for Shape<F, BLOCK_M, BLOCK_N, CONSUMERS, STAGES, CLUSTER>
{
    const STAGES: u32 = {
        assert!(STAGES >= 2, "loads could not overlap the arithmetic");
        STAGES
    };
    const CLUSTER: u32 = {
        assert!(BLOCK_N / SLAB_ROWS % CLUSTER == 0, "each block of a cluster loads whole slabs of `b`");
        CLUSTER
    };
}

impl<
        F,
        const BLOCK_M: u32,
        const BLOCK_N: u32,
        const CONSUMERS: u32,
        const STAGES: u32,
        const CLUSTER: u32,
    > Config for Shape<F, BLOCK_M, BLOCK_N, CONSUMERS, STAGES, CLUSTER>
where
    F: Format,
    F::Element: Float<Accumulator = f32>,
{
    type Element = F::Element;
    type Format = F;
    const BLOCK_M: u32 = {
        let each = BLOCK_M / CONSUMERS;
        assert!(each == SUBTILE_ROWS || each == 2 * SUBTILE_ROWS, "a consumer has one or two sub-tiles");
        BLOCK_M
    };
    const BLOCK_N: u32 = {
        assert!(matches!(BLOCK_N, 64 | 128 | 256), "`hw::wgmma` has no other widths");
        BLOCK_N
    };
    const CONSUMERS: u32 = {
        assert!(matches!(CONSUMERS, 1 | 2), "there are registers for two consumers at most");
        CONSUMERS
    };
}

/// The type of the Hopper kernel with this configuration.
macro_rules! hopper {
    (
        format: $format:ty, block_m: $m:literal, block_n: $n:literal, consumers: $consumers:literal,
        stages: $stages:literal, cluster: $cluster:literal
    ) => {
        crate::gemm::hopper::Hopper<
            crate::gemm::hopper::config::Shape<$format, $m, $n, $consumers, $stages, $cluster>,
            { $m * $n / ($consumers * crate::gemm::hopper::config::WARPGROUP as usize) },
        >
    };
}
pub(crate) use hopper;
