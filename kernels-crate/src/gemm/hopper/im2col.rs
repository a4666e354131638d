//! Loads a convolution's input by TMA's im2col mode, so that an implicit GEMM shares the plain GEMM's mainloop.
//!
//! One copy takes the same channels, under the same filter tap, from consecutive windows of a channels-last input, with
//! zeros for the padding. It is given the first window's corner and image, and the tap's offset and the first channel.

use super::config::Config;
use super::loader::{BoxCopy, Loader};
use super::params::HopperParams;
use crate::gemm::gather::Gather;
use crate::gemm::schedule::WorkTile;
use crate::gemm::SIDE_A;
use crate::hw;
use crate::tile::walk::Point;

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Im2colOperand {
    /// Its points hold TMA's coordinates rather than offsets. One walk gives a window's corner as its `pixel`, and the
    /// image as its `source`. The other gives a tap's offset, and the channel. Its group stride counts channels.
    pub gather: Gather,
    pub spatial_axes: u32,
    /// The filters' map has one axis for all the taps. These are the first tap's place on it, and the steps along x, y
    /// and z. They may be negative, so a gradient reads its reversed filters where they lie.
    pub first_tap: i32,
    pub tap_steps: [i32; 3],
}

impl Im2colOperand {
    /// Where a k lies in the filters' map.
    #[inline(always)]
    pub(super) fn channel_and_tap(&self, k: u32) -> [u32; 2] {
        let ([channel, x, y], z) = self.gather.k.extents.coordinates(k);
        let term = |axis: usize, tap: u32| self.tap_steps[axis].wrapping_mul(tap as i32);
        [channel, (self.first_tap + term(0, x) + term(1, y) + term(2, z)) as u32]
    }
}

pub struct Im2colLoader<'a> {
    operand: &'a Im2colOperand,
    map: u64,
    /// Whether the channels run along k and the windows are the rows, as in a convolution. In its weight gradient it is
    /// the other way round.
    k_major: bool,
    /// Whether a work tile's channels start where its filters do, as on a
    /// [block diagonal](super::config::has_block_diagonal).
    is_diagonal: bool,
}

impl<'a> Im2colLoader<'a> {
    #[inline(always)]
    pub(super) fn new<C: Config>(p: &'a HopperParams, side: usize) -> Self {
        Self {
            operand: &p.im2col,
            map: p.map(side),
            k_major: p.variant().is_k_major(side),
            is_diagonal: C::HAS_BLOCK_DIAGONAL && side == SIDE_A && p.variant().groups() > 1,
        }
    }
}

impl Loader for Im2colLoader<'_> {
    type Rows = Point<i32>;

    #[inline(always)]
    fn rows(&self, work: &WorkTile, first: u32) -> Point<i32> {
        let gather = &self.operand.gather;
        let number = gather.row_number(work, first);
        // TMA traps on a corner or a tap that does not exist. Rows past the last are never stored, so load any others.
        gather.rows.locate(if number < gather.rows.len { number } else { 0 })
    }

    #[inline(always)]
    unsafe fn load(&self, work: &WorkTile, rows: &Point<i32>, copy: &BoxCopy) {
        let Im2colOperand { gather, spatial_axes, .. } = self.operand;
        let k = gather.k.locate(copy.k);
        let (corner, tap) = if self.k_major { (*rows, k) } else { (k, *rows) };
        let of_group = if self.is_diagonal {
            work.column as i32
        } else {
            work.batch[1] as i32 * gather.group_stride as i32
        };
        let start = hw::WindowStart {
            channel: tap.source + copy.later_rows as i32 + of_group,
            image: corner.source,
            corner: corner.pixel,
            tap: tap.pixel,
        };
        hw::window_load(copy.to, self.map, *spatial_axes, start, copy.barrier, copy.multicast);
    }
}
