//! A convolution's epilogue as a launch of its own, for sums that went by way of the scratch.

use crate::layout::Tensor;
use crate::plan::builder::{Plan, Planned};
use crate::plan::gemm;
use crate::plan::outputs::Outputs;
use crate::plan::product::CARRY;

/// Runs the epilogue on these `sums`, which have the outputs' shape, or on zeros.
pub fn alone(plan: &mut Plan, outputs: &Outputs, sums: Option<&Tensor>) -> Planned {
    let mut product = outputs.product();
    product.batch = (0..outputs.array.shape.len()).map(|axis| outputs.axis(axis)).collect();
    if let Some(sums) = sums {
        product.addresses[CARRY] = sums.address;
        for (axis, &stride) in product.batch.iter_mut().zip(&sums.strides) {
            axis.strides[CARRY] = stride as i64;
        }
    }
    gemm::product(plan, product)
}
