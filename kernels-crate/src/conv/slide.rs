//! A window's movement along one spatial axis.

use crate::index::{span, Divisor64};

/// Tap `t` of the window at position `p` lies on cell `p * stride + t * dilation - padding`.
///
/// Moving on by `position_period` positions, or by `tap_period` taps, moves that cell by the same [`Self::step`].
/// So the positions and the taps each fall into *phases*, and one phase of each is a plain correlation, with no
/// stride or dilation, over every `step`th cell.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Slide {
    pub cells: u64,
    pub positions: u64,
    pub taps: u64,
    pub padding: i64,
    pub stride: Divisor64,
    pub dilation: Divisor64,
    /// `dilation / gcd(stride, dilation)`.
    pub position_period: Divisor64,
    /// `stride / gcd(stride, dilation)`.
    pub tap_period: Divisor64,
}

/// The pairs of a tap and a position that fall on one cell. Each is a tap period on and a position period back
/// from the one before.
#[derive(Clone, Copy)]
pub struct Terms {
    pub tap: u64,
    pub position: u64,
    pub count: u64,
}

impl Slide {
    #[inline(always)]
    pub fn cell(&self, position: u64, tap: u64) -> i64 {
        let reach =
            span(position, self.stride.get() as i64).wrapping_add(span(tap, self.dilation.get() as i64));
        reach.wrapping_sub(self.padding)
    }

    #[inline(always)]
    pub fn step(&self) -> i64 {
        span(self.position_period.get(), self.stride.get() as i64)
    }

    /// How many positions are left in the phase of `first`, up to `most`.
    #[inline(always)]
    pub fn positions_from(&self, first: u64, most: u32) -> u32 {
        self.position_period.divide_up(self.positions.saturating_sub(first)).min(most as u64) as u32
    }

    /// How many taps are left in the phase of `first`, up to `most`.
    #[inline(always)]
    pub fn taps_from(&self, first: u64, most: u32) -> u32 {
        self.tap_period.divide_up(self.taps.saturating_sub(first)).min(most as u64) as u32
    }

    /// The first cell of the input under the window at `position`, and the number of them.
    #[inline(always)]
    pub fn cells_under(&self, position: u64) -> (i64, u64) {
        let start = self.cell(position, 0);
        let taps_before = |cell: i64| self.dilation.divide_up((cell - start).max(0) as u64).min(self.taps);
        let first = taps_before(0);
        (self.cell(position, first), taps_before(self.cells as i64) - first)
    }

    /// The padding must not be negative.
    #[inline(always)]
    pub fn terms(&self, cell: u64) -> Terms {
        let (padded, dilation) = (cell + self.padding as u64, self.dilation.get());
        let mut tap =
            self.dilation.divide_up(padded.saturating_sub((self.positions - 1) * self.stride.get()));
        let last = self.dilation.divide(padded).0.min(self.taps - 1);
        let give_up = last.min(tap + self.tap_period.get() - 1);
        while tap <= give_up {
            let (position, misfit) = self.stride.divide(padded - tap * dilation);
            if misfit == 0 {
                return Terms { tap, position, count: self.tap_period.divide(last - tap).0 + 1 };
            }
            tap += 1;
        }
        Terms { tap: 0, position: 0, count: 0 }
    }
}
