//! Arrays that are made from numbers, or from other arrays.

use crate::array::copy;
use crate::element::Exact;
use crate::error::Call;
use crate::layout::PerAxis;
use crate::{Data, DataMut, Device, DeviceArray, DeviceArrayBase, Element, Float, Result, Zip, to_f64};
use ndarray::{Axis, Dimension, Ix1, Ix2, Slice};

impl Device {
    /// The numbers from `start` that are a `step` apart, up to but not including `end`.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// assert_eq!(Device::auto()?.range(1.0f32, 2.0, 0.25)?.to_host()?, array![1.0, 1.25, 1.5, 1.75]);
    /// assert_eq!(Device::auto()?.range(5, 0, -2)?.to_host()?, array![5, 3, 1]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the step is 0, a number is not finite, or memory runs out.
    pub fn range<T: Element>(&self, start: T, end: T, step: T) -> Result<DeviceArray<T, Ix1>> {
        let Some(len) = steps_between(start, end, step) else {
            let cause = "the numbers must be finite, and the step must not be 0";
            return Err(crate::Error::Invalid {
                operation: format!("range from {start:?} to {end:?} by {step:?}"),
                cause: cause.into(),
            });
        };
        let mut numbers =
            DeviceArray::<T, Ix1>::unwritten_rows(self, Call { name: "range", shapes: &[&[len]] }, &[len])?;
        Zip::indexed(&mut numbers).for_each(|i, number| *number = i.cast::<T>() * step + start)?;
        Ok(numbers)
    }

    /// `len` evenly spaced numbers from `start` to `end`. The last is `end` exactly, as in NumPy.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// assert_eq!(Device::auto()?.linspace(0.0, 1.0, 5)?.to_host()?, array![0.0, 0.25, 0.5, 0.75, 1.0]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out.
    pub fn linspace<T: Float>(&self, start: T, end: T, len: usize) -> Result<DeviceArray<T, Ix1>> {
        let mut numbers = DeviceArray::<T, Ix1>::unwritten_rows(
            self,
            Call { name: "linspace", shapes: &[&[len]] },
            &[len],
        )?;
        let (start, end, last) = (to_f64(start), to_f64(end), len.saturating_sub(1).max(1));
        let step = (end - start) / last as f64;
        Zip::indexed(&mut numbers).for_each(|i, number| {
            *number = i.equal(last as u64).select::<f64>(end, i.cast::<f64>() * step + start).cast();
        })?;
        Ok(numbers)
    }

    /// The identity matrix of `n` by `n`.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn eye<T: Element>(&self, n: usize) -> Result<DeviceArray<T, Ix2>> {
        let mut identity =
            DeviceArray::<T, Ix2>::unwritten_rows(self, Call { name: "eye", shapes: &[&[n, n]] }, &[n, n])?;
        Zip::indexed(&mut identity).for_each(|(i, j), element| *element = i.equal(j).cast())?;
        Ok(identity)
    }
}

/// The length of a range. One that no array could have is `usize::MAX`.
fn steps_between<T: Element>(start: T, end: T, step: T) -> Option<usize> {
    match [start, end, step].map(Exact::of) {
        [Exact::Float(start), Exact::Float(end), Exact::Float(step)] => {
            // In the type's own precision, as in `ndarray`: 0.1 goes into 0.3 three times in `f32`, and not four.
            let is_double = size_of::<T>() == 8;
            let steps =
                if is_double { (end - start) / step } else { ((end - start) as f32 / step as f32).into() };
            ([start, end, step].iter().all(|number| number.is_finite()) && step != 0.0)
                .then(|| steps.ceil() as usize)
        }
        [Exact::Integer(start), Exact::Integer(end), Exact::Integer(step)] => {
            Some((end - start + step - step.signum()).checked_div(step)?.max(0) as usize)
        }
        _ => unreachable!("all three have one type"),
    }
}

/// Joins arrays along an axis that they have, into a new row-major array.
///
/// ```
/// # use warpfold::{Device, concatenate, ndarray::{Axis, array}};
/// let a = Device::auto()?.upload(&array![[1, 2], [3, 4]])?;
/// assert_eq!(concatenate(Axis(1), &[a.view(), a.t()])?.to_host()?, array![[1, 2, 1, 3], [3, 4, 2, 4]]);
/// # Ok::<(), warpfold::Error>(())
/// ```
///
/// # Errors
/// If there are no arrays, the axis is out of range, their other lengths differ, they are on different devices, or
/// memory runs out.
pub fn concatenate<T: Element, D: Dimension>(
    axis: Axis,
    arrays: &[DeviceArrayBase<impl Data, T, D>],
) -> Result<DeviceArray<T, D>> {
    join("concatenate", axis, arrays)
}

/// As [`concatenate`], into an array of the result's shape.
pub fn concatenate_into<T: Element, D: Dimension>(
    axis: Axis,
    arrays: &[DeviceArrayBase<impl Data, T, D>],
    out: &mut DeviceArrayBase<impl DataMut, T, D>,
) -> Result<()> {
    join_into("concatenate", axis, arrays, out)
}

/// Joins arrays of one shape along a new axis, into a new row-major array.
///
/// ```
/// # use warpfold::{Device, stack, ndarray::{Axis, array}};
/// let a = Device::auto()?.upload(&array![1, 2])?;
/// assert_eq!(stack(Axis(1), &[a.view(), a.view()])?.to_host()?, array![[1, 1], [2, 2]]);
/// # Ok::<(), warpfold::Error>(())
/// ```
///
/// # Errors
/// As for [`concatenate`].
pub fn stack<T: Element, D: Dimension>(
    axis: Axis,
    arrays: &[DeviceArrayBase<impl Data, T, D>],
) -> Result<DeviceArray<T, D::Larger>> {
    join("stack", axis, &with_new_axis(axis, arrays)?)
}

/// As [`stack`], into an array of the result's shape.
pub fn stack_into<T: Element, D: Dimension>(
    axis: Axis,
    arrays: &[DeviceArrayBase<impl Data, T, D>],
    out: &mut DeviceArrayBase<impl DataMut, T, D::Larger>,
) -> Result<()> {
    join_into("stack", axis, &with_new_axis(axis, arrays)?, out)
}

fn with_new_axis<T: Element, D: Dimension>(
    axis: Axis,
    arrays: &[DeviceArrayBase<impl Data, T, D>],
) -> Result<Vec<crate::DeviceView<'_, T, D::Larger>>> {
    for array in arrays {
        let call = Call { name: "stack", shapes: &[arrays[0].shape(), array.shape()] };
        if array.shape() != arrays[0].shape() {
            return Err(call.invalid("the shapes differ"));
        }
        if axis.0 > array.ndim() {
            return Err(call.invalid(format!("axis {} is out of range", axis.0)));
        }
    }
    Ok(arrays.iter().map(|array| array.view().insert_axis_move(axis)).collect())
}

/// An error names only the first array and the one that does not fit, since there may be thousands.
fn joined_shape<T: Element, D: Dimension>(
    name: &'static str,
    Axis(axis): Axis,
    arrays: &[DeviceArrayBase<impl Data, T, D>],
) -> Result<PerAxis<usize>> {
    let none = || crate::Error::Invalid { operation: name.into(), cause: "there are no arrays".into() };
    let first = arrays.first().ok_or_else(none)?;
    if axis >= first.ndim() {
        return Err(Call { name, shapes: &[first.shape()] }.invalid(format!("axis {axis} is out of range")));
    }
    let mut shape = PerAxis::from(first.shape());
    for array in &arrays[1..] {
        let call = Call { name, shapes: &[first.shape(), array.shape()] };
        if array.ndim() != shape.len() || (0..shape.len()).any(|i| i != axis && array.shape()[i] != shape[i])
        {
            return Err(call.invalid(format!("the shapes may differ only on axis {axis}")));
        }
        first.device().check_owns(call, array.operand())?;
        shape[axis] = shape[axis].saturating_add(array.shape()[axis]);
    }
    Ok(shape)
}

fn join<T: Element, D: Dimension>(
    name: &'static str,
    axis: Axis,
    arrays: &[DeviceArrayBase<impl Data, T, D>],
) -> Result<DeviceArray<T, D>> {
    let shape = joined_shape(name, axis, arrays)?;
    let mut out =
        DeviceArray::unwritten_rows(arrays[0].device(), Call { name, shapes: &[arrays[0].shape()] }, &shape)?;
    join_into(name, axis, arrays, &mut out)?;
    Ok(out)
}

fn join_into<T: Element, D: Dimension>(
    name: &'static str,
    axis: Axis,
    arrays: &[DeviceArrayBase<impl Data, T, D>],
    out: &mut DeviceArrayBase<impl DataMut, T, D>,
) -> Result<()> {
    let (shape, mut start) = (joined_shape(name, axis, arrays)?, 0);
    for array in arrays {
        let (call, end) = (Call { name, shapes: &[array.shape()] }, start + array.len_of(axis));
        call.check_output(out.shape(), &shape)?;
        copy(call, array.operand(), out.slice_axis_mut(axis, Slice::from(start..end)).operand())?;
        start = end;
    }
    Ok(())
}
