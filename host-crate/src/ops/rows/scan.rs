//! Running sums and products.

use crate::device::{Operand, Submission};
use crate::error::Call;
use crate::plan::Problem;
use crate::plan::rows::Scan;
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Result, Summand};
use ndarray::{Axis, Dimension};

#[derive(Clone, Copy)]
struct Running {
    name: &'static str,
    is_product: bool,
}

const SUM: Running = Running { name: "cumsum", is_product: false };
const PRODUCT: Running = Running { name: "cumprod", is_product: true };

impl Running {
    fn run_into(self, x: Operand<'_>, axis: usize, out: Operand<'_>) -> Result<()> {
        let call = Call { name: self.name, shapes: &[&x.tensor.shape] };
        call.check_output(&out.tensor.shape, &x.tensor.shape)?;
        let mut submission = Submission::new(&x.storage.device, call);
        let (input, output) = (submission.reads(x), submission.writes(out));
        // SAFETY: the submission's tensors, with one shape.
        unsafe { submission.run(Problem::Scan(Scan { is_product: self.is_product, axis, input, output })) }
    }

    fn run<T: Summand, D: Dimension>(self, x: Operand<'_>, axis: usize) -> Result<DeviceArray<T, D>> {
        let out = DeviceArray::unwritten_like(self.name, x)?;
        self.run_into(x, axis, out.operand())?;
        Ok(out)
    }
}

/// These panic if there is no such axis. A new result has this array's memory order. Half types are accumulated in
/// `f32`, and integers wrap.
impl<S: Data, T: Summand, D: Dimension> DeviceArrayBase<S, T, D> {
    /// The sum of each element and those before it along an axis.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{Axis, array}};
    /// let x = Device::auto()?.upload(&array![[1, 2, 3], [4, 5, 6]])?;
    /// assert_eq!(x.cumsum(Axis(1))?.to_host()?, array![[1, 3, 6], [4, 9, 15]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out.
    #[track_caller]
    pub fn cumsum(&self, axis: Axis) -> Result<DeviceArray<T, D>> {
        SUM.run(self.operand(), self.checked(axis))
    }

    /// As [`cumsum`](Self::cumsum), into an array of the same shape.
    #[track_caller]
    pub fn cumsum_into(&self, axis: Axis, out: &mut DeviceArrayBase<impl DataMut, T, D>) -> Result<()> {
        SUM.run_into(self.operand(), self.checked(axis), out.operand())
    }

    /// The product of each element and those before it along an axis.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{Axis, array}};
    /// let x = Device::auto()?.upload(&array![[1, 2, 3], [4, 5, 6]])?;
    /// assert_eq!(x.cumprod(Axis(0))?.to_host()?, array![[1, 2, 3], [4, 10, 18]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out.
    #[track_caller]
    pub fn cumprod(&self, axis: Axis) -> Result<DeviceArray<T, D>> {
        PRODUCT.run(self.operand(), self.checked(axis))
    }

    /// As [`cumprod`](Self::cumprod), into an array of the same shape.
    #[track_caller]
    pub fn cumprod_into(&self, axis: Axis, out: &mut DeviceArrayBase<impl DataMut, T, D>) -> Result<()> {
        PRODUCT.run_into(self.operand(), self.checked(axis), out.operand())
    }
}
