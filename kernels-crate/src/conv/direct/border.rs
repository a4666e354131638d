//! What lies beyond the edge of an input.

use crate::index::Divisor64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Extension {
    /// `k k | a b c | k k`.
    Constant,
    /// `a a | a b c | c c`.
    Nearest,
    /// `b a | a b c | c b`.
    Reflect,
    /// `c b | a b c | b a`.
    Mirror,
    /// `b c | a b c | a b`.
    Wrap,
}

/// The border of one axis.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Border {
    extension: Extension,
    cells: u64,
    period: Divisor64,
    /// On the way back within a period, a cell and its source add up to this.
    fold: u64,
}

impl Border {
    /// For the host. Only a constant border can have no `cells`.
    pub fn new(extension: Extension, cells: u64) -> Self {
        let (period, fold) = match extension {
            Extension::Reflect => (2 * cells, 2 * cells - 1),
            Extension::Mirror => (2 * cells - 2, 2 * cells - 2),
            _ => (cells, 0),
        };
        Self { extension, cells, period: Divisor64::new(period.max(1)), fold }
    }

    /// The cell of the input that stands at `cell`, unless the constant does.
    #[inline(always)]
    pub fn source(&self, cell: i64) -> Option<u64> {
        if (cell as u64) < self.cells {
            return Some(cell as u64);
        }
        match self.extension {
            Extension::Constant => None,
            Extension::Nearest => Some(if cell < 0 { 0 } else { self.cells - 1 }),
            _ => {
                let within = self.period.divide(if cell < 0 { !cell } else { cell } as u64).1;
                let within = if cell < 0 { self.period.get() - 1 - within } else { within };
                Some(if within < self.cells { within } else { self.fold - within })
            }
        }
    }
}
