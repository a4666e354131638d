//! From a warp's accumulators to its 16 rows of the output.

use super::params::{AttentionParams, Place};
use super::schedule::WorkTile;
use super::softmax::{normaliser, OnlineSoftmax};
use crate::element::Float;
use crate::hw;
use crate::pointer::Global;
use crate::tile::register::{self, RegisterTile};

/// `first_row` is the warp's in the work tile.
#[inline(always)]
pub unsafe fn store<T: Float<Accumulator = f32>>(
    p: &AttentionParams,
    work: &WorkTile,
    first_row: u32,
    softmax: &OnlineSoftmax,
    outputs: &mut [f32],
) {
    let (sums, [row, column]) = (register::across_row(softmax.sums, |a, b| a + b), register::lane_corner());
    RegisterTile(outputs).scale_rows([normaliser(sums[0]), normaliser(sums[1])]);
    for half in 0..2 {
        let row = first_row + row + 8 * half as u32;
        let (query, columns) = (work.query(p, row), if work.has_row(p, row) { p.out.columns } else { 0 });
        let query = Place { batch: query.batch + work.split * p.schedule.batches, ..query };
        let row = Row { values: &outputs[2 * half..], tiles: outputs.len() / 4, column, columns };
        if T::BYTES == 4 || p.variant().is_split() {
            row.store_wide(p.out.row(query));
        } else {
            row.store_halves::<T>(p.out.row(query));
        }
        if p.variant().is_split() && column == 0 && columns > 0 {
            p.statistics.row(query).store_vector(&[softmax.peaks[half], sums[half]]);
        }
    }
}

/// This lane's part of a row: a pair of columns in each tile of eight.
struct Row<'a> {
    /// The pairs start at every fourth.
    values: &'a [f32],
    tiles: usize,
    /// Of the first pair.
    column: u32,
    /// That the output has.
    columns: u32,
}

impl Row<'_> {
    #[inline(always)]
    unsafe fn store_wide(&self, to: Global<f32>) {
        for tile in 0..self.tiles {
            if 8 * (tile as u32) < self.columns {
                to.offset(self.column.into())
                    .offset(8 * tile as i64)
                    .store_vector(&self.values[4 * tile..][..2]);
            }
        }
    }

    /// A tile's row of halves is only half a sector. So neighbouring lanes swap pairs, and each stores four columns.
    #[inline(always)]
    unsafe fn store_halves<T: Float<Accumulator = f32>>(&self, to: Global<T>) {
        let word =
            |tile: usize| T::packed(&T::narrow_pair(self.values[4 * tile], self.values[4 * tile + 1]))[0];
        let is_odd = self.column % 4 != 0;
        let first = if is_odd { self.column + 6 } else { self.column };
        for step in 0..self.tiles / 2 {
            let (left, right) = (word(2 * step), word(2 * step + 1));
            let theirs = hw::shuffle_xor(if is_odd { left } else { right }, 1);
            let words = [if is_odd { theirs } else { left }, if is_odd { right } else { theirs }];
            if first + 16 * (step as u32) < self.columns {
                Global::new(to.offset(first.into()).offset(16 * step as i64).address()).store_vector(&words);
            }
        }
    }
}
