//! A *patch* is the terms that a thread loads at once: a few rows of a few columns, in so many *slots*.
//!
//! Its shape comes from the variant. So the loops here run over every slot, and ptxas drops those that are not used.

use super::planes::{insert, Lanes};
use crate::element::Bits;
use crate::hw::{self, Words};
use crate::index::span;
use crate::pointer::Global;

/// A window of 3 by 3 is one patch.
pub const SLOTS: usize = 9;

#[derive(Clone, Copy, Debug)]
pub struct PatchShape {
    pub rows: u32,
    pub columns: u32,
}

impl PatchShape {
    pub(super) const ONE: Self = Self { rows: 1, columns: 1 };

    /// For the host: the largest for a box of so many terms. It has several rows only if they are whole, so that the
    /// terms come in row-major order.
    pub fn covering(rows: u64, columns: u64) -> Self {
        let slots = SLOTS as u64;
        let pieces = (columns + slots - 1) / slots;
        let (rows, columns) = if pieces == 1 {
            (rows.min(slots / columns), columns)
        } else {
            (1, (columns + pieces - 1) / pieces)
        };
        Self { rows: rows as u32, columns: columns as u32 }
    }

    /// Gives `visit` each of the first `N` slots that is used, with its row and its column.
    #[inline(always)]
    pub(super) fn for_each_slot<const N: usize>(self, mut visit: impl FnMut(usize, u32, u32)) {
        let (mut row, mut column) = (0, 0);
        for slot in 0..N {
            if row < self.rows {
                visit(slot, row, column);
            }
            (row, column) = if column + 1 == self.columns { (row + 1, 0) } else { (row, column + 1) };
        }
    }

    /// Loads each slot that is `present`, given its row and its column. The others are zeros. The `steps` lead from
    /// the `corner` to the next row and to the next column.
    #[inline(always)]
    pub(super) unsafe fn load<T: Bits, const LANES: usize, const N: usize>(
        self,
        corner: Lanes<T, LANES>,
        [row_step, column_step]: [i64; 2],
        present: impl Fn(u32, u32) -> bool,
    ) -> [Words; N] {
        let mut slots = [[0; 4]; N];
        corner.for_each_access(
            #[inline(always)]
            |mut line, bytes, lane| {
                self.for_each_slot::<N>(
                    #[inline(always)]
                    |slot, row, column| {
                        if column == 0 && row > 0 {
                            line = Global::new(hw::opaque_address(line.offset(row_step).address()));
                        }
                        let from = line.offset(span(column.into(), column_step)).address();
                        let loaded = hw::load_global_or(present(row, column), from, bytes, [0; 4]);
                        insert::<T>(&mut slots[slot], lane, bytes, loaded);
                    },
                )
            },
        );
        slots
    }
}
