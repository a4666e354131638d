//! From a warp's tensor-core accumulators to the epilogue.
//!
//! `mma` and `wgmma` leave accumulators alike: each four are columns `2 t` and `2 t + 1` of rows `g` and `g + 8` of a
//! 16 by 8 tile, in lane `4 g + t`. A warp's tiles are numbered along its rows.

use super::epilogue::{Vec4, STACK};
use super::schedule::WorkTile;
use super::GemmParams;
use crate::element::{Arithmetic, Bits, Float};
use crate::hw::{self, WARP};
use crate::index::{remaining, span};
use crate::pointer::{Global, Shared};

/// The accumulators of a piece of 16 rows by 32 columns, which is the shared memory that a warp needs here.
pub const PIECE: u32 = 16 * 32;

/// The rows from each of a lane's vec4s in a piece to the next.
const STACK_STEP: u32 = 4;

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
            self.store_general::<T>(p, staging);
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

    /// For any epilogue. Each piece passes through `staging`, which regroups it into vec4s along the rows, and lets
    /// a rolled loop hold the one copy of the epilogue's code.
    #[inline(always)]
    pub unsafe fn store_general<T: Float<Accumulator = A>>(&self, p: &GemmParams, staging: Shared<A>) {
        let (lane, (rows, columns)) = (hw::thread_index() % WARP, self.inside(p));
        // Rotating each row's groups of eight spreads a tile's four rows over all the banks.
        let slot = |row: u32, column: u32| staging.at(32 * row + (column ^ (row % 4 * 8)));
        let pieces = self.accumulators.len() / 16;
        for piece in 0..hw::opaque(pieces as u32) {
            let (first_row, first_column) =
                (piece / (self.columns / 32) * 16, piece % (self.columns / 32) * 32);
            if first_row >= rows || first_column >= columns {
                continue;
            }
            for each in 0..pieces {
                if each as u32 == piece {
                    for pair in 0..8 {
                        let to = slot(pair as u32 % 2 * 8 + lane / 4, pair as u32 / 2 * 8 + lane % 4 * 2);
                        to.store_vector(&self.accumulators[16 * each + 2 * pair..16 * each + 2 * pair + 2]);
                    }
                }
            }
            hw::sync_warp();
            // A lane's four vec4s are one stack, or two if that many `f64`s would not fit its registers.
            let height = STACK * 4 / A::BYTES;
            for part in 0..hw::opaque((STACK / height) as u32) {
                let (row, column) = (part * height as u32 * STACK_STEP + lane / 8, lane % 8 * 4);
                let mut stack = [[A::ZERO; 4]; STACK];
                for i in 0..height {
                    slot(row + i as u32 * STACK_STEP, column).load_vector(&mut stack[i]);
                }
                let (row, column) = (first_row + row, first_column + column);
                if row < rows && column < columns {
                    let (top, inside) =
                        (self.corner.moved(row, column, columns), (rows - row + STACK_STEP - 1) / STACK_STEP);
                    p.epilogue.store_stack::<T, { STACK_STEP as u64 }>(&top, inside, &mut stack[..height]);
                }
            }
            hw::sync_warp();
        }
    }
}
