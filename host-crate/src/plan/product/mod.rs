//! A product as axes that run through all of its operands.

mod axes;
pub mod gathered;
mod scaling;

pub use axes::*;
pub use scaling::{Precision, Scaling};

use super::chunking::Round;
use super::slots::Factor;
use crate::layout::axes::{Axes, Axis, simplify, size};
use crate::layout::{Tensor, offset_address};
use gathered::{Im2colMaps, Implicit};
use warpfold_kernels::activation::Activation;
use warpfold_kernels::element::DType;
use warpfold_kernels::gemm::epilogue::Epilogue;
use warpfold_kernels::gemm::{BATCH_AXES, Matrix};

/// `out = activation(alpha * (carry + a b) + beta * out + bias + residual)`.
#[derive(Clone, Debug)]
pub struct Product {
    pub dtype: DType,
    pub out_dtype: DType,
    pub precision: Precision,
    pub scaling: Scaling,
    /// Of each operand's first element. 0 for a bias, residual or carry that is absent.
    pub addresses: [u64; OPERANDS],
    /// Does not move in `b`.
    pub m: ProductAxis,
    /// Does not move in `a`.
    pub n: ProductAxis,
    /// Moves only in `a` and `b`.
    pub k: ProductAxis,
    pub batch: Axes<OPERANDS>,
    /// Whether `a` and `b` are K-major, once that is settled. A chunk's own axes might not show it, if one has length
    /// 1.
    pub k_major: Option<[bool; 2]>,
    /// For bf16x3: from one term of `b` to the next.
    pub term_stride: u64,
    pub implicit: Option<Implicit>,
}

impl Product {
    pub fn dtype_of(&self, operand: usize) -> DType {
        match operand {
            A | B => self.dtype,
            CARRY => self.dtype.accumulator(),
            _ => self.out_dtype,
        }
    }

    /// Moves every operand's first element on by its offset.
    pub fn advance(&mut self, offsets: [i64; OPERANDS]) {
        for (operand, offset) in offsets.into_iter().enumerate() {
            self.addresses[operand] = offset_address(self.addresses[operand], self.dtype_of(operand), offset);
        }
    }

    /// An operand's first matrix, with the axes m, n and k. Its stride is 0 along the one that it lacks.
    pub fn first_matrix(&self, operand: usize) -> Tensor {
        let axes = [self.m, self.n, self.k].into_iter();
        let (shape, strides) = axes.map(|axis| (axis.len as usize, axis.strides[operand] as isize)).unzip();
        Tensor { address: self.addresses[operand], dtype: self.dtype_of(operand), shape, strides }
    }

    /// Puts an operand where a tensor like [`Self::first_matrix`] is.
    pub fn set_first_matrix(&mut self, operand: usize, matrix: &Tensor) {
        self.addresses[operand] = matrix.address;
        self.axes_mut()
            .zip(&matrix.strides)
            .for_each(|(axis, &stride)| axis.strides[operand] = stride as i64);
    }

    /// Merges batch axes with each other, and into m or n where only one operand moves along them.
    pub fn simplify(&mut self) {
        for axis in simplify(std::mem::take(&mut self.batch), OUT) {
            let joined = |side: ProductAxis, still: usize| {
                side.merge(axis).or_else(|| axis.merge(side)).filter(|_| axis.strides[still] == 0)
            };
            match (joined(self.m, B), joined(self.n, A)) {
                (Some(m), _) => self.m = m,
                (_, Some(n)) => self.n = n,
                _ => self.batch.push(axis),
            }
        }
    }

    /// The same work, as `out^T = b^T a^T`.
    pub fn transposed(&self) -> Self {
        let mut other = Self { m: self.n, n: self.m, ..self.clone() };
        other.addresses.swap(A, B);
        other.k_major.iter_mut().for_each(|k_major| k_major.swap(A, B));
        other.implicit.iter_mut().for_each(|implicit| implicit.input_side = A + B - implicit.input_side);
        other.axes_mut().for_each(|axis| axis.strides.swap(A, B));
        other
    }

    pub fn axes_mut(&mut self) -> impl Iterator<Item = &mut ProductAxis> {
        [&mut self.m, &mut self.n, &mut self.k].into_iter().chain(&mut self.batch)
    }

    /// The axes of the output.
    pub fn output_axes_mut(&mut self) -> impl Iterator<Item = &mut ProductAxis> {
        [&mut self.n, &mut self.m].into_iter().chain(&mut self.batch)
    }

    pub fn sizes(&self) -> [u64; 3] {
        [self.m.len, self.n.len, self.k.len]
    }

    /// In the order of [`Extents`].
    pub fn axes(&self) -> [ProductAxis; EXTENTS] {
        let [inner, outer] = self.batch_axes();
        [self.m, self.n, self.k, inner, outer]
    }

    pub fn extents(&self) -> Extents {
        self.axes().map(|axis| axis.len)
    }

    /// The box at `corner`, as far as the product reaches.
    pub fn part(&self, corner: &Extents, extents: &Extents) -> Self {
        let mut part = self.clone();
        self.axes().iter().zip(corner).for_each(|(axis, &start)| part.advance(axis.at(start)));
        part.axes_mut().enumerate().for_each(|(i, axis)| axis.len = extents[i].min(axis.len - corner[i]));
        part
    }

    /// As [`gathered::Gathered::pixels`].
    pub fn pixels(&self) -> Option<&[ProductAxis; 4]> {
        self.implicit.as_ref()?.operands.pixels.as_ref()
    }

    /// Whether `a` or `b` is the windows of a convolution's input.
    pub fn gathers(&self, side: usize) -> bool {
        self.implicit.as_ref().is_some_and(|implicit| implicit.input_side == side)
    }

    /// More than 1 only on a convolution's block diagonal.
    pub fn groups_in_line(&self) -> u32 {
        self.implicit.as_ref().map_or(1, |implicit| implicit.operands.groups_in_line)
    }

    pub fn im2col(&self) -> Option<&Im2colMaps> {
        self.implicit.as_ref()?.operands.tma.as_ref()
    }

    /// How many of the epilogue's addends have a value for each output.
    pub fn whole_addends(&self) -> u32 {
        [self.reads_output(), self.addresses[RESIDUAL] != 0, self.addresses[CARRY] != 0]
            .into_iter()
            .map(u32::from)
            .sum()
    }

    pub fn matrices(&self) -> u64 {
        size(&self.batch)
    }

    /// The axes that a kernel walks, once the others have been peeled off.
    pub fn batch_axes(&self) -> [ProductAxis; BATCH_AXES] {
        std::array::from_fn(|i| self.batch.get(i).copied().unwrap_or(Axis::UNIT))
    }

    /// Whether the epilogue adds to what the output holds.
    pub fn reads_output(&self) -> bool {
        self.scaling.beta != Factor::Zero
    }

    /// Makes this one of several rounds whose sums are carried in dense memory at `sums`. Only the last runs the real
    /// epilogue. The first keeps any carry that it has, so rounds can nest.
    pub fn carry_in_scratch(&mut self, sums: u64, Round { is_first, is_last }: Round) {
        let mut ordered: Vec<_> = self.output_axes_mut().collect();
        ordered.sort_by_key(|axis| axis.strides[OUT].unsigned_abs());
        let mut stride = 1;
        for axis in ordered {
            if !is_first {
                axis.strides[CARRY] = stride;
            }
            if !is_last {
                axis.strides[OUT..CARRY].copy_from_slice(&[stride, 0, 0]);
            }
            stride *= axis.len as i64;
        }
        if !is_first {
            self.addresses[CARRY] = sums;
        }
        if !is_last {
            self.addresses[OUT..CARRY].copy_from_slice(&[sums, 0, 0]);
            (self.out_dtype, self.scaling) = (self.dtype.accumulator(), Scaling::IDENTITY);
        }
    }

    /// As [`Self::carry_in_scratch`], in an output that has the accumulator's type. The first round brings in the
    /// addends.
    pub fn carry_in_output(&mut self, round: Round) {
        self.scaling = self.scaling.for_round(round);
        if !round.is_first {
            self.addresses[BIAS..].fill(0);
            self.output_axes_mut().for_each(|axis| axis.strides[BIAS..].fill(0));
        }
    }

    /// Whether k is the faster axis of `a` or `b`.
    pub fn is_k_major(&self, operand: usize) -> bool {
        let rows = if operand == A { self.m } else { self.n };
        let pace = |axis: ProductAxis| (axis.len == 1, axis.strides[operand].unsigned_abs().wrapping_sub(1));
        self.k_major.map_or(pace(self.k) <= pace(rows), |k_major| k_major[operand])
    }

    /// `a` or `b`, with k along its rows. Vectors are 16 bytes.
    pub fn input(&self, operand: usize) -> Matrix {
        let rows = if operand == A { self.m } else { self.n };
        self.matrix(operand, [rows, self.k], self.is_k_major(operand), 16 / self.dtype.bytes() as u64)
    }

    /// Whether `a` or `b` is made of whole vectors of `len` elements, each aligned to its size or to 16 bytes.
    pub fn is_in_vectors_of(&self, operand: usize, len: u64) -> bool {
        let (rows, k_major) = ([self.m, self.n][operand], self.is_k_major(operand));
        let (fast, aligned) = (if k_major { self.k } else { rows }, len.min(16 / self.dtype.bytes() as u64));
        self.matrix(operand, [rows, self.k], k_major, aligned).vectors && fast.len % len == 0
    }

    fn matrix(
        &self,
        operand: usize,
        [rows, columns]: [ProductAxis; 2],
        k_major: bool,
        vector: u64,
    ) -> Matrix {
        let stride = |axis: ProductAxis| if axis.len == 1 { 0 } else { axis.strides[operand] };
        let (fast, slow) = if k_major { (columns, rows) } else { (rows, columns) };
        let (address, batch_strides) = (self.addresses[operand], self.batch_axes().map(stride));
        let aligned = address % (vector * self.dtype_of(operand).bytes() as u64) == 0
            && batch_strides.iter().chain([&stride(slow)]).all(|stride| stride % vector as i64 == 0);
        let vectors = aligned && (fast.len == 1 || stride(fast) == 1);
        Matrix {
            address,
            row_stride: stride(rows),
            column_stride: stride(columns),
            batch_strides,
            vectors,
            k_major,
        }
    }

    pub fn has_only_alpha(&self) -> bool {
        !self.reads_output()
            && self.scaling.activation == Activation::Identity
            && self.addresses[BIAS..] == [0; 3]
    }

    pub fn epilogue(&self) -> Epilogue {
        let matrix = |operand| {
            let vector = (16 / self.dtype_of(operand).bytes() as u64).min(4);
            self.matrix(operand, [self.m, self.n], true, vector)
        };
        let (out, Scaling { alpha, beta, activation }) = (matrix(OUT), self.scaling);
        Epilogue {
            out,
            bias: matrix(BIAS),
            residual: matrix(RESIDUAL),
            carry: matrix(CARRY),
            split_stride: 0,
            alpha: alpha.number(),
            beta: beta.number(),
            activation,
            wide: self.out_dtype != self.dtype,
            plain: self.has_only_alpha() && out.vectors && self.n.len.is_multiple_of(4),
        }
    }
}

/// The bytes, up to a cache line, that every line of an operand is aligned to if its first is. It has these `strides`
/// across its lines.
pub fn line_alignment(strides: impl IntoIterator<Item = i64>, element_bytes: u64) -> u64 {
    let bits = strides
        .into_iter()
        .fold(128, |bits, stride| bits | stride.unsigned_abs().wrapping_mul(element_bytes));
    1 << bits.trailing_zeros()
}
