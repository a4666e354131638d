//! Describes a product's operands to TMA, and sizes the persistent grid.

use super::Product;
use super::product::{A, B, K, OUT};
use crate::plan::{Plan, Planned};
use warpfold_kernels::activation::Activation;
use warpfold_kernels::gemm::epilogue::Epilogue;
use warpfold_kernels::gemm::hopper::HopperParams;
use warpfold_kernels::gemm::hopper::loader::CHUNK_ROWS;
use warpfold_kernels::gemm::hopper::store::{BOX_LINE_BYTES, BOX_ROWS};
use warpfold_kernels::gemm::{GemmParams, GemmTraits};
use warpfold_kernels::hw::{Operand, TensorMap};
use warpfold_kernels::kernel::Entry;

/// Whether TMA takes this stride, of an axis that is longer than 1.
fn is_legal_stride(elements: i64, element_bytes: usize) -> bool {
    let bytes = elements.saturating_mul(element_bytes as i64);
    (1..1 << 40).contains(&bytes) && bytes % 16 == 0
}

/// Whether TMA can load `a` or `b` as it lies. A broadcast batch axis is simply left out of its map.
pub fn can_load(product: &Product, side: usize) -> bool {
    let (matrix, bytes) = (product.input(side), product.kind.bytes());
    let slow = product.axes()[if matrix.row_major { side } else { K }];
    matrix.vectors
        && (slow.len == 1 || is_legal_stride(slow.strides[side], bytes))
        && matrix.batch_strides.iter().all(|&stride| stride == 0 || is_legal_stride(stride, bytes))
}

/// Whether the sums can go straight to the output by TMA. It stores whole 16-byte pieces, even past the end of a row.
pub fn can_store(product: &Product) -> bool {
    let [inner, outer] = product.batch_axes();
    let bytes = product.out_kind.bytes();
    let rows_are_whole = product.n.strides[OUT] == 1 && is_legal_stride(product.n.len as i64, bytes);
    let rows_are_aligned = product.addresses[OUT].is_multiple_of(16)
        && [product.m, inner, outer]
            .iter()
            .all(|axis| axis.len == 1 || is_legal_stride(axis.strides[OUT], bytes));
    let Epilogue { bias, residual, carry, beta, activation, wide, .. } = product.epilogue();
    let is_bare = (bias.address, residual.address, activation) == (0, 0, Activation::Identity);
    let is_layer = !wide
        && matches!(activation, Activation::Identity | Activation::Relu)
        && (bias.address == 0 || bias.column_stride == 0 || (bias.vectors && bias.row_stride == 0))
        && (residual.address == 0 || residual.vectors);
    let is_light = (beta, carry.address) == (0.0, 0) && (is_bare || is_layer);
    is_light && rows_are_whole && rows_are_aligned
}

/// `outer` holds the length and stride of each axis after the first.
fn map(address: u64, element_bytes: u32, line: u64, outer: [(u64, i64); 3], tile: [u32; 2]) -> TensorMap {
    let outer = outer.map(|(len, stride)| {
        if len == 1 || stride == 0 { (1, 16) } else { (len, stride as u64 * u64::from(element_bytes)) }
    });
    let (extents, strides) =
        ([line, outer[0].0, outer[1].0, outer[2].0, 1], [outer[0].1, outer[1].1, outer[2].1, 16]);
    TensorMap { address, extents, strides, tile, element_bytes, ..TensorMap::default() }
}

fn input_map(product: &Product, traits: &GemmTraits, side: usize) -> TensorMap {
    let (matrix, axes, depth) = (product.input(side), product.axes(), traits.tile[2]);
    let (fast, slow, tile) = if matrix.row_major {
        (K, side, [depth, axes[side].len.min(CHUNK_ROWS.into()) as u32])
    } else {
        (side, K, [CHUNK_ROWS, depth])
    };
    let mut outer = [slow, K + 1, K + 2].map(|axis| (axes[axis].len, axes[axis].strides[side]));
    if traits.planes > 1 {
        let matrices = if matrix.batch_strides[0] == 0 { 1 } else { outer[1].0 };
        outer[1] = (matrices * u64::from(traits.planes), product.plane_strides[side] as i64);
    }
    let map = map(matrix.address, traits.operand.map_or(0, Operand::bytes), axes[fast].len, outer, tile);
    TensorMap { round_to_tf32: (traits.operand == Some(Operand::Tf32)).into(), ..map }
}

pub fn launch(
    plan: &mut Plan,
    entry: &'static Entry<HopperParams, GemmTraits>,
    product: &Product,
    gemm: GemmParams,
) -> Planned {
    let (out, splits, [inner, outer]) =
        (gemm.epilogue.out, gemm.schedule.splits(), product.batch_axes().map(|axis| axis.len));
    let bytes = if gemm.epilogue.wide { 4 } else { product.kind.bytes() as u32 };
    // Splits follow each other as the last batch axis does.
    let last = (outer * u64::from(splits), out.batch_strides[1]);
    let out_axes = [(product.m.len, out.row_stride), (inner, out.batch_strides[0]), last];
    // Partial sums are padded, and the padding is read, so it must be written.
    let line = if splits > 1 { out.row_stride as u64 } else { product.n.len };
    let maps_output = splits > 1 || can_store(product);
    let out_map =
        maps_output.then(|| map(out.address, bytes, line, out_axes, [BOX_LINE_BYTES / bytes, BOX_ROWS]));
    let windows = product.gathered.as_ref().and_then(|(gathered, side)| Some((gathered.tma?, *side)));
    let input = |side: usize| match windows {
        Some(((map, _), windowed)) if windowed == side => map,
        _ => input_map(product, &entry.traits, side),
    };
    let maps = [input(A), input(B), out_map.unwrap_or_default()];

    let (cluster, jobs) = (entry.point.cluster, gemm.schedule.jobs);
    let slots = (plan.facts.multiprocessors * plan.facts.resident_blocks(&entry.point) / cluster).max(1);
    let operand_bytes = |side: usize| {
        let TensorMap { tile: [width, lines], element_bytes, .. } = maps[side];
        entry.traits.tile[side] / CHUNK_ROWS * width * lines * element_bytes
    };
    let stage_bytes = entry.traits.planes * (operand_bytes(A) + operand_bytes(B));
    let params = HopperParams {
        maps,
        maps_address: 0,
        stage_bytes,
        maps_output,
        split_step: outer as u32,
        gemm,
        is_windowed: [A, B].map(|side| windows.is_some_and(|windows| windows.1 == side)),
        windows: windows.map(|windows| windows.0.1).unwrap_or_default(),
    };
    plan.launch(entry, u64::from(jobs.min(slots) * cluster), params)
}
