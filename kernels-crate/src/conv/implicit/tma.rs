//! Implicit GEMM on Hopper, where TMA itself walks the windows of a channels-last input.

use super::Gather;
use crate::conv::window::Point;
use crate::gemm::hopper::loader::{Chunk, ChunkLoader};
use crate::gemm::schedule::WorkTile;
use crate::hw;

/// An operand that is read through an im2col map.
///
/// A copy takes the same channels from under the same tap of consecutive windows. So one of the gather's walks gives
/// a window's corner, with its image as the source. The other gives a tap's distance from that, with a channel.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Windows {
    /// Its group stride counts channels.
    pub gather: Gather,
    pub spatial_axes: u32,
    /// The terms of a split operand follow each other as more images.
    pub term_images: u32,
}

pub struct WindowLoader<'a> {
    pub windows: &'a Windows,
    pub map: u64,
    /// Whether the windows are the rows, as in a convolution. In its weight gradient they run along k.
    pub k_major: bool,
}

impl ChunkLoader for WindowLoader<'_> {
    type Rows = Point<i32>;

    #[inline(always)]
    fn rows(&self, work: &WorkTile, first: u32) -> Point<i32> {
        let gather = &self.windows.gather;
        let number = gather.row_number(work, first);
        // TMA traps on a corner or a tap that does not exist, and rows past the last may hold anything.
        gather.rows.locate(if number < gather.rows.len { number } else { 0 }).0
    }

    #[inline(always)]
    unsafe fn load(&self, work: &WorkTile, rows: &Point<i32>, chunk: &Chunk) {
        let Windows { gather, spatial_axes, term_images } = self.windows;
        let depth = gather.k_axes.locate(chunk.k).0;
        let (corner, tap) = if self.k_major { (*rows, depth) } else { (depth, *rows) };
        let start = hw::WindowStart {
            channel: tap.source + work.batch[1] as i32 * gather.group_stride as i32,
            image: corner.source + (chunk.term * term_images) as i32,
            corner: corner.pixel,
            tap: tap.pixel,
        };
        hw::window_load(chunk.to, self.map, *spatial_axes, start, chunk.barrier, chunk.blocks);
    }
}
