//! The addends that come by ordinary loads, straight to the lanes whose accumulators need them.

use super::params::{BiasLayout, BoxedAddend, HopperParams};
use crate::element::{Bits, Float, Real};
use crate::gemm::epilogue::Vec4;
use crate::gemm::Matrix;
use crate::index::span;
use crate::pointer::Global;
use crate::tile::register::{distance, lane_corner, RegisterTile};

/// The most pairs of columns that a lane has of one box.
const MOST_PAIRS: usize = 8;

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

    /// Adds all that the epilogue has, except the boxed one. The output is of type `U`.
    #[inline(always)]
    pub unsafe fn apply<U: Float<Accumulator = f32>>(&self, results: &mut RegisterTile) {
        let (p, epilogue) = (self.p, &self.p.gemm.epilogue);
        match p.bias_layout {
            BiasLayout::Row => self.add_row::<U>(&epilogue.bias, results),
            BiasLayout::Column => self.add_column::<U>(&epilogue.bias, results),
            BiasLayout::Other => {}
        }
        // A rolled loop over a mask of the others, so that one copy of the loads serves all four.
        let mut pending = (epilogue.carry.address != 0) as u32
            | ((epilogue.beta != 0.0 && p.boxed_addend != BoxedAddend::Output) as u32) << 1
            | ((epilogue.bias.address != 0 && p.bias_layout == BiasLayout::Other) as u32) << 2
            | ((epilogue.residual.address != 0 && p.boxed_addend != BoxedAddend::Residual) as u32) << 3;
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

    #[inline(always)]
    unsafe fn add_row<U: Float<Accumulator = f32>>(&self, bias: &Matrix, results: &mut RegisterTile) {
        let (first, mut pairs) = (self.first_in::<U>(bias), [[U::zeroed(); 2]; MOST_PAIRS]);
        for i in 0..results.0.len() / 4 {
            first.offset(8 * i as i64).load_vector_if(8 * (i as i32) < self.columns, &mut pairs[i]);
        }
        results.map(|i, result| result + pairs[i / 4][i % 2].widen());
    }

    #[inline(always)]
    unsafe fn add_column<U: Float<Accumulator = f32>>(&self, bias: &Matrix, results: &mut RegisterTile) {
        let (upper, lower) =
            (self.first_in::<U>(bias), self.first_in::<U>(bias).offset(span(8, bias.row_stride)));
        let biases = [upper.load_if(self.rows > 0).widen(), lower.load_if(self.rows > 8).widen()];
        results.map(|i, result| result + biases[i / 2 % 2]);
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
