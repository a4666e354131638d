//! Describes a product's operands to TMA, and sizes the persistent grid.

use super::Product;
use super::product::{A, B, K, OUT, ProductAxis};
use crate::plan::{Plan, Planned};
use warpfold_kernels::activation::Activation;
use warpfold_kernels::element::DType;
use warpfold_kernels::gemm::epilogue::Epilogue;
use warpfold_kernels::gemm::hopper::HopperParams;
use warpfold_kernels::gemm::hopper::loader::{CHUNK_ROWS, MN_MAJOR_LINE_BYTES};
use warpfold_kernels::gemm::hopper::store::{BOX_LINE_BYTES, BOX_ROWS, StoreMode};
use warpfold_kernels::gemm::{GemmParams, GemmTraits};
use warpfold_kernels::hw::{MmaType, TensorMap};
use warpfold_kernels::index::Unravel;
use warpfold_kernels::kernel::Entry;

/// Whether TMA takes this stride, of an axis that is longer than 1.
fn is_legal_stride(elements: i64, element_bytes: usize) -> bool {
    let bytes = elements.saturating_mul(element_bytes as i64);
    (1..1 << 40).contains(&bytes) && bytes % 16 == 0
}

/// Whether TMA can load `a` or `b` as it lies. A broadcast batch axis is simply left out of its map.
pub fn can_load(product: &Product, side: usize) -> bool {
    let (matrix, bytes) = (product.input(side), product.dtype.bytes());
    let slow = product.axes()[if matrix.k_major { side } else { K }];
    matrix.vectors
        && (slow.len == 1 || is_legal_stride(slow.strides[side], bytes))
        && matrix.batch_strides.iter().all(|&stride| stride == 0 || is_legal_stride(stride, bytes))
}

/// How the sums of a product whose k is not split leave the kernel. TMA stores whole 16-byte pieces, even past the end
/// of a line.
pub fn store_mode(product: &Product) -> StoreMode {
    let Epilogue { bias, residual, carry, beta, activation, wide, .. } = product.epilogue();
    let is_bare = (bias.address, residual.address, activation) == (0, 0, Activation::Identity);
    let is_layer = !wide
        && matches!(activation, Activation::Identity | Activation::Relu)
        && (bias.address == 0 || bias.column_stride == 0 || (bias.vectors && bias.row_stride == 0))
        && (residual.address == 0 || residual.vectors);
    let is_light = (beta, carry.address) == (0.0, 0) && (is_bare || is_layer);

    let (bytes, [inner, outer]) = (product.out_dtype.bytes(), product.batch_axes());
    let has_lines = |along: ProductAxis, across: &[ProductAxis]| {
        product.addresses[OUT].is_multiple_of(16)
            && along.strides[OUT] == 1
            && is_legal_stride(along.len as i64, bytes)
            && across.iter().all(|axis| axis.len == 1 || is_legal_stride(axis.strides[OUT], bytes))
    };
    match product.pixels() {
        _ if !is_light => StoreMode::General,
        Some(pixels) if !wide && residual.address == 0 && has_lines(product.n, pixels) => StoreMode::Pixels,
        None if has_lines(product.n, &[product.m, inner, outer]) => StoreMode::Rows,
        None if product.dtype == DType::F32 && has_lines(product.m, &[product.n, inner, outer]) => {
            StoreMode::Columns
        }
        _ => StoreMode::General,
    }
}

/// `outer` holds the length and stride of each axis after the first.
fn map(address: u64, element_bytes: u32, line: u64, outer: &[(u64, i64)], tile: [u32; 2]) -> TensorMap {
    let mut map = TensorMap {
        address,
        extents: [line, 1, 1, 1, 1],
        strides: [16; 4],
        tile,
        element_bytes,
        ..TensorMap::default()
    };
    for (i, &(len, stride)) in outer.iter().enumerate().filter(|&(_, &(len, stride))| len > 1 && stride != 0)
    {
        (map.extents[1 + i], map.strides[i]) = (len, stride as u64 * u64::from(element_bytes));
    }
    map
}

fn output_map(product: &Product, gemm: &GemmParams, store_mode: StoreMode) -> TensorMap {
    let (out, splits, [inner, outer]) =
        (gemm.epilogue.out, gemm.schedule.splits(), product.batch_axes().map(|axis| axis.len));
    let bytes = if gemm.epilogue.wide { 4 } else { product.dtype.bytes() as u32 };
    // Splits follow each other as the last batch axis does.
    let [inner, outer] = [(inner, out.batch_strides[0]), (outer * u64::from(splits), out.batch_strides[1])];
    let ([m, n, _], columns) = (product.sizes(), BOX_LINE_BYTES / bytes);
    match store_mode {
        StoreMode::General => TensorMap::default(),
        StoreMode::Rows => {
            // Rows of partial sums are padded to the whole 16-byte pieces that TMA stores.
            let line = if splits > 1 { out.row_stride as u64 } else { n };
            map(out.address, bytes, line, &[(m, out.row_stride), inner, outer], [columns, BOX_ROWS])
        }
        StoreMode::Columns => {
            map(out.address, bytes, m, &[(n, out.column_stride), inner, outer], [BOX_ROWS, columns])
        }
        StoreMode::Pixels => {
            let pixels = product
                .pixels()
                .expect("only they take this outlet")
                .map(|axis| (axis.len, axis.strides[OUT]));
            TensorMap {
                spatial_axes: 3,
                steps: [1; 3],
                ..map(out.address, bytes, n, &pixels, [columns, BOX_ROWS])
            }
        }
    }
}

fn input_map(product: &Product, traits: &GemmTraits, side: usize) -> TensorMap {
    let (matrix, axes, block_k) = (product.input(side), product.axes(), traits.tile[2]);
    let bytes = traits.mma_type.map_or(1, MmaType::bytes);
    let (fast, slow, tile) = if matrix.k_major {
        (K, side, [block_k, axes[side].len.min(CHUNK_ROWS.into()) as u32])
    } else {
        (side, K, [MN_MAJOR_LINE_BYTES / bytes, block_k])
    };
    let mut outer = [slow, K + 1, K + 2].map(|axis| (axes[axis].len, axes[axis].strides[side]));
    if traits.terms > 1 {
        let matrices = if matrix.batch_strides[0] == 0 { 1 } else { outer[1].0 };
        outer[1] = (matrices * u64::from(traits.terms), product.term_strides[side] as i64);
    }
    let map = map(matrix.address, bytes, axes[fast].len, &outer, tile);
    TensorMap { round_to_tf32: (traits.mma_type == Some(MmaType::Tf32)).into(), ..map }
}

pub fn launch(
    plan: &mut Plan,
    entry: &'static Entry<HopperParams, GemmTraits>,
    product: &Product,
    gemm: GemmParams,
) -> Planned {
    let store_mode = if gemm.schedule.splits() > 1 { StoreMode::Rows } else { store_mode(product) };
    let windows = product.gathered.as_ref().and_then(|(gathered, side)| Some((gathered.tma?, *side)));
    let input = |side: usize| match windows {
        Some(((map, _), windowed)) if windowed == side => map,
        _ => input_map(product, &entry.traits, side),
    };
    let maps = [input(A), input(B), output_map(product, &gemm, store_mode)];

    let (cluster, work_tiles) = (entry.point.cluster, gemm.schedule.work_tiles);
    let slots =
        (plan.properties.multiprocessors * plan.properties.resident_blocks(&entry.point) / cluster).max(1);
    let operand_bytes = |side: usize| {
        let TensorMap { tile: [width, lines], element_bytes, .. } = maps[side];
        let chunk = if [gemm.a, gemm.b][side].k_major { width } else { CHUNK_ROWS } * lines;
        entry.traits.tile[side] / CHUNK_ROWS * chunk * element_bytes
    };
    let stage_bytes = entry.traits.terms * (operand_bytes(A) + operand_bytes(B));
    let params = HopperParams {
        maps,
        maps_address: 0,
        stage_bytes,
        store_mode,
        pixels: product
            .pixels()
            .map_or(Unravel::default(), |pixels| Unravel::new([0, 1, 2].map(|i| pixels[i].len as u32))),
        split_step: product.batch_axes()[1].len as u32,
        gemm,
        is_windowed: [A, B].map(|side| windows.is_some_and(|windows| windows.1 == side)),
        windows: windows.map(|windows| windows.0.1).unwrap_or_default(),
    };
    plan.launch(entry, u64::from(work_tiles.min(slots) * cluster), params)
}
