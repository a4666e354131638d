//! The general epilogue of a warp's tile, a *piece* of 16 rows by 32 columns at a time.
//!
//! Registers cannot be indexed at run time, so each piece passes through shared memory on its way to the one copy of
//! the epilogue's code. That also lets the lanes take the piece in whichever way its stores are best coalesced. These
//! are the lanes that take each output:
//!
//! ```text
//!   rows of whole vectors                    rows that may start anywhere
//!
//!    0  0  0  0  1  1  1  1  ..  7  7         0  1  2  3  4  5  6  7  .. 30 31
//!    8  8  8  8  9  9  9  9  .. 15 15         0  1  2  3  4  5  6  7  .. 30 31
//!   ..                                       ..
//! ```
//!
//! On the right, each lane's vec4s are *upright*. Its stores are of single elements, but a warp's are neighbours.

use super::epilogue::{Vec4, STACK};
use super::GemmParams;
use crate::element::{Arithmetic, Bits, Float};
use crate::hw::{self, WARP};
use crate::index::remaining;
use crate::pointer::Shared;

pub const PIECE_ROWS: u32 = 16;
pub const PIECE_COLUMNS: u32 = 32;
/// The accumulators of a piece, which is the shared memory that a warp needs here.
pub const PIECE: u32 = PIECE_ROWS * PIECE_COLUMNS;

/// The rows from each of a lane's vec4s in a piece to the next.
const STACK_STEP: u32 = 4;

/// A warp's room for one piece.
#[derive(Clone, Copy)]
pub struct Staging<A>(pub Shared<A>);

impl<A: Bits> Staging<A> {
    /// Each row's groups of eight are permuted, so that neither four neighbouring rows nor two that are four apart
    /// meet in a bank.
    #[inline(always)]
    pub fn at(&self, row: u32, column: u32) -> Shared<A> {
        let group = (row % 4) ^ (row / 4 % 2 * 2);
        self.0.at(PIECE_COLUMNS * row + (column ^ (8 * group)))
    }
}

/// A warp's part of a work tile, in pieces that are numbered along its rows.
pub struct Pieces {
    /// Its first output.
    pub corner: Vec4,
    pub count: usize,
    /// Those that lie side by side.
    pub across: u32,
    /// The vec4s that a lane has the registers to finish at once: 1, 2 or [`STACK`].
    pub height: usize,
    /// Whether alpha has multiplied the accumulators by the time that they are staged.
    pub is_scaled: bool,
}

impl Pieces {
    /// `stage` puts a piece's accumulators in `staging`. The piece's number is a constant there, so it can index them.
    #[inline(always)]
    pub unsafe fn store<T: Float>(
        &self,
        p: &GemmParams,
        staging: Staging<T::Accumulator>,
        stage: impl Fn(usize),
    ) {
        let rows = remaining(self.corner.row, p.schedule.m, 1 << 16);
        let columns = remaining(self.corner.column, p.schedule.n, 1 << 16);
        for piece in 0..hw::opaque(self.count as u32) {
            let (row, column) = (piece / self.across * PIECE_ROWS, piece % self.across * PIECE_COLUMNS);
            if row >= rows || column >= columns {
                continue;
            }
            for each in 0..self.count {
                if each as u32 == piece {
                    stage(each);
                }
            }
            hw::sync_warp();
            for part in 0..hw::opaque((STACK / self.height) as u32) {
                self.store_part::<T>(p, staging, [row, column], [rows, columns], part);
            }
            hw::sync_warp();
        }
    }

    /// One stack for each lane, of the piece that starts at this row and column of the tile. So many rows and columns
    /// of the tile are inside the output.
    #[inline(always)]
    unsafe fn store_part<T: Float>(
        &self,
        p: &GemmParams,
        staging: Staging<T::Accumulator>,
        [first_row, first_column]: [u32; 2],
        [rows, columns]: [u32; 2],
        part: u32,
    ) {
        let (lane, out) = (hw::thread_index() % WARP, &p.epilogue.out);
        // Upright vec4s cannot be cut short, so they need all of the piece's rows.
        let is_upright = !out.vectors && out.column_stride == 1 && rows - first_row >= PIECE_ROWS;
        let (mut row, mut column) = (part * self.height as u32 * STACK_STEP, lane);
        let mut stack = [[Arithmetic::ZERO; 4]; STACK];
        if is_upright {
            for i in 0..4 * self.height {
                stack[i / 4][i % 4] = staging.at(row + i as u32, column).load();
            }
        } else {
            (row, column) = (row + lane / 8, lane % 8 * 4);
            for i in 0..self.height {
                staging.at(row + i as u32 * STACK_STEP, column).load_vector(&mut stack[i]);
            }
        }
        let (row, column) = (first_row + row, first_column + column);
        if row < rows && column < columns {
            let top = self.corner.moved(row, column, columns);
            let top = Vec4 { is_upright, len: if is_upright { 4 } else { top.len }, ..top };
            let inside = (rows - row + STACK_STEP - 1) / STACK_STEP;
            let stack = &mut stack[..self.height];
            if !self.is_scaled {
                p.epilogue.scale(stack);
            }
            p.epilogue.store_scaled::<T, { STACK_STEP as u64 }>(&top, inside, stack);
        }
    }
}
