//! A product as axes that run through all of its operands.

use crate::plan::axes::{self, Axes, Axis};
use crate::plan::tensor::offset_address;
use warpfold_kernels::element::Kind;
use warpfold_kernels::gemm::epilogue::{Activation, Epilogue};
use warpfold_kernels::gemm::{BATCH_AXES, Matrix};

/// The operands, as positions in an [`Axis`]'s strides.
pub const A: usize = 0;
pub const B: usize = 1;
pub const OUT: usize = 2;
pub const BIAS: usize = 3;
pub const RESIDUAL: usize = 4;
pub const CARRY: usize = 5;
pub const OPERANDS: usize = 6;

pub type ProductAxis = Axis<OPERANDS>;

/// The arithmetic that a caller allows for `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// As accurate as `f32` FMA on any input.
    #[default]
    Full,
    /// Operands may be rounded to TF32's 11 significant bits. Sums stay `f32`.
    Tf32,
    /// Plain FMA, for every element type.
    Ieee,
}

/// What is done to the sums.
#[derive(Clone, Copy, Debug)]
pub struct Scaling {
    pub alpha: f64,
    pub beta: f64,
    pub activation: Activation,
}

impl Default for Scaling {
    fn default() -> Self {
        Self { alpha: 1.0, beta: 0.0, activation: Activation::Identity }
    }
}

/// `out = activation(alpha * (carry + a b) + beta * out + bias + residual)`.
#[derive(Clone, Debug)]
pub struct Product {
    pub kind: Kind,
    pub out_kind: Kind,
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
}

impl Product {
    pub fn kind_of(&self, operand: usize) -> Kind {
        match operand {
            A | B => self.kind,
            CARRY => self.kind.accumulator(),
            _ => self.out_kind,
        }
    }

    /// Moves every operand's first element on by its offset.
    pub fn advance(&mut self, offsets: [i64; OPERANDS]) {
        for (operand, offset) in offsets.into_iter().enumerate() {
            self.addresses[operand] = offset_address(self.addresses[operand], self.kind_of(operand), offset);
        }
    }

    /// Merges batch axes with each other, and into m or n where only one operand moves along them.
    pub fn simplify(&mut self) {
        for axis in axes::simplify(std::mem::take(&mut self.batch), OUT) {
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

    pub fn matrices(&self) -> u64 {
        axes::size(&self.batch)
    }

    /// The axes that a kernel walks, once the others have been peeled off.
    pub fn batch_axes(&self) -> [ProductAxis; BATCH_AXES] {
        std::array::from_fn(|i| self.batch.get(i).copied().unwrap_or(Axis::UNIT))
    }

    /// Makes this one of several stretches of k whose sums gather in dense memory at `sums`.
    /// Only the last runs the real epilogue.
    pub fn gather_in(&mut self, sums: u64, is_first: bool, is_last: bool) {
        let mut ordered: Vec<_> = self.output_axes_mut().collect();
        ordered.sort_by_key(|axis| axis.strides[OUT].unsigned_abs());
        let mut stride = 1;
        for axis in ordered {
            axis.strides[CARRY] = if is_first { 0 } else { stride };
            if !is_last {
                axis.strides[OUT..CARRY].copy_from_slice(&[stride, 0, 0]);
            }
            stride *= axis.len as i64;
        }
        self.addresses[CARRY] = if is_first { 0 } else { sums };
        if !is_last {
            self.addresses[OUT..CARRY].copy_from_slice(&[sums, 0, 0]);
            (self.out_kind, self.scaling) = (self.kind.accumulator(), Scaling::default());
        }
    }

    /// `a` or `b`, with k along its rows. Vectors are 16 bytes.
    pub fn input(&self, operand: usize) -> Matrix {
        let rows = if operand == A { self.m } else { self.n };
        let pace = |axis: ProductAxis| (axis.len == 1, axis.strides[operand].unsigned_abs().wrapping_sub(1));
        self.matrix(operand, [rows, self.k], pace(self.k) <= pace(rows), 16 / self.kind.bytes() as u64)
    }

    /// Whether `a` or `b` is made of whole aligned runs of `len` elements.
    pub fn is_in_runs_of(&self, operand: usize, len: u64) -> bool {
        let matrix = self.input(operand);
        let fast = if matrix.row_major { self.k } else { [self.m, self.n][operand] };
        matrix.vectors && fast.len % len == 0
    }

    fn matrix(
        &self,
        operand: usize,
        [rows, columns]: [ProductAxis; 2],
        row_major: bool,
        vector: u64,
    ) -> Matrix {
        let stride = |axis: ProductAxis| if axis.len == 1 { 0 } else { axis.strides[operand] };
        let (fast, slow) = if row_major { (columns, rows) } else { (rows, columns) };
        let (address, batch_strides) = (self.addresses[operand], self.batch_axes().map(stride));
        let aligned = address % (vector * self.kind_of(operand).bytes() as u64) == 0
            && batch_strides.iter().chain([&stride(slow)]).all(|stride| stride % vector as i64 == 0);
        let vectors = aligned && stride(fast) == 1;
        Matrix {
            address,
            row_stride: stride(rows),
            column_stride: stride(columns),
            batch_strides,
            vectors,
            row_major,
        }
    }

    pub fn epilogue(&self) -> Epilogue {
        let matrix = |operand| {
            let vector = (16 / self.kind_of(operand).bytes() as u64).min(4);
            self.matrix(operand, [self.m, self.n], true, vector)
        };
        let (out, Scaling { alpha, beta, activation }) = (matrix(OUT), self.scaling);
        let only_alpha =
            beta == 0.0 && activation == Activation::Identity && self.addresses[BIAS..] == [0; 3];
        Epilogue {
            out,
            bias: matrix(BIAS),
            residual: matrix(RESIDUAL),
            carry: matrix(CARRY),
            split_stride: 0,
            alpha,
            beta,
            activation,
            wide: self.out_kind != self.kind,
            plain: only_alpha && out.vectors && self.n.len % 4 == 0,
        }
    }
}
