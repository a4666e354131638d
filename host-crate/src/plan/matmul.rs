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

impl Matmul {
    pub fn plan(&self, plan: &mut Plan) -> Planned {
        let Self { a, b, outputs, precision } = self;
        let batch_axes = a.shape.len().saturating_sub(2);
        let (k_in_a, k_in_b) = (a.shape.len() - 1, b.shape.len().saturating_sub(2));
        let mut product = Product { dtype: a.dtype, precision: *precision, ..outputs.product() };
        (product.addresses[A], product.addresses[B]) = (a.address, b.address);
        product.k = Axis { len: a.shape[k_in_a] as u64, ..Axis::UNIT };
        (product.k.strides[A], product.k.strides[B]) = (a.strides[k_in_a] as i64, b.strides[k_in_b] as i64);
        if a.shape.len() > 1 {
            product.m = self.output_axis(batch_axes, Some(batch_axes), None);
        }
        if b.shape.len() > 1 {
            product.n = self.output_axis(outputs.array.shape.len() - 1, None, Some(k_in_b + 1));
        }
        product.batch = (0..batch_axes).map(|axis| self.output_axis(axis, Some(axis), Some(axis))).collect();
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
