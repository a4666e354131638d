//! The online softmax of a warp's 16 rows.
//!
//! A row's *weights* are the exponentials of its scores less the *peak*, which is its greatest score so far. When a
//! block raises the peak, all that was summed before *shrinks* to match. The division by the sum comes once, at the end.

use super::mask::Block;
use crate::element::{Float, Real};
use crate::hw::{self, math};
use crate::tile::register::{self, RegisterTile};
use core::f32::consts::LOG2_E;

/// Up to this exponent, rounding the peak's share of it is too slight to show in a half type.
const LARGEST_FUSED_EXPONENT: f32 = 1024.0;

/// What turns a difference of scores into a power of two.
#[inline(always)]
pub fn exponent_factor(exponent_scale: f64) -> f32 {
    exponent_scale as f32 * LOG2_E
}

/// For each of this lane's two rows.
#[derive(Clone, Copy)]
pub struct OnlineSoftmax {
    /// Always finite, so a row that has seen only `-inf` gets weights of 0 rather than NaN.
    pub peaks: [f32; 2],
    /// Of this lane's own weights.
    pub sums: [f32; 2],
}

impl OnlineSoftmax {
    pub const EMPTY: Self = Self { peaks: [f32::MIN; 2], sums: [0.0; 2] };

    /// Turns a block's products into weights, and gives the factor by which each row's outputs must shrink.
    #[inline(always)]
    pub unsafe fn advance<T: Float<Accumulator = f32>>(
        &mut self,
        block: Block,
        scores: &mut [f32],
    ) -> [f32; 2] {
        let (mut scores, factor) = (RegisterTile(scores), exponent_factor(block.p.exponent_scale));
        block.adjust::<T>(&mut scores);
        let (old, own) = (self.peaks, scores.reduce_rows(f32::greater_of));
        let peaks =
            register::across_row([own[0].greater_of(old[0]), own[1].greater_of(old[1])], f32::greater_of);

        // One FMA can both scale a score and take off the peak, but for the rounding of the scaled peak.
        let mut offsets = [-peaks[0] * factor, -peaks[1] * factor];
        let is_large = Real::abs(offsets[0]).greater_of(Real::abs(offsets[1])) > LARGEST_FUSED_EXPONENT;
        if T::BYTES > 2 || hw::ballot(is_large) != 0 {
            scores.map(|i, score| score - peaks[i / 2 % 2]);
            offsets = [0.0; 2];
        }
        scores.map(|i, score| math::rough_exp2(score.fma(factor, offsets[i / 2 % 2])));

        let (shrink, sums) = (
            |row: usize| math::rough_exp2((old[row] - peaks[row]) * factor),
            scores.reduce_rows(|a, b| a + b),
        );
        let shrink = [shrink(0), shrink(1)];
        *self = Self {
            peaks,
            sums: [self.sums[0].fma(shrink[0], sums[0]), self.sums[1].fma(shrink[1], sums[1])],
        };
        shrink
    }
}

/// The factor that makes weights with this sum add up to 1. The peak's own weight is about 1, so the sum is far below
/// that only if the query sees no key.
#[inline(always)]
pub fn normaliser(sum: f32) -> f32 {
    if sum == 0.0 {
        0.0
    } else {
        math::rough_reciprocal(sum)
    }
}
