//! Where a product or a convolution puts its results, and what it does to them on the way.

use super::chunking::Round;
use super::product::{BIAS, OUT, Precision, Product, ProductAxis, RESIDUAL, Scaling};
use super::slots::Factor;
use crate::layout::Tensor;
use crate::layout::axes::Axis;

/// `array = activation(alpha * sums + beta * array + bias + residual)`. The tensors have one shape.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Outputs {
    pub array: Tensor,
    pub bias: Option<Tensor>,
    pub residual: Option<Tensor>,
    pub scaling: Scaling,
}

impl Outputs {
    /// The sums as they are.
    pub fn bare(array: Tensor) -> Self {
        Self { array, bias: None, residual: None, scaling: Scaling::IDENTITY }
    }

    pub(super) fn has_only_alpha(&self) -> bool {
        self.bias.is_none()
            && self.residual.is_none()
            && Scaling { alpha: Factor::One, ..self.scaling } == Scaling::IDENTITY
    }

    /// Takes the same view of each tensor.
    pub fn map(&self, view: impl Fn(&Tensor) -> Tensor) -> Self {
        let [bias, residual] = [&self.bias, &self.residual].map(|addend| addend.as_ref().map(&view));
        Self { array: view(&self.array), bias, residual, scaling: self.scaling }
    }

    /// The same for a view that a tensor may not allow.
    pub(super) fn try_map(&self, view: impl Fn(&Tensor) -> Option<Tensor>) -> Option<Self> {
        let of_addend = |addend: &Option<Tensor>| match addend {
            Some(tensor) => view(tensor).map(Some),
            None => Some(None),
        };
        let (bias, residual) = (of_addend(&self.bias)?, of_addend(&self.residual)?);
        Some(Self { array: view(&self.array)?, bias, residual, scaling: self.scaling })
    }

    /// Whether the array has the accumulator's type, so that it can carry the sums from one round to the next.
    pub(super) fn can_carry(&self) -> bool {
        self.array.dtype == self.array.dtype.accumulator()
    }

    /// For one of several rounds that do so. The first brings in the bias and the residual.
    pub(super) fn for_round(&self, round: Round) -> Self {
        let addends = if round.is_first { self.clone() } else { Self::bare(self.array.clone()) };
        Self { scaling: self.scaling.for_round(round), ..addends }
    }

    /// The tensors that are there, each with its place among a product's operands.
    fn operands(&self) -> impl Iterator<Item = (usize, &Tensor)> {
        let all = [(OUT, Some(&self.array)), (BIAS, self.bias.as_ref()), (RESIDUAL, self.residual.as_ref())];
        all.into_iter().filter_map(|(operand, tensor)| Some((operand, tensor?)))
    }

    /// One axis of the tensors, as an axis of a product that does not yet move in its other operands.
    pub(super) fn axis(&self, axis: usize) -> ProductAxis {
        let mut all = Axis { len: self.array.shape[axis] as u64, ..Axis::UNIT };
        self.operands().for_each(|(operand, tensor)| all.strides[operand] = tensor.strides[axis] as i64);
        all
    }

    /// A product with these outputs and operands of their type. It has no axes yet, and no k.
    pub(super) fn product(&self) -> Product {
        let mut product = Product {
            dtype: self.array.dtype,
            out_dtype: self.array.dtype,
            precision: Precision::Full,
            scaling: self.scaling,
            addresses: Default::default(),
            m: Axis::UNIT,
            n: Axis::UNIT,
            k: Axis { len: 0, ..Axis::UNIT },
            batch: Default::default(),
            k_major: None,
            term_stride: 0,
            implicit: None,
        };
        self.operands().for_each(|(operand, tensor)| product.addresses[operand] = tensor.address);
        product
    }
}
