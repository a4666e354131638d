//! Plans a reduction of a closure's values. The threads share the work out as an [ordinary one](reduce) would for the
//! closure's largest array.

use super::native;
use super::operands::{self, Operands, Side};
use crate::expr::{Trace, Usage, lower};
use crate::layout::Tensor;
use crate::layout::axes::{self, Axes, Axis};
use crate::plan::builder::{Plan, Planned, Refusal};
use crate::plan::reduce::{self, Divisor, Reduced, Reduction};
use crate::plan::watchdog;
use warpfold_kernels::closure::catalog::FOLD;
use warpfold_kernels::closure::fold::{FoldParams, LANES};
use warpfold_kernels::closure::slot::OPERANDS;
use warpfold_kernels::element::DType;
use warpfold_kernels::index::MAX_AXES;
use warpfold_kernels::reduce::{Operation, ReduceParams};

/// The kernel's layout has all the axes but the line's. There may be no line.
pub const MOST_FOLDED_AXES: usize = MAX_AXES;

/// After its strides in the operands, a kept axis has its stride in the output, and a reduced one its step in an
/// `argmax`'s index.
pub(super) const OWN: usize = OPERANDS;
pub(super) type FoldAxis = Axis<{ OPERANDS + 1 }>;

/// Reduces a trace's term along the axes that have length 1 in `output`. The arrays have one shape, which is not empty.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Fold {
    pub trace: Trace,
    pub arrays: Vec<Tensor>,
    pub operation: Operation,
    /// Of the terms.
    pub dtype: DType,
    pub divisor: Divisor,
    pub negate: bool,
    pub output: Tensor,
    /// As for a [`Reduction`](reduce::Reduction).
    pub second_output: Option<u64>,
}

/// An ordinary reduction. The fast CPU device has only the closures' kernel for it.
pub fn reduce_or_fold(plan: &mut Plan, reduction: &Reduction) -> Planned {
    if !plan.properties.is_native || reduction.input.shape.len() > MAX_AXES {
        return reduction.plan(plan);
    }
    let Reduction { operation, divisor, negate, input, output, second_output } = reduction.clone();
    let (trace, dtype) = (Trace::element(input.dtype), input.dtype);
    Fold { trace, arrays: vec![input], operation, dtype, divisor, negate, output, second_output }.plan(plan)
}

pub(super) fn in_operands(axis: &FoldAxis) -> Axis<OPERANDS> {
    Axis { len: axis.len, strides: std::array::from_fn(|i| axis.strides[i]) }
}

/// Where a fold's terms lie.
pub(super) struct Terms {
    pub usage: Usage,
    pub operands: Operands,
    /// The array with the most bytes. The axes are in the order of its memory.
    pub largest: usize,
    pub kept: Axes<{ OPERANDS + 1 }>,
    pub reduced: Axes<{ OPERANDS + 1 }>,
}

impl Fold {
    pub(super) fn terms(&self) -> Terms {
        let Self { trace, arrays, operation, output, .. } = self;
        let (usage, is_indexed) = (trace.usage(), *operation == Operation::ArgMax);
        let footprint = |&array: &usize| {
            let distinct = arrays[array].axes().filter(|&(_, stride)| stride != 0).map(|(len, _)| len);
            distinct.product::<usize>() * arrays[array].dtype.bytes()
        };
        let largest =
            (0..arrays.len()).rev().filter(|&array| usage.loads[array]).max_by_key(footprint).unwrap_or(0);

        let (mut kept, mut lines, mut index_step) = (Axes::new(), Axes::new(), i64::from(is_indexed));
        for (axis, &len) in arrays[0].shape.iter().enumerate().rev() {
            let (strides, is_kept) = (operands::strides_along(arrays, &usage, axis), output.shape[axis] > 1);
            let own = if is_kept { output.strides[axis] as i64 } else { index_step };
            let strides = std::array::from_fn(|i| if i == OWN { own } else { strides[i] });
            if is_kept { &mut kept } else { &mut lines }.push(FoldAxis { len: len as u64, strides });
            index_step *= if is_kept { 1 } else { len as i64 };
        }
        // A thread takes the first of equal values in its tile, so indices must rise along a line.
        let origin = if is_indexed { [0; OWN + 1] } else { axes::make_ascending(&mut lines, largest) };
        let (kept, reduced) = (axes::simplify(kept, largest), axes::simplify(lines, largest));
        let operands = Operands::new(std::array::from_fn(|i| origin[i]), |i| {
            arrays.get(i).filter(|_| usage.loads[i]).map(|array| array.moved(origin[i]))
        });
        Terms { usage, operands, largest, kept, reduced }
    }

    /// As an ordinary reduction of the largest array would have them.
    pub(super) fn reduce_params(&self, plan: &Plan, terms: &Terms, vectors: bool) -> Planned<ReduceParams> {
        let plain = |axis: &FoldAxis| Axis {
            len: axis.len,
            strides: [axis.strides[terms.largest], axis.strides[OWN]],
        };
        let mut lines = terms.reduced.iter().map(plain);
        let reduced = Reduced {
            address: 0,
            dtype: self.dtype,
            line: lines.next().unwrap_or(Axis::UNIT),
            lines: lines.collect(),
        };
        let (kept, finalize) =
            (terms.kept.iter().map(plain).collect::<Axes<2>>(), self.divisor.finalize(self.negate));
        let outputs = [self.output.address, self.second_output.unwrap_or(0)];
        reduced.share_out(plan, self.operation, finalize, &kept, outputs, vectors)
    }

    pub fn plan(&self, plan: &mut Plan) -> Planned {
        plan.unranked += watchdog::element_wise(&plan.properties, &self.arrays, self.trace.usage().cost);
        if plan.properties.is_native {
            return native::fold(plan, self);
        }
        match self.plan_columns(plan) {
            Err(Refusal::Unsuited) => self.plan_lines(plan),
            planned => planned,
        }
    }

    fn plan_lines(&self, plan: &mut Plan) -> Planned {
        let (Self { trace, operation, dtype, .. }, terms) = (self, self.terms());
        let Terms { usage, operands, largest, kept, reduced } = &terms;
        let line = reduced.first().copied().unwrap_or(Axis::UNIT);
        let corners: Axes<OPERANDS> = kept.iter().chain(reduced.iter().skip(1)).map(in_operands).collect();
        let lanes = operands::lanes(usage, LANES as u64);
        let width = if line.strides[*largest] == 1 {
            operands.width(&in_operands(&line), &corners, lanes)
        } else {
            1
        };
        let shared_out = self.reduce_params(plan, &terms, width > 1)?;

        let (line, row_step) = (in_operands(&line), u64::from(shared_out.groups.along.get()) * width);
        let columns = Side { axis: Axis { len: width, ..line }, is_ragged: false };
        let rows = Side { axis: Axis { len: lanes / width, strides: line.at(row_step) }, is_ragged: true };
        let filling =
            lower(trace, &operands.tile(columns, rows, &corners, LANES as u32), plan.properties.architecture);
        let in_bytes =
            |axis: &Axis<OPERANDS>| Axis { len: axis.len, strides: operands.in_bytes(axis.strides) };
        let lines = axes::layout(&corners.iter().map(in_bytes).collect::<Axes<OPERANDS>>());
        let skeleton =
            FOLD.iter().find(|entry| (entry.traits.operation, entry.traits.dtype) == (*operation, *dtype));
        let skeleton = skeleton.expect("the public traits admit only what the catalog has");
        reduce::launch_passes(plan, *operation, *dtype, shared_out, |plan, blocks, reduce| {
            let (slot, width_bits, height) =
                (operands.slot(columns, rows), width.ilog2(), rows.axis.len as u32);
            plan.launch_filled(
                skeleton,
                blocks,
                FoldParams { slot, reduce, lines, width_bits, height },
                filling,
            )
        })
    }
}
