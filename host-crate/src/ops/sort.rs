//! Sorting, and the greatest or least few of each row.

use crate::device::{Operand, Submission};
use crate::error::Call;
use crate::layout::PerAxis;
use crate::plan::{Problem, sort};
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Element, Result};
use ndarray::{Axis, Dimension};

/// A call that wants the first `k` of each row's order.
#[derive(Clone, Copy)]
struct Ranking<'a> {
    name: &'static str,
    x: Operand<'a>,
    axis: usize,
    k: usize,
    is_descending: bool,
}

impl Ranking<'_> {
    fn result_shape(&self, call: Call<'_>) -> Result<PerAxis<usize>> {
        let Self { axis, k, .. } = *self;
        let mut shape = self.x.tensor.shape.clone();
        match std::mem::replace(&mut shape[axis], k) {
            len if len < k => Err(call.invalid(format!("k is {k}, but axis {axis} has only {len} elements"))),
            _ => Ok(shape),
        }
    }

    /// In the input's memory order.
    fn new_result<U: Element, D: Dimension>(&self) -> Result<DeviceArray<U, D>> {
        let (Operand { storage, tensor }, name) = (self.x, self.name);
        let call = Call { name, shapes: &[&tensor.shape] };
        DeviceArray::unwritten(&storage.device, call, &self.result_shape(call)?, tensor.memory_order())
    }

    fn run_into(self, values: Option<Operand<'_>>, indices: Option<Operand<'_>>) -> Result<()> {
        let Self { name, x, axis, is_descending, .. } = self;
        let call = Call { name, shapes: &[&x.tensor.shape] };
        let shape = self.result_shape(call)?;
        values.iter().chain(&indices).try_for_each(|out| call.check_output(&out.tensor.shape, &shape))?;
        let mut submission = Submission::new(&x.storage.device, call);
        let input = submission.reads(x);
        let [values, indices] = [values, indices].map(|out| out.map(|out| submission.writes(out)));
        // SAFETY: the submission's tensors, whose shapes have been checked.
        unsafe { submission.run(Problem::Sort(sort::Sort { axis, is_descending, input, values, indices })) }
    }

    fn run<T: Element, D: Dimension>(self) -> Result<(DeviceArray<T, D>, DeviceArray<u64, D>)> {
        let (values, indices) = (self.new_result()?, self.new_result()?);
        self.run_into(Some(values.operand()), Some(indices.operand()))?;
        Ok((values, indices))
    }
}

/// These panic if there is no such axis. NaN counts as greater than every number, and -0 as equal to 0. Of equal
/// elements, the one with the lower index comes first. A new result has this array's memory order.
///
/// They do not keep to the [scratch limit](crate::Device::set_scratch_limit): see the manual for their temporaries.
impl<S: Data, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    #[track_caller]
    fn ranking(&self, name: &'static str, k: usize, axis: Axis, is_descending: bool) -> Ranking<'_> {
        Ranking { name, x: self.operand(), axis: self.checked(axis), k, is_descending }
    }

    /// The elements in ascending order along an axis.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{Axis, array}};
    /// let x = Device::auto()?.upload(&array![[3, 1, 2], [0, 9, -4]])?;
    /// assert_eq!(x.sort_axis(Axis(1))?.to_host()?, array![[1, 2, 3], [-4, 0, 9]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out.
    #[track_caller]
    pub fn sort_axis(&self, axis: Axis) -> Result<DeviceArray<T, D>> {
        let mut out = self.ranking("sort_axis", self.len_of(axis), axis, false).new_result()?;
        self.sort_axis_into(axis, &mut out)?;
        Ok(out)
    }

    /// As [`sort_axis`](Self::sort_axis), into an array of the same shape.
    #[track_caller]
    pub fn sort_axis_into(&self, axis: Axis, out: &mut DeviceArrayBase<impl DataMut, T, D>) -> Result<()> {
        self.ranking("sort_axis", self.len_of(axis), axis, false).run_into(Some(out.operand()), None)
    }

    /// The indices that [sort](Self::sort_axis) an axis. [`bottom_k`](Self::bottom_k) of the whole length gives both.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{Axis, array}};
    /// let x = Device::auto()?.upload(&array![2.0, f32::NAN, 1.0, 2.0])?;
    /// assert_eq!(x.argsort_axis(Axis(0))?.to_host()?, array![2, 0, 3, 1]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out.
    #[track_caller]
    pub fn argsort_axis(&self, axis: Axis) -> Result<DeviceArray<u64, D>> {
        let mut out = self.ranking("argsort_axis", self.len_of(axis), axis, false).new_result()?;
        self.argsort_axis_into(axis, &mut out)?;
        Ok(out)
    }

    /// As [`argsort_axis`](Self::argsort_axis), into an array of the same shape.
    #[track_caller]
    pub fn argsort_axis_into(
        &self,
        axis: Axis,
        out: &mut DeviceArrayBase<impl DataMut, u64, D>,
    ) -> Result<()> {
        self.ranking("argsort_axis", self.len_of(axis), axis, false).run_into(None, Some(out.operand()))
    }

    /// The `k` greatest elements along an axis, from the greatest down, and their indices.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{Axis, array}};
    /// let (values, ids) = Device::auto()?.upload(&array![5, 7, 1, 7])?.top_k(3, Axis(0))?;
    /// assert_eq!((values.to_host()?, ids.to_host()?), (array![7, 7, 5], array![1, 3, 0]));
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the axis is shorter than `k`, or memory runs out.
    #[track_caller]
    pub fn top_k(&self, k: usize, axis: Axis) -> Result<(DeviceArray<T, D>, DeviceArray<u64, D>)> {
        self.ranking("top_k", k, axis, true).run()
    }

    /// As [`top_k`](Self::top_k), into arrays of the results' shape.
    #[track_caller]
    pub fn top_k_into(
        &self,
        k: usize,
        axis: Axis,
        values: &mut DeviceArrayBase<impl DataMut, T, D>,
        ids: &mut DeviceArrayBase<impl DataMut, u64, D>,
    ) -> Result<()> {
        self.ranking("top_k", k, axis, true).run_into(Some(values.operand()), Some(ids.operand()))
    }

    /// As [`top_k`](Self::top_k), for the least elements, from the least up.
    #[track_caller]
    pub fn bottom_k(&self, k: usize, axis: Axis) -> Result<(DeviceArray<T, D>, DeviceArray<u64, D>)> {
        self.ranking("bottom_k", k, axis, false).run()
    }

    /// As [`bottom_k`](Self::bottom_k), into arrays of the results' shape.
    #[track_caller]
    pub fn bottom_k_into(
        &self,
        k: usize,
        axis: Axis,
        values: &mut DeviceArrayBase<impl DataMut, T, D>,
        ids: &mut DeviceArrayBase<impl DataMut, u64, D>,
    ) -> Result<()> {
        self.ranking("bottom_k", k, axis, false).run_into(Some(values.operand()), Some(ids.operand()))
    }
}
