//! From a warp's tensor-core accumulators to the epilogue.
//!
//! `mma` and `wgmma` leave accumulators alike: each four are columns `2 t` and `2 t + 1` of rows `g` and `g + 8` of a
//! 16 by 8 tile, in lane `4 g + t`. A warp's tiles are numbered along its rows.

use super::epilogue::{Vec4, STACK};
use super::pieces::{Pieces, Staging, PIECE_COLUMNS};
use super::schedule::WorkTile;
use super::GemmParams;
use crate::element::{Arithmetic, Bits, Float};
use crate::hw::{self, WARP};
use crate::index::{remaining, span};
use crate::pointer::{Global, Shared};

/// A warp's part of a work tile.
pub struct WarpTile<'a, A> {
    pub accumulators: &'a [A],
    /// A multiple of 32.
    pub columns: u32,
    /// Its first output.
    pub corner: Vec4,
}

impl<'a, A: Arithmetic> WarpTile<'a, A> {
    #[inline(always)]
    pub fn new(accumulators: &'a [A], columns: u32, work: &WorkTile, row: u32, column: u32) -> Self {
        let (row, column) = (work.row + row as u64, work.column + column as u64);
        Self { accumulators, columns, corner: Vec4 { row, column, ..work.corner() } }
    }

    /// The rows and the columns of the output from the corner on.
    #[inline(always)]
    fn inside(&self, p: &GemmParams) -> (u32, u32) {
        (
            remaining(self.corner.row, p.schedule.m, 1 << 16),
            remaining(self.corner.column, p.schedule.n, 1 << 16),
        )
    }

    /// By whichever of the next two suits the epilogue.
    #[inline(always)]
    pub unsafe fn store<T: Float<Accumulator = A>>(&self, p: &GemmParams, staging: Shared<A>) {
        if !p.epilogue.plain {
            self.store_general::<T>(p, Staging(staging));
        } else if p.epilogue.stores_accumulators::<T>() {
            self.store_plain(p, |x, y| [x, y]);
        } else {
            self.store_plain(p, T::narrow_pair);
        }
    }

    /// For a plain epilogue: stores pairs straight from the registers.
    #[inline(always)]
    unsafe fn store_plain<U: Bits>(&self, p: &GemmParams, convert: impl Fn(A, A) -> [U; 2]) {
        let (lane, (rows, columns)) = (hw::thread_index() % WARP, self.inside(p));
        let first: Global<U> = p.epilogue.address(&self.corner);
        let alpha = A::from_f64(p.epilogue.alpha);
        for pair in 0..self.accumulators.len() / 2 {
            let (tile, across) = (pair as u32 / 2, self.columns / 8);
            let (row, column) =
                (tile / across * 16 + pair as u32 % 2 * 8 + lane / 4, tile % across * 8 + lane % 4 * 2);
            if row < rows && column < columns {
                let to = first.offset(span(row as u64, p.epilogue.out.row_stride) + column as i64);
                to.store_vector(&convert(
                    self.accumulators[2 * pair].times(alpha),
                    self.accumulators[2 * pair + 1].times(alpha),
                ));
            }
        }
    }

    /// For any epilogue.
    #[inline(always)]
    unsafe fn store_general<T: Float<Accumulator = A>>(&self, p: &GemmParams, staging: Staging<A>) {
        let lane = hw::thread_index() % WARP;
        let pieces = Pieces {
            corner: self.corner,
            count: self.accumulators.len() / 16,
            across: self.columns / PIECE_COLUMNS,
            height: STACK * 4 / A::BYTES,
            is_scaled: false,
        };
        pieces.store::<T>(
            p,
            staging,
            #[inline(always)]
            |piece| {
                for pair in 0..8 {
                    let to = staging.at(pair as u32 % 2 * 8 + lane / 4, pair as u32 / 2 * 8 + lane % 4 * 2);
                    to.store_vector(&self.accumulators[16 * piece + 2 * pair..16 * piece + 2 * pair + 2]);
                }
            },
        );
    }
}
