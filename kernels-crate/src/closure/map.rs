//! The skeleton of an element-wise kernel: one thread tile for each thread.
//!
//! The planner decides which axes a tile and a block run along, by how it cuts and orders the axes of one
//! [`Layout`]. Up to two of the arrays' axes are cut into pieces that may overhang, so the layout also gives a tile's
//! position along those two.

use super::slot::{Slot, OPERANDS};
use crate::hw;
use crate::index::{FastDivmod32, Layout, MAX_AXES};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;

pub const THREADS: u32 = 256;
/// After a tile's offsets in the operands come its positions along the axis of its columns and that of its rows.
pub const COLUMN: usize = OPERANDS;
pub const ROW: usize = OPERANDS + 1;
pub const COORDINATES: usize = OPERANDS + 2;
/// No tile is taller.
pub const MOST_ROWS: u32 = 16;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct MapParams {
    pub slot: Slot,
    /// Each of the two cuts adds an axis.
    pub tiles: Layout<COORDINATES, { MAX_AXES + 1 }>,
    /// The positions at which the two axes end.
    pub column_end: u64,
    pub row_end: u64,
    /// The positions from one row of a tile to the next.
    pub row_step: FastDivmod32,
}

late_bound!(MapParams: slot);

pub struct Map;

impl Kernel for Map {
    type Params = MapParams;
    type Traits = ();
    const TRAITS: () = ();
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &MapParams) {
        let tile = hw::block_index() as u64 * THREADS as u64 + hw::thread_index() as u64;
        let place = p.tiles.offsets(tile);
        let (column, row) = (place[COLUMN] as u64, place[ROW] as u64);
        if tile < p.tiles.len && column < p.column_end && row < p.row_end {
            let below = (p.row_end - 1 - row).min((MOST_ROWS * p.row_step.get()).into());
            p.slot.run::<[u32; 0]>(&place, p.row_step.divmod(below as u32).0);
        }
    }
}
