//! The sums that [`pool`](super::pool) and [`spread`](super::spread) share. They differ only in where the terms are.

use super::patch::SLOTS;
use super::planes::Lanes;
use super::terms::{Linear, Terms};
use super::{Share, WindowParams};
use crate::element::{Float, Real};

/// The source's values `at` the terms, added up.
#[inline(always)]
pub(super) unsafe fn plain<S: Float, const LANES: usize>(
    p: &WindowParams,
    terms: &Terms,
    source: Lanes<S, LANES>,
    at: Linear,
) -> [S::Accumulator; LANES] {
    terms.sum::<_, LANES, SLOTS>(
        p,
        #[inline(always)]
        |patch, sums| {
            let values = patch.load(source, at);
            patch.for_each_term(
                #[inline(always)]
                |term| {
                    for lane in 0..LANES {
                        sums[lane] = sums[lane] + S::unpack(&values[term.slot], lane).widen();
                    }
                },
            );
        },
    )
}

/// Stores each of a thread's sums of terms times their taps' weights.
#[inline(always)]
pub(super) unsafe fn store_weighted<S: Float, T: Float<Accumulator = S::Accumulator>, const LANES: usize>(
    p: &WindowParams,
    share: &Share,
    terms: &Terms,
) {
    let (source, target) = (share.source::<S, LANES>(p), share.target::<T, LANES>(p));
    let filter = p.other.lanes::<S, LANES>(share.first, p.variant().other_vectors());
    let mut weights = [[0; 4]; SLOTS];
    share.for_each_repeat(
        #[inline(always)]
        |repeat| {
            let sums = terms.sum::<S::Accumulator, LANES, SLOTS>(
                p,
                #[inline(always)]
                |patch, sums| {
                    let values = patch.load(source.repeat(repeat), terms.in_source(p));
                    if repeat == 0 || !p.variant().is_one_patch() {
                        weights = patch.load(filter, terms.by_tap(p.other.tap_strides));
                    }
                    patch.for_each_term(
                        #[inline(always)]
                        |term| {
                            for lane in 0..LANES {
                                let of = |slots: &[_; SLOTS]| S::unpack(&slots[term.slot], lane).widen();
                                sums[lane] = of(&weights).fma(of(&values), sums[lane]);
                            }
                        },
                    );
                },
            );
            target.repeat(repeat).store_rounded(p.scaled(sums));
        },
    );
}
