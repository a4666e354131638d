//! An operand of an implicit GEMM: a matrix that is never stored, whose elements are gathered from an image.

use super::schedule::WorkTile;
use crate::element::Bits;
use crate::index::span;
use crate::late_bound::late_bound;
use crate::pointer::Global;
use crate::tile::walk::Walk;

/// The element at a row and a k is the input pixel at the sum of two [points](crate::tile::walk), one from each walk.
/// It is zero if that lies in the padding. The filters are described in the same way, with no padding.
///
/// The product's first batch axis counts images, unless those are part of the rows. Its second counts groups.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Gather {
    pub address: u64,
    pub group_stride: i64,
    /// How far along `rows` a step of the first batch axis goes.
    pub image_rows: u32,
    /// The input's depth, height and width.
    pub extents: [i32; 3],
    pub rows: Walk,
    pub k: Walk,
}

late_bound!(Gather: address);

impl Gather {
    /// Where the work tile's group starts.
    #[inline(always)]
    pub fn group<T: Bits>(&self, work: &WorkTile) -> Global<T> {
        Global::new(self.address).offset(span(work.batch[1], self.group_stride))
    }

    /// The number in `rows` of a row of the work tile's matrix.
    #[inline(always)]
    pub fn row_number(&self, work: &WorkTile, row: u32) -> u32 {
        work.batch[0] as u32 * self.image_rows + row
    }
}
