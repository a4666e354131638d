//! Implicit GEMM: the product's mainloops, with loaders that gather the im2col matrix straight from the input.
//!
//! On Hopper TMA does the gathering, so the plain GEMM kernels serve: see [`im2col`](crate::gemm::hopper::im2col).

mod asynchronous;
pub mod narrow;
mod staged;

use crate::element::Bits;
use crate::gemm::gather::Gather;
use crate::gemm::schedule::WorkTile;
use crate::gemm::GemmParams;
use crate::late_bound::late_bound;
use crate::pointer::Global;
use crate::tile::walk::Point;
use core::marker::PhantomData;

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
            rows[i] = gather.rows.locate_or_outside(first + row(i as u32));
        }
        Self { gather, group: gather.group(work), rows, k: work.k_start as u32 + k }
    }

    /// The address of the element in its `i`th row and `more_k` further on, and whether that is inside the input.
    #[inline(always)]
    fn element(&self, i: usize, more_k: u32) -> (Global<T>, bool) {
        let point = self.rows[i].plus(&self.gather.k.locate_or_outside(self.k + more_k));
        (self.group.offset(point.source.into()), point.is_inside(&self.gather.extents))
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ImplicitParams {
    /// Of its `a` and `b`, only `k_major` counts: whether neighbouring threads load along k.
    pub gemm: GemmParams,
    pub gathers: [Gather; 2],
}

late_bound!(ImplicitParams: gemm, gathers);

/// The product kernel `G`, with both of its operands gathered.
pub struct Implicit<G>(PhantomData<G>);
