//! The shape of a thread tile, and how it lies in each array: all that a body depends on besides its trace.

use warpfold_kernels::closure::slot::ARRAYS;
use warpfold_kernels::element::DType;

/// How a tile's neighbouring columns, or its rows, lie in an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Spacing {
    /// They are all one element, as in a broadcast.
    Same,
    /// They are contiguous, in aligned vectors of so many.
    Vectors(u32),
    /// They are a stride apart.
    Strided,
}

/// How a tile lies in one array. At most one direction has vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    pub dtype: DType,
    pub columns: Spacing,
    pub rows: Spacing,
}

/// Its elements are the *lanes* of a body, numbered row by row.
#[derive(PartialEq, Eq, Hash)]
pub struct Tile {
    pub width: u32,
    pub height: u32,
    /// The lanes whose terms the skeleton takes back. Any past the tile's own repeat its last.
    pub results: u32,
    /// `None` for an array that is not used.
    pub arrays: [Option<Spread>; ARRAYS],
}

/// One load or store.
pub(super) struct Access {
    /// Of its first element.
    pub row: u32,
    pub column: u32,
    /// The lane of each of its elements.
    pub lanes: Vec<u32>,
}

impl Spacing {
    fn vector(self) -> u32 {
        if let Self::Vectors(len) = self { len } else { 1 }
    }

    /// Where the accesses start among `len` columns or rows.
    fn starts(self, len: u32) -> impl Iterator<Item = u32> + Clone {
        (0..if self == Self::Same { 1 } else { len }).step_by(self.vector() as usize)
    }
}

impl Tile {
    pub(super) fn lanes(&self) -> u32 {
        self.width * self.height
    }

    /// The accesses that reach each of an array's distinct elements once.
    pub(super) fn accesses(&self, spread: Spread) -> Vec<Access> {
        let (len, step) = match spread.rows {
            Spacing::Vectors(len) => (len, self.width),
            Spacing::Same | Spacing::Strided => (spread.columns.vector(), 1),
        };
        let access = |row, column| Access {
            row,
            column,
            lanes: (0..len).map(|i| row * self.width + column + i * step).collect(),
        };
        let columns = spread.columns.starts(self.width);
        spread
            .rows
            .starts(self.height)
            .flat_map(|row| columns.clone().map(move |column| access(row, column)))
            .collect()
    }

    /// The first lane that has the same element of an array as this one.
    pub(super) fn first_alike(&self, spread: Spread, lane: u32) -> u32 {
        let row = if spread.rows == Spacing::Same { 0 } else { lane / self.width };
        row * self.width + if spread.columns == Spacing::Same { 0 } else { lane % self.width }
    }
}
