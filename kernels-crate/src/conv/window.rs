//! Window coordinates.
//!
//! The input cell under tap `t` of the window at position `p` is `p * stride + t * dilation - padding`
//! on each axis. That is a term from the position plus a term from the tap, and so is the cell's address.
//! Each term is a [`Point`], worked out once for a whole row or column of the im2col matrix.

use crate::index::Layout;

/// What a position, or a tap, adds to the description of one element of the im2col matrix.
#[derive(Clone, Copy)]
pub struct Point {
    /// The offset in the input.
    pub source: i64,
    /// The offset in the matrix.
    pub target: i64,
    /// The spatial coordinates in the input.
    pub cell: [i64; 3],
}

/// Numbers a box of positions or taps. Its functions are the fields of [`Point`], in order.
pub type Points = Layout<5>;

impl Point {
    #[inline(always)]
    pub fn new([source, target, z, y, x]: [i64; 5]) -> Self {
        Self { source, target, cell: [z, y, x] }
    }

    #[inline(always)]
    pub fn plus(&self, other: &Self) -> Self {
        let sum = |axis: usize| self.cell[axis].wrapping_add(other.cell[axis]);
        Self {
            source: self.source.wrapping_add(other.source),
            target: self.target.wrapping_add(other.target),
            cell: [sum(0), sum(1), sum(2)],
        }
    }

    /// Whether the cell lies in an input of these extents, rather than in its padding.
    #[inline(always)]
    pub fn is_inside(&self, extents: &[u64; 3]) -> bool {
        let inside = |axis: usize| (self.cell[axis] as u64) < extents[axis];
        inside(0) & inside(1) & inside(2)
    }
}
