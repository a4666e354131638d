//! Repacks the operands that a tensor-core kernel cannot load as they lie.

use super::options::Kernel;
use super::product::{EXTENTS, Extents, K, Product};
use crate::plan::axes::{self, Axis};
use crate::plan::{Plan, Planned, Tensor, copy, entry};
use warpfold_kernels::catalog::PACK;
use warpfold_kernels::element::DType;
use warpfold_kernels::gemm::pack::{BLOCK_VECTORS, PackParams};
use warpfold_kernels::hw::MmaType;
use warpfold_kernels::index::FastDivmod64;

/// A piece of an operand in scratch: lines, then terms, then the batch axes that the operand moves along.
pub(super) struct Packing {
    /// The axes along a line and across the lines.
    fast: usize,
    slow: usize,
    element_bytes: u64,
    pub term_stride: u64,
    pub strides: Extents,
    len: u64,
}

impl Packing {
    pub fn new(product: &Product, kernel: &Kernel, side: usize, k_major: bool, extents: &Extents) -> Self {
        let (fast, slow) = if k_major { (K, side) } else { (side, K) };
        let element_bytes = kernel.traits.mma_type.map_or(1, MmaType::bytes).into();
        // Lines that start on a cache line load faster, unless the padding would be much of them.
        let alignment = if extents[fast] * element_bytes >= 512 { 128 } else { 16 };
        let mut strides = [0; EXTENTS];
        (strides[fast], strides[slow]) = (1, extents[fast].next_multiple_of(alignment / element_bytes));
        let term_stride = strides[slow].saturating_mul(extents[slow]);
        let mut len = term_stride.saturating_mul(kernel.traits.terms.into());
        for axis in (K + 1..EXTENTS).filter(|&axis| product.axes()[axis].strides[side] != 0) {
            (strides[axis], len) = (len, len.saturating_mul(extents[axis]));
        }
        Self { fast, slow, element_bytes, term_stride, strides, len }
    }

    pub fn bytes(&self) -> u64 {
        self.len.saturating_mul(self.element_bytes)
    }
}

/// Copies one operand of a piece to `address`. With a `fallback_flag`, it is split into terms.
pub(super) fn pack(
    plan: &mut Plan,
    piece: &Product,
    side: usize,
    packing: &Packing,
    address: u64,
    fallback_flag: Option<u64>,
) -> Planned {
    let (from, source) = (piece.addresses[side], piece.input(side));
    let axis = |i: usize| {
        let len = if packing.strides[i] == 0 { 1 } else { piece.axes()[i].len };
        Axis { len, strides: [piece.axes()[i].strides[side], packing.strides[i] as i64] }
    };
    let all = [packing.fast, packing.slow, K + 1, K + 2].map(axis);
    let keeps_order = source.k_major == (packing.fast == K);
    if !keeps_order && fallback_flag.is_none() {
        let tensor = |address, which: usize| {
            let (shape, strides) =
                all.iter().map(|axis| (axis.len as usize, axis.strides[which] as isize)).unzip();
            Tensor { address, dtype: piece.dtype, shape, strides }
        };
        return copy(plan, &tensor(from, 0), &tensor(address, 1));
    }
    let target = Target { address, line_len: all[0].len, term_stride: packing.term_stride, fallback_flag };
    pack_lines(plan, (from, piece.dtype), &all, &target)
}

/// Where packed lines go.
pub struct Target {
    pub address: u64,
    /// Zeros fill each line up to this, and then to a whole vector.
    pub line_len: u64,
    /// With a fallback flag, the elements are split into terms this far apart.
    pub term_stride: u64,
    pub fallback_flag: Option<u64>,
}

/// Each axis has its strides in the source and in the target. The first runs along the lines.
pub fn pack_lines(
    plan: &mut Plan,
    (from, dtype): (u64, DType),
    axes: &[Axis<2>],
    target: &Target,
) -> Planned {
    let (line, others) = (axes[0], axes::simplify(axes[1..].iter().copied(), 0));
    let per_vector = |bytes: usize| 16 / bytes as u64;
    let is_aligned = from.is_multiple_of(16)
        && others.iter().all(|axis| axis.strides[0] % per_vector(dtype.bytes()) as i64 == 0);
    let runs_across = others.first().is_some_and(|axis| axis.strides[0].abs() < line.strides[0].abs());
    // Sixteen lines of two vectors fill whole sectors on both sides.
    let (lines, abreast_bits) = (axes::layout(&others), if runs_across { 4 } else { 0 });
    let line_vectors =
        target.line_len.div_ceil(per_vector(if target.fallback_flag.is_some() { 2 } else { dtype.bytes() }));
    let params = PackParams {
        from,
        to: target.address,
        len: line.len,
        stride: line.strides[0],
        line_vectors: FastDivmod64::new(line_vectors),
        abreast_bits,
        vectors: is_aligned && line.strides[0] == 1,
        lines,
        term_stride: target.term_stride as i64,
        fallback_flag: target.fallback_flag.unwrap_or(0),
    };
    let kernel = entry(PACK, (dtype.bytes(), if target.fallback_flag.is_some() { 3 } else { 1 }));
    plan.launch(
        kernel,
        (lines.len.next_multiple_of(1 << abreast_bits) * line_vectors).div_ceil(BLOCK_VECTORS),
        params,
    )
}
