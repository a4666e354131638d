//! A product with its types forgotten: checks the shapes, and plans it.

use super::Matmul;
use crate::array::Operand;
use crate::device::ALIGNMENT;
use crate::error::Call;
use crate::ops::epilogue::{Addends, refuse_beta};
use crate::plan::axes::Axis;
use crate::plan::gemm::{self, Product};
use crate::plan::tensor::PerAxis;
use crate::plan::{Plan, Planned, Tensor, chains};
use crate::{DeviceArray, Explanation, Float, Result};
use ndarray::Dimension;

pub(super) struct Request<'a> {
    name: &'static str,
    options: Matmul,
    addends: Addends<'a>,
    operands: [Operand<'a>; 2],
    shapes: [&'a [usize]; 2],
}

impl<'a> Request<'a> {
    pub fn new(
        name: &'static str,
        options: Matmul,
        addends: Addends<'a>,
        operands: [Operand<'a>; 2],
    ) -> Self {
        Self { name, options, addends, operands, shapes: operands.map(|operand| &operand.tensor.shape[..]) }
    }

    pub fn call(&self) -> Call<'_> {
        Call { name: self.name, shapes: &self.shapes }
    }

    fn result_shape(&self) -> Result<PerAxis<usize>> {
        let [a, b] = self.shapes;
        let (batch, m, k, rows, n) = match (a, b) {
            ([k], [rows]) => (0, None, k, rows, None),
            ([k], [rows, n]) => (0, None, k, rows, Some(n)),
            ([m, k], [rows]) => (0, Some(m), k, rows, None),
            ([.., m, k], [.., rows, n]) if a.len() == b.len() => (a.len() - 2, Some(m), k, rows, Some(n)),
            _ => {
                return Err(self
                    .call()
                    .invalid("the operands need one or two axes each, or the same number"));
            }
        };
        if k != rows {
            return Err(self.call().invalid(format!("the inner lengths, {k} and {rows}, differ")));
        }
        let batch = (0..batch).map(|axis| match (a[axis], b[axis]) {
            (len, 1) | (1, len) => Ok(len),
            (left, right) if left == right => Ok(left),
            (left, right) => {
                Err(self.call().invalid(format!("batch axis {axis} has lengths {left} and {right}")))
            }
        });
        batch.chain(m.into_iter().chain(n).map(|&len| Ok(len))).collect()
    }

    pub fn run<T: Float, D: Dimension>(&self) -> Result<DeviceArray<T, D>> {
        refuse_beta(self.call(), &self.options.scaling, "run_into")?;
        let out = DeviceArray::unwritten_rows(
            &self.operands[0].storage.device,
            self.call(),
            &self.result_shape()?,
        )?;
        self.run_into(out.operand())?;
        Ok(out)
    }

    pub fn run_into(&self, out: Operand<'_>) -> Result<()> {
        let product = self.product(out.tensor)?;
        let inputs = self.addends.with(self.operands);
        let options = Some((self.options.scaling, self.options.precision, self.addends));
        out.storage
            .device
            .execute_remembered(self.call(), options, &inputs, out, &|plan| multiply(plan, &product))
    }

    pub fn explain(&self) -> Result<Explanation> {
        let (shape, Operand { storage, tensor }) = (self.result_shape()?, self.operands[0]);
        self.call().check_size(&shape, tensor.dtype.bytes())?;
        let out = Tensor::row_major(ALIGNMENT as u64, tensor.dtype, &shape);
        let product = self.product(&out)?;
        let build = |plan: &mut _| if out.is_empty() { Ok(()) } else { multiply(plan, &product) };
        storage.device.explain(self.call(), &self.addends.with(self.operands), &build)
    }

    fn product(&self, out: &Tensor) -> Result<Product> {
        self.call().check_output(&out.shape, &self.result_shape()?)?;
        let [bias, residual] =
            self.addends.broadcast(self.call(), &out.shape, out.shape.len().checked_sub(1))?;
        let [a, b] = self.operands.map(|operand| operand.tensor);
        let (has_m, has_n) = (a.shape.len() > 1, b.shape.len() > 1);
        let batch = a.shape.len().saturating_sub(2);

        // An axis of the output, given where it lies in `a` and `b`.
        let output_axis = |axis: usize, in_a: Option<usize>, in_b: Option<usize>| {
            let stride = |tensor: Option<&Tensor>, axis: Option<usize>| {
                tensor
                    .zip(axis)
                    .filter(|(tensor, axis)| tensor.shape[*axis] != 1)
                    .map_or(0, |(t, axis)| t.strides[axis])
            };
            let [out_stride, bias, residual] =
                [Some(out), bias.as_ref(), residual.as_ref()].map(|t| stride(t, Some(axis)));
            Axis::new(
                out.shape[axis],
                [stride(Some(a), in_a), stride(Some(b), in_b), out_stride, bias, residual, 0],
            )
        };
        let (a_k, b_k) = (a.shape.len() - 1, b.shape.len().saturating_sub(2));
        let address = |tensor: &Option<Tensor>| tensor.as_ref().map_or(0, |tensor| tensor.address);
        Ok(Product {
            dtype: a.dtype,
            out_dtype: out.dtype,
            precision: self.options.precision,
            scaling: self.options.scaling,
            addresses: [a.address, b.address, out.address, address(&bias), address(&residual), 0],
            m: if has_m { output_axis(batch, Some(batch), None) } else { Axis::UNIT },
            n: if has_n { output_axis(out.shape.len() - 1, None, Some(b_k + 1)) } else { Axis::UNIT },
            k: Axis::new(a.shape[a_k], [a.strides[a_k], b.strides[b_k], 0, 0, 0, 0]),
            k_major: None,
            term_strides: [0; 2],
            gathered: None,
            batch: (0..batch).map(|axis| output_axis(axis, Some(axis), Some(axis))).collect(),
        })
    }
}

fn multiply(plan: &mut Plan, product: &Product) -> Planned {
    chains::keep_short(plan, |plan| gemm::product(plan, product.clone()))
}
