//! A product as the caller gives it, and its restatement as axes that run through all the operands.

use super::builder::{Plan, Planned};
use super::gemm;
use super::outputs::Outputs;
use super::product::{A, B, Precision, Product, ProductAxis};
use crate::layout::Tensor;
use crate::layout::axes::Axis;

/// `a` is `[batch.., m, k]` or `[k]`, and `b` is `[batch.., k, n]` or `[k]`. A batch axis of length 1 is broadcast. The
/// outputs have whichever of `[batch.., m, n]` the operands have.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Matmul {
    pub a: Tensor,
    pub b: Tensor,
    pub outputs: Outputs,
    pub precision: Precision,
}

/// The parts that an operand's axes play, as in NumPy.
#[derive(Clone, Copy)]
pub struct Axes {
    /// How many lead the others.
    pub batch: usize,
    pub k: usize,
    /// m or n. A vector has neither.
    pub outer: Option<usize>,
}

impl Axes {
    /// `None` with no axes.
    pub fn of_left(shape: &[usize]) -> Option<Self> {
        let k = shape.len().checked_sub(1)?;
        Some(Self { batch: k.saturating_sub(1), k, outer: k.checked_sub(1) })
    }

    pub fn of_right(shape: &[usize]) -> Option<Self> {
        let Self { batch, k: last, outer } = Self::of_left(shape)?;
        Some(Self { batch, k: batch, outer: outer.and(Some(last)) })
    }

    /// The operand's own axis for one of the result's `all` batch axes. They are matched from the last.
    pub fn batch_axis(&self, axis: usize, all: usize) -> Option<usize> {
        (axis + self.batch).checked_sub(all)
    }
}

impl Matmul {
    pub fn plan(&self, plan: &mut Plan) -> Planned {
        let Self { a, b, outputs, precision } = self;
        let (left, right) = Axes::of_left(&a.shape).zip(Axes::of_right(&b.shape)).expect("each has an axis");
        let (batch_axes, k_in_a, k_in_b) = (left.batch.max(right.batch), left.k, right.k);
        let mut product = Product { dtype: a.dtype, precision: *precision, ..outputs.product() };
        (product.addresses[A], product.addresses[B]) = (a.address, b.address);
        product.k = Axis { len: a.shape[k_in_a] as u64, ..Axis::UNIT };
        (product.k.strides[A], product.k.strides[B]) = (a.strides[k_in_a] as i64, b.strides[k_in_b] as i64);
        if left.outer.is_some() {
            product.m = self.output_axis(batch_axes, left.outer, None);
        }
        if right.outer.is_some() {
            product.n = self.output_axis(outputs.array.shape.len() - 1, None, right.outer);
        }
        let batch_axis = |axis| {
            self.output_axis(axis, left.batch_axis(axis, batch_axes), right.batch_axis(axis, batch_axes))
        };
        product.batch = (0..batch_axes).map(batch_axis).collect();
        gemm::product(plan, product)
    }

    /// An axis of the outputs, given where it lies in `a` and in `b`. Nothing moves along an axis of length 1.
    fn output_axis(&self, axis: usize, in_a: Option<usize>, in_b: Option<usize>) -> ProductAxis {
        let stride = |tensor: &Tensor, axis: Option<usize>| {
            axis.filter(|&axis| tensor.shape[axis] != 1).map_or(0, |axis| tensor.strides[axis] as i64)
        };
        let mut all = Some(self.outputs.axis(axis)).filter(|axis| axis.len != 1).unwrap_or(Axis::UNIT);
        (all.strides[A], all.strides[B]) = (stride(&self.a, in_a), stride(&self.b, in_b));
        all
    }
}
