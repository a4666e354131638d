//! A matrix in shared memory, as TMA copies it and `wgmma` reads it.
//!
//! It is [swizzled](hw::swizzle) *lines* of 64 or 128 bytes along its faster axis. If that axis is longer than a line,
//! the matrix is several *chunks*, each with every line's next part:
//!
//! ```text
//!   row-major, 64 columns of bf16        column-major, 128 rows of bf16
//!
//!   line 0   row 0                       chunk 0   line 0   column 0, rows 0..64
//!   line 1   row 1                                 line 1   column 1, rows 0..64
//!   ...                                  chunk 1   line 0   column 0, rows 64..128
//! ```

use crate::element::Bits;
use crate::hw::{self, Descriptor};
use crate::pointer::Shared;

/// The widest line that TMA can swizzle.
pub const WIDEST_LINE_BYTES: u32 = 128;

/// All but the start are constants wherever it is used, so an address costs a few instructions.
#[derive(Clone, Copy)]
pub struct SharedTile<T> {
    /// On a multiple of eight lines, where the swizzle's pattern begins.
    pub start: Shared<T>,
    pub is_row_major: bool,
    pub line_bytes: u32,
    /// In each chunk.
    pub lines: u32,
}

impl<T: Bits> SharedTile<T> {
    /// The elements in a line.
    #[inline(always)]
    pub fn line_len(&self) -> u32 {
        self.line_bytes / T::BYTES as u32
    }

    #[inline(always)]
    pub fn chunk_bytes(&self) -> u32 {
        self.lines * self.line_bytes
    }

    /// The same memory, with rows for columns.
    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { is_row_major: !self.is_row_major, ..self }
    }

    /// An element's distance from the start, before the swizzle.
    #[inline(always)]
    fn plain_offset(&self, row: u32, column: u32) -> u32 {
        let (line, along) = if self.is_row_major { (row, column) } else { (column, row) };
        along / self.line_len() * self.chunk_bytes()
            + line * self.line_bytes
            + along % self.line_len() * T::BYTES as u32
    }

    /// Its neighbours along the line follow it up to a multiple of 16 bytes.
    #[inline(always)]
    pub fn at(&self, row: u32, column: u32) -> Shared<T> {
        self.start.cast::<u8>().at(hw::swizzle(self.plain_offset(row, column), self.line_bytes)).cast()
    }

    /// As [`Self::at`], for a lane's own place plus a constant distance that has no bit in common with it. The swizzle
    /// is linear in the bits, so the lane's part is worked out once for all distances.
    #[inline(always)]
    pub fn beyond(&self, [row, column]: [u32; 2], [rows, columns]: [u32; 2]) -> Shared<T> {
        let own = hw::swizzle(self.plain_offset(row, column), self.line_bytes);
        let distance = hw::swizzle(self.plain_offset(rows, columns), self.line_bytes);
        let pattern = 8 * self.line_bytes;
        self.start.cast::<u8>().at((own ^ (distance % pattern)) + distance / pattern * pattern).cast()
    }

    /// For TMA: the address of a part that starts on a multiple of eight lines, and at the start of a line.
    #[inline(always)]
    pub fn part_address(&self, row: u32, column: u32) -> u32 {
        self.start.address() + self.plain_offset(row, column)
    }

    /// For `wgmma`: the operand whose k are the columns from this one on.
    #[inline(always)]
    pub fn descriptor(&self, column: u32) -> Descriptor {
        self.descriptor_from(0, column)
    }

    /// The same, without the rows before this one. Those are a multiple of eight lines.
    #[inline(always)]
    pub fn descriptor_from(&self, row: u32, column: u32) -> Descriptor {
        Descriptor::new(self.start.address(), self.line_bytes, self.chunk_bytes())
            .advanced(self.plain_offset(row, column))
    }
}
