//! Plans running sums and products.

use super::grouping::{self, USUAL_THREADS};
use crate::layout::Tensor;
use crate::layout::axes::{self, Axis};
use crate::plan::builder::{Plan, Planned, entry, grid};
use crate::plan::many_axes::{self, Access, Participant};
use warpfold_kernels::index::{FastDivmod32, MAX_AXES};
use warpfold_kernels::rows::BATCH;
use warpfold_kernels::rows::catalog::SCAN;
use warpfold_kernels::rows::scan::{ScanParams, ScanTraits};

const INPUT: usize = 0;
const OUTPUT: usize = 1;
/// Pieces cost a second read of the input and two more launches, so a row of up to this many tiles stays whole.
const FEW_TILES: u64 = 3;
/// Of the blocks, when rows are cut into pieces. Several even out the last wave.
const WAVES: u64 = 8;

/// Along an axis of two tensors of one shape and type, which may be the same tensor.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Scan {
    pub is_product: bool,
    pub axis: usize,
    pub input: Tensor,
    pub output: Tensor,
}

impl Scan {
    /// Of each row of a matrix, in place.
    pub fn of_rows(is_product: bool, matrix: Tensor) -> Self {
        Self { is_product, axis: 1, input: matrix.clone(), output: matrix }
    }

    pub fn plan(&self, plan: &mut Plan) -> Planned {
        let Self { axis, ref input, ref output, .. } = *self;
        let others = (0..input.shape.len()).rev().filter(|&other| other != axis);
        let across =
            others.map(|other| Axis::new(input.shape[other], [input.strides[other], output.strides[other]]));
        let row = |tensor: &Tensor, access| {
            let (shape, strides) = ([tensor.shape[axis]][..].into(), [tensor.strides[axis]][..].into());
            Some(Participant { item: Tensor { shape, strides, ..*tensor }, access })
        };
        let participants = [row(input, Access::Read), row(output, Access::Write)];
        many_axes::walk(plan, axes::simplify(across, OUTPUT), MAX_AXES, participants, |plan, across, rows| {
            self.launch(plan, &across, rows.map(|row| row.expect("both operands are there")))
        })
    }

    /// For the rows that lie along `across` from a first one.
    fn launch(&self, plan: &mut Plan, across: &[Axis<2>], [input, output]: [Tensor; 2]) -> Planned {
        let (dtype, count) = (input.dtype, axes::size(across));
        let line = Axis::new(input.shape[0], [input.strides[0], output.strides[0]]);
        let kernel = entry(SCAN, ScanTraits { is_product: self.is_product, dtype });
        let is_aligned = grouping::is_aligned(output.address, dtype, &line, across, OUTPUT);
        let batches = grouping::slots(line.len, dtype, is_aligned).div_ceil(BATCH as u64);

        // A group is as large as fills the device, and at least a warp's width, so that its loads are coalesced.
        let spacing = grouping::interleaved_rows(&line, across, OUTPUT);
        let filling = (plan.properties.wave(&kernel.point) * u64::from(kernel.point.threads)).div_ceil(count);
        let wanted = filling.max(USUAL_THREADS / spacing).min(batches).next_power_of_two();
        let grouping =
            grouping::grouping(spacing, wanted.min(u64::from(kernel.point.threads) / spacing), USUAL_THREADS);
        let (size, row_blocks) =
            (u64::from(grouping.size()), count.div_ceil(grouping.rows_per_block().into()));

        let (total, tiles) = (dtype.total(), batches.div_ceil(size));
        let room = plan.scratch_left() / 2 / count / total.bytes() as u64;
        let is_cut = tiles > FEW_TILES && 3 * size <= filling;
        let pieces = if is_cut { (WAVES * filling / size).min(room).max(1) } else { 1 };
        let tiles_per_piece = tiles.div_ceil(pieces);
        let pieces = tiles.div_ceil(tiles_per_piece);

        let mut params = ScanParams {
            input: input.address,
            output: output.address,
            totals: 0,
            finds_totals: false,
            rows: axes::layout(across),
            len: line.len,
            input_stride: line.strides[INPUT],
            output_stride: line.strides[OUTPUT],
            grouping,
            row_blocks: FastDivmod32::new(grid(row_blocks)?),
            pieces: pieces as u32,
            tiles_per_piece,
        };
        let (blocks, block) = (row_blocks * pieces, grouping::block(grouping, total.bytes() as u32, 0));
        plan.scope(|plan| {
            if pieces > 1 {
                let totals = plan.temporary(total, &[count as usize, pieces as usize], [1, 0])?;
                params.totals = totals.address;
                plan.launch_sized(kernel, blocks, block, ScanParams { finds_totals: true, ..params })?;
                Self::of_rows(self.is_product, totals).plan(plan)?;
            }
            plan.launch_sized(kernel, blocks, block, params)
        })
    }
}
