//! Plans the solver's own kernels. Their vectors are arrays of their own, so they are contiguous and aligned, and are
//! given by their addresses.

use super::builder::{Plan, Planned, entry};
use super::properties::DeviceProperties;
use super::slots::Scalar;
use crate::layout::Tensor;
use warpfold_kernels::element::DType;
use warpfold_kernels::hw::WARP;
use warpfold_kernels::index::FastDivmod64;
use warpfold_kernels::solver::catalog::{CONTROL, RESIDUAL, SWEEP};
use warpfold_kernels::solver::control::ControlParams;
use warpfold_kernels::solver::residual::{ResidualParams, THREADS};
use warpfold_kernels::solver::sweep::{LONGEST_ROW_BYTES, SweepParams};

/// The axes of the matrix.
const ROWS: usize = 0;
const COLUMNS: usize = 1;

/// Both of a step's products in one pass over the matrix. The fields are those of [`SweepParams`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Sweep {
    pub a: Tensor,
    pub x: u64,
    pub b: Option<u64>,
    pub r: Option<u64>,
    pub scale: Scalar,
    pub dead_zone: Scalar,
    pub y: u64,
    pub shares: u64,
    pub blocks: usize,
}

impl Sweep {
    /// A block waits once for each row, and the loads of a shorter one would not cover that.
    const SHORTEST_ROW_BYTES: usize = 12 << 10;
    /// A block adds its rows up serially, and a longer sum would drift.
    const MOST_BLOCK_ROWS: usize = 256;

    /// `None` unless `a` has aligned rows of a length that suits, and so many that the blocks' shares are small beside
    /// it.
    pub fn blocks(properties: &DeviceProperties, a: &Tensor) -> Option<usize> {
        let (rows, wave) = (a.shape[ROWS], properties.multiprocessors as usize);
        // The shares of a broadcast row could be far larger than it is.
        let suits = a.has_vectors(COLUMNS, 16 / a.dtype.bytes())
            && a.strides[ROWS] != 0
            && (Self::SHORTEST_ROW_BYTES..=LONGEST_ROW_BYTES).contains(&(a.shape[COLUMNS] * a.dtype.bytes()))
            && (8 * wave..1 << 31).contains(&rows);
        suits.then(|| rows.div_ceil(Self::MOST_BLOCK_ROWS).next_multiple_of(wave))
    }

    pub fn plan(&self, plan: &mut Plan) -> Planned {
        let Self { ref a, x, b, r, scale, dead_zone, y, shares, blocks } = *self;
        let params = SweepParams {
            a: a.address,
            row_stride: a.strides[ROWS] as i64,
            rows: a.shape[ROWS] as u32,
            row_vectors: (a.shape[COLUMNS] * a.dtype.bytes() / 16) as u32,
            x,
            b: b.unwrap_or(0),
            r: r.unwrap_or(0),
            scale: scale.number(),
            dead_zone: dead_zone.number(),
            y,
            shares,
        };
        plan.launch(entry(SWEEP, a.dtype), blocks as u64, params)
    }
}

/// `out = scale * a * x + b` in twice the working precision, where `scale` is a power of two.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Residual {
    pub a: Tensor,
    pub x: u64,
    pub scale: Scalar,
    pub b: u64,
    pub out: u64,
}

impl Residual {
    /// A thread with fewer terms than this does not repay the launch that adds up the pieces of a row.
    const FEWEST_TERMS: u64 = 64;
    /// That launch has one warp for each row.
    const MOST_PIECES: u64 = 4096;

    pub fn plan(&self, plan: &mut Plan) -> Planned {
        let Self { ref a, x, scale, b, out } = *self;
        let [rows, columns] = [ROWS, COLUMNS].map(|axis| a.shape[axis] as u64);
        let [row_stride, column_stride] = [ROWS, COLUMNS].map(|axis| a.strides[axis] as i64);
        // Neighbouring threads must read neighbouring memory, so a warp shares a row only if that is the faster axis.
        let is_row_major = column_stride.abs() <= row_stride.abs() || rows == 1;
        let lanes = if is_row_major { columns.next_power_of_two().min(WARP.into()) } else { 1 };
        let whole = ResidualParams {
            a: a.address,
            row_stride,
            column_stride,
            rows: FastDivmod64::new(rows),
            columns,
            x,
            scale: scale.number(),
            b,
            lane_bits: lanes.ilog2(),
            pieces: 1,
            out,
        };
        let launch = |plan: &mut Plan, params: ResidualParams| {
            let threads = (rows * u64::from(params.pieces)) << params.lane_bits;
            plan.launch(entry(RESIDUAL, a.dtype), threads.div_ceil(THREADS.into()), params)
        };

        let filling = u64::from(plan.properties.multiprocessors * plan.properties.threads_per_multiprocessor);
        let piece_bytes = 2 * rows * a.dtype.bytes() as u64;
        let pieces = (filling / (rows * lanes))
            .min(columns / lanes / Self::FEWEST_TERMS)
            .min(plan.scratch_left() / piece_bytes)
            .min(Self::MOST_PIECES);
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
    }
}

/// The one thread that decides how a cycle goes on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Control {
    pub dtype: DType,
    pub params: ControlParams,
}

impl Control {
    pub fn plan(&self, plan: &mut Plan) -> Planned {
        plan.launch(entry(CONTROL, self.dtype), 1, self.params)
    }
}
