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

/// [`CompensatedSums`] that take single terms, and add each few of them plainly first.
#[derive(Clone, Copy)]
pub struct BatchedSums<A, const N: usize> {
    earlier: CompensatedSums<A, N>,
    batch: [A; N],
    terms_in_batch: u32,
}

impl<A: Real, const N: usize> BatchedSums<A, N> {
    pub const ZERO: Self = Self { earlier: CompensatedSums::ZERO, batch: [A::ZERO; N], terms_in_batch: 0 };
    /// A window of 3 by 3 is one batch.
    const BATCH: u32 = 9;

    /// `plus_term` gives each sum with one more term, from its number and its value.
    #[inline(always)]
    pub fn add(&mut self, plus_term: impl Fn(usize, A) -> A) {
        if self.terms_in_batch == Self::BATCH {
            self.earlier.add(self.batch);
            (self.batch, self.terms_in_batch) = ([A::ZERO; N], 0);
        }
        for i in 0..N {
            self.batch[i] = plus_term(i, self.batch[i]);
        }
        self.terms_in_batch += 1;
    }

    #[inline(always)]
    pub fn totals(&self) -> [A; N] {
        let mut totals = self.earlier.totals();
        for i in 0..N {
            totals[i] = totals[i] + self.batch[i];
        }
        totals
    }
}
