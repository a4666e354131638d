//! Gathers a rectangle of input pixels, or of taps, into shared memory.
//!
//! An element's address is its row's address plus its column's offset. Each of those is worked out once, into a table
//! in shared memory, so borders, strides and stacked images cost nothing for each element.

use crate::element::Float;
use crate::hw::{self, WARP};
use crate::index::FastDivmod32;
use crate::pointer::{Global, Shared};

/// The rows that a thread loads from one column at once, unless they are interleaved.
pub const ROW_BATCH: usize = 4;
/// An entry of the table that puts an element outside its array. No address comes near it, and two do not overflow.
const OUTSIDE: u64 = 1 << 62;

/// A rectangle in shared memory: the rows of several images or filters, one below another.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SharedTile {
    /// The rows of each image or filter.
    pub height: FastDivmod32,
    /// A multiple of the rows that a thread loads at once.
    pub rows: u32,
    pub columns: FastDivmod32,
    /// A multiple of four.
    pub pitch: u32,
    /// In bytes: where the table starts, which has the rows and then the columns, and where the elements do.
    pub table: u32,
    pub start: u32,
}

impl SharedTile {
    #[inline(always)]
    fn table(&self) -> Shared<u64> {
        Shared::<u8>::base().at(self.table).cast()
    }

    #[inline(always)]
    pub fn elements<A>(&self) -> Shared<A> {
        Shared::<u8>::base().at(self.start).cast()
    }

    /// A warp fills in the address of each row, unless it is outside.
    #[inline(always)]
    pub unsafe fn describe_rows<T: Float>(&self, address: impl Fn(u32) -> Option<Global<T>>) {
        describe(self.table(), self.rows, address);
    }

    /// A warp fills in the offset of each column, unless it is outside.
    #[inline(always)]
    pub unsafe fn describe_columns<T: Float>(&self, offset: impl Fn(u32) -> Option<i64>) {
        describe(
            self.table().at(self.rows),
            self.columns.get(),
            #[inline(always)]
            |column| offset(column).map(|offset| Global::<T>::new(0).offset(offset)),
        );
    }

    /// Loads what the table describes, and `outside` for the rest. A thread takes a *batch* at a time: one column of
    /// `ROWS` rows. It has `IN_FLIGHT` batches in flight. If `INTERLEAVED`, the elements of a batch are stored side by
    /// side.
    #[inline(always)]
    pub unsafe fn load<T: Float, const ROWS: usize, const IN_FLIGHT: usize, const INTERLEAVED: bool>(
        &self,
        threads: u32,
        outside: T,
    ) {
        let (count, mut first) = (self.rows / ROWS as u32 * self.columns.get(), hw::thread_index());
        while first < count {
            let (mut values, mut slots) = ([[outside; ROWS]; IN_FLIGHT], [0; IN_FLIGHT]);
            let (along, down) = if INTERLEAVED { (ROWS as u32, 1) } else { (1, self.pitch) };
            for i in 0..IN_FLIGHT {
                // Past the end, the last batch is loaded again and not stored.
                let (batch, column) = self.columns.divmod((first + i as u32 * threads).min(count - 1));
                let (mut rows, offset) = ([0; ROWS], self.table().at(self.rows + column).load());
                // An even number of rows' addresses load two at a time.
                let each = if ROWS % 2 == 0 { 2 } else { 1 };
                for j in 0..ROWS / each {
                    self.table()
                        .at(batch * ROWS as u32 + (j * each) as u32)
                        .load_vector(&mut rows[j * each..(j + 1) * each]);
                }
                for j in 0..ROWS {
                    let address = rows[j].wrapping_add(offset);
                    values[i][j] = Global::new(address).load_or(is_inside(address), outside);
                }
                slots[i] = batch * ROWS as u32 * self.pitch + column * along;
            }
            for i in 0..IN_FLIGHT {
                if first + i as u32 * threads < count {
                    for j in 0..ROWS {
                        self.elements().at(slots[i] + j as u32 * down).store(values[i][j].widen());
                    }
                }
            }
            first += IN_FLIGHT as u32 * threads;
        }
    }

    /// As [`Self::load`] with zeros outside, where the table's columns are aligned vectors of four. A thread keeps to
    /// one of those. The first starts `shift` elements before the tile, so the pitch must leave room around each row.
    #[inline(always)]
    pub unsafe fn load_vectors<T: Float, const IN_FLIGHT: usize>(&self, rows_at_once: u32, shift: u32) {
        let (mut row, column) = self.columns.divmod(hw::thread_index());
        if row >= rows_at_once {
            return;
        }
        let offset = self.table().at(self.rows + column).load();
        let mut to = self.elements().at(row * self.pitch + 4 * column).before(shift);
        while row < self.rows {
            let mut values = [[T::zeroed(); 4]; IN_FLIGHT];
            for i in 0..IN_FLIGHT {
                // Past the end, the last row is loaded again and not stored.
                let address = self
                    .table()
                    .at((row + i as u32 * rows_at_once).min(self.rows - 1))
                    .load()
                    .wrapping_add(offset);
                Global::new(address).load_vector_if(is_inside(address), &mut values[i]);
            }
            for i in 0..IN_FLIGHT {
                if row < self.rows {
                    for j in 0..4 {
                        to.at(j as u32).store(values[i][j].widen());
                    }
                }
                (row, to) = (row + rows_at_once, to.at(rows_at_once * self.pitch));
            }
        }
    }
}

/// Whether an address is under half of [`OUTSIDE`]. Its upper word tells, in one comparison.
#[inline(always)]
fn is_inside(address: u64) -> bool {
    hw::opaque((address >> 32) as u32) < (OUTSIDE >> 33) as u32
}

#[inline(always)]
unsafe fn describe<T: Float>(table: Shared<u64>, count: u32, address: impl Fn(u32) -> Option<Global<T>>) {
    let mut entry = hw::thread_index() % WARP;
    while entry < count {
        table.at(entry).store(address(entry).map_or(OUTSIDE, Global::address));
        entry = hw::opaque(entry + WARP);
    }
}
