//! Implicit GEMM: the product's mainloops, with loaders that read an im2col matrix straight from the input.
//!
//! The first batch axis of such a product counts images, unless those are part of the rows. The second counts groups.

mod asynchronous;
mod staged;
pub mod tma;

use super::window::{Point, Walk};
use crate::element::Bits;
use crate::gemm::schedule::WorkTile;
use crate::gemm::GemmParams;
use crate::index::span;
use crate::pointer::Global;
use core::marker::PhantomData;

/// An operand whose element at a row and a k is the input pixel at the sum of two [`Point`]s, or zero in the padding.
/// The filters are one too, with no padding.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Gather {
    pub address: u64,
    pub group_stride: i64,
    /// How far along `rows` a step of the first batch axis goes.
    pub image_rows: u32,
    pub extents: [i32; 3],
    pub rows: Walk,
    pub k_axes: Walk,
}

impl Gather {
    #[inline(always)]
    fn group<T: Bits>(&self, work: &WorkTile) -> Global<T> {
        Global::new(self.address).offset(span(work.batch[1], self.group_stride))
    }

    /// The number in `rows` of one of a work tile's rows.
    #[inline(always)]
    fn row_number(&self, work: &WorkTile, row: u32) -> u32 {
        work.batch[0] as u32 * self.image_rows + row
    }
}

/// One thread's part in loading tiles of a [`Gather`]: some rows that stay, and a k that moves on.
struct Gatherer<'a, T> {
    gather: &'a Gather,
    group: Global<T>,
    rows: [Point<i32>; MOST_ROWS],
    k: u32,
}

const MOST_ROWS: usize = 8;

impl<'a, T: Bits> Gatherer<'a, T> {
    /// `row` gives each of its rows within the tile of operand `side`.
    #[inline(always)]
    fn new(gather: &'a Gather, work: &WorkTile, side: usize, k: u32, row: impl Fn(u32) -> u32) -> Self {
        let first = gather.row_number(work, [work.row, work.column][side] as u32);
        let mut rows = [Point::default(); MOST_ROWS];
        for i in 0..MOST_ROWS {
            rows[i] = gather.rows.point(first + row(i as u32));
        }
        Self { gather, group: gather.group(work), rows, k: work.k_start as u32 + k }
    }

    /// The address of the element in its `i`th row and `more_k` further on, and whether that is inside the input.
    #[inline(always)]
    fn element(&self, i: usize, more_k: u32) -> (Global<T>, bool) {
        let point = self.rows[i].plus(&self.gather.k_axes.point(self.k + more_k));
        (self.group.offset(point.source.into()), point.is_inside(&self.gather.extents))
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ImplicitParams {
    /// Of its `a` and `b`, only `row_major` counts: whether neighbouring threads load along k.
    pub gemm: GemmParams,
    pub gathers: [Gather; 2],
}

/// The product kernel `G`, with both of its operands gathered.
pub struct Implicit<G>(PhantomData<G>);
