//! Cuts work that is too large into equal *chunks*: boxes that each fit the scratch limit, a grid and a kernel's
//! counters.
//!
//! The work is a box with some axes, such as a product's m, n and k. Each kind of work says only which axis it would
//! rather have halved next.

use super::builder::{Plan, Planned, Refusal};

/// An axis to halve. Its new length is rounded up to a multiple of `granule`, and must still be the shorter for it.
#[derive(Clone, Copy)]
pub struct Cut {
    pub axis: usize,
    pub granule: u64,
}

/// What is to be done about a size of chunk.
pub enum Verdict<T> {
    Fits(T),
    Halve(Cut),
    Refused(Refusal),
}

impl<T> Verdict<T> {
    pub fn halve_or(cut: Option<Cut>, refusal: Refusal) -> Self {
        cut.map_or(Self::Refused(refusal), Self::Halve)
    }
}

/// Halves a `chunk` along one axis after another, until `judge` accepts it or gives up.
pub fn halve_to_fit<const N: usize, T>(
    mut chunk: [u64; N],
    mut judge: impl FnMut(&[u64; N]) -> Verdict<T>,
) -> Planned<T> {
    loop {
        match judge(&chunk) {
            Verdict::Fits(outcome) => return Ok(outcome),
            Verdict::Halve(Cut { axis, granule }) => {
                chunk[axis] = chunk[axis].div_ceil(2).next_multiple_of(granule)
            }
            Verdict::Refused(refusal) => return Err(refusal),
        }
    }
}

/// A box, and the size of the chunks that cover it. Those at its far edges are smaller.
#[derive(Clone, Copy)]
pub struct Chunking<const N: usize> {
    pub whole: [u64; N],
    pub chunk: [u64; N],
}

impl<const N: usize> Chunking<N> {
    pub fn count_along(&self, axis: usize) -> u64 {
        self.whole[axis].div_ceil(self.chunk[axis])
    }

    pub fn count(&self) -> u64 {
        (0..N).fold(1, |count, axis| count.saturating_mul(self.count_along(axis)))
    }

    /// The size of the chunk at `corner`.
    pub fn extents_at(&self, corner: &[u64; N]) -> [u64; N] {
        std::array::from_fn(|axis| self.chunk[axis].min(self.whole[axis] - corner[axis]))
    }

    /// Where the chunk at `corner` comes among those that add to the same outputs, which differ only along `k_axes`.
    pub fn round_at(&self, corner: &[u64; N], k_axes: &[usize]) -> Round {
        Round {
            is_first: k_axes.iter().all(|&axis| corner[axis] == 0),
            is_last: k_axes.iter().all(|&axis| corner[axis] + self.chunk[axis] >= self.whole[axis]),
        }
    }

    /// The corner of each chunk along the `moving` axes, the first of them fastest. The others stay as in `origin`.
    pub fn corners(self, origin: [u64; N], moving: &[usize]) -> impl Iterator<Item = [u64; N]> {
        (0..moving.iter().map(|&axis| self.count_along(axis)).product()).map(move |mut index: u64| {
            let mut corner = origin;
            for &axis in moving {
                corner[axis] = index % self.count_along(axis) * self.chunk[axis];
                index /= self.count_along(axis);
            }
            corner
        })
    }

    /// Plans the chunk at each of [`Self::corners`], each with the same scratch. If the first shows that the rest will
    /// take too many launches, or lose to another plan, it gives up at once.
    pub fn plan_each(
        self,
        plan: &mut Plan,
        origin: [u64; N],
        moving: &[usize],
        mut steps: impl FnMut(&mut Plan, [u64; N]) -> Planned,
    ) -> Planned {
        // The chunks at the far edges may cost far less than the first, so they are not counted.
        let full_chunks: u64 = moving.iter().map(|&axis| self.whole[axis] / self.chunk[axis]).product();
        let (cycles, launches) = (plan.estimate.cycles, plan.launch_count());
        for corner in self.corners(origin, moving) {
            plan.scope(|plan| steps(plan, corner))?;
            if corner == origin && full_chunks > 1 {
                plan.check_launches((plan.launch_count() - launches).saturating_mul(full_chunks - 1))?;
                // Alignment and padding differ from chunk to chunk, so not all of the first one's cost is counted on.
                if cycles + 0.9 * full_chunks as f64 * (plan.estimate.cycles - cycles) >= plan.ceiling {
                    return Err(Refusal::Slower);
                }
            }
        }
        Ok(())
    }
}

/// Chunks along k run one after another, in *rounds*: each adds its stretch of k to the sums that the last one left.
#[derive(Clone, Copy)]
pub struct Round {
    pub is_first: bool,
    pub is_last: bool,
}
