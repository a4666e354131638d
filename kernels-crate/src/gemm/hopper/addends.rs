//! The usual epilogue of a network's layer, applied to the accumulators in the registers where `wgmma` leaves them.
//!
//! It covers ReLU, a residual with contiguous rows, and a bias that is one contiguous row or one column.

use crate::activation::{at_least, Activation};
use crate::element::Float;
use crate::gemm::epilogue::{Epilogue, Vec4};
use crate::gemm::schedule::WorkTile;
use crate::gemm::GemmParams;
use crate::hw::{self, WARP};
use crate::index::span;
use crate::pointer::Global;

/// Fetches a work tile's stretch of a bias while the mainloop runs.
#[inline(always)]
pub unsafe fn prefetch_bias<T: Float>(p: &GemmParams, work: &WorkTile, columns: u32) {
    let (bias, column) = (&p.epilogue.bias, hw::thread_index() * 2 * T::PER_VECTOR as u32);
    if bias.address != 0 && column < columns && work.column as u32 + column < p.schedule.n as u32 {
        hw::prefetch_near(bias.element::<T>(work.batch, 0, work.column + column as u64).address());
    }
}

/// One lane's view of the addends. It has a pair of every eight columns, in two rows that are eight apart.
pub struct Addends<T> {
    bias: Global<T>,
    residual: Global<T>,
    /// The output's rows and columns from the lane's first on.
    rows: i32,
    columns: i32,
}

impl<T: Float<Accumulator = f32>> Addends<T> {
    #[inline(always)]
    pub fn new(p: &GemmParams, corner: &Vec4) -> Self {
        let lane = hw::thread_index() % WARP;
        let (row, column) = (corner.row as u32 + lane / 4, corner.column as u32 + lane % 4 * 2);
        Self {
            bias: p.epilogue.bias.element(corner.batch, row.into(), column.into()),
            residual: p.epilogue.residual.element(corner.batch, row.into(), column.into()),
            rows: p.schedule.m as i32 - row as i32,
            columns: p.schedule.n as i32 - column as i32,
        }
    }

    /// Applies the addends and the activation to the results from `column` on.
    #[inline(always)]
    pub unsafe fn apply(&self, epilogue: &Epilogue, column: u32, results: &mut [f32]) {
        let Epilogue { bias, residual, activation, .. } = epilogue;
        if bias.address != 0 && bias.column_stride == 0 {
            let lower = self.bias.offset(span(8, bias.row_stride));
            let biases = [self.bias.load_if(self.rows > 0).widen(), lower.load_if(self.rows > 8).widen()];
            for i in 0..results.len() {
                results[i] += biases[i / 2 % 2];
            }
        } else if bias.address != 0 {
            Self::add(self.bias, self.columns, column, [true; 2], results);
        }
        if residual.address != 0 {
            let columns = |row: i32| if row < self.rows { self.columns } else { 0 };
            let lower = self.residual.offset(span(8, residual.row_stride));
            Self::add(self.residual, columns(0), column, [true, false], results);
            Self::add(lower, columns(8), column, [false, true], results);
        }
        if *activation == Activation::Relu {
            for i in 0..results.len() {
                results[i] = at_least(0.0, results[i]);
            }
        }
    }

    /// Adds the pairs of a row that has so many `columns` to the results in the lane's upper row, its lower one, or
    /// both.
    #[inline(always)]
    unsafe fn add(row: Global<T>, columns: i32, column: u32, halves: [bool; 2], results: &mut [f32]) {
        let mut pairs = [[T::zeroed(); 2]; 8];
        for i in 0..results.len() / 4 {
            let column = column as i32 + 8 * i as i32;
            row.offset(column.into()).load_vector_if(column < columns, &mut pairs[i]);
        }
        for i in 0..results.len() {
            if halves[i / 2 % 2] {
                results[i] += pairs[i / 4][i % 2].widen();
            }
        }
    }
}
