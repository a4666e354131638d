//! The residual of an iterate, in twice the working precision.

use super::system::Vector;
use crate::error::Call;
use crate::plan::{Plan, entry};
use crate::{DeviceArray, DeviceView, Real, Result};
use ndarray::Ix2;
use warpfold_kernels::catalog::RESIDUAL;
use warpfold_kernels::hw::WARP;
use warpfold_kernels::index::FastDivmod64;
use warpfold_kernels::solver::residual::{ResidualParams, THREADS};

/// A thread with fewer terms than this does not repay the launch that adds up the pieces.
const FEWEST_TERMS: u64 = 64;
/// That launch has one warp for each row.
const MOST_PIECES: u64 = 4096;

/// `alpha * a * x + b`, where `alpha` is a power of two. The vectors are arrays of their own, so they are contiguous.
pub fn accurate<T: Real>(
    a: &DeviceView<'_, T, Ix2>,
    alpha: f64,
    x: &Vector<T>,
    b: &Vector<T>,
) -> Result<Vector<T>> {
    let call = Call { name: "solve", shapes: &[a.shape()] };
    let out = DeviceArray::unwritten_rows(a.device(), call, b.shape())?;
    let [rows, columns] = [0, 1].map(|axis| a.shape()[axis] as u64);
    let [row_stride, column_stride] = [0, 1].map(|axis| a.strides()[axis] as i64);
    // Neighbouring threads must read neighbouring memory, so a warp shares a row only if that is the faster axis.
    let is_row_major = column_stride.abs() <= row_stride.abs() || rows == 1;
    let lanes = if is_row_major { columns.next_power_of_two().min(WARP.into()) } else { 1 };

    let launch = |plan: &mut Plan, params: ResidualParams| {
        let threads = (rows * u64::from(params.pieces)) << params.lane_bits;
        plan.launch(entry(RESIDUAL, T::DTYPE), threads.div_ceil(THREADS.into()), params)
    };
    let build = |plan: &mut Plan| {
        let whole = ResidualParams {
            a: a.device_ptr(),
            row_stride,
            column_stride,
            rows: FastDivmod64::new(rows),
            columns,
            x: x.device_ptr(),
            scale: alpha,
            b: b.device_ptr(),
            lane_bits: lanes.ilog2(),
            pieces: 1,
            out: out.device_ptr(),
        };
        let filling = u64::from(plan.properties.multiprocessors * plan.properties.threads_per_multiprocessor);
        let piece_bytes = 2 * rows * size_of::<T>() as u64;
        let pieces = (filling / (rows * lanes))
            .min(columns / lanes / FEWEST_TERMS)
            .min(plan.scratch_left() / piece_bytes)
            .min(MOST_PIECES);
        if pieces <= 1 {
            return launch(plan, whole);
        }
        let partials = plan.reserve(pieces * piece_bytes);
        launch(plan, ResidualParams { pieces: pieces as u32, out: partials, ..whole })?;
        let add_up = ResidualParams {
            a: partials,
            row_stride: 2 * pieces as i64,
            column_stride: 1,
            columns: 2 * pieces,
            x: 0,
            scale: 1.0,
            lane_bits: WARP.ilog2(),
            ..whole
        };
        launch(plan, add_up)
    };
    a.device().execute(call, &[a.operand(), x.operand(), b.operand()], out.operand(), &build)?;
    Ok(out)
}
