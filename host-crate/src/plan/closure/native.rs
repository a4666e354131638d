//! Plans closures and reductions for the [native](crate::native) kernels.

use super::fold::{Fold, FoldAxis, OWN, Terms, in_operands};
use super::operands::{Operands, Side};
use crate::expr::{Filling, Trace, lower_for_sheets};
use crate::layout::axes::{self, Axes, Axis};
use crate::native::fold::{self, FoldParams};
use crate::native::map::{MAP, MapParams};
use crate::native::sheet::{COORDINATES, LANES, Shape, Sheets};
use crate::plan::builder::{Plan, Planned, entry};
use std::sync::Arc;
use warpfold_kernels::closure::slot::OPERANDS;

/// A sheet's side, where some array is faster down its columns. It covers whole cache lines in both orders.
const SQUARE_SIDE: u64 = 16;
/// About the instructions of one block: enough to repay the start of a thread.
const BLOCK_INSTRUCTIONS: u64 = 1 << 20;

/// The sheets that lie along two axes, and what evaluates them.
struct Cover {
    sheets: Sheets,
    filling: Arc<Filling>,
    /// Of a whole sheet.
    instructions: u64,
}

impl Cover {
    fn new(
        trace: &Trace,
        operands: &Operands,
        across: Axis<OPERANDS>,
        down: Axis<OPERANDS>,
        is_square: bool,
    ) -> Self {
        let lanes = LANES as u64;
        let rows = down.len.min(lanes / across.len.min(if is_square { SQUARE_SIDE } else { lanes }));
        let columns = across.len.min(lanes / rows);
        let (filling, ports) = lower_for_sheets(trace, LANES as u32, |operand| operands.dtype(operand));
        let [columns_side, rows_side] = [across, down].map(|axis| Side { axis, is_ragged: true });
        let sheets = Sheets {
            slot: operands.slot(columns_side, rows_side),
            ports,
            whole: Shape { columns, rows },
            extents: Shape { columns: across.len, rows: down.len },
        };
        Self { sheets, filling, instructions: columns * rows * u64::from(trace.usage().cost.max(1)) }
    }
}

/// An axis with its strides in bytes. The last coordinate takes the `own` stride.
fn steps(operands: &Operands, axis: Axis<OPERANDS>, own: i64) -> Axis<COORDINATES> {
    let in_bytes = operands.in_bytes(axis.strides);
    Axis { len: axis.len, strides: std::array::from_fn(|i| in_bytes.get(i).copied().unwrap_or(own)) }
}

/// The columns go along the first axis, and the rows along the `transposed` one, or else the next.
pub fn map(
    plan: &mut Plan,
    trace: &Trace,
    operands: &Operands,
    axes: &[Axis<OPERANDS>],
    transposed: Option<usize>,
) -> Planned {
    let rows_axis = transposed.unwrap_or(1);
    let down = axes.get(rows_axis).copied().unwrap_or(Axis::UNIT);
    let Cover { sheets, filling, instructions } =
        Cover::new(trace, operands, axes[0], down, transposed.is_some());
    let others = (1..axes.len()).filter(|&axis| axis != rows_axis);
    let planes =
        axes::layout(&others.map(|axis| steps(operands, axes[axis], 0)).collect::<Axes<COORDINATES>>());
    let sheets_per_block = (BLOCK_INSTRUCTIONS / instructions).max(1);
    let params = MapParams { sheets, planes, sheets_per_block };
    plan.launch_filled(entry(MAP, ()), params.sheet_count().div_ceil(sheets_per_block), params, filling)
}

/// The columns go along a line of terms, and the rows along the outputs.
pub fn fold(plan: &mut Plan, fold: &Fold) -> Planned {
    let Terms { operands, largest, kept, reduced, .. } = &fold.terms();
    let [line, outputs] = [reduced, kept].map(|axes| axes.first().copied().unwrap_or(Axis::UNIT));
    let is_square = outputs.strides[*largest].unsigned_abs() < line.strides[*largest].unsigned_abs();
    let Cover { sheets, filling, instructions } =
        Cover::new(&fold.trace, operands, in_operands(&line), in_operands(&outputs), is_square);
    let beyond_first = |axes: &[FoldAxis]| {
        let others = axes.iter().skip(1).map(|axis| steps(operands, in_operands(axis), axis.strides[OWN]));
        axes::layout(&others.collect::<Axes<COORDINATES>>())
    };
    let mut params = FoldParams {
        sheets,
        planes: beyond_first(kept),
        lines: beyond_first(reduced),
        index_step: line.strides[OWN] as u64,
        output: fold.output.address,
        second_output: fold.second_output.unwrap_or(0),
        output_stride: outputs.strides[OWN],
        finalize: fold.divisor.finalize(fold.negate),
        strips_per_block: 1,
    };
    params.strips_per_block = (BLOCK_INSTRUCTIONS / instructions / params.sheets_per_strip()).max(1);
    let blocks = params.strip_count().div_ceil(params.strips_per_block);
    plan.launch_filled(fold::kernel(fold.operation, fold.dtype), blocks, params, filling)
}
