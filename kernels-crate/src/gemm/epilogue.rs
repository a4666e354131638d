//! The epilogue of every product and convolution: `activation(alpha * accumulator + beta * out + bias + residual)`.
//!
//! It works on *vec4s*, which are four neighbouring outputs of a row, and on *stacks* of a few vec4s one below another.

use super::{Matrix, BATCH_AXES};
use crate::activation::Activation;
use crate::element::{Arithmetic, Bits, Float, Real};
use crate::index::span;
use crate::late_bound::late_bound;
use crate::pointer::{Global, Shared};

/// `out`, `bias` and `residual` have one element type. Each `vectors` here is about vec4s.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Epilogue {
    pub out: Matrix,
    /// Broadcast to the output's shape. An address of 0 means none.
    pub bias: Matrix,
    /// An address of 0 means none.
    pub residual: Matrix,
    /// The sums that earlier launches made over other stretches of k, which are scaled by `alpha` as ours are. An
    /// address of 0 means none.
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

late_bound!(Epilogue: out, bias, residual, carry, alpha, beta);

/// The most vec4s in a call of [`Epilogue::store_stack`].
pub const STACK: usize = 4;

/// Up to four neighbouring outputs in a row.
#[derive(Clone, Copy)]
pub struct Vec4 {
    pub batch: [u64; BATCH_AXES],
    pub split: u32,
    pub row: u64,
    /// A multiple of four, unless it is upright.
    pub column: u64,
    /// How many are inside the matrix: at least one.
    pub len: u32,
    /// Whether they are in a column instead.
    pub is_upright: bool,
}

impl Vec4 {
    /// The vec4 so many rows and columns on, where the matrix has `columns` columns from this one on.
    #[inline(always)]
    pub fn moved(&self, row: u32, column: u32, columns: u32) -> Self {
        Self {
            row: self.row + row as u64,
            column: self.column + column as u64,
            len: (columns - column).min(4),
            ..*self
        }
    }

    /// From each of its elements in a matrix to the next.
    #[inline(always)]
    fn stride_in(&self, matrix: &Matrix) -> i64 {
        if self.is_upright {
            matrix.row_stride
        } else {
            matrix.column_stride
        }
    }

    #[inline(always)]
    fn is_vector_of(&self, matrix: &Matrix) -> bool {
        matrix.vectors && self.len == 4 && !self.is_upright
    }
}

impl Epilogue {
    /// Whether the output's type is the accumulators' rather than the operands' `T`.
    #[inline(always)]
    pub fn stores_accumulators<T: Float>(&self) -> bool {
        T::BYTES == T::Accumulator::BYTES || self.wide
    }

    #[inline(always)]
    pub fn address<U: Bits>(&self, vec4: &Vec4) -> Global<U> {
        self.out.element(vec4.batch, vec4.row, vec4.column).offset(span(vec4.split as u64, self.split_stride))
    }

    /// Finishes and stores four accumulators, on any strides. This is a lot of code: call it from a rolled loop.
    #[inline(always)]
    pub unsafe fn store<T: Float>(&self, vec4: &Vec4, values: [T::Accumulator; 4]) {
        self.store_stack::<T, 1>(vec4, 1, &mut [values]);
    }

    /// [`Self::store`] for up to [`STACK`] vec4s, each `STEP` rows below the last, of which `inside` are
    /// inside the matrix. They share the branches and the address arithmetic, and their loads overlap.
    #[inline(always)]
    pub unsafe fn store_stack<T: Float, const STEP: u64>(
        &self,
        top: &Vec4,
        inside: u32,
        stack: &mut [[T::Accumulator; 4]],
    ) {
        self.scale(stack);
        self.store_scaled::<T, STEP>(top, inside, stack);
    }

    /// Multiplies by alpha.
    #[inline(always)]
    pub fn scale<A: Real>(&self, stack: &mut [[A; 4]]) {
        let alpha = A::from_f64(self.alpha);
        for i in 0..4 * stack.len() {
            stack[i / 4][i % 4] = stack[i / 4][i % 4] * alpha;
        }
    }

    /// [`Self::store_stack`] for accumulators that alpha has already multiplied.
    #[inline(always)]
    pub unsafe fn store_scaled<T: Float, const STEP: u64>(
        &self,
        top: &Vec4,
        inside: u32,
        stack: &mut [[T::Accumulator; 4]],
    ) {
        let alpha = T::Accumulator::from_f64(self.alpha);
        // A rolled loop over a mask of the addends that are present, so that one copy of the loads serves all four.
        let present =
            [self.carry.address != 0, self.beta != 0.0, self.bias.address != 0, self.residual.address != 0];
        let mut pending = present[0] as u32
            | (present[1] as u32) << 1
            | (present[2] as u32) << 2
            | (present[3] as u32) << 3;
        while pending != 0 {
            let (matrix, scale) = match pending & pending.wrapping_neg() {
                1 => (self.carry, alpha),
                2 => (self.out, Arithmetic::from_f64(self.beta)),
                4 => (self.bias, Arithmetic::ONE),
                _ => (self.residual, Arithmetic::ONE),
            };
            if self.stores_accumulators::<T>() || pending & 1 != 0 {
                add(stack, scale, &matrix, top, STEP, inside, |sum| sum);
            } else {
                add(stack, scale, &matrix, top, STEP, inside, T::widen);
            }
            pending &= pending - 1;
        }
        self.activation.apply(stack);
        if self.stores_accumulators::<T>() {
            self.write(stack, top, STEP, inside, |accumulators| accumulators);
        } else {
            self.write(stack, top, STEP, inside, narrow::<T>);
        }
    }

    #[inline(always)]
    unsafe fn write<A: Real, U: Bits>(
        &self,
        stack: &[[A; 4]],
        top: &Vec4,
        rows_apart: u64,
        inside: u32,
        convert: impl Fn([A; 4]) -> [U; 4],
    ) {
        let (mut row, row_step) = (self.address::<U>(top), span(rows_apart, self.out.row_stride));
        if top.is_vector_of(&self.out) {
            for i in 0..stack.len() {
                if (i as u32) < inside {
                    row.store_vector(&convert(stack[i]));
                }
                row = row.offset(row_step);
            }
        } else {
            for i in 0..stack.len() {
                let (values, mut to) = (convert(stack[i]), row);
                for j in 0..4 {
                    if (i as u32) < inside && (j as u32) < top.len {
                        to.store(values[j]);
                    }
                    to = to.offset(top.stride_in(&self.out));
                }
                row = row.offset(row_step);
            }
        }
    }
}

/// Adds `scale` times a matrix's elements to a stack of vec4s.
#[inline(always)]
unsafe fn add<A: Real, U: Bits>(
    stack: &mut [[A; 4]],
    scale: A,
    matrix: &Matrix,
    top: &Vec4,
    rows_apart: u64,
    inside: u32,
    widen: impl Fn(U) -> A,
) {
    let (mut row, mut terms) =
        (matrix.element::<U>(top.batch, top.row, top.column), [[U::zeroed(); 4]; STACK]);
    // Past an edge, load the last row or column again: that needs no branch, and the result is not stored.
    let step = |from: usize, len: u32, stride: i64| if from as u32 + 1 < len { stride } else { 0 };
    let row_step = span(rows_apart, matrix.row_stride);
    if top.is_vector_of(matrix) {
        for i in 0..stack.len() {
            row.load_mutable_vector(&mut terms[i]);
            row = row.offset(step(i, inside, row_step));
        }
    } else {
        for i in 0..stack.len() {
            let mut from = row;
            for j in 0..4 {
                from.load_mutable_vector(&mut terms[i][j..j + 1]);
                from = from.offset(step(j, top.len, top.stride_in(matrix)));
            }
            row = row.offset(step(i, inside, row_step));
        }
    }
    for i in 0..4 * stack.len() {
        stack[i / 4][i % 4] = scale.fma(widen(terms[i / 4][i % 4]), stack[i / 4][i % 4]);
    }
}

#[inline(always)]
pub fn add_each<A: Real, const N: usize>(mut a: [A; N], b: [A; N]) -> [A; N] {
    for i in 0..N {
        a[i] = a[i] + b[i];
    }
    a
}

/// The total, in order, of the vec4s that so many warps have left in shared memory.
#[inline(always)]
pub unsafe fn add_up<A: Real>(warps: u32, share: impl Fn(u32) -> Shared<A>) -> [A; 4] {
    let mut total = [A::ZERO; 4];
    for warp in 0..warps {
        let mut vec4 = total;
        share(warp).load_vector(&mut vec4);
        total = add_each(total, vec4);
    }
    total
}

#[inline(always)]
pub fn narrow<T: Float>([a, b, c, d]: [T::Accumulator; 4]) -> [T; 4] {
    let ([a, b], [c, d]) = (T::narrow_pair(a, b), T::narrow_pair(c, d));
    [a, b, c, d]
}

#[inline(always)]
pub fn widen<T: Float>([a, b, c, d]: [T; 4]) -> [T::Accumulator; 4] {
    [a.widen(), b.widen(), c.widen(), d.widen()]
}
