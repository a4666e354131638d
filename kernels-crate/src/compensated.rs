//! Serial sums whose error does not grow with their length.
//!
//! A plain `f32` sum of equal terms is out by a percent after a million of them, and stops growing after 2^24. A kernel
//! that may add that many in one thread adds a few plainly, and then adds their total to one of these.

use crate::element::Real;

/// `N` sums side by side, each with what it has lost to rounding.
#[derive(Clone, Copy)]
pub struct CompensatedSums<A, const N: usize> {
    sums: [A; N],
    lost: [A; N],
}

impl<A: Real, const N: usize> CompensatedSums<A, N> {
    pub const ZERO: Self = Self { sums: [A::ZERO; N], lost: [A::ZERO; N] };

    #[inline(always)]
    pub fn add(&mut self, terms: [A; N]) {
        for i in 0..N {
            self.sums[i] = self.sums[i].plus_compensated(terms[i], &mut self.lost[i]);
        }
    }

    /// What is still lost is under a unit in their last place.
    #[inline(always)]
    pub fn totals(&self) -> [A; N] {
        self.sums
    }
}
