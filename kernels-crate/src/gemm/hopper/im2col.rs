//! Loads a convolution's input by TMA's im2col mode, so that an implicit GEMM shares the plain GEMM's mainloop.
//!
//! One copy takes the same channels, under the same filter tap, from consecutive windows of a channels-last input, with
//! zeros for the padding. It is given the first window's corner and image, and the tap's offset and the first channel.

use super::loader::{Slab, SlabLoader};
use crate::gemm::gather::Gather;
use crate::gemm::schedule::WorkTile;
use crate::hw;
use crate::tile::walk::Point;

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Im2colOperand {
    /// Its points hold TMA's coordinates rather than offsets. One walk gives a window's corner as its `pixel`, and the
    /// image as its `source`. The other gives a tap's offset, and the channel. Its group stride counts channels.
    pub gather: Gather,
    pub spatial_axes: u32,
    /// In bf16x3, the terms follow each other as so many more images.
    pub term_images: u32,
}

pub struct Im2colLoader<'a> {
    pub operand: &'a Im2colOperand,
    pub map: u64,
    /// Whether the channels run along k and the windows are the rows, as in a convolution. In its weight gradient it is
    /// the other way round.
    pub k_major: bool,
}

impl SlabLoader for Im2colLoader<'_> {
    type Rows = Point<i32>;

    #[inline(always)]
    fn rows(&self, work: &WorkTile, first: u32) -> Point<i32> {
        let gather = &self.operand.gather;
        let number = gather.row_number(work, first);
        // TMA traps on a corner or a tap that does not exist. Rows past the last are never stored, so load any others.
        gather.rows.locate(if number < gather.rows.len { number } else { 0 })
    }

    #[inline(always)]
    unsafe fn load(&self, work: &WorkTile, rows: &Point<i32>, slab: &Slab) {
        let Im2colOperand { gather, spatial_axes, term_images } = self.operand;
        let k = gather.k.locate(slab.k);
        let (corner, tap) = if self.k_major { (*rows, k) } else { (k, *rows) };
        let start = hw::WindowStart {
            channel: tap.source + work.batch[1] as i32 * gather.group_stride as i32,
            image: corner.source + (slab.term * term_images) as i32,
            corner: corner.pixel,
            tap: tap.pixel,
        };
        hw::window_load(slab.to, self.map, *spatial_axes, start, slab.barrier, slab.multicast);
    }
}
