//! A cluster as a grid of blocks. Those of a column need the same tile of `b`, and those of a row the same tile of `a`.
//!
//! Ranks run down the columns:
//!
//! ```text
//!                     b    b'
//!               a     0    2
//!               a'    1    3
//! ```

/// The blocks of a GEMM's cluster, as their tiles lie in the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cluster {
    /// 1, 2 or 4.
    pub rows: u32,
    /// 1, 2 or 4.
    pub columns: u32,
}

/// The blocks of a row or of a column, as one of them sees it.
#[derive(Clone, Copy)]
pub struct Sharers {
    pub count: u32,
    /// Its own among them.
    pub place: u32,
    /// A bit for each one's rank.
    pub mask: u32,
}

/// Divides by 1, 2 or 4. The divisor becomes a constant only in the driver's compiler, which is surer to fold a shift.
#[inline(always)]
pub const fn divide(value: u32, divisor: u32) -> u32 {
    value >> (divisor / 2)
}

impl Cluster {
    /// A block on its own.
    pub const ONE: Self = Self::new(1, 1);
    /// Every shape, up to the eight blocks that any card with clusters allows.
    pub const ALL: [Self; 8] = [
        Self::ONE,
        Self::new(2, 1),
        Self::new(1, 2),
        Self::new(2, 2),
        Self::new(4, 1),
        Self::new(1, 4),
        Self::new(4, 2),
        Self::new(2, 4),
    ];

    #[inline(always)]
    pub const fn new(rows: u32, columns: u32) -> Self {
        Self { rows, columns }
    }

    #[inline(always)]
    pub fn blocks(self) -> u32 {
        self.rows * self.columns
    }

    /// The whole clusters in so many blocks.
    #[inline(always)]
    pub fn among(self, blocks: u32) -> u32 {
        divide(divide(blocks, self.rows), self.columns)
    }

    /// The blocks in one's row and column, itself included.
    #[inline(always)]
    pub fn reach(self) -> u32 {
        self.rows + self.columns - 1
    }

    /// The rank of number `index` of those.
    #[inline(always)]
    pub fn neighbour(self, rank: u32, index: u32) -> u32 {
        rank ^ if index < self.rows { index } else { (index + 1 - self.rows) * self.rows }
    }

    #[inline(always)]
    pub fn column_of(self, rank: u32) -> Sharers {
        let place = rank & (self.rows - 1);
        Sharers { count: self.rows, place, mask: ((1 << self.rows) - 1) << (rank - place) }
    }

    #[inline(always)]
    pub fn row_of(self, rank: u32) -> Sharers {
        let first_row =
            (1 | 1 << self.rows | 1 << (2 * self.rows) | 1 << (3 * self.rows)) & ((1 << self.blocks()) - 1);
        Sharers {
            count: self.columns,
            place: divide(rank, self.rows),
            mask: first_row << (rank & (self.rows - 1)),
        }
    }
}
