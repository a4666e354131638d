//! Describes a product's operands to TMA, for the Hopper kernels.

use super::kernel::Kernel;
use crate::layout::axes::Axis;
use crate::plan::product::{A, B, INNER_BATCH, K, OUT, OUTER_BATCH, Product, ProductAxis};
use warpfold_kernels::activation::Activation;
use warpfold_kernels::element::DType;
use warpfold_kernels::gemm::epilogue::Epilogue;
use warpfold_kernels::gemm::hopper::loader::{MN_MAJOR_LINE_BYTES, SLAB_ROWS};
use warpfold_kernels::gemm::hopper::params::{HopperParams, StoreMode};
use warpfold_kernels::gemm::hopper::store::{BOX_LINE_BYTES, BOX_ROWS};
use warpfold_kernels::gemm::{GemmParams, Matrix};
use warpfold_kernels::hw::{MmaType, TensorMap};
use warpfold_kernels::index::Unravel;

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

/// How a product whose k is not split stores its results.
pub fn store_mode(product: &Product) -> StoreMode {
    let Epilogue { bias, residual, carry, activation, wide, .. } = product.epilogue();
    let has_no_addends = bias.address == 0 && residual.address == 0 && activation == Activation::Identity;
    // The kernel loads a row of a bias or a residual in pairs, so an odd n would take it past the row's end.
    let has_pairs = |matrix: Matrix| matrix.vectors && product.n.len.is_multiple_of(2);
    let has_simple_addends = !wide
        && matches!(activation, Activation::Identity | Activation::Relu)
        && (bias.address == 0 || bias.column_stride == 0 || (has_pairs(bias) && bias.row_stride == 0))
        && (residual.address == 0 || has_pairs(residual));
    let suits_tma = !product.reads_output() && carry.address == 0 && (has_no_addends || has_simple_addends);

    let (bytes, [inner, outer]) = (product.out_dtype.bytes(), product.batch_axes());
    // TMA stores whole 16-byte pieces, even past the end of a line, so a line's length must be as aligned as a stride.
    let has_lines = |along: ProductAxis, across: &[ProductAxis]| {
        product.addresses[OUT].is_multiple_of(16)
            && along.strides[OUT] == 1
            && is_legal_stride(along.len as i64, bytes)
            && across.iter().all(|axis| axis.len == 1 || is_legal_stride(axis.strides[OUT], bytes))
    };
    match product.pixels() {
        _ if !suits_tma => StoreMode::General,
        Some(pixels) if !wide && residual.address == 0 && has_lines(product.n, pixels) => StoreMode::Pixels,
        None if has_lines(product.n, &[product.m, inner, outer]) => StoreMode::Rows,
        None if product.dtype == DType::F32 && has_lines(product.m, &[product.n, inner, outer]) => {
            StoreMode::Columns
        }
        _ => StoreMode::General,
    }
}

pub fn params(kernel: &Kernel, product: &Product, gemm: GemmParams) -> HopperParams {
    let store_mode = if gemm.schedule.splits() > 1 { StoreMode::Rows } else { store_mode(product) };
    let im2col = [A, B].map(|side| {
        product
            .implicit
            .as_ref()
            .filter(|implicit| implicit.input_side == side)
            .and_then(|implicit| implicit.operands.tma)
    });
    let input =
        |side: usize| im2col[side].map_or_else(|| input_map(kernel, product, side), |im2col| im2col.map);
    let maps = [input(A), input(B), output_map(product, &gemm, store_mode)];
    let tile_bytes = |side: usize| {
        let TensorMap { tile: [width, lines], element_bytes, .. } = maps[side];
        let slab = if [gemm.a, gemm.b][side].k_major { width } else { SLAB_ROWS } * lines;
        kernel.traits.tile.rows_of(side) / SLAB_ROWS * slab * element_bytes
    };
    let unravel = |[x, y, z, _images]: &[ProductAxis; 4]| Unravel::new([x, y, z].map(|axis| axis.len as u32));
    HopperParams {
        maps,
        maps_address: 0,
        stage_bytes: kernel.traits.terms * (tile_bytes(A) + tile_bytes(B)),
        store_mode,
        pixels: product.pixels().map(unravel).unwrap_or_default(),
        split_step: product.extents()[OUTER_BATCH] as u32,
        gemm,
        is_im2col: im2col.map(|im2col| im2col.is_some()),
        im2col: im2col[A].or(im2col[B]).map(|im2col| im2col.operand).unwrap_or_default(),
    }
}

/// An axis of one array.
fn axis(len: u64, stride: i64) -> Axis<1> {
    Axis { len, strides: [stride] }
}

/// A map of contiguous lines of `line` elements, with the `outer` axes after that, which TMA moves in boxes of `tile`.
fn map(address: u64, element_bytes: u32, line: u64, outer: &[Axis<1>], tile: [u32; 2]) -> TensorMap {
    // Even an axis that is not used needs a legal stride.
    let (extents, strides) = ([line, 1, 1, 1, 1], [16; 4]);
    let mut map = TensorMap { address, extents, strides, tile, element_bytes, ..TensorMap::default() };
    for (i, &Axis { len, strides: [stride] }) in outer.iter().enumerate() {
        if len > 1 && stride != 0 {
            (map.extents[1 + i], map.strides[i]) = (len, stride as u64 * u64::from(element_bytes));
        }
    }
    map
}

fn output_map(product: &Product, gemm: &GemmParams, store_mode: StoreMode) -> TensorMap {
    let (out, splits, [m, n, _, inner, outer]) =
        (gemm.epilogue.out, gemm.schedule.splits(), product.extents());
    let bytes = if gemm.epilogue.wide { product.dtype.accumulator() } else { product.dtype }.bytes() as u32;
    // The splits' partial sums follow each other as the outer batch axis does.
    let [inner_stride, outer_stride] = out.batch_strides;
    let (inner, outer) = (axis(inner, inner_stride), axis(outer * u64::from(splits), outer_stride));
    let columns = BOX_LINE_BYTES / bytes;
    match store_mode {
        StoreMode::General => TensorMap::default(),
        StoreMode::Rows => {
            // Rows of partial sums are padded to the whole 16-byte pieces that TMA stores.
            let line = if splits > 1 { out.row_stride as u64 } else { n };
            map(out.address, bytes, line, &[axis(m, out.row_stride), inner, outer], [columns, BOX_ROWS])
        }
        StoreMode::Columns => {
            map(out.address, bytes, m, &[axis(n, out.column_stride), inner, outer], [BOX_ROWS, columns])
        }
        StoreMode::Pixels => {
            let pixels = product.pixels().expect("only they take this store mode");
            let pixels = pixels.map(|along| axis(along.len, along.strides[OUT]));
            TensorMap {
                spatial_axes: 3,
                steps: [1; 3],
                ..map(out.address, bytes, n, &pixels, [columns, BOX_ROWS])
            }
        }
    }
}

fn input_map(kernel: &Kernel, product: &Product, side: usize) -> TensorMap {
    let (matrix, axes, bytes, traits) =
        (product.input(side), product.axes(), kernel.term_bytes(), &kernel.traits);
    let (fast, slow) = if matrix.k_major { (K, side) } else { (side, K) };
    let tile = match matrix.k_major {
        true => [traits.tile.k, axes[side].len.min(SLAB_ROWS.into()) as u32],
        false => [MN_MAJOR_LINE_BYTES / bytes, traits.tile.k],
    };
    let [slow, mut inner, outer] =
        [slow, INNER_BATCH, OUTER_BATCH].map(|i| axis(axes[i].len, axes[i].strides[side]));
    // Each matrix's terms follow one another, so they count as more matrices.
    if kernel.is_bf16x3() {
        let matrices = if matrix.batch_strides[0] == 0 { 1 } else { inner.len };
        inner = axis(matrices * u64::from(traits.terms), product.term_strides[side] as i64);
    }
    let map = map(matrix.address, bytes, axes[fast].len, &[slow, inner, outer], tile);
    TensorMap { round_to_tf32: (traits.mma_type == Some(MmaType::Tf32)).into(), ..map }
}
