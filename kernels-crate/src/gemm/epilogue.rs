//! What every product does with its sums: `activation(alpha * sum + beta * out + bias + residual)`.

use super::{Matrix, BATCH_AXES};
use crate::element::{Bits, Float, Number, Real};
use crate::index::span;
use crate::pointer::Global;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum Activation {
    #[default]
    Identity,
    Relu,
    Gelu,
    Silu,
    Sigmoid,
    Tanh,
}

impl Activation {
    #[inline(always)]
    pub fn apply<A: Real>(self, values: &mut [A; 4]) {
        #[inline(always)]
        fn each<A: Real>(values: &mut [A; 4], f: impl Fn(A) -> A) {
            for i in 0..4 {
                values[i] = f(values[i]);
            }
        }
        let (half, root_half) = (A::from_f64(0.5), A::from_f64(core::f64::consts::FRAC_1_SQRT_2));
        match self {
            Self::Identity => {}
            Self::Relu => each(values, relu),
            Self::Gelu => each(
                values,
                #[inline(always)]
                |x| half * x * (A::ONE + (x * root_half).erf()),
            ),
            Self::Silu | Self::Sigmoid => each(
                values,
                #[inline(always)]
                |x| (if self == Self::Silu { x } else { A::ONE }) / (A::ONE + (-x).exp()),
            ),
            Self::Tanh => each(values, A::tanh),
        }
    }
}

/// NaN passes through.
#[inline(always)]
pub fn relu<A: Real>(x: A) -> A {
    if x < A::ZERO {
        A::ZERO
    } else {
        x
    }
}

/// `out`, `bias` and `residual` have one element type. Each `vectors` here speaks of runs of four columns.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Epilogue {
    pub out: Matrix,
    /// Broadcast to the output's shape. An address of 0 means none.
    pub bias: Matrix,
    /// An address of 0 means none.
    pub residual: Matrix,
    /// Sums over earlier stretches of k, which join ours first. An address of 0 means none.
    pub carry: Matrix,
    /// From one split's partial sums to the next's, when `out` holds those.
    pub split_stride: i64,
    pub alpha: f64,
    /// With 0, `out` is not read.
    pub beta: f64,
    pub activation: Activation,
    /// Whether half operands have an `f32` output.
    pub wide: bool,
    /// Whether there is only `alpha` to apply, and every row is whole vectors. A kernel can then store
    /// straight from its registers.
    pub plain: bool,
}

/// Up to four neighbouring outputs in a row.
#[derive(Clone, Copy)]
pub struct Quad {
    pub batch: [u64; BATCH_AXES],
    pub split: u32,
    pub row: u64,
    /// A multiple of four.
    pub column: u64,
    /// How many are inside the matrix: at least one.
    pub len: u32,
}

impl Quad {
    /// The quad so many rows and columns on, where the matrix has `columns` columns from this one on.
    #[inline(always)]
    pub fn moved(&self, row: u32, column: u32, columns: u32) -> Self {
        Self {
            row: self.row + row as u64,
            column: self.column + column as u64,
            len: (columns - column).min(4),
            ..*self
        }
    }
}

impl Epilogue {
    /// Whether the output's type is the sums' rather than the operands' `T`.
    #[inline(always)]
    pub fn stores_sums<T: Float>(&self) -> bool {
        T::BYTES == T::Sum::BYTES || self.wide
    }

    #[inline(always)]
    pub fn address<U: Bits>(&self, quad: &Quad) -> Global<U> {
        self.out.element(quad.batch, quad.row, quad.column).offset(span(quad.split as u64, self.split_stride))
    }

    /// Finishes and stores four sums, on any strides. This is a lot of code: call it from a rolled loop.
    #[inline(always)]
    pub unsafe fn store<T: Float>(&self, quad: &Quad, mut values: [T::Sum; 4]) {
        if self.carry.address != 0 {
            values = add_quads(read(&self.carry, quad), values);
        }
        for i in 0..4 {
            values[i] = values[i] * Number::from_f64(self.alpha);
        }
        if self.beta != 0.0 {
            self.add::<T>(&mut values, Number::from_f64(self.beta), &self.out, quad);
        }
        if self.bias.address != 0 {
            self.add::<T>(&mut values, Number::ONE, &self.bias, quad);
        }
        if self.residual.address != 0 {
            self.add::<T>(&mut values, Number::ONE, &self.residual, quad);
        }
        self.activation.apply(&mut values);
        if self.stores_sums::<T>() {
            write(self.address(quad), &self.out, quad.len, values);
        } else {
            write(self.address(quad), &self.out, quad.len, narrow::<T>(values));
        }
    }

    #[inline(always)]
    unsafe fn add<T: Float>(&self, values: &mut [T::Sum; 4], scale: T::Sum, matrix: &Matrix, quad: &Quad) {
        let terms = if self.stores_sums::<T>() { read(matrix, quad) } else { widen::<T>(read(matrix, quad)) };
        for i in 0..4 {
            values[i] = scale.fma(terms[i], values[i]);
        }
    }
}

#[inline(always)]
pub fn add_quads<A: Real>(a: [A; 4], b: [A; 4]) -> [A; 4] {
    [a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]]
}

#[inline(always)]
pub fn narrow<T: Float>([a, b, c, d]: [T::Sum; 4]) -> [T; 4] {
    [T::narrow(a), T::narrow(b), T::narrow(c), T::narrow(d)]
}

#[inline(always)]
pub fn widen<T: Float>([a, b, c, d]: [T; 4]) -> [T::Sum; 4] {
    [a.widen(), b.widen(), c.widen(), d.widen()]
}

#[inline(always)]
unsafe fn read<U: Bits>(matrix: &Matrix, quad: &Quad) -> [U; 4] {
    let from = matrix.element::<U>(quad.batch, quad.row, quad.column);
    let mut values = [U::zeroed(); 4];
    if matrix.vectors && quad.len == 4 {
        from.load_mutable_run(&mut values);
    } else {
        for i in 0..4 {
            if (i as u32) < quad.len {
                from.offset(span(i as u64, matrix.column_stride)).load_mutable_run(&mut values[i..i + 1]);
            }
        }
    }
    values
}

#[inline(always)]
unsafe fn write<U: Bits>(to: Global<U>, matrix: &Matrix, len: u32, values: [U; 4]) {
    if matrix.vectors && len == 4 {
        to.store_run(&values);
    } else {
        for i in 0..4 {
            if (i as u32) < len {
                to.offset(span(i as u64, matrix.column_stride)).store(values[i]);
            }
        }
    }
}
