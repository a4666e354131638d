//! Plans an element-wise closure.
//!
//! A thread tile's columns always run along the fastest axis of the first output. Its rows are chosen in one of two
//! ways:
//!
//! ```text
//!   Streaming: all arrays have one order.      Transposing: one is faster along another axis.
//!   A thread's rows are a block apart.         A thread's rows are neighbours along that axis.
//!
//!   0000 1111 2222 .. 0000 1111 2222 ..        0000 1111 ..    the output's vectors run across,
//!   '-- row 0 -----'  '-- row 1 -----'         0000 1111 ..    and the other array's run down
//! ```

use super::native;
use super::operands::{self, Operands, Side};
use crate::expr::{Filling, Tile, Trace, Usage, lower};
use crate::layout::Tensor;
use crate::layout::axes::{self, Axes, Axis};
use crate::plan::builder::{Plan, Planned, balanced, entry};
use crate::plan::many_axes::{self, Access, Participant};
use crate::plan::{copy, watchdog};
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use warpfold_kernels::closure::catalog::MAP;
use warpfold_kernels::closure::map::{COLUMN, COORDINATES, MOST_ROWS, MapParams, ROW, THREADS};
use warpfold_kernels::closure::slot::OPERANDS;
use warpfold_kernels::hw::WARP;
use warpfold_kernels::index::{FastDivmod32, MAX_AXES};

const BLOCK: u64 = THREADS as u64;
/// The elements of a thread tile, which keep enough bytes in flight to fill the bus. If no array has over two bytes an
/// element, a tile has twice as many, to spread the cost of locating it as far.
const STREAMING_LANES: u64 = 8;
/// A transposing tile is four by four, and a block's tiles are 16 by 16, so both orders move runs of 64 elements.
const TRANSPOSING_SIDE: u64 = 4;
const TRANSPOSING_THREADS: u64 = 16;

/// With very many axes a plan has many launches, but they have few tiles between them.
type Fillings = RefCell<HashMap<Tile, Arc<Filling>>>;

/// A trace that stores to some of its arrays, which have one shape. An index has at most [`MAX_AXES`] axes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Map {
    pub trace: Trace,
    pub arrays: Vec<Tensor>,
}

/// `to = from`, for tensors of one shape, by whichever kernel does it faster.
pub fn copy_or_cast(plan: &mut Plan, from: &Tensor, to: &Tensor) -> Planned {
    let is_native = plan.properties.is_native && from.shape.len() <= MAX_AXES;
    if from.dtype == to.dtype && !is_native && !copy::is_thin_transpose(from, to) {
        return copy::copy(plan, from, to);
    }
    Map { trace: Trace::cast(from.dtype, to.dtype), arrays: vec![from.clone(), to.clone()] }.plan(plan)
}

impl Map {
    pub fn plan(&self, plan: &mut Plan) -> Planned {
        let usage = self.trace.usage();
        plan.unranked += watchdog::element_wise(&plan.properties, &self.arrays, usage.cost);
        let output = usage.stores.iter().position(|&stores| stores).expect("a map has an output");
        let along = |(axis, &len): (usize, &usize)| Axis {
            len: len as u64,
            strides: operands::strides_along(&self.arrays, &usage, axis),
        };
        let mut all: Axes<OPERANDS> = self.arrays[output].shape.iter().enumerate().map(along).collect();
        let origin = axes::make_ascending(&mut all, output);
        let participants = std::array::from_fn(|i| {
            let access = match (usage.loads[i], usage.stores[i]) {
                (true, true) => Access::ReadAndWrite,
                (true, false) => Access::Read,
                (false, true) => Access::Write,
                (false, false) => return None,
            };
            self.arrays
                .get(i)
                .map(|array| Participant::element(array.address_at(origin[i]), array.dtype, access))
        });
        let fillings = Fillings::default();
        many_axes::walk(
            plan,
            axes::simplify(all, output),
            MAX_AXES,
            participants,
            |plan, mut walked, firsts| {
                if walked.is_empty() {
                    walked.push(Axis::UNIT);
                }
                self.launch(plan, &usage, &Operands::new(origin, |i| firsts[i].clone()), &walked, &fillings)
            },
        )
    }

    fn launch(
        &self,
        plan: &mut Plan,
        usage: &Usage,
        operands: &Operands,
        axes: &[Axis<OPERANDS>],
        fillings: &Fillings,
    ) -> Planned {
        if plan.properties.is_native {
            return native::map(plan, &self.trace, operands, axes, transposed_axis(operands, axes));
        }
        let tiling = match transposed_axis(operands, axes) {
            Some(down) => Tiling::transposing(usage, operands, axes, down),
            None => Tiling::streaming(usage, operands, axes),
        };
        let Tiling { columns, rows, column_end, row_end, row_step, .. } = tiling;
        let corners: Axes<OPERANDS> = tiling.threads.iter().map(|along| along.axis).collect();
        let threads = tiling.threads.iter().filter(|along| along.axis.len > 1);
        let tiles =
            axes::layout(&threads.map(|along| along.for_kernel(operands)).collect::<Axes<COORDINATES>>());
        let (slot, row_step) = (operands.slot(columns, rows), FastDivmod32::new(row_step as u32));
        let params = MapParams { slot, tiles, column_end, row_end, row_step };
        let (mut fillings, architecture) = (fillings.borrow_mut(), plan.properties.architecture);
        let known = fillings.entry(operands.tile(columns, rows, &corners, 0));
        let filling = Arc::clone(known.or_insert_with_key(|tile| lower(&self.trace, tile, architecture)));
        plan.launch_filled(entry(MAP, ()), tiles.len.div_ceil(BLOCK), params, filling)
    }
}

/// The fastest axis of the widest array whose fastest is not the first, if any. An array that is broadcast along the
/// first needs no help, since a warp reads one element of it.
fn transposed_axis(operands: &Operands, axes: &[Axis<OPERANDS>]) -> Option<usize> {
    let fastest = |array: usize| {
        (0..axes.len()).min_by_key(|&axis| axes[axis].strides[array].unsigned_abs().wrapping_sub(1))
    };
    let transposed =
        operands.arrays().filter(|&array| axes[0].strides[array] != 0 && fastest(array) != Some(0));
    fastest(transposed.max_by_key(|&array| operands.bytes(array))?)
}

/// An axis along which threads are numbered, and how far each step takes them along the two axes that have ragged ends.
#[derive(Clone, Copy)]
struct ThreadAxis {
    axis: Axis<OPERANDS>,
    columns: u64,
    rows: u64,
}

impl ThreadAxis {
    fn whole(axis: Axis<OPERANDS>) -> Self {
        Self { axis, columns: 0, rows: 0 }
    }

    /// `len` threads that are `step` apart along the axis of the columns.
    fn across(axis: Axis<OPERANDS>, len: u64, step: u64) -> Self {
        Self { axis: Axis { len, strides: axis.at(step) }, columns: step, rows: 0 }
    }

    /// The same along the axis of the rows.
    fn down(axis: Axis<OPERANDS>, len: u64, step: u64) -> Self {
        Self { axis: Axis { len, strides: axis.at(step) }, columns: 0, rows: step }
    }

    fn for_kernel(&self, operands: &Operands) -> Axis<COORDINATES> {
        let mut strides = [0; COORDINATES];
        strides[..OPERANDS].copy_from_slice(&operands.in_bytes(self.axis.strides));
        [strides[COLUMN], strides[ROW]] = [self.columns as i64, self.rows as i64];
        Axis { len: self.axis.len, strides }
    }
}

/// The thread tile, and the fields of [`MapParams`] that place it.
struct Tiling {
    columns: Side,
    rows: Side,
    threads: Vec<ThreadAxis>,
    column_end: u64,
    row_end: u64,
    row_step: u64,
}

impl Tiling {
    fn streaming(usage: &Usage, operands: &Operands, axes: &[Axis<OPERANDS>]) -> Self {
        let is_repeated = |array: &usize| axes.iter().any(|axis| axis.len > 1 && axis.strides[*array] == 0);
        let is_narrow = operands.arrays().all(|array| operands.bytes(array) <= 2 || is_repeated(&array));
        // Broadcast arrays cost a tile as much to locate as the others, but add little to its body.
        let growth = if operands.arrays().filter(is_repeated).count() > 1 { 2 } else { 1 };
        let (lanes, line) =
            (growth * operands::lanes(usage, if is_narrow { 2 } else { 1 } * STREAMING_LANES), axes[0]);
        let width = operands.width(&line, &axes[1..], lanes);
        let (height, mut axes) = ((lanes / width).min(MOST_ROWS.into()), Axes::from_slice(axes));
        axes[0] = Axis { len: line.len / width, strides: line.at(width) };

        // The rows go along an axis that leaves each a warp's worth, and of which few are cut off. Of those, it is the
        // first along which the most arrays are broadcast, since a tile loads their elements only once.
        let suits = |&axis: &usize| {
            let len = axes[axis].len;
            axes::size(&axes[..=axis]) >= u64::from(WARP) * height
                && 4 * len >= 3 * len.next_multiple_of(height)
        };
        let longest = (0..axes.len()).rev().max_by_key(|&axis| axes[axis].len);
        let repeats =
            |&axis: &usize| operands.arrays().filter(|&array| axes[axis].strides[array] == 0).count();
        let down =
            (0..axes.len()).rev().filter(suits).max_by_key(repeats).or(longest).expect("there is an axis");
        let (axis, most) = (axes[down], BLOCK / axes::size(&axes[..down]));
        // Along a long axis, a full block keeps the warps aligned. Along a short one, it would leave too many rows
        // empty.
        let groups = axis.len.div_ceil(height);
        let row_step = if groups > 16 * most { most.max(1) } else { balanced(groups, most) };

        let mut threads: Vec<_> = axes.iter().copied().map(ThreadAxis::whole).collect();
        threads[down] = ThreadAxis::down(axis, row_step, 1);
        threads.insert(down + 1, ThreadAxis::down(axis, groups.div_ceil(row_step), row_step * height));
        Self {
            columns: Side { axis: Axis { len: width, ..line }, is_ragged: false },
            rows: Side { axis: Axis { len: height, strides: axis.at(row_step) }, is_ragged: true },
            threads,
            column_end: 1,
            row_end: axis.len,
            row_step,
        }
    }

    fn transposing(usage: &Usage, operands: &Operands, axes: &[Axis<OPERANDS>], down: usize) -> Self {
        let (lanes, across, axis) = (operands::lanes(usage, TRANSPOSING_SIDE.pow(2)), axes[0], axes[down]);
        let width = operands.width(&across, &axes[1..], lanes.div_ceil(TRANSPOSING_SIDE));
        let height = (lanes / width).min(STREAMING_LANES).min(axis.len);

        // Where one axis is short, as three channels are, the other gets the rest of the block.
        let (vectors, groups) = (across.len / width, axis.len.div_ceil(height));
        let threads_across = balanced(vectors, TRANSPOSING_THREADS.max(BLOCK / groups));
        let threads_down = balanced(groups, BLOCK / threads_across);
        let mut threads = vec![
            ThreadAxis::across(across, threads_across, width),
            ThreadAxis::down(axis, threads_down, height),
            ThreadAxis::across(across, vectors.div_ceil(threads_across), threads_across * width),
            ThreadAxis::down(axis, groups.div_ceil(threads_down), threads_down * height),
        ];
        threads.extend(
            (1..axes.len()).filter(|&other| other != down).map(|other| ThreadAxis::whole(axes[other])),
        );
        Self {
            columns: Side { axis: Axis { len: width, ..across }, is_ragged: false },
            rows: Side { axis: Axis { len: height, ..axis }, is_ragged: !axis.len.is_multiple_of(height) },
            threads,
            column_end: across.len,
            row_end: axis.len,
            row_step: 1,
        }
    }
}
