//! Describes a product's operands to TMA, for the Hopper kernels.

use super::kernel::Kernel;
use crate::layout::axes::Axis;
use crate::plan::product::gathered::Im2colMaps;
use crate::plan::product::{A, B, BIAS, INNER_BATCH, K, OUT, OUTER_BATCH, Product, ProductAxis, RESIDUAL};
use warpfold_kernels::gemm::epilogue::Epilogue;
use warpfold_kernels::gemm::hopper::boxes::{box_columns, box_rows};
use warpfold_kernels::gemm::hopper::config::{k_major_copies, parts_of_copy};
use warpfold_kernels::gemm::hopper::params::HopperParams;
use warpfold_kernels::gemm::hopper::variant::{BiasLayout, BoxedAddend, Choices, StoreMode, Variant};
use warpfold_kernels::gemm::{GemmParams, Matrix};
use warpfold_kernels::hw::{MmaType, TensorMap};
use warpfold_kernels::index::Unravel;
use warpfold_kernels::tile::shared::WIDEST_LINE_BYTES;

/// Whether TMA takes this stride, of an axis that is longer than 1.
pub fn is_legal_stride(elements: i64, element_bytes: usize) -> bool {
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

/// Whether TMA can move the output, or the residual, in the boxes of a store mode.
fn has_boxes(product: &Product, operand: usize, mode: StoreMode) -> bool {
    let (bytes, [inner, outer]) = (product.out_dtype.bytes(), product.batch_axes());
    // TMA stores whole 16-byte pieces, even past the end of a line, so a line's length must be as aligned as a stride.
    let has_lines = |along: ProductAxis, across: &[ProductAxis]| {
        product.addresses[operand].is_multiple_of(16)
            && along.strides[operand] == 1
            && is_legal_stride(along.len as i64, bytes)
            && across.iter().all(|axis| axis.len == 1 || is_legal_stride(axis.strides[operand], bytes))
    };
    match (mode, product.pixels()) {
        (StoreMode::Rows, None) => has_lines(product.n, &[product.m, inner, outer]),
        (StoreMode::Columns, None) => has_lines(product.m, &[product.n, inner, outer]),
        (StoreMode::Pixels, Some(pixels)) => has_lines(product.n, pixels),
        _ => false,
    }
}

/// How a product whose k is not split stores its results.
pub fn store_mode(product: &Product) -> StoreMode {
    let mut modes = [StoreMode::Rows, StoreMode::Columns, StoreMode::Pixels].into_iter();
    modes.find(|&mode| has_boxes(product, OUT, mode)).unwrap_or(StoreMode::General)
}

fn boxed_addend(product: &Product, mode: StoreMode) -> BoxedAddend {
    if product.addresses[RESIDUAL] != 0 && has_boxes(product, RESIDUAL, mode) {
        BoxedAddend::Residual
    } else if product.reads_output() && mode != StoreMode::General {
        BoxedAddend::Output
    } else {
        BoxedAddend::None
    }
}

/// The addends with a value for each output that have to come by ordinary loads.
pub fn unboxed_addends(product: &Product) -> u32 {
    let is_boxed = boxed_addend(product, store_mode(product)) != BoxedAddend::None;
    product.whole_addends() - u32::from(is_boxed)
}

/// Whether the epilogue can reach the pixels of a strided view. Its ordinary loads and stores take only matrices.
pub fn can_store_pixels(product: &Product, pixels: &[ProductAxis; 4]) -> bool {
    store_mode(product) == StoreMode::Pixels
        && unboxed_addends(product) == 0
        && pixels.iter().all(|axis| axis.len == 1 || axis.strides[BIAS] == 0)
}

fn bias_layout(bias: &Matrix, columns: u64) -> BiasLayout {
    match bias {
        Matrix { address: 0, .. } => BiasLayout::Other,
        Matrix { column_stride: 0, .. } => BiasLayout::Column,
        // An odd length would take the last pair past the row's end.
        Matrix { row_stride: 0, vectors: true, .. } if columns.is_multiple_of(2) => BiasLayout::Row,
        _ => BiasLayout::Other,
    }
}

/// The copies that fill one term of an operand's tile in a stage, by all the blocks that share it.
#[derive(Clone, Copy)]
pub struct Copies {
    pub count: u32,
    /// Of each one's box.
    pub line_len: u32,
    pub lines: u32,
}

impl Copies {
    /// For an operand of so many `rows`.
    pub fn new(kernel: &Kernel, side: usize, k_major: bool, rows: u64) -> Self {
        let tile = kernel.traits.tile;
        let line_len = if k_major { tile.k } else { WIDEST_LINE_BYTES / kernel.term_bytes(side) };
        let whole =
            if k_major { k_major_copies(tile.rows_of(side)) } else { tile.rows_of(side).div_ceil(line_len) };
        let count = whole * parts_of_copy(whole * kernel.terms(side), kernel.blocks_sharing(side));
        // bf16x3 looks at its sums eight columns at a time, and must find no stale data there.
        let rows = rows.next_multiple_of(if kernel.terms(side) > 1 { 8 } else { 1 });
        let lines = if k_major {
            rows.min((tile.rows_of(side) / count).into()) as u32
        } else {
            tile.k * whole / count
        };
        Self { count, line_len, lines }
    }

    /// Those of a product's operand. An im2col map has no shorter boxes.
    pub fn of(kernel: &Kernel, product: &Product, side: usize, k_major: bool) -> Self {
        Self::new(
            kernel,
            side,
            k_major,
            if product.gathers(side) { u32::MAX.into() } else { product.axes()[side].len },
        )
    }
}

pub fn params(kernel: &Kernel, product: &Product, gemm: GemmParams) -> HopperParams {
    let Epilogue { bias, residual, carry, beta, activation, wide, .. } = gemm.epilogue;
    let is_split = gemm.schedule.splits() > 1;
    let store_mode = if is_split { StoreMode::Rows } else { store_mode(product) };
    let boxed_addend = if is_split { BoxedAddend::None } else { boxed_addend(product, store_mode) };
    let output_map =
        |matrix: &Matrix, operand| output_map(kernel, product, &gemm, store_mode, matrix, operand);
    let addend_map = match boxed_addend {
        BoxedAddend::None => TensorMap::default(),
        BoxedAddend::Output => output_map(&gemm.epilogue.out, OUT),
        BoxedAddend::Residual => output_map(&residual, RESIDUAL),
    };

    let k_major = [gemm.a.k_major, gemm.b.k_major];
    let copies = [A, B].map(|side| Copies::of(kernel, product, side, k_major[side]));
    let bytes = |side: usize| {
        let Copies { count, line_len, lines } = copies[side];
        kernel.terms(side) * count * lines * line_len * kernel.term_bytes(side)
    };
    let [a_map, b_map] = [A, B].map(|side| TensorMap {
        tile: [copies[side].line_len, copies[side].lines],
        round_to_tf32: (kernel.traits.mma_type == Some(MmaType::Tf32)).into(),
        ..input_map(kernel, product, side)
    });
    let bias_layout = bias_layout(&bias, product.n.len);
    let choices = Choices {
        is_mn_major: k_major.map(|k_major| !k_major),
        is_im2col: [A, B].map(|side| product.gathers(side)),
        is_wide: wide && product.dtype.bytes() == 2,
        has_other_addends: carry.address != 0
            || (beta != 0.0 && boxed_addend != BoxedAddend::Output)
            || (residual.address != 0 && boxed_addend != BoxedAddend::Residual)
            || (bias.address != 0 && bias_layout == BiasLayout::Other),
        groups: product.groups_in_line(),
        store_mode,
        boxed_addend,
        bias_layout,
        activation,
        cluster: kernel.cluster,
    };
    let unravel = |[x, y, z, _images]: &[ProductAxis; 4]| Unravel::new([x, y, z].map(|axis| axis.len as u32));
    HopperParams {
        maps: [a_map, b_map, output_map(&gemm.epilogue.out, OUT), addend_map],
        maps_address: 0,
        variant: Variant::new(choices),
        pixels: product.pixels().map(unravel).unwrap_or_default(),
        split_step: product.extents()[OUTER_BATCH] as u32,
        stage_bytes: bytes(A) + bytes(B),
        gemm,
        im2col: product.im2col().map(|im2col| im2col.operand).unwrap_or_default(),
    }
}

/// An axis of one array.
pub fn axis(len: u64, stride: i64) -> Axis<1> {
    Axis { len, strides: [stride] }
}

/// A map of contiguous lines of `line` elements, with the `outer` axes after that. It has no box yet.
pub fn map(address: u64, element_bytes: u32, line: u64, outer: &[Axis<1>]) -> TensorMap {
    // Even an axis that is not used needs a legal stride.
    let (extents, strides) = ([line, 1, 1, 1, 1], [16; 4]);
    let mut map = TensorMap { address, extents, strides, element_bytes, ..TensorMap::default() };
    for (i, &Axis { len, strides: [stride] }) in outer.iter().enumerate() {
        if len > 1 && stride != 0 {
            (map.extents[1 + i], map.strides[i]) = (len, stride as u64 * u64::from(element_bytes));
        }
    }
    map
}

/// Of the epilogue's `matrix`, which is the product's `operand` or else its partial sums.
fn output_map(
    kernel: &Kernel,
    product: &Product,
    gemm: &GemmParams,
    mode: StoreMode,
    matrix: &Matrix,
    operand: usize,
) -> TensorMap {
    let (splits, [m, n, _, inner, outer]) = (gemm.schedule.splits(), product.extents());
    let bytes = if gemm.epilogue.wide { product.dtype.accumulator() } else { product.dtype }.bytes() as u32;
    // The splits' partial sums follow each other as the outer batch axis does.
    let Matrix { address, row_stride, column_stride, batch_strides: [inner_stride, outer_stride], .. } =
        *matrix;
    let (inner, outer) = (axis(inner, inner_stride), axis(outer * u64::from(splits), outer_stride));
    let tile @ [columns, rows] =
        [box_columns(kernel.traits.tile.n, bytes), box_rows(mode == StoreMode::Columns, bytes)];
    match mode {
        StoreMode::General => TensorMap::default(),
        StoreMode::Rows => {
            // Rows of partial sums are padded to the whole 16-byte pieces that TMA stores.
            let line = if splits > 1 { row_stride as u64 } else { n };
            TensorMap { tile, ..map(address, bytes, line, &[axis(m, row_stride), inner, outer]) }
        }
        StoreMode::Columns => TensorMap {
            tile: [rows, columns],
            ..map(address, bytes, m, &[axis(n, column_stride), inner, outer])
        },
        StoreMode::Pixels => {
            let pixels = product.pixels().expect("only they take this store mode");
            let pixels = pixels.map(|along| axis(along.len, along.strides[operand]));
            TensorMap { tile, spatial_axes: 3, steps: [1; 3], ..map(address, bytes, n, &pixels) }
        }
    }
}

fn input_map(kernel: &Kernel, product: &Product, side: usize) -> TensorMap {
    let gathered =
        |im2col: &Im2colMaps| if product.gathers(side) { Some(im2col.input) } else { im2col.filters };
    if let Some(map) = product.im2col().and_then(gathered) {
        return map;
    }
    let (matrix, axes) = (product.input(side), product.axes());
    let (fast, slow) = if matrix.k_major { (K, side) } else { (side, K) };
    let [slow, mut inner, outer] =
        [slow, INNER_BATCH, OUTER_BATCH].map(|i| axis(axes[i].len, axes[i].strides[side]));
    // Each matrix's terms follow one another, so they count as more matrices.
    if kernel.terms(side) > 1 {
        let matrices = if matrix.batch_strides[0] == 0 { 1 } else { inner.len };
        inner = axis(matrices * u64::from(kernel.terms(side)), product.term_stride as i64);
    }
    map(matrix.address, kernel.term_bytes(side), axes[fast].len, &[slow, inner, outer])
}
