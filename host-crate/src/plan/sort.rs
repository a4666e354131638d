//! Plans sorting, and the selection of each row's first few elements.
//!
//! The kernels take and give matrices with contiguous rows, so any other view is copied to or from a temporary one.

use super::builder::{Plan, Planned, entry, grid};
use super::closure::copy_or_cast;
use super::program::Block;
use super::rows::Scan;
use crate::layout::{PerAxis, Tensor};
use warpfold_kernels::element::DType;
use warpfold_kernels::index::{FastDivmod32, FastDivmod64};
use warpfold_kernels::sort::Rows;
use warpfold_kernels::sort::bitonic::{self, BitonicParams, LEAST_TILE, MOST_TILE};
use warpfold_kernels::sort::catalog::{BITONIC, COUNT_DIGITS, DISTRIBUTE, SELECT};
use warpfold_kernels::sort::key::Order;
use warpfold_kernels::sort::radix::{DIGIT_BITS, DIGITS, RadixParams, TILE};
use warpfold_kernels::sort::select::{self, SelectParams};

/// Selection reads a row once for each 32 that it finds, so beyond this it is slower than sorting.
const MOST_SELECTED: usize = 256;
/// A warp's positions are 32 bits.
const LONGEST_PIECE: u64 = 1 << 30;

/// The first `k` elements of each row's order along an axis. The outputs have the input's shape, with `k` on that axis.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Sort {
    pub axis: usize,
    pub is_descending: bool,
    pub input: Tensor,
    /// At least one of them is there.
    pub values: Option<Tensor>,
    pub indices: Option<Tensor>,
}

/// The same elements with some axes in a new order.
fn permuted(tensor: &Tensor, order: &[usize]) -> Tensor {
    let (shape, strides) = order.iter().map(|&axis| (tensor.shape[axis], tensor.strides[axis])).unzip();
    Tensor { shape, strides, ..*tensor }
}

fn dense(plan: &mut Plan, dtype: DType, shape: &[usize]) -> Planned<Tensor> {
    plan.temporary(dtype, shape, (0..shape.len()).rev())
}

impl Sort {
    pub fn plan(&self, plan: &mut Plan) -> Planned {
        plan.lift_scratch_limit();
        // The rows in the order of the input's memory, and then the axis.
        let others = self.input.memory_order().into_iter().rev().filter(|&other| other != self.axis);
        let order: PerAxis<usize> = others.chain([self.axis]).collect();
        let input = permuted(&self.input, &order);
        let [values, indices] =
            [&self.values, &self.indices].map(|output| Some(permuted(output.as_ref()?, &order)));
        let (last, dtype) = (order.len() - 1, input.dtype);
        let (len, k) = (
            input.shape[last],
            values.as_ref().or(indices.as_ref()).expect("there is an output").shape[last],
        );
        let count = input.len() / len;

        let matrix = match input.reshape(&[count, len]).filter(|matrix| len == 1 || matrix.strides[1] == 1) {
            Some(matrix) => matrix,
            None => {
                let copy = dense(plan, dtype, &input.shape)?;
                copy_or_cast(plan, &input, &copy)?;
                Tensor::row_major(copy.address, dtype, &[count, len])
            }
        };
        // Where the kernels put each result. A sort finds the whole order, however little of it is wanted.
        let selects = k <= MOST_SELECTED && 4 * k <= len && len > 16 && values.is_some() && indices.is_some();
        let mut shape = input.shape.clone();
        shape[last] = if selects { k } else { len };
        let mut place = |output: &Option<Tensor>| match output {
            Some(output) if output.shape == shape && output.is_dense_in((0..=last).rev()) => {
                Ok(Some(output.clone()))
            }
            Some(output) => dense(plan, output.dtype, &shape).map(Some),
            None => Ok(None),
        };
        let results = [place(&values)?, place(&indices)?];
        let address = |i: usize| results[i].as_ref().map_or(0, |result| result.address);
        let rows = Rows {
            input: matrix.address,
            pitch: matrix.strides[0] as i64,
            count: count as u64,
            len: len as u64,
            values: address(0),
            indices: address(1),
            order: Order::new(dtype, self.is_descending),
        };
        match selects {
            true => select(plan, rows, dtype, k as u64, 0)?,
            false => sort(plan, rows, dtype, 8 * dtype.bytes() as u32)?,
        }
        for (result, output) in results.iter().flatten().zip([values, indices].iter().flatten()) {
            if result != output {
                copy_or_cast(plan, &result.narrowed(last, 0, k), output)?;
            }
        }
        Ok(())
    }
}

/// Sorts rows whose keys differ only in so many of their low `bits`.
pub fn sort(plan: &mut Plan, rows: Rows, dtype: DType, bits: u32) -> Planned {
    if rows.len > MOST_TILE.into() {
        return plan.scope(|plan| radix_sort(plan, rows, dtype, bits.div_ceil(DIGIT_BITS).max(1)));
    }
    let (kernel, padded) = (entry(BITONIC, dtype.bytes()), rows.len.next_power_of_two() as u32);
    let tile = padded.max(LEAST_TILE);
    let block = Block { shared_bytes: tile * bitonic::rank_bytes(dtype.bytes()), ..Block::of(&kernel.point) };
    let params = BitonicParams { rows, row_bits: padded.ilog2(), tile };
    plan.launch_sized(kernel, rows.count.div_ceil((tile / padded).into()), block, params)
}

fn radix_sort(plan: &mut Plan, rows: Rows, dtype: DType, passes: u32) -> Planned {
    let (tiles, elements) = (rows.len.div_ceil(TILE.into()), rows.count * rows.len);
    let counts = dense(plan, DType::U64, &[rows.count as usize, (u64::from(DIGITS) * tiles) as usize])?;
    let needs_wide_indices = rows.len > 1 << 32;

    // The passes go back and forth between two buffers. The last writes the output, so that can be one of them.
    let mut buffers = |output: u64, bytes: usize| {
        let mut reserve = || plan.reserve(elements * bytes as u64);
        [if output == 0 { reserve() } else { output }, if passes > 1 { reserve() } else { 0 }]
    };
    let values = buffers(rows.values, dtype.bytes());
    let indices = if rows.indices == 0 {
        [0; 2]
    } else {
        buffers(rows.indices, if needs_wide_indices { 8 } else { 4 })
    };

    let mut params = RadixParams {
        rows,
        input_indices: 0,
        reads_wide_indices: false,
        writes_wide_indices: false,
        counts: counts.address,
        tiles: FastDivmod32::new(grid(tiles)?),
        shift: 0,
    };
    for passes_left in (0..passes).rev() {
        let buffer = passes_left as usize % 2;
        (params.rows.values, params.rows.indices) = (values[buffer], indices[buffer]);
        params.writes_wide_indices = needs_wide_indices || passes_left == 0;
        plan.launch(entry(COUNT_DIGITS, dtype.bytes()), rows.count * tiles, params)?;
        Scan::of_rows(false, counts.clone()).plan(plan)?;
        plan.launch(entry(DISTRIBUTE, dtype.bytes()), rows.count * tiles, params)?;

        (params.rows.input, params.rows.pitch) = (values[buffer], rows.len as i64);
        (params.input_indices, params.reads_wide_indices) = (indices[buffer], needs_wide_indices);
        params.shift += DIGIT_BITS;
    }
    Ok(())
}

/// `input_indices` is as in [`SelectParams`].
fn select(plan: &mut Plan, rows: Rows, dtype: DType, k: u64, input_indices: u64) -> Planned {
    let kernel = entry(SELECT, dtype.bytes());
    // Pieces enough to fill the device, if each is long enough to repay its list.
    let filling = plan.properties.wave(&kernel.point) * u64::from(select::WARPS) / rows.count;
    let shortest = (4 * u64::from(select::BATCH)).max(16 * k);
    let pieces = filling.min(rows.len / shortest).max(rows.len.div_ceil(LONGEST_PIECE));
    let blocks = (rows.count * pieces).div_ceil(select::WARPS.into());
    let piece_len = (rows.len / pieces) as u32;
    let params =
        SelectParams { rows, input_indices, k: k as u32, pieces: FastDivmod64::new(pieces), piece_len };
    if pieces == 1 {
        return plan.launch(kernel, blocks, params);
    }
    let len = pieces * k;
    let [values, indices] =
        [dtype, DType::U64].map(|dtype| plan.reserve(rows.count * len * dtype.bytes() as u64));
    plan.launch(kernel, blocks, SelectParams { rows: Rows { values, indices, ..rows }, ..params })?;
    select(plan, Rows { input: values, pitch: len as i64, len, ..rows }, dtype, k, indices)
}
