//! Direct convolution on tiles in shared memory, with plain FMA. It suits channels-first data with few channels, and
//! large filters.
//!
//! A block computes a tile of output pixels. In each k-iteration it takes one input channel and a rectangle of the
//! filter's taps. It loads those taps, and the input pixels under the tile with their *halo*: the extra rows and
//! columns that the taps reach. Then each thread slides the taps over its own part, and adds to its accumulators.
//!
//! ```text
//!   input pixels in shared memory                     taps in shared memory
//!   +-----------------------------------+------+       +-------+
//!   | thread 0  | thread 1  | thread 2  |      |       |       | tap rows
//!   |<--WIDTH-->|           |           | halo |       +-------+
//!   +-----------+-----------+-----------+      |      tap columns
//!   | thread 3  | thread 4  | thread 5  |      |
//!   |           |           |           |      |       The halo is one fewer than the
//!   +-----------------------------------+      |       taps, both down and across.
//!   |                  halo                    |
//!   +------------------------------------------+
//! ```
//!
//! A *thread tile* is `LINES` lines of `WIDTH` neighbouring outputs, in registers. The lines are either consecutive
//! rows of one filter's output, or if `BY_FILTER`, the same row of consecutive filters. Either way, each row of input
//! pixels that a thread loads from shared memory serves all of its lines. A block's threads form a grid along x, y, the
//! filters and the images, whose shape the planner chooses.
//!
//! Work is shared out along k in two ways. Where a tile has too few outputs to employ a block, several *slices* of its
//! threads compute the same outputs from different rows of taps, and add up in shared memory at the end. Where there
//! are too few tiles to fill the device, blocks take different k-iterations: that is split-K.

mod load;
mod mainloop;
pub mod params;
mod store;

use super::TAP_BATCH;
use crate::element::{Arithmetic, DType, Float};
use crate::hw;
use crate::kernel::Kernel;
use core::marker::PhantomData;
use params::{TileAxes, TiledParams, WorkTile};

pub const THREADS: u32 = 128;
/// The most input pixels under one line and one batch of taps.
const MOST_PIXELS: usize = 24;
/// The lines of each thread that shared memory has room for at once, in the epilogue.
const LINES_IN_PASS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct TiledTraits {
    pub dtype: DType,
    pub width: u32,
    pub lines: u32,
    pub by_filter: bool,
}

impl TiledTraits {
    /// The shared memory that the epilogue needs, if so many threads have outputs.
    pub const fn epilogue_bytes(&self, threads: u32) -> u32 {
        LINES_IN_PASS as u32 * threads * self.width * self.dtype.accumulator().bytes() as u32
    }

    /// The outputs of one thread.
    #[inline(always)]
    pub const fn thread_tile(&self) -> TileAxes<u32> {
        let (y, filters) = if self.by_filter { (1, self.lines) } else { (self.lines, 1) };
        TileAxes { x: self.width, y, filters, images: 1 }
    }
}

/// A thread has `IN_FLIGHT` vectors of input pixels in flight as it loads them.
pub struct Tiled<T, const WIDTH: usize, const LINES: usize, const BY_FILTER: bool, const IN_FLIGHT: usize>(
    PhantomData<T>,
);

/// The type of the tiled kernel with this configuration.
macro_rules! tiled {
    (element: $t:ty, width: $width:literal, lines: $lines:literal, by_filter: $by:literal, in_flight: $loads:literal) => {
        crate::conv::direct::tiled::Tiled<$t, $width, $lines, $by, $loads>
    };
}
pub(crate) use tiled;

impl<T: Float, const WIDTH: usize, const LINES: usize, const BY_FILTER: bool, const IN_FLIGHT: usize> Kernel
    for Tiled<T, WIDTH, LINES, BY_FILTER, IN_FLIGHT>
{
    type Params = TiledParams;
    type Traits = TiledTraits;
    const TRAITS: TiledTraits = {
        assert!(
            WIDTH % 8 == 4,
            "an odd number of `f32` vectors puts neighbouring threads' loads in different banks"
        );
        assert!(WIDTH + TAP_BATCH as usize <= MOST_PIXELS && LINES % LINES_IN_PASS == 0);
        TiledTraits { dtype: T::DTYPE, width: WIDTH as u32, lines: LINES as u32, by_filter: BY_FILTER }
    };
    const THREADS: u32 = THREADS;
    /// The most that every card allows. A launch takes only what its tile needs.
    const SHARED_BYTES: u32 = 48 << 10;

    #[inline(always)]
    unsafe fn run(p: &TiledParams) {
        let mut accumulators = [[T::Accumulator::ZERO; WIDTH]; LINES];
        let split = p.tiles_per_split.divmod(hw::block_index()).0;
        let mut index = split * p.iterations_per_split;
        let end = p.iteration_count.min(index + p.iterations_per_split);
        while index < end {
            let iteration = p.iteration(index);
            // Hiding the block's index makes the compiler locate the work tile afresh in each k-iteration. Otherwise it
            // would keep the result in registers, which the accumulators need.
            Self::load(p, &iteration, hw::opaque(hw::block_index() + index) - index);
            p.conv.prefetch.fetch(THREADS);
            Self::apply_taps(p, &mut accumulators, &iteration);
            index += 1;
        }
        Self::store(p, &accumulators);
    }
}

impl<T: Float, const WIDTH: usize, const LINES: usize, const BY_FILTER: bool, const IN_FLIGHT: usize>
    Tiled<T, WIDTH, LINES, BY_FILTER, IN_FLIGHT>
{
    const THREAD_TILE: TileAxes<u32> = Self::TRAITS.thread_tile();

    /// The outputs of one block.
    #[inline(always)]
    fn block_tile(p: &TiledParams) -> TileAxes<u32> {
        let (threads, each) = (p.threads_along(), Self::THREAD_TILE);
        TileAxes {
            x: threads.x.get() * each.x,
            y: threads.y.get() * each.y,
            filters: threads.filters.get() * each.filters,
            images: threads.images.get(),
        }
    }

    #[inline(always)]
    fn work_tile(p: &TiledParams, block: u32) -> WorkTile {
        p.work_tile(block, &Self::block_tile(p))
    }
}
