//! Where a convolution's sums go, and their detours through scratch memory on the way.

use crate::plan::axes::Axis;
use crate::plan::gemm::product::{CARRY, ProductAxis};
use crate::plan::gemm::{self, Precision, Product, Scaling};
use crate::plan::{Plan, Planned, Tensor, reduce};
use warpfold_kernels::reduce::{Finalize, Operation};

/// `array = activation(alpha * sums + beta * array + bias + residual)`. The tensors have one shape.
#[derive(Clone)]
pub struct Outputs {
    pub array: Tensor,
    pub bias: Option<Tensor>,
    pub residual: Option<Tensor>,
    pub scaling: Scaling,
}

impl Outputs {
    /// The sums as they are.
    pub fn bare(array: Tensor) -> Self {
        Self { array, bias: None, residual: None, scaling: Scaling::default() }
    }

    /// Takes the same view of each tensor.
    pub fn map(&self, view: impl Fn(&Tensor) -> Tensor) -> Self {
        let [bias, residual] = [&self.bias, &self.residual].map(|addend| addend.as_ref().map(&view));
        Self { array: view(&self.array), bias, residual, scaling: self.scaling }
    }

    /// Whether the array has the accumulator's type, so that it can hold the sums from one round to the next.
    pub(super) fn can_carry(&self) -> bool {
        self.array.dtype == self.array.dtype.accumulator()
    }

    /// For one of several rounds that do so. The first brings in the addends.
    pub(super) fn for_round(&self, is_first: bool, is_last: bool) -> Self {
        let addends = if is_first { self.clone() } else { Self::bare(self.array.clone()) };
        Self { scaling: self.scaling.for_round(is_first, is_last), ..addends }
    }

    pub(super) fn tensors(&self) -> [Option<&Tensor>; 3] {
        [Some(&self.array), self.bias.as_ref(), self.residual.as_ref()]
    }

    pub(super) fn axis(&self, axis: usize) -> ProductAxis {
        let [out, bias, residual] =
            self.tensors().map(|tensor| tensor.map_or(0, |tensor| tensor.strides[axis]));
        Axis::new(self.array.shape[axis], [0, 0, out, bias, residual, 0])
    }

    /// A product with these outputs and operands of their type. It has no axes yet, and no k.
    pub(super) fn product(&self) -> Product {
        let [out, bias, residual] = self.tensors().map(|tensor| tensor.map_or(0, |tensor| tensor.address));
        Product {
            dtype: self.array.dtype,
            out_dtype: self.array.dtype,
            precision: Precision::Full,
            scaling: self.scaling,
            addresses: [0, 0, out, bias, residual, 0],
            m: Axis::UNIT,
            n: Axis::UNIT,
            k: Axis { len: 0, ..Axis::UNIT },
            batch: Default::default(),
            k_major: None,
            term_strides: [0; 2],
            gathered: None,
        }
    }

    /// Runs the epilogue alone, on these sums or on zeros.
    pub(super) fn finish(&self, plan: &mut Plan, sums: Option<&Tensor>) -> Planned {
        let mut product = self.product();
        product.batch = (0..self.array.shape.len()).map(|axis| self.axis(axis)).collect();
        if let Some(sums) = sums {
            product.addresses[CARRY] = sums.address;
            product
                .batch
                .iter_mut()
                .zip(&sums.strides)
                .for_each(|(axis, &sums)| axis.strides[CARRY] = sums as i64);
        }
        gemm::product(plan, product)
    }

    /// Dense scratch for sums of this shape, with its axes `order`ed from the fastest.
    pub(super) fn reserve_sums(
        &self,
        plan: &mut Plan,
        shape: &[usize],
        order: impl IntoIterator<Item = usize>,
    ) -> Planned<Tensor> {
        plan.temporary(self.array.dtype.accumulator(), shape, order)
    }

    /// The scratch that one set of sums takes.
    pub(super) fn sums_bytes(&self) -> u64 {
        (self.array.len() as u64).saturating_mul(self.array.dtype.accumulator().bytes() as u64)
    }

    /// Has `fill` write `count` sets of partial sums, given the first set and the stride between them. Then it adds
    /// them up in a fixed order, and runs the epilogue. One set needs no detour. The sets lie as the output does, or with
    /// the `fastest` axis first.
    pub(super) fn in_partial_sums(
        &self,
        plan: &mut Plan,
        (count, fastest): (u64, Option<usize>),
        fill: impl FnOnce(&mut Plan, Self, i64) -> Planned,
    ) -> Planned {
        if count == 1 {
            return fill(plan, self.clone(), 0);
        }
        plan.scope(|plan| {
            let (rank, mut order) = (self.array.shape.len(), self.array.memory_order());
            order.sort_by_key(|&axis| Some(axis) != fastest);
            let is_bare = self.tensors()[1..].iter().all(Option::is_none)
                && self.scaling == Scaling::default()
                && self.can_carry();
            let sums = if is_bare {
                self.array.clone()
            } else {
                self.reserve_sums(plan, &self.array.shape, order.clone())?
            };
            let shape = [&self.array.shape[..], &[count as usize]].concat();
            let all = self.reserve_sums(plan, &shape, order.into_iter().chain([rank]))?;
            let (mut first, mut total) = (all.clone(), sums.clone());
            first.remove_axis(rank);
            total.insert_axis(rank);
            fill(plan, Self::bare(first), all.strides[rank] as i64)?;
            plan.charge_pass(2 * all.bytes(), 0)?;
            reduce::reduce(plan, Operation::Sum, Finalize { divisor: 1.0, negate: false }, &all, &total)?;
            if is_bare { Ok(()) } else { self.finish(plan, Some(&sums)) }
        })
    }
}
