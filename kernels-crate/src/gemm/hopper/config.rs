//! The shape of a Hopper kernel, and all that follows from it.
//!
//! Shared memory holds the pipeline's stages, then the epilogue's buffers, then the barriers. A stage holds a tile of
//! `a`, as *sub-tiles* of 64 rows by `BLOCK_K`, and then a tile of `b`. In bf16x3, `a` is still `f32` there, and `b`
//! has a tile for each term.

use super::boxes::BUFFER_BYTES;
use crate::element::{Bits, Float};
use crate::gemm::format::Format;
use crate::hw::WARP;
use crate::pointer::Shared;
use crate::tile::pipeline::{Turns, STAGE_BARRIER_BYTES};
use crate::tile::shared::{SharedTile, WIDEST_LINE_BYTES};
use core::marker::PhantomData;
use core::ops::Range;

/// The threads that issue a `wgmma` together.
pub const WARPGROUP: u32 = 4 * WARP;
/// The m of every `wgmma`.
pub const SUBTILE_ROWS: u32 = 64;

/// The consumer warpgroups, and how they share the work.
#[derive(Clone, Copy)]
pub enum Consumers {
    Alone,
    /// Two, each with half the rows of every work tile.
    Cooperative,
    /// Two, each with every other work tile.
    PingPong,
}

impl Consumers {
    #[inline(always)]
    pub const fn count(self) -> u32 {
        if matches!(self, Self::Alone) {
            1
        } else {
            2
        }
    }

    #[inline(always)]
    pub const fn on_each_tile(self) -> u32 {
        if matches!(self, Self::Cooperative) {
            2
        } else {
            1
        }
    }
}

/// The copies that load a K-major tile with so many rows. They have equal shares of its rows, and at most 64.
#[inline(always)]
pub const fn k_major_copies(rows: u32) -> u32 {
    match rows {
        0..=64 => 1,
        65..=128 => 2,
        _ => 4,
    }
}

/// The parts that each of an operand's `copies` in a stage is cut into, so that each of the blocks that share it has one
/// to load. A block with none could fall a lap behind its neighbours.
#[inline(always)]
pub const fn parts_of_copy(copies: u32, sharers: u32) -> u32 {
    if copies >= sharers {
        1
    } else if 2 * copies >= sharers {
        2
    } else {
        4
    }
}

/// Whether a kernel with this tile can take a convolution's small groups side by side, which needs as many filters in the
/// tile as there are channels in a line. A line of `a` then has the channels of all those groups, and a row of `b` has
/// only its own group's, at the start of its line:
///
/// ```text
///        a                b, as multiplied        b, as loaded
///   +----+----+             +----+----+           +----+----+
///   | 0  | 1  |   times     | 0  |    |           | 0  |    |
///   |    |    |             +----+----+           +----+    |
///   |    |    |             |    | 1  |           | 1  |    |
///   +----+----+             +----+----+           +----+----+
/// ```
///
/// Each `wgmma` takes one block of the diagonal. The zeros are never multiplied, so an infinity stays in its group.
#[inline(always)]
pub const fn has_block_diagonal(block_n: u32, block_k: u32) -> bool {
    block_n == block_k
}

pub trait Config {
    type Element: Float<Accumulator = f32>;
    type Format: Format<Element = Self::Element>;
    const BLOCK_M: u32;
    const BLOCK_N: u32;
    const CONSUMERS: Consumers;
    const STAGES: u32;
    /// The epilogue's buffers of each consumer warp.
    const BUFFERS: u32;

    const IS_BF16X3: bool = Self::Format::TERMS > 1;
    const HAS_BLOCK_DIAGONAL: bool = has_block_diagonal(Self::BLOCK_N, Self::Format::BLOCK_K);
    const IS_PING_PONG: bool = matches!(Self::CONSUMERS, Consumers::PingPong);
    const CONSUMER_THREADS: u32 = Self::CONSUMERS.count() * WARPGROUP;
    /// The sub-tiles that one consumer has of a work tile.
    const SUBTILES: u32 = Self::BLOCK_M / SUBTILE_ROWS / Self::CONSUMERS.on_each_tile();
    /// The accumulators that one thread has for one sub-tile.
    const SUBTILE_ACCUMULATORS: u32 = SUBTILE_ROWS * Self::BLOCK_N / WARPGROUP;

    const SUBTILE_BYTES: u32 = SUBTILE_ROWS * WIDEST_LINE_BYTES;
    const A_BYTES: u32 = Self::BLOCK_M * WIDEST_LINE_BYTES;
    /// An MN-major `b` comes in whole chunks of 64 rows.
    const B_CHUNKS: u32 = (Self::BLOCK_N + 63) / 64;
    const TERM_BYTES: u32 = Self::B_CHUNKS * 64 * Self::Format::BLOCK_K_BYTES;
    const STAGE_BYTES: u32 = Self::A_BYTES + Self::Format::TERMS * Self::TERM_BYTES;
    const BUFFERS_START: u32 = Self::STAGES * Self::STAGE_BYTES;
    const BARRIERS_START: u32 =
        Self::BUFFERS_START + Self::CONSUMER_THREADS / WARP * Self::BUFFERS * BUFFER_BYTES;
    const TURNS_START: u32 = Self::BARRIERS_START + Self::STAGES * STAGE_BARRIER_BYTES;
    const WARP_BARRIERS_START: u32 = Self::TURNS_START + <Turns>::BARRIER_BYTES;
    const SHARED_BYTES: u32 = Self::WARP_BARRIERS_START + 8 * Self::CONSUMER_THREADS / WARP;

    /// Two consumers with many accumulators need more than an even share of the registers, so they take the producer's
    /// by `setmaxnreg`. bf16x3 keeps two sets of accumulators.
    const REALLOCATES_REGISTERS: bool = Self::CONSUMERS.count() == 2
        && Self::SUBTILES * Self::SUBTILE_ACCUMULATORS * if Self::IS_BF16X3 { 2 } else { 1 } >= 80;
    /// The threads of the producer, of which only one works. `setmaxnreg` needs a whole warpgroup, and otherwise a warp
    /// will do.
    const PRODUCER_THREADS: u32 = if Self::REALLOCATES_REGISTERS { WARPGROUP } else { WARP };

    /// A sub-tile of `a`. Its columns are k.
    #[inline(always)]
    fn a_tile(stage: u32, subtile: u32, k_major: bool) -> SharedTile<Self::Element> {
        let start = Shared::<u8>::base().at(stage * Self::STAGE_BYTES + subtile * Self::SUBTILE_BYTES).cast();
        let lines = if k_major { SUBTILE_ROWS } else { Self::Format::BLOCK_K };
        SharedTile { start, is_row_major: k_major, line_bytes: WIDEST_LINE_BYTES, lines }
    }

    /// A term of `b`, whose elements have the size of `T`. Its columns are k.
    #[inline(always)]
    fn b_tile<T: Bits>(stage: u32, term: u32, k_major: bool) -> SharedTile<T> {
        let start =
            Shared::<u8>::base().at(stage * Self::STAGE_BYTES + Self::A_BYTES + term * Self::TERM_BYTES);
        let (line_bytes, lines) = match k_major {
            true => (Self::Format::BLOCK_K_BYTES, SUBTILE_ROWS),
            false => (WIDEST_LINE_BYTES, Self::Format::BLOCK_K),
        };
        SharedTile { start: start.cast(), is_row_major: k_major, line_bytes, lines }
    }

    /// Which of a thread's accumulators belong to a sub-tile.
    #[inline(always)]
    fn accumulators_of(subtile: u32) -> Range<usize> {
        Self::accumulators_of_group(subtile, 0, 1)
    }

    /// Those of one of so many `groups` that share its columns.
    #[inline(always)]
    fn accumulators_of_group(subtile: u32, group: u32, groups: u32) -> Range<usize> {
        let (each, place) =
            ((Self::SUBTILE_ACCUMULATORS / groups) as usize, (subtile * groups + group) as usize);
        place * each..(place + 1) * each
    }
}

/// The [`Config`] that `hopper!` makes.
pub struct Shape<
    F,
    const BLOCK_M: u32,
    const BLOCK_N: u32,
    const CONSUMERS: u32,
    const STAGES: u32,
    const BUFFERS: u32,
>(PhantomData<F>);

impl<
        F,
        const BLOCK_M: u32,
        const BLOCK_N: u32,
        const CONSUMERS: u32,
        const STAGES: u32,
        const BUFFERS: u32,
    > Config for Shape<F, BLOCK_M, BLOCK_N, CONSUMERS, STAGES, BUFFERS>
where
    F: Format,
    F::Element: Float<Accumulator = f32>,
{
    type Element = F::Element;
    type Format = F;
    const BLOCK_M: u32 = {
        let each = BLOCK_M / Self::CONSUMERS.on_each_tile();
        assert!(each == SUBTILE_ROWS || each == 2 * SUBTILE_ROWS, "a consumer has one or two sub-tiles");
        BLOCK_M
    };
    const BLOCK_N: u32 = {
        assert!(matches!(BLOCK_N, 64 | 96 | 128 | 160 | 192 | 256), "`hw::wgmma` has no other widths");
        BLOCK_N
    };
    const CONSUMERS: Consumers =
        [Consumers::Alone, Consumers::Cooperative, Consumers::PingPong][CONSUMERS as usize];
    const STAGES: u32 = {
        assert!(STAGES >= 2, "loads could not overlap the arithmetic");
        STAGES
    };
    const BUFFERS: u32 = {
        assert!(matches!(BUFFERS, 2 | 4), "they are used in rotation, and `hw::wait_stores` counts to 3");
        BUFFERS
    };
}

/// The type of the Hopper kernel with this configuration.
macro_rules! hopper {
    (
        format: $format:ty, block_m: $m:literal, block_n: $n:literal, consumers: $consumers:ident,
        stages: $stages:literal, buffers: $buffers:literal
    ) => {
        crate::gemm::hopper::Hopper<
            crate::gemm::hopper::config::Shape<
                $format,
                $m,
                $n,
                { crate::gemm::hopper::config::Consumers::$consumers as u32 },
                $stages,
                $buffers,
            >,
            {
                let threads = crate::gemm::hopper::config::WARPGROUP;
                $m * $n / (crate::gemm::hopper::config::Consumers::$consumers.on_each_tile() * threads) as usize
            },
        >
    };
}
pub(crate) use hopper;
