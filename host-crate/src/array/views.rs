//! Views. They cost nothing: only an address, a shape and strides change.
//!
//! The plain names borrow, and give a read-only view. The `_mut` forms borrow mutably. The `_move` and `into_`
//! forms take an array or a view by value, and keep its kind.

use super::data::{Borrowed, BorrowedMut, MaybeOwned};
use super::{Data, DataMut, DeviceArray, DeviceArrayBase, DeviceCow, DeviceView, DeviceViewMut};
use crate::error::Call;
use crate::layout::{Tensor, checked_size};
use crate::{Element, Result};
use ndarray::{Axis, Dimension, IntoDimension, IxDyn, RemoveAxis, Slice, SliceArg};
use std::borrow::Cow;

impl<S: Data, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    pub(super) fn lend(&self) -> DeviceArrayBase<S::View<'_>, T, D> {
        DeviceArrayBase::from_parts(self.data.lend(), self.tensor.clone())
    }

    pub(super) fn retyped<E: Dimension>(self) -> DeviceArrayBase<S, T, E> {
        DeviceArrayBase::from_parts(self.data, self.tensor)
    }

    /// A view of the whole array.
    #[must_use]
    pub fn view(&self) -> DeviceView<'_, T, D> {
        DeviceView::from_parts(Borrowed(self.data.storage()), self.tensor.clone())
    }

    /// A view with the axes in reverse order: the transpose of a matrix.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let a = Device::auto()?.upload(&array![[1, 2, 3], [4, 5, 6]])?;
    /// assert_eq!(a.t().to_host()?, array![[1, 4], [2, 5], [3, 6]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    #[must_use]
    pub fn t(&self) -> DeviceArrayBase<S::View<'_>, T, D> {
        self.lend().reversed_axes()
    }

    /// The array with its axes in reverse order.
    #[must_use]
    pub fn reversed_axes(mut self) -> Self {
        self.tensor.shape.reverse();
        self.tensor.strides.reverse();
        self
    }

    /// A view of a part, described with [`s!`](ndarray::s). Panics if that is out of range.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{array, s}};
    /// let a = Device::auto()?.upload(&array![[1, 2, 3], [4, 5, 6]])?;
    /// assert_eq!(a.slice(s![..;-1, 1..]).to_host()?, array![[5, 6], [2, 3]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    #[track_caller]
    #[must_use]
    pub fn slice<I: SliceArg<D>>(&self, info: I) -> DeviceArrayBase<S::View<'_>, T, I::OutDim> {
        self.lend().slice_move(info)
    }

    /// As [`slice`](Self::slice), by value.
    #[track_caller]
    #[must_use]
    pub fn slice_move<I: SliceArg<D>>(mut self, info: I) -> DeviceArrayBase<S, T, I::OutDim> {
        self.tensor.slice(info.as_ref());
        self.retyped()
    }

    /// A view of a part of one axis. Panics if that is out of range.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{Axis, Slice, array}};
    /// let a = Device::auto()?.upload(&array![[1, 2, 3], [4, 5, 6]])?;
    /// assert_eq!(a.slice_axis(Axis(1), Slice::from(1..)).to_host()?, array![[2, 3], [5, 6]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    #[track_caller]
    #[must_use]
    pub fn slice_axis(&self, axis: Axis, indices: Slice) -> DeviceArrayBase<S::View<'_>, T, D> {
        self.lend().slice_axis_move(axis, indices)
    }

    /// As [`slice_axis`](Self::slice_axis), by value.
    #[track_caller]
    #[must_use]
    pub fn slice_axis_move(mut self, axis: Axis, indices: Slice) -> Self {
        self.tensor.slice_axis(self.checked(axis), indices);
        self
    }

    /// A view of one position on an axis, without that axis. Panics if either is out of range.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{Axis, array}};
    /// let a = Device::auto()?.upload(&array![[1, 2, 3], [4, 5, 6]])?;
    /// assert_eq!(a.index_axis(Axis(1), 2).to_host()?, array![3, 6]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    #[track_caller]
    #[must_use]
    pub fn index_axis(&self, axis: Axis, index: usize) -> DeviceArrayBase<S::View<'_>, T, D::Smaller>
    where
        D: RemoveAxis,
    {
        self.lend().index_axis_move(axis, index)
    }

    /// As [`index_axis`](Self::index_axis), by value.
    #[track_caller]
    #[must_use]
    pub fn index_axis_move(mut self, axis: Axis, index: usize) -> DeviceArrayBase<S, T, D::Smaller>
    where
        D: RemoveAxis,
    {
        self.tensor.index_axis(self.checked(axis), index);
        self.retyped()
    }

    /// A view whose axis `i` is this array's axis `axes[i]`. Panics unless `axes` lists each axis once.
    ///
    /// Channels-last images `[N, H, W, C]` become a convolution's input with `permuted_axes([0, 3, 1, 2])`.
    ///
    /// ```
    /// # use warpfold::{Device};
    /// let images = Device::auto()?.zeros::<f32, _>((8, 20, 30, 3))?;
    /// let input = images.permuted_axes([0, 3, 1, 2]);
    /// assert_eq!((input.dim(), input.strides()[1]), ((8, 3, 20, 30), 1));
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    #[track_caller]
    #[must_use]
    pub fn permuted_axes(&self, axes: impl IntoDimension<Dim = D>) -> DeviceArrayBase<S::View<'_>, T, D> {
        self.lend().into_permuted_axes(axes)
    }

    /// As [`permuted_axes`](Self::permuted_axes), by value. This is what `ndarray` calls `permuted_axes`.
    #[track_caller]
    #[must_use]
    pub fn into_permuted_axes(mut self, axes: impl IntoDimension<Dim = D>) -> Self {
        self.tensor.permute(axes.into_dimension().slice());
        self
    }

    /// A view with a new axis of length 1. Panics if `axis` is over the number of axes.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{Axis, array}};
    /// let a = Device::auto()?.upload(&array![1, 2])?;
    /// assert_eq!(a.insert_axis(Axis(1)).to_host()?, array![[1], [2]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    #[track_caller]
    #[must_use]
    pub fn insert_axis(&self, axis: Axis) -> DeviceArrayBase<S::View<'_>, T, D::Larger> {
        self.lend().insert_axis_move(axis)
    }

    /// As [`insert_axis`](Self::insert_axis), by value. This is what `ndarray` calls `insert_axis`.
    #[track_caller]
    #[must_use]
    pub fn insert_axis_move(mut self, Axis(axis): Axis) -> DeviceArrayBase<S, T, D::Larger> {
        assert!(axis <= self.ndim(), "cannot insert axis {axis} into shape {:?}", self.shape());
        self.tensor.insert_axis(axis);
        self.retyped()
    }

    /// A view that repeats the elements to fill `shape`.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let a = Device::auto()?.upload(&array![1, 2])?;
    /// assert_eq!(a.broadcast((2, 2))?.to_host()?, array![[1, 2], [1, 2]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless each axis, counted from the last, has the length in `shape` or length 1, and `shape` has at most
    /// `isize::MAX` elements.
    pub fn broadcast<E: IntoDimension>(&self, shape: E) -> Result<DeviceArrayBase<S::View<'_>, T, E::Dim>> {
        let call = Call { name: "broadcast", shapes: &[self.shape()] };
        let tensor = call.broadcast("the array", &self.tensor, shape.into_dimension().slice())?;
        Ok(DeviceArrayBase::from_parts(self.data.lend(), tensor))
    }

    /// The elements in row-major order under a new shape: a view if there can be one, and otherwise a copy.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let a = Device::auto()?.upload(&array![[1, 2, 3], [4, 5, 6]])?;
    /// assert_eq!(a.t().to_shape(6)?.to_host()?, array![1, 4, 2, 5, 3, 6]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `shape` has another number of elements, or there is no memory for the copy.
    pub fn to_shape<E: IntoDimension>(&self, shape: E) -> Result<DeviceCow<'_, T, E::Dim>> {
        let shape = shape.into_dimension();
        if let Some(tensor) = self.reshaped("to_shape", shape.slice())? {
            return Ok(DeviceCow::from_parts(MaybeOwned(Cow::Borrowed(self.data.storage())), tensor));
        }
        let copy = self.to_standard_layout()?.into_shape(shape)?;
        Ok(DeviceCow::from_parts(MaybeOwned(Cow::Owned(copy.data.0)), copy.tensor))
    }

    /// As [`to_shape`](Self::to_shape), copying into an array of the new shape. If neither array can be viewed
    /// under the other's shape, it goes by way of a temporary one.
    pub fn to_shape_into<E: Dimension>(&self, out: &mut DeviceArrayBase<impl DataMut, T, E>) -> Result<()> {
        let call = Call { name: "to_shape_into", shapes: &[self.shape()] };
        self.device().check_owns(call, out.operand())?;
        // One copy does it if either side can be viewed under the other's shape.
        if self.reshaped(call.name, out.shape())?.is_none()
            && let Ok(mut out) = out.view_mut().into_shape(self.raw_dim())
        {
            return out.assign(self);
        }
        out.assign(&self.to_shape(out.raw_dim())?)
    }

    /// As [`to_shape`](Self::to_shape), by value and never copying.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let a = Device::auto()?.upload(&array![[1, 2, 3], [4, 5, 6]])?;
    /// assert!(a.t().into_shape(6).is_err());
    /// assert_eq!(a.into_shape((3, 2))?.to_host()?, array![[1, 2], [3, 4], [5, 6]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `shape` has another number of elements, or no strides can describe it.
    pub fn into_shape<E: IntoDimension>(self, shape: E) -> Result<DeviceArrayBase<S, T, E::Dim>> {
        let shape = shape.into_dimension();
        let Some(tensor) = self.reshaped("into_shape", shape.slice())? else {
            let cause =
                format!("strides {:?} allow no view of shape {shape:?}; `to_shape` copies", self.strides());
            return Err(Call { name: "into_shape", shapes: &[self.shape()] }.invalid(cause));
        };
        Ok(DeviceArrayBase::from_parts(self.data, tensor))
    }

    fn reshaped(&self, name: &'static str, shape: &[usize]) -> Result<Option<Tensor>> {
        if checked_size(shape).is_none() || shape.iter().product::<usize>() != self.len() {
            let cause = format!("shape {shape:?} does not hold {} elements", self.len());
            return Err(Call { name, shapes: &[self.shape()] }.invalid(cause));
        }
        Ok(self.tensor.reshape(shape))
    }

    /// A copy that is contiguous and in row-major order. [`assign`](Self::assign) copies into an existing array.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let a = Device::auto()?.upload(&array![[1, 2, 3], [4, 5, 6]])?;
    /// let copy = a.t().to_standard_layout()?;
    /// assert_eq!(copy.to_host()?.as_slice(), Some(&[1, 4, 2, 5, 3, 6][..]));
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out.
    pub fn to_standard_layout(&self) -> Result<DeviceArray<T, D>> {
        let call = Call { name: "to_standard_layout", shapes: &[self.shape()] };
        let mut copy = DeviceArray::unwritten_rows(self.device(), call, self.shape())?;
        copy.assign(self)?;
        Ok(copy)
    }

    /// The array with its number of axes left to run time.
    #[must_use]
    pub fn into_dyn(self) -> DeviceArrayBase<S, T, IxDyn> {
        self.retyped()
    }

    /// The array with another dimension type.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::Ix2};
    /// let a = Device::auto()?.zeros::<f32, _>(vec![2, 3])?;
    /// assert_eq!(a.into_dimensionality::<Ix2>()?.dim(), (2, 3));
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `E` has another number of axes.
    pub fn into_dimensionality<E: Dimension>(self) -> Result<DeviceArrayBase<S, T, E>> {
        match E::NDIM {
            Some(rank) if rank != self.ndim() => {
                let call = Call { name: "into_dimensionality", shapes: &[self.shape()] };
                Err(call.invalid(format!("the new type has {rank} axes")))
            }
            _ => Ok(self.retyped()),
        }
    }
}

impl<S: DataMut, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    /// A mutable view of the whole array.
    #[must_use]
    pub fn view_mut(&mut self) -> DeviceViewMut<'_, T, D> {
        DeviceViewMut::from_parts(BorrowedMut(self.data.storage()), self.tensor.clone())
    }

    /// As [`slice`](Self::slice), mutably.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{array, s}};
    /// let mut a = Device::auto()?.zeros(4)?;
    /// a.slice_mut(s![..;2]).fill(7)?;
    /// assert_eq!(a.to_host()?, array![7, 0, 7, 0]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    #[track_caller]
    #[must_use]
    pub fn slice_mut<I: SliceArg<D>>(&mut self, info: I) -> DeviceViewMut<'_, T, I::OutDim> {
        self.view_mut().slice_move(info)
    }

    /// As [`slice_axis`](Self::slice_axis), mutably.
    #[track_caller]
    #[must_use]
    pub fn slice_axis_mut(&mut self, axis: Axis, indices: Slice) -> DeviceViewMut<'_, T, D> {
        self.view_mut().slice_axis_move(axis, indices)
    }

    /// As [`index_axis`](Self::index_axis), mutably.
    #[track_caller]
    #[must_use]
    pub fn index_axis_mut(&mut self, axis: Axis, index: usize) -> DeviceViewMut<'_, T, D::Smaller>
    where
        D: RemoveAxis,
    {
        self.view_mut().index_axis_move(axis, index)
    }

    /// As [`permuted_axes`](Self::permuted_axes), mutably.
    #[track_caller]
    #[must_use]
    pub fn permuted_axes_mut(&mut self, axes: impl IntoDimension<Dim = D>) -> DeviceViewMut<'_, T, D> {
        self.view_mut().into_permuted_axes(axes)
    }
}
