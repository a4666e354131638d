//! What happens to a block's scores before their softmax: the scale, the mask, and the hiding of keys.

use super::operands::anew;
use super::params::AttentionParams;
use super::schedule::WorkTile;
use super::AttentionTraits;
use crate::element::{Float, Real};
use crate::hw;
use crate::index::span;
use crate::pointer::Global;
use crate::tile::register::{self, RegisterTile};

/// Where a warp's 16 rows of scores lie.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub p: &'a AttentionParams,
    pub kernel: AttentionTraits,
    pub work: &'a WorkTile,
    /// In the work tile.
    pub first_row: u32,
    pub first_key: u32,
}

impl Block<'_> {
    #[inline(always)]
    pub unsafe fn adjust<T: Float<Accumulator = f32>>(&self, scores: &mut RegisterTile) {
        let (variant, scale) = (self.p.variant(), self.p.score_scale as f32);
        if variant.has_mask_pairs() && !self.kernel.is_tall {
            self.add_mask::<T, 2>(scale, scores);
        } else if variant.has_mask() && !self.kernel.is_tall {
            self.add_mask::<T, 1>(scale, scores);
        } else if variant.scales_scores() {
            scores.map(|_, score| score * scale);
        }
        // Only the blocks on the diagonal, and a ragged last one, have keys to hide.
        if (self.first_key + 2 * scores.0.len() as u32) as i32 > self.work.common_keys {
            let [row, key] = self.lane_corner();
            let seen = |row: u32| self.p.keys_seen_by(self.work.query(self.p, row).row) - key as i32;
            let seen = [seen(row), seen(row + 8)];
            scores.map(|i, score| {
                if (register::distance(i)[1] as i32) < seen[i / 2 % 2] {
                    score
                } else {
                    f32::NEG_INFINITY
                }
            });
        }
    }

    /// The row and the key of this lane's first score.
    #[inline(always)]
    fn lane_corner(&self) -> [u32; 2] {
        let [row, column] = register::lane_corner();
        [anew(self.first_row + row, self.first_key), self.first_key + column]
    }

    /// By loads of `WIDTH` elements.
    #[inline(always)]
    unsafe fn add_mask<T: Float<Accumulator = f32>, const WIDTH: usize>(
        &self,
        scale: f32,
        scores: &mut RegisterTile,
    ) {
        let (mask, [row, key]) = (&self.p.mask, self.lane_corner());
        let (stride, is_one_row) =
            (if WIDTH == 2 { 1 } else { mask.column_stride }, self.p.variant().is_mask_one_row());
        let start = |row: u32| mask.row::<T>(self.work.query(self.p, row)).offset(span(key.into(), stride));
        let (mut from, keys_left) = ([start(row), start(row + 8)], mask.columns as i32 - key as i32);
        for tile in 0..scores.0.len() / 4 {
            // The keys past the last will be hidden. This branch also keeps single loads from all being started at once,
            // which would take a register each.
            if WIDTH == 1 && tile % 2 == 0 && self.first_key + 8 * tile as u32 >= mask.columns {
                return;
            }
            let mut pairs = [[T::zeroed(); 2]; 2];
            for half in 0..2 {
                for load in 0..2 / WIDTH {
                    let is_wanted = (((8 * tile + load) as i32) < keys_left) & (half == 0 || !is_one_row);
                    let to = &mut pairs[half][load..load + WIDTH];
                    from[half].offset(span(load as u64, stride)).load_vector_if(is_wanted, to);
                }
                let address = from[half].address();
                from[half] = Global::new(if WIDTH == 2 { address } else { hw::opaque_address(address) })
                    .offset(span(8, stride));
            }
            for i in 0..4 {
                let (upper, own) = (pairs[0][i % 2].widen(), pairs[i / 2][i % 2].widen());
                scores.0[4 * tile + i] =
                    scores.0[4 * tile + i].fma(scale, if is_one_row { upper } else { own });
            }
        }
    }
}
