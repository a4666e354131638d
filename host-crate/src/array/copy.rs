//! Filling, copying and casting.

use super::data::Constant;
use super::{Data, DataMut, DeviceArray, DeviceArrayBase, DeviceConstant};
use crate::device::{Operand, Submission};
use crate::element::as_bytes;
use crate::error::Call;
use crate::plan::Problem;
use crate::{Device, Element, Result};
use ndarray::{Dimension, Shape, ShapeBuilder};

impl Device {
    /// An array of zeros. It is row-major, unless the shape is made by `ndarray`'s `.f()`.
    /// [`fill`](DeviceArrayBase::fill) writes to an existing array.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// assert_eq!(Device::auto()?.zeros::<f32, _>((1, 2))?.to_host()?, array![[0.0, 0.0]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shape is too large, or memory runs out.
    pub fn zeros<T: Element, E: ShapeBuilder>(&self, shape: E) -> Result<DeviceArray<T, E::Dim>> {
        self.filled("zeros", shape.into_shape_with_order(), T::default())
    }

    /// As [`zeros`](Self::zeros), with any value.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// assert_eq!(Device::auto()?.full(2, 7u8)?.to_host()?, array![7, 7]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`zeros`](Self::zeros).
    pub fn full<T: Element, E: ShapeBuilder>(&self, shape: E, value: T) -> Result<DeviceArray<T, E::Dim>> {
        self.filled("full", shape.into_shape_with_order(), value)
    }

    fn filled<T: Element, D: Dimension>(
        &self,
        name: &'static str,
        shape: Shape<D>,
        value: T,
    ) -> Result<DeviceArray<T, D>> {
        let mut array = DeviceArray::unwritten_shaped(self, name, shape)?;
        array.fill(value)?;
        Ok(array)
    }
}

impl<S: Data, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    /// A contiguous copy, with the axes in the same order in memory. [`assign`](Self::assign) copies into an
    /// existing array.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let mut a = Device::auto()?.upload(&array![1, 2])?;
    /// let copy = a.to_owned()?;
    /// a.fill(0)?;
    /// assert_eq!(copy.to_host()?, array![1, 2]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out.
    pub fn to_owned(&self) -> Result<DeviceArray<T, D>> {
        self.converted("to_owned")
    }

    /// A copy that can never change, for weights that products and convolutions will use many times.
    ///
    /// Tensor cores often need an operand packed, and `f32` split into terms. A call does that afresh for any other array.
    /// For a constant, or a view of one, only the first does, and the constant keeps the result.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let device = Device::auto()?;
    /// let weights = device.upload(&array![[1.0f32, 2.0], [3.0, 4.0]])?.to_constant()?;
    /// assert_eq!(device.full((1, 2), 1.0)?.dot(&weights.t())?.to_host()?, array![[3.0, 7.0]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out, or inside [`Device::record`](crate::Device::record), since a replay could change it.
    pub fn to_constant(&self) -> Result<DeviceConstant<T, D>> {
        self.device().refuse_if_recording("make a constant")?;
        let copy: DeviceArray<T, D> = self.converted("to_constant")?;
        Ok(DeviceConstant::from_parts(Constant(copy.data.0.into_constant()), copy.tensor))
    }

    /// Zeros with this array's shape and device, and with its axes in the same order in memory.
    ///
    /// ```
    /// # use warpfold::Device;
    /// let a = Device::auto()?.full((2, 3), 1.0f32)?;
    /// assert_eq!(a.t().zeros_like()?.strides(), [1, 3]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out.
    pub fn zeros_like(&self) -> Result<DeviceArray<T, D>> {
        let mut zeros = DeviceArray::unwritten_like("zeros_like", self.operand())?;
        zeros.fill(T::default())?;
        Ok(zeros)
    }

    /// A contiguous copy in another element type, converted as Rust's `as` does: to the nearest float, or
    /// toward zero and saturating from a float to an integer, or wrapping between integers.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let x = Device::auto()?.upload(&array![-1.5f32, 2.9, 300.0, f32::NAN])?;
    /// assert_eq!(x.cast::<u8>()?.to_host()?, array![0, 2, 255, 0]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out.
    pub fn cast<U: Element>(&self) -> Result<DeviceArray<U, D>> {
        self.converted("cast")
    }

    /// As [`cast`](Self::cast), into an array of the same shape.
    pub fn cast_into<U: Element>(&self, out: &mut DeviceArrayBase<impl DataMut, U, D>) -> Result<()> {
        let call = Call { name: "cast_into", shapes: &[self.shape()] };
        call.check_output(out.shape(), self.shape())?;
        copy(call, self.operand(), out.operand())
    }

    fn converted<U: Element>(&self, name: &'static str) -> Result<DeviceArray<U, D>> {
        let out = DeviceArray::unwritten_like(name, self.operand())?;
        copy(Call { name, shapes: &[self.shape()] }, self.operand(), out.operand())?;
        Ok(out)
    }
}

impl<S: DataMut, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    /// Sets every element.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let mut a = Device::auto()?.zeros(2)?;
    /// a.fill(0.5f32)?;
    /// assert_eq!(a.to_host()?, array![0.5, 0.5]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn fill(&mut self, value: T) -> Result<()> {
        fill(Call { name: "fill", shapes: &[self.shape()] }, self.operand(), as_bytes(&[value]))
    }

    /// Copies from `source`, broadcasting it to this array's shape.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let device = Device::auto()?;
    /// let mut a = device.zeros((2, 2))?;
    /// a.assign(&device.upload(&array![1, 2])?)?;
    /// assert_eq!(a.to_host()?, array![[1, 2], [1, 2]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `source` cannot be broadcast, or is on another device.
    pub fn assign<E: Dimension>(&mut self, source: &DeviceArrayBase<impl Data, T, E>) -> Result<()> {
        copy(Call { name: "assign", shapes: &[source.shape()] }, source.operand(), self.operand())
    }
}

pub fn copy(call: Call<'_>, from: Operand<'_>, to: Operand<'_>) -> Result<()> {
    let mut submission = Submission::new(&to.storage.device, call);
    let to = submission.writes(to);
    let from = call.broadcast("the source", &submission.reads(from), &to.shape)?;
    // SAFETY: the submission's tensors, with one shape.
    unsafe { submission.run(Problem::Copy { from, to }) }
}

/// `value` is the bytes of one element.
pub fn fill(call: Call<'_>, to: Operand<'_>, value: &[u8]) -> Result<()> {
    let mut submission = Submission::new(&to.storage.device, call);
    let problem = Problem::Fill { to: submission.writes(to), value: submission.element(value) };
    // SAFETY: the submission's tensor.
    unsafe { submission.run(problem) }
}
