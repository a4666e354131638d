//! Reading and writing at places that an array of ids names.

use crate::device::{Operand, Submission};
use crate::error::Call;
use crate::layout::{PerAxis, Tensor};
use crate::plan::Problem;
use crate::plan::indexing::{Action, Indexing};
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Element, Id, Result, Summand};
use ndarray::{Axis, DimAdd, Dimension, RemoveAxis};
use std::ops::Range;
use warpfold_kernels::element::DType;
use warpfold_kernels::indexing::ids::Record;

/// The dimension type of `D` with the axes of `E` in place of one of its own.
type Taken<D, E> = <<D as Dimension>::Smaller as DimAdd<E>>::Output;

/// One call on a *table*, whose `axis` the ids index. The other array is a *list*, with an item for each id.
#[derive(Clone, Copy)]
struct Request<'a> {
    action: Action,
    table: Operand<'a>,
    axis: usize,
    ids: Operand<'a>,
}

impl Request<'_> {
    fn shapes(&self) -> [&[usize]; 2] {
        [&self.table.tensor.shape, &self.ids.tensor.shape]
    }

    /// The axes of the list that number the ids.
    fn id_axes(&self) -> Range<usize> {
        let rank = self.ids.tensor.shape.len();
        if self.action == Action::TakeAlongAxis { 0..rank } else { self.axis..self.axis + rank }
    }

    fn list_shape(&self, call: Call<'_>) -> Result<PerAxis<usize>> {
        let ([table, ids], axis) = (self.shapes(), self.axis);
        if self.action != Action::TakeAlongAxis {
            let shape: PerAxis<usize> =
                [&table[..axis], ids, &table[axis + 1..]].into_iter().flatten().copied().collect();
            return call.check_size(&shape, 1).map(|()| shape);
        }
        if table.len() != ids.len() {
            return Err(call.invalid("the ids must have as many axes as the array"));
        }
        let len = |other: usize| match (table[other], ids[other]) {
            (own, of_ids) if other == axis || own == of_ids || own == 1 => Ok(of_ids),
            (own, 1) => Ok(own),
            _ => Err(call.invalid(format!("the shapes cannot be broadcast together on axis {other}"))),
        };
        (0..table.len()).map(len).collect()
    }

    fn take<T: Element, D: Dimension>(self) -> Result<DeviceArray<T, D>> {
        let call = Call { name: self.action.name(), shapes: &self.shapes() };
        let out = DeviceArray::unwritten_rows(&self.table.storage.device, call, &self.list_shape(call)?)?;
        self.run(out.operand())?;
        Ok(out)
    }

    fn run(self, list: Operand<'_>) -> Result<()> {
        let (Self { action, axis, .. }, device) = (self, &self.table.storage.device);
        let call = Call { name: action.name(), shapes: &self.shapes() };
        let (shape, id_axes) = (self.list_shape(call)?, self.id_axes());
        let storage = device.bad_id_record()?;
        let tensor = Tensor::row_major(storage.address(), DType::U64, &[Record::LEN]);
        let mut submission = Submission::new(device, call);
        let (mut table, list) = match action {
            Action::Take | Action::TakeAlongAxis => {
                call.check_output(&list.tensor.shape, &shape)?;
                (submission.reads(self.table), submission.writes(list))
            }
            Action::Add | Action::Assign => (
                submission.writes(self.table),
                call.broadcast("the source", &submission.reads(list), &shape)?,
            ),
        };
        let mut ids = submission.reads(self.ids);
        if list.is_empty() {
            return submission.check_devices();
        }
        call.check_elements(list.len())?;

        // Both get the list's axes, with length 1 where they do not vary.
        let (limit, table_stride) = (table.shape[axis], table.strides[axis]);
        table.remove_axis(axis);
        (table.shape.len()..shape.len()).for_each(|_| table.insert_axis(axis));
        (id_axes.end..shape.len()).for_each(|_| ids.insert_axis(ids.shape.len()));
        let [table, ids] =
            [table, ids].map(|tensor| tensor.broadcast(&shape).expect("the shape is made of theirs"));

        let record = submission.writes(Operand { storage: &storage, tensor: &tensor }).address;
        let problem = Indexing { action, list, table, ids, limit, table_stride, id_axes, record };
        // SAFETY: views of the submission's tensors, with one shape. The kernels use only the ids that are under the
        // limit.
        unsafe { submission.run(Problem::Indexing(problem)) }
    }
}

/// These panic if there is no such axis. The ids stay on the device, so a [graph](crate::Graph) can be replayed on new
/// ones.
///
/// An id that is negative, or not under the axis's length, reads as zero and writes nothing. The next call that waits
/// for the device then gives [`Error::IdOutOfRange`](crate::Error::IdOutOfRange).
impl<S: Data, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    #[track_caller]
    fn request<'a>(&'a self, action: Action, axis: Axis, ids: Operand<'a>) -> Request<'a> {
        Request { action, table: self.operand(), axis: self.checked(axis), ids }
    }

    /// The slices along an axis that the ids name, as a new row-major array. The ids' axes take the place of that one.
    /// With a vector of ids it is `ndarray`'s `select`.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{Axis, array}};
    /// let device = Device::auto()?;
    /// let embeddings = device.upload(&array![[0.5, 1.5], [2.5, 3.5]])?;
    /// let tokens = device.upload(&array![[1, 1, 0]])?;
    /// assert_eq!(embeddings.take(Axis(0), &tokens)?.to_host()?, array![[[2.5, 3.5], [2.5, 3.5], [0.5, 1.5]]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out.
    #[track_caller]
    pub fn take<I: Id, E: Dimension>(
        &self,
        axis: Axis,
        ids: &DeviceArrayBase<impl Data, I, E>,
    ) -> Result<DeviceArray<T, Taken<D, E>>>
    where
        D: RemoveAxis<Smaller: DimAdd<E>>,
    {
        self.request(Action::Take, axis, ids.operand()).take()
    }

    /// As [`take`](Self::take), into an array of the result's shape.
    #[track_caller]
    pub fn take_into<I: Id, E: Dimension>(
        &self,
        axis: Axis,
        ids: &DeviceArrayBase<impl Data, I, E>,
        out: &mut DeviceArrayBase<impl DataMut, T, Taken<D, E>>,
    ) -> Result<()>
    where
        D: RemoveAxis<Smaller: DimAdd<E>>,
    {
        self.request(Action::Take, axis, ids.operand()).run(out.operand())
    }

    /// For each id, the element that it names along an axis, at the id's own place on the other axes. On those, this
    /// array and the ids are broadcast together. The result is row-major.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{Axis, array}};
    /// let device = Device::auto()?;
    /// let (scores, labels) = (device.upload(&array![[1.0, 2.0], [3.0, 4.0]])?, device.upload(&array![[1], [0]])?);
    /// assert_eq!(scores.take_along_axis(Axis(1), &labels)?.to_host()?, array![[2.0], [3.0]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not fit, or memory runs out.
    #[track_caller]
    pub fn take_along_axis<I: Id>(
        &self,
        axis: Axis,
        ids: &DeviceArrayBase<impl Data, I, D>,
    ) -> Result<DeviceArray<T, D>> {
        self.request(Action::TakeAlongAxis, axis, ids.operand()).take()
    }

    /// As [`take_along_axis`](Self::take_along_axis), into an array of the result's shape.
    #[track_caller]
    pub fn take_along_axis_into<I: Id>(
        &self,
        axis: Axis,
        ids: &DeviceArrayBase<impl Data, I, D>,
        out: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        self.request(Action::TakeAlongAxis, axis, ids.operand()).run(out.operand())
    }
}

/// These panic if there is no such axis, and treat a bad id as [`take`](Self::take) does. The source is broadcast to
/// the shape that `take` would give for the same ids.
impl<S: DataMut, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    /// Adds each of the source's slices to the one that its id names, which makes it the gradient of `take`. Repeated
    /// ids add up in a fixed order, in `f32` for a half type. Its temporaries are not held to the [scratch
    /// limit](crate::Device::set_scratch_limit).
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{Axis, array}};
    /// let device = Device::auto()?;
    /// let (mut counts, ids) = (device.zeros(3)?, device.upload(&array![2, 0, 2])?);
    /// counts.index_add(Axis(0), &ids, &device.full((), 1)?)?;
    /// assert_eq!(counts.to_host()?, array![1, 0, 2]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the source cannot be broadcast, or memory runs out.
    #[track_caller]
    pub fn index_add<I: Id, E: Dimension, F: Dimension>(
        &mut self,
        axis: Axis,
        ids: &DeviceArrayBase<impl Data, I, E>,
        source: &DeviceArrayBase<impl Data, T, F>,
    ) -> Result<()>
    where
        T: Summand,
    {
        self.request(Action::Add, axis, ids.operand()).run(source.operand())
    }

    /// Copies each of the source's slices to the one that its id names. Of repeated ids, the last in row-major order
    /// wins.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{Axis, array}};
    /// let device = Device::auto()?;
    /// let mut x = device.zeros(3)?;
    /// x.index_assign(Axis(0), &device.upload(&array![2, 0, 2])?, &device.upload(&array![10, 20, 30])?)?;
    /// assert_eq!(x.to_host()?, array![20, 0, 30]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the source cannot be broadcast, or memory runs out.
    #[track_caller]
    pub fn index_assign<I: Id, E: Dimension, F: Dimension>(
        &mut self,
        axis: Axis,
        ids: &DeviceArrayBase<impl Data, I, E>,
        source: &DeviceArrayBase<impl Data, T, F>,
    ) -> Result<()> {
        self.request(Action::Assign, axis, ids.operand()).run(source.operand())
    }
}
