//! What a skeleton hands to its slot.
//!
//! A thread works on a *thread tile* of elements. The body knows the tile's width and height, and the skeleton gives it
//! the tile's place in each operand. A tile's rows are always whole. Where an edge cuts some off, the body does the
//! last real row again in their place, and so needs no branch. That is harmless, since it loads all before it stores
//! any.

use super::register::Registers;
use crate::late_bound::late_bound;

/// A closure's arrays: eight, and a new one for its result.
pub const ARRAYS: usize = 9;
/// The axes of its index. Each is an operand too, whose "address" at an element is the element's position on that axis.
pub const INDEX_AXES: usize = 6;
pub const OPERANDS: usize = ARRAYS + INDEX_AXES;

/// Where one operand's thread tiles lie, in bytes.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Operand {
    pub address: u64,
    pub column_stride: i64,
    pub row_stride: i64,
}

late_bound!(Operand: address);

/// The registers in which a body finds its inputs.
pub mod register {
    /// The address of an operand's first element in the tile.
    pub const fn address(operand: usize) -> u32 {
        3 * operand as u32
    }

    pub const fn column_stride(operand: usize) -> u32 {
        address(operand) + 1
    }

    pub const fn row_stride(operand: usize) -> u32 {
        address(operand) + 2
    }

    /// The last row that is inside the arrays. It may be past the tile's height.
    pub const LAST_ROW: u32 = address(super::OPERANDS);
    /// The closure's numbers are in the registers from here on.
    pub const FIRST_NUMBER: u32 = LAST_ROW + 1;
}

/// Every skeleton's parameters begin with this.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Slot {
    /// On the CPU device, the address of the launch's `Interpreter`.
    pub interpreter: u64,
    pub operands: [Operand; OPERANDS],
}

late_bound!(Slot: operands);

impl Slot {
    /// Runs the body on the tile that starts at these `offsets` in the operands, and returns what it gives back.
    #[inline(always)]
    pub unsafe fn run<R: Registers>(&self, offsets: &[i64], last_row: u32) -> R {
        #[cfg(target_os = "cuda")]
        {
            self.hand_over(offsets, last_row, &mut super::register::Placeholders);
            R::take(&mut super::register::Placeholders)
        }
        #[cfg(not(target_os = "cuda"))]
        (*(self.interpreter as *const super::interpreter::Interpreter))
            .run(|ports| self.hand_over(offsets, last_row, ports))
    }

    /// `ptxas` drops the arithmetic behind whatever the body does not use.
    #[inline(always)]
    unsafe fn hand_over(&self, offsets: &[i64], last_row: u32, ports: &mut impl super::register::Ports) {
        for i in 0..OPERANDS {
            let Operand { address, column_stride, row_stride } = self.operands[i];
            address.wrapping_add(offsets[i] as u64).give(ports);
            [column_stride, row_stride].give(ports);
        }
        last_row.give(ports);
    }
}
