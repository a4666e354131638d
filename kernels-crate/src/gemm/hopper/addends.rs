//! The addends that come by ordinary loads, straight to the lanes whose accumulators need them.

use super::config::SUBTILE_ROWS;
use super::params::HopperParams;
use super::variant::{BiasLayout, BoxedAddend};
use crate::element::{Bits, Float, Real};
use crate::gemm::epilogue::Vec4;
use crate::gemm::Matrix;
use crate::hw::{self, WARP};
use crate::index::span;
use crate::pointer::Global;
use crate::tile::register::{distance, lane_corner, RegisterTile};

/// The most pairs of columns that a lane has of one box.
const MOST_PAIRS: usize = 8;

/// The most boxes across a work tile.
const MOST_ACROSS: usize = 8;

/// A warp's part of a bias that is a row or a column. It loads before the mainloop, so it must take few registers. Each
/// lane holds one word for each box across, or for each sub-tile down: that of its own column, pair of columns or row.
/// Shuffles then hand those out.
#[derive(Clone, Copy)]
pub struct Bias([u32; MOST_ACROSS]);

impl Bias {
    /// For so many boxes `across`, of so many `columns` each, from the warp's `corner`.
    #[inline(always)]
    pub unsafe fn load<U: Bits>(
        p: &HopperParams,
        corner: &Vec4,
        subtiles: u32,
        across: u32,
        columns: u32,
    ) -> Self {
        let (lane, bias, schedule) = (hw::thread_index() % WARP, &p.gemm.epilogue.bias, &p.gemm.schedule);
        let mut words = [0; MOST_ACROSS];
        if p.variant().has_bias(BiasLayout::Row) {
            let column = corner.column as u32 + lane * (4 / U::BYTES as u32);
            let first = bias.element::<U>(corner.batch, 0, 0).offset(column.into());
            for i in 0..across {
                let from = Global::<u32>::new(first.offset((i * columns).into()).address());
                words[i as usize] = from.load_if(column + i * columns < schedule.n as u32);
            }
        } else if p.variant().has_bias(BiasLayout::Column) {
            for i in 0..subtiles {
                let row = corner.row as u32 + i * SUBTILE_ROWS + lane;
                let value = bias.element::<U>(corner.batch, row.into(), 0).load_if(row < schedule.m as u32);
                words[i as usize] = U::packed(&[value])[0];
            }
        }
        Self(words)
    }

    /// Registers cannot be indexed at run time, and a chain of `if`s would become a tree of branches.
    #[inline(always)]
    fn word(&self, index: u32) -> u32 {
        let mut word = 0;
        for i in 0..MOST_ACROSS {
            word |= self.0[i] & (hw::opaque(1 << index) >> i & 1).wrapping_neg();
        }
        word
    }

    /// To the box at this place.
    #[inline(always)]
    pub unsafe fn add<U: Float<Accumulator = f32>>(
        &self,
        p: &HopperParams,
        [subtile, across]: [u32; 2],
        results: &mut RegisterTile,
    ) {
        let [row, column] = lane_corner();
        if p.variant().has_bias(BiasLayout::Row) {
            let of_lane = |lane: u32| hw::shuffle(self.word(across), lane);
            let mut pairs = [[0; 4]; MOST_PAIRS];
            for i in 0..results.0.len() / 4 {
                let first = (8 * i as u32 + column) / (4 / U::BYTES as u32);
                pairs[i] = [of_lane(first), if U::BYTES == 4 { of_lane(first + 1) } else { 0 }, 0, 0];
            }
            results.map(|i, result| result + U::unpack(&pairs[i / 4], i % 2).widen());
        } else if p.variant().has_bias(BiasLayout::Column) {
            let of_lane = |lane: u32| [hw::shuffle(self.word(subtile % 2), lane), 0, 0, 0];
            let rows = [of_lane(row), of_lane(row + 8)];
            results.map(|i, result| result + U::unpack(&rows[i / 2 % 2], 0).widen());
        }
    }
}

/// One lane's view of one box.
pub struct Addends<'a> {
    p: &'a HopperParams,
    /// The lane's first output.
    first: Vec4,
    /// The output's rows and columns from there on.
    rows: i32,
    columns: i32,
}

impl<'a> Addends<'a> {
    #[inline(always)]
    pub fn new(p: &'a HopperParams, corner: &Vec4) -> Self {
        let (row, column) = (corner.row as u32 + lane_corner()[0], corner.column as u32 + lane_corner()[1]);
        let (rows, columns) =
            (p.gemm.schedule.m as i32 - row as i32, p.gemm.schedule.n as i32 - column as i32);
        Self { p, first: Vec4 { row: row.into(), column: column.into(), ..*corner }, rows, columns }
    }

    #[inline(always)]
    fn first_in<T: Bits>(&self, matrix: &Matrix) -> Global<T> {
        matrix.element(self.first.batch, self.first.row, self.first.column)
    }

    /// Adds all that the epilogue has, except the boxed one and a [`Bias`]. The output is of type `U`.
    #[inline(always)]
    pub unsafe fn apply<U: Float<Accumulator = f32>>(&self, results: &mut RegisterTile) {
        let (p, epilogue) = (self.p, &self.p.gemm.epilogue);
        // A rolled loop over a mask of the others, so that one copy of the loads serves all four.
        let mut pending = (epilogue.carry.address != 0) as u32
            | ((epilogue.beta != 0.0 && !p.variant().boxes(BoxedAddend::Output)) as u32) << 1
            | ((epilogue.bias.address != 0 && p.variant().has_bias(BiasLayout::Other)) as u32) << 2
            | ((epilogue.residual.address != 0 && !p.variant().boxes(BoxedAddend::Residual)) as u32) << 3;
        while pending != 0 {
            let (matrix, scale) = match pending & pending.wrapping_neg() {
                1 => (epilogue.carry, epilogue.alpha as f32),
                2 => (epilogue.out, epilogue.beta as f32),
                4 => (epilogue.bias, 1.0),
                _ => (epilogue.residual, 1.0),
            };
            if U::BYTES == 4 || pending & 1 != 0 {
                self.add_matrix::<f32>(&matrix, scale, results);
            } else {
                self.add_matrix::<U>(&matrix, scale, results);
            }
            pending &= pending - 1;
        }
    }

    /// With any strides. It takes one of the lane's rows at a time, to spare registers.
    #[inline(always)]
    unsafe fn add_matrix<T: Float<Accumulator = f32>>(
        &self,
        matrix: &Matrix,
        scale: f32,
        results: &mut RegisterTile,
    ) {
        for half in 0..2 {
            let columns = if 8 * (half as i32) < self.rows { self.columns } else { 0 };
            let mut from = self.first_in::<T>(matrix).offset(span(8 * half as u64, matrix.row_stride));
            let (value_of, mut terms) =
                (|j: usize| j / 2 * 4 + 2 * half + j % 2, [T::zeroed(); 2 * MOST_PAIRS]);
            for j in 0..results.0.len() / 2 {
                terms[j] = from.load_mutable_or((distance(value_of(j))[1] as i32) < columns, T::zeroed());
                from = from.offset(span(if j % 2 == 0 { 1 } else { 7 }, matrix.column_stride));
            }
            for j in 0..results.0.len() / 2 {
                results.0[value_of(j)] = scale.fma(terms[j].widen(), results.0[value_of(j)]);
            }
        }
    }
}
