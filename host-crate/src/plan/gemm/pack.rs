//! Packs the operands that a tensor-core kernel cannot load as they lie: copies them to scratch in aligned lines, and
//! for bf16x3 splits them into terms on the way.

use super::kernel::Kernel;
use crate::layout::Tensor;
use crate::layout::axes::{self, Axis};
use crate::plan::builder::{Plan, Planned, entry};
use crate::plan::copy::{self, FROM, TO};
use crate::plan::product::{EXTENTS, Extents, INNER_BATCH, K, OUTER_BATCH, Product};
use warpfold_kernels::element::DType;
use warpfold_kernels::gemm::catalog::PACK;
use warpfold_kernels::gemm::format::{Bf16x3, Format};
use warpfold_kernels::gemm::pack::{BLOCK_VECTORS, PackParams, PackTraits};
use warpfold_kernels::index::FastDivmod64;

const VECTOR_BYTES: u64 = 16;
pub const CACHE_LINE_BYTES: u64 = 128;

/// The layout of a chunk of an operand in scratch: lines, then terms, then the batch axes that the operand moves along.
pub(super) struct Packing {
    side: usize,
    /// The axes along a line and across the lines.
    fast: usize,
    slow: usize,
    element_bytes: u64,
    /// For bf16x3.
    term_stride: Option<u64>,
    pub strides: Extents,
    len: u64,
}

impl Packing {
    pub fn new(product: &Product, kernel: &Kernel, side: usize, k_major: bool, extents: &Extents) -> Self {
        let (fast, slow) = if k_major { (K, side) } else { (side, K) };
        let element_bytes = u64::from(kernel.term_bytes(side));
        // Lines that start on a cache line load faster, unless the padding would be much of them.
        let is_long = extents[fast] * element_bytes >= 4 * CACHE_LINE_BYTES;
        let alignment = if is_long { CACHE_LINE_BYTES } else { VECTOR_BYTES };
        let mut strides = [0; EXTENTS];
        (strides[fast], strides[slow]) = (1, extents[fast].next_multiple_of(alignment / element_bytes));
        let term_stride = strides[slow].saturating_mul(extents[slow]);
        let mut len = term_stride.saturating_mul(kernel.terms(side).into());
        for axis in
            [INNER_BATCH, OUTER_BATCH].into_iter().filter(|&axis| product.axes()[axis].strides[side] != 0)
        {
            (strides[axis], len) = (len, len.saturating_mul(extents[axis]));
        }
        Self {
            side,
            fast,
            slow,
            element_bytes,
            term_stride: (kernel.terms(side) > 1).then_some(term_stride),
            strides,
            len,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.len.saturating_mul(self.element_bytes)
    }

    /// Copies the operand of a `chunk` to `address`.
    pub fn pack(&self, plan: &mut Plan, chunk: &Product, address: u64) -> Planned {
        let from = chunk.addresses[self.side];
        let all = [self.fast, self.slow, INNER_BATCH, OUTER_BATCH].map(|axis| {
            let len = if self.strides[axis] == 0 { 1 } else { chunk.axes()[axis].len };
            Axis { len, strides: [chunk.axes()[axis].strides[self.side], self.strides[axis] as i64] }
        });
        let transposes = chunk.input(self.side).k_major != (self.fast == K);
        if transposes && self.term_stride.is_none() {
            let tensor = |address, which: usize| {
                let (shape, strides) =
                    all.iter().map(|axis| (axis.len as usize, axis.strides[which] as isize)).unzip();
                Tensor { address, dtype: chunk.dtype, shape, strides }
            };
            return copy::copy(plan, &tensor(from, FROM), &tensor(address, TO));
        }
        let target = Target { address, line_len: all[0].len, term_stride: self.term_stride };
        pack_lines(plan, from, chunk.dtype, &all, &target)
    }

    /// Makes a `chunk` read its operand from the packed copy at `address`.
    pub fn redirect(&self, chunk: &mut Product, address: u64) {
        chunk.addresses[self.side] = address;
        chunk.axes_mut().zip(self.strides).for_each(|(axis, stride)| axis.strides[self.side] = stride as i64);
        chunk.term_stride = self.term_stride.unwrap_or(chunk.term_stride);
    }
}

/// Where packed lines go.
pub struct Target {
    pub address: u64,
    /// Zeros fill each line up to this, and then to a whole vector.
    pub line_len: u64,
    /// If there is one, the elements are split into the terms of bf16x3, this far apart.
    pub term_stride: Option<u64>,
}

/// Each axis has its strides in the source and in the target. The first runs along the lines.
pub fn pack_lines(plan: &mut Plan, from: u64, dtype: DType, axes: &[Axis<2>], target: &Target) -> Planned {
    let (line, others) = (axes[0], axes::simplify(axes[1..].iter().copied(), FROM));
    let per_vector = |dtype: DType| VECTOR_BYTES / dtype.bytes() as u64;
    let is_aligned = from.is_multiple_of(VECTOR_BYTES)
        && others.iter().all(|axis| axis.strides[FROM] % per_vector(dtype) as i64 == 0);
    let is_faster_across =
        others.first().is_some_and(|axis| axis.strides[FROM].abs() < line.strides[FROM].abs());
    // A warp then takes two vectors of each of sixteen lines, which fills whole sectors on both sides.
    let (lines, abreast_bits) = (axes::layout(&others), if is_faster_across { 4 } else { 0 });
    let (stored, terms) =
        if target.term_stride.is_some() { (DType::Bf16, Bf16x3::TERMS) } else { (dtype, 1) };
    let line_vectors = target.line_len.div_ceil(per_vector(stored));
    let params = PackParams {
        from,
        to: target.address,
        len: line.len,
        stride: line.strides[FROM],
        line_vectors: FastDivmod64::new(line_vectors),
        abreast_bits,
        vectors: is_aligned && line.strides[FROM] == 1,
        lines,
        term_stride: target.term_stride.unwrap_or(0) as i64,
    };
    let blocks = (lines.len.next_multiple_of(1 << abreast_bits) * line_vectors).div_ceil(BLOCK_VECTORS);
    plan.launch(entry(PACK, PackTraits { element_bytes: dtype.bytes(), terms }), blocks, params)
}
