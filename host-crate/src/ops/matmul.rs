//! Matrix products.

use super::epilogue::{Addends, Fused, Precision, epilogue_options, refuse_beta};
use crate::array::Operand;
use crate::device::ALIGNMENT;
use crate::error::Call;
use crate::plan::Tensor;
use crate::plan::axes::Axis;
use crate::plan::gemm::{self, Product, Scaling};
use crate::plan::tensor::PerAxis;
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Explanation, Float, OutputOf, Result};
use ndarray::{Dimension, Ix0, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};

/// A matrix product with options: `activation(alpha * a b + beta * out + bias + residual)`.
///
/// | `a` | `b` | Result |
/// |---|---|---|
/// | `[m, k]` | `[k, n]` | `[m, n]` |
/// | `[m, k]` | `[k]` | `[m]` |
/// | `[k]` | `[k, n]` | `[n]` |
/// | `[k]` | `[k]` | `[]` |
/// | `[batch.., m, k]` | `[batch.., k, n]` | `[batch.., m, n]`; batch axes of length 1 are broadcast |
///
/// ```
/// # use warpfold::{Activation, Device, Matmul, ndarray::array};
/// let device = Device::auto()?;
/// let x = device.upload(&array![[1.0f32, 2.0]])?;
/// let w = device.upload(&array![[1.0, 1.0], [1.0, -1.0], [0.0, 3.0]])?;
/// let bias = device.full(3, 0.5)?;
/// let y = Matmul::new().activation(Activation::Relu).bias(&bias).run(&x, &w.t())?;
/// assert_eq!(y.to_host()?, array![[3.5, 0.0, 6.5]]);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Matmul {
    scaling: Scaling,
    precision: Precision,
}

/// The pairs of dimension types that [`Matmul`] takes.
pub trait ProductDim<Right>: Dimension {
    /// The result's.
    type Product: Dimension;
}

/// The pairs of dimension types that [`dot`](DeviceArrayBase::dot) takes.
pub trait DotDim<Right>: ProductDim<Right> {
    /// An array, except that two vectors give a number on the host, as in `ndarray`.
    type Dot<T>;

    #[doc(hidden)]
    fn conclude<T: Float>(product: DeviceArray<T, Self::Product>) -> Result<Self::Dot<T>>;
}

macro_rules! product_dims {
    ($($left:ty, $right:ty => $output:ty;)*) => {$(
        impl ProductDim<$right> for $left {
            type Product = $output;
        }
    )*};
}

product_dims! {
    Ix1, Ix1 => Ix0; Ix1, Ix2 => Ix1; Ix2, Ix1 => Ix1; Ix2, Ix2 => Ix2;
    Ix3, Ix3 => Ix3; Ix4, Ix4 => Ix4; Ix5, Ix5 => Ix5; Ix6, Ix6 => Ix6; IxDyn, IxDyn => IxDyn;
}

macro_rules! dot_dims {
    ($($left:ty, $right:ty;)*) => {$(
        impl DotDim<$right> for $left {
            type Dot<T> = DeviceArray<T, Self::Product>;

            fn conclude<T: Float>(product: Self::Dot<T>) -> Result<Self::Dot<T>> {
                Ok(product)
            }
        }
    )*};
}

dot_dims! { Ix1, Ix2; Ix2, Ix1; Ix2, Ix2; IxDyn, IxDyn; }

impl DotDim<Ix1> for Ix1 {
    type Dot<T> = T;

    fn conclude<T: Float>(product: DeviceArray<T, Ix0>) -> Result<T> {
        Ok(product.to_host()?.into_scalar())
    }
}

impl<S: Data, T: Float, D: Dimension> DeviceArrayBase<S, T, D> {
    /// The product of matrices or vectors, as in `ndarray`. [`Matmul`] has batches and options.
    ///
    /// # Errors
    /// If the inner lengths differ, an operand has over two axes, or the arrays are on different devices.
    pub fn dot<E: Dimension>(&self, other: &DeviceArrayBase<impl Data, T, E>) -> Result<D::Dot<T>>
    where
        D: DotDim<E>,
    {
        let operands = [self.operand(), other.operand()];
        D::conclude(Request::dot(operands)?.run()?)
    }

    /// As [`dot`](Self::dot), into an array of the result's shape.
    pub fn dot_into<E: Dimension>(
        &self,
        other: &DeviceArrayBase<impl Data, T, E>,
        out: &mut DeviceArrayBase<impl DataMut, T, D::Product>,
    ) -> Result<()>
    where
        D: DotDim<E>,
    {
        Request::dot([self.operand(), other.operand()])?.run_into(out.operand())
    }
}

impl Matmul {
    /// A plain product.
    pub fn new() -> Self {
        Self::default()
    }

    epilogue_options!("the result's last axis");

    /// The product, as a new row-major array.
    ///
    /// # Errors
    /// If the shapes do not fit, beta is not 0, the arrays are on different devices, or memory runs out.
    pub fn run<T: Float, D: ProductDim<E>, E: Dimension>(
        &self,
        a: &DeviceArrayBase<impl Data, T, D>,
        b: &DeviceArrayBase<impl Data, T, E>,
    ) -> Result<DeviceArray<T, D::Product>> {
        Fused::new(*self).run(a, b)
    }

    /// As [`run`](Self::run), into an array of the result's shape. Half operands may have an `f32` output.
    pub fn run_into<T: Float, U: OutputOf<T>, D: ProductDim<E>, E: Dimension>(
        &self,
        a: &DeviceArrayBase<impl Data, T, D>,
        b: &DeviceArrayBase<impl Data, T, E>,
        out: &mut DeviceArrayBase<impl DataMut, U, D::Product>,
    ) -> Result<()> {
        Fused::new(*self).run_into(a, b, out)
    }

    /// How [`run`](Self::run) would go about the product. It runs nothing, and allows a beta.
    ///
    /// ```
    /// # use warpfold::{Bound, Device, Matmul};
    /// let device = Device::auto()?;
    /// let (a, x) = (device.zeros::<f32, _>((1000, 1000))?, device.zeros(1000)?);
    /// let plan = Matmul::new().explain(&a, &x)?;
    /// assert_eq!(plan.bound, Bound::Memory);
    /// println!("{plan}");
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn explain<T: Float, D: ProductDim<E>, E: Dimension>(
        &self,
        a: &DeviceArrayBase<impl Data, T, D>,
        b: &DeviceArrayBase<impl Data, T, E>,
    ) -> Result<Explanation> {
        Fused::new(*self).explain(a, b)
    }
}

impl<U: Float> Fused<'_, Matmul, U> {
    /// As [`Matmul::run`].
    pub fn run<D: ProductDim<E>, E: Dimension>(
        &self,
        a: &DeviceArrayBase<impl Data, U, D>,
        b: &DeviceArrayBase<impl Data, U, E>,
    ) -> Result<DeviceArray<U, D::Product>> {
        self.request([a.operand(), b.operand()]).run()
    }

    /// As [`Matmul::run_into`].
    pub fn run_into<T: Float, D: ProductDim<E>, E: Dimension>(
        &self,
        a: &DeviceArrayBase<impl Data, T, D>,
        b: &DeviceArrayBase<impl Data, T, E>,
        out: &mut DeviceArrayBase<impl DataMut, U, D::Product>,
    ) -> Result<()>
    where
        U: OutputOf<T>,
    {
        self.request([a.operand(), b.operand()]).run_into(out.operand())
    }

    /// As [`Matmul::explain`].
    pub fn explain<D: ProductDim<E>, E: Dimension>(
        &self,
        a: &DeviceArrayBase<impl Data, U, D>,
        b: &DeviceArrayBase<impl Data, U, E>,
    ) -> Result<Explanation> {
        self.request([a.operand(), b.operand()]).explain()
    }

    fn request<'a>(&'a self, operands: [Operand<'a>; 2]) -> Request<'a> {
        let shapes = operands.map(|operand| &operand.tensor.shape[..]);
        Request { name: "matmul", options: self.operation, addends: self.addends, operands, shapes }
    }
}

/// A product with its types forgotten.
struct Request<'a> {
    name: &'static str,
    options: Matmul,
    addends: Addends<'a>,
    operands: [Operand<'a>; 2],
    shapes: [&'a [usize]; 2],
}

impl<'a> Request<'a> {
    fn dot(operands: [Operand<'a>; 2]) -> Result<Self> {
        let shapes = operands.map(|operand| &operand.tensor.shape[..]);
        let request =
            Self { name: "dot", options: Matmul::new(), addends: Addends::default(), operands, shapes };
        if shapes.iter().any(|shape| shape.len() > 2) {
            return Err(request.call().invalid("an operand has over two axes; `Matmul` takes batches"));
        }
        Ok(request)
    }

    fn call(&self) -> Call<'_> {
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

    fn run<T: Float, D: Dimension>(&self) -> Result<DeviceArray<T, D>> {
        refuse_beta(self.call(), &self.options.scaling)?;
        let out = DeviceArray::unwritten_rows(
            &self.operands[0].storage.device,
            self.call(),
            &self.result_shape()?,
        )?;
        self.run_into(out.operand())?;
        Ok(out)
    }

    fn run_into(&self, out: Operand<'_>) -> Result<()> {
        let product = self.product(out.tensor)?;
        let inputs = self.addends.with(self.operands);
        let options = Some((self.options.scaling, self.options.precision, self.addends));
        out.storage.device.execute_remembered(self.call(), options, &inputs, out, &|plan| {
            gemm::product(plan, product.clone())
        })
    }

    fn explain(&self) -> Result<Explanation> {
        let (shape, Operand { storage, tensor }) = (self.result_shape()?, self.operands[0]);
        self.call().check_size(&shape, tensor.kind.bytes())?;
        let out = Tensor::row_major(ALIGNMENT as u64, tensor.kind, &shape);
        let product = self.product(&out)?;
        let build = |plan: &mut _| if out.is_empty() { Ok(()) } else { gemm::product(plan, product.clone()) };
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
            kind: a.kind,
            out_kind: out.kind,
            precision: self.options.precision,
            scaling: self.options.scaling,
            addresses: [a.address, b.address, out.address, address(&bias), address(&residual), 0],
            m: if has_m { output_axis(batch, Some(batch), None) } else { Axis::UNIT },
            n: if has_n { output_axis(out.shape.len() - 1, None, Some(b_k + 1)) } else { Axis::UNIT },
            k: Axis::new(a.shape[a_k], [a.strides[a_k], b.strides[b_k], 0, 0, 0, 0]),
            along_k: None,
            plane_strides: [0; 2],
            gathered: None,
            batch: (0..batch).map(|axis| output_axis(axis, Some(axis), Some(axis))).collect(),
        })
    }
}
