//! A warp's tile of 16 rows in registers, in the layout that `mma` and `wgmma` give their accumulators.
//!
//! Lane `4 g + t` has rows `g` and `g + 8`, and in them columns `2 t` and `2 t + 1` of every eight:
//!
//! ```text
//!               columns 0..8                columns 8..16
//!   row g       .. value 0, value 1 ..      .. value 4, value 5 ..      ...
//!   row g + 8   .. value 2, value 3 ..      .. value 6, value 7 ..      ...
//! ```

use super::shared::SharedTile;
use crate::element::{Float, Real};
use crate::hw::{self, WARP};

pub const ROWS: u32 = 16;

/// The row and the column of this lane's first value.
#[inline(always)]
pub fn lane_corner() -> [u32; 2] {
    let lane = hw::thread_index() % WARP;
    [lane / 4, lane % 4 * 2]
}

/// The rows and the columns from there to its value number `i`.
#[inline(always)]
pub const fn distance(i: usize) -> [u32; 2] {
    [i as u32 / 2 % 2 * 8, i as u32 / 4 * 8 + i as u32 % 2]
}

/// Combines a value for each of this lane's two rows with those of the other three lanes that share the rows.
#[inline(always)]
pub unsafe fn across_row(mut values: [f32; 2], combine: impl Fn(f32, f32) -> f32) -> [f32; 2] {
    for i in 0..4 {
        let theirs = hw::shuffle_xor(values[i % 2].to_bits(), 1 << (i / 2));
        values[i % 2] = combine(values[i % 2], f32::from_bits(theirs));
    }
    values
}

/// This lane's values. Their number is a constant wherever it is used, which keeps them in registers.
pub struct RegisterTile<'a>(pub &'a mut [f32]);

impl RegisterTile<'_> {
    /// Replaces each value, given its number.
    #[inline(always)]
    pub fn map(&mut self, function: impl Fn(usize, f32) -> f32) {
        for i in 0..self.0.len() {
            self.0[i] = function(i, self.0[i]);
        }
    }

    /// By a factor for each of this lane's two rows.
    #[inline(always)]
    pub fn scale_rows(&mut self, factors: [f32; 2]) {
        self.map(|i, value| value * factors[i / 2 % 2]);
    }

    /// Combines this lane's part of each of its two rows. The odd and the even columns go separately, so that four
    /// instructions can be under way at once.
    #[inline(always)]
    pub fn reduce_rows(&self, combine: impl Fn(f32, f32) -> f32) -> [f32; 2] {
        let mut chains = [self.0[0], self.0[1], self.0[2], self.0[3]];
        for i in 4..self.0.len() {
            chains[i % 4] = combine(chains[i % 4], self.0[i]);
        }
        [combine(chains[0], chains[1]), combine(chains[2], chains[3])]
    }

    /// Folds this lane's part of each of its two rows, as far as the eight columns that hold the last of so many. The
    /// four lanes that share a row hold its other parts.
    #[inline(always)]
    pub fn fold_rows<S: Copy>(&self, columns: u32, start: S, fold: impl Fn(S, f32) -> S) -> [S; 2] {
        let mut states = [start; 2];
        for i in 0..self.0.len() {
            if i as u32 / 4 * 8 < columns {
                states[i / 2 % 2] = fold(states[i / 2 % 2], self.0[i]);
            }
        }
        states
    }

    /// Where the line starts whose address this lane gives, when the warp moves four matrices of 8 by 8 halves.
    #[inline(always)]
    fn matrix_line(is_row_major: bool) -> [u32; 2] {
        let (warp, lane) = (hw::thread_index() / WARP % 4, hw::thread_index() % WARP);
        if is_row_major {
            [lane % 16, lane / 16 * 8]
        } else {
            [warp * ROWS + lane / 8 % 2 * 8, lane / 16 * 8 + lane % 8]
        }
    }

    /// Rounds the values into a tile of 16 rows. A column-major one of halves has the whole warpgroup's 64, since it
    /// takes that many to fill a line.
    #[inline(always)]
    pub unsafe fn store<T: Float<Accumulator = f32>>(&self, to: &SharedTile<T>) {
        let pair = |i: usize| T::narrow_pair(self.0[i], self.0[i + 1]);
        for i in 0..self.0.len() {
            if T::BYTES == 2 && i % 8 == 0 {
                let word = |matrix: usize| T::packed(&pair(i + 2 * matrix))[0];
                let address = to.beyond(Self::matrix_line(to.is_row_major), distance(i)).address();
                hw::store_matrices(address, [word(0), word(1), word(2), word(3)], !to.is_row_major);
            } else if T::BYTES == 4 && !to.is_row_major {
                to.beyond(lane_corner(), distance(i)).store(T::narrow(self.0[i]));
            } else if T::BYTES == 4 && i % 2 == 0 {
                to.beyond(lane_corner(), distance(i)).store_vector(&pair(i));
            }
        }
    }

    /// Adds `scale` times such a tile.
    #[inline(always)]
    pub unsafe fn add_scaled<T: Float<Accumulator = f32>>(&mut self, scale: f32, from: &SharedTile<T>) {
        let mut loaded = [T::zeroed(); 8];
        for i in 0..self.0.len() {
            if T::BYTES == 2 && i % 8 == 0 {
                let address = from.beyond(Self::matrix_line(from.is_row_major), distance(i)).address();
                let words = hw::load_matrices(address, !from.is_row_major);
                for j in 0..8 {
                    loaded[j] = T::unpack(&words, j);
                }
            } else if T::BYTES == 4 && !from.is_row_major {
                loaded[i % 8] = from.beyond(lane_corner(), distance(i)).load();
            } else if T::BYTES == 4 && i % 2 == 0 {
                from.beyond(lane_corner(), distance(i)).load_vector(&mut loaded[i % 8..i % 8 + 2]);
            }
            self.0[i] = scale.fma(loaded[i % 8].widen(), self.0[i]);
        }
    }
}
