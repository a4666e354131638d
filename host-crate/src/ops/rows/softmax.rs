//! Softmax, its logarithm, `log_sum_exp`, and their gradients.

use crate::device::{Operand, Submission};
use crate::error::Call;
use crate::ops::reduce::Function;
use crate::plan::Problem;
use crate::plan::rows::{Softmax, SoftmaxPass};
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Float, Result};
use ndarray::{Axis, Dimension, RemoveAxis};
use smallvec::SmallVec;

#[derive(Clone, Copy)]
struct Form {
    name: &'static str,
    pass: SoftmaxPass,
    is_logarithm: bool,
}

const SOFTMAX: Form = Form { name: "softmax", pass: SoftmaxPass::Forward, is_logarithm: false };
const LOG_SOFTMAX: Form = Form { name: "log_softmax", is_logarithm: true, ..SOFTMAX };
const LOG_SUM_EXP_GRAD: Form = Form { name: "log_sum_exp_grad", ..SOFTMAX };
const SOFTMAX_GRAD: Form = Form { name: "softmax_grad", pass: SoftmaxPass::Gradient, is_logarithm: false };
const LOG_SOFTMAX_GRAD: Form = Form { name: "log_softmax_grad", is_logarithm: true, ..SOFTMAX_GRAD };

impl Form {
    /// In a forward pass, `dy` lacks the axis.
    fn run_into(self, x: Operand<'_>, axis: usize, dy: Option<Operand<'_>>, out: Operand<'_>) -> Result<()> {
        let Self { name, pass, is_logarithm } = self;
        let shapes: SmallVec<[&[usize]; 2]> =
            [x].into_iter().chain(dy).map(|array| &array.tensor.shape[..]).collect();
        let call = Call { name, shapes: &shapes };
        call.check_output(&out.tensor.shape, &x.tensor.shape)?;
        let mut submission = Submission::new(&x.storage.device, call);
        let (x, mut dy, output) =
            (submission.reads(x), dy.map(|dy| submission.reads(dy)), submission.writes(out));
        if let Some(dy) = &mut dy {
            let mut result = x.clone();
            if pass == SoftmaxPass::Forward {
                result.remove_axis(axis);
            }
            call.check_gradient(&dy.shape, &result.shape)?;
            if pass == SoftmaxPass::Forward {
                dy.insert_axis(axis);
            }
        }
        // SAFETY: the submission's tensors, whose shapes have been checked.
        unsafe { submission.run(Problem::Softmax(Softmax { pass, is_logarithm, axis, x, dy, output })) }
    }

    fn run<T: Float, D: Dimension>(
        self,
        x: Operand<'_>,
        axis: usize,
        dy: Option<Operand<'_>>,
    ) -> Result<DeviceArray<T, D>> {
        let out = DeviceArray::unwritten_like(self.name, x)?;
        self.run_into(x, axis, dy, out.operand())?;
        Ok(out)
    }
}

/// These panic if there is no such axis. A new result has this array's memory order.
impl<S: Data, T: Float, D: Dimension> DeviceArrayBase<S, T, D> {
    /// `e^x / sum(e^x)` along an axis. No finite value overflows, and minus infinity gives 0, even where a whole row
    /// is so.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{Axis, array}};
    /// let scores = Device::auto()?.upload(&array![[1000.0f32, 1000.0, f32::NEG_INFINITY]])?;
    /// assert_eq!(scores.softmax(Axis(1))?.to_host()?, array![[0.5, 0.5, 0.0]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out.
    #[track_caller]
    pub fn softmax(&self, axis: Axis) -> Result<DeviceArray<T, D>> {
        SOFTMAX.run(self.operand(), self.checked(axis), None)
    }

    /// As [`softmax`](Self::softmax), into an array of the same shape.
    #[track_caller]
    pub fn softmax_into(&self, axis: Axis, out: &mut DeviceArrayBase<impl DataMut, T, D>) -> Result<()> {
        SOFTMAX.run_into(self.operand(), self.checked(axis), None, out.operand())
    }

    /// The logarithm of [`softmax`](Self::softmax), which stays finite where that underflows.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{Axis, array}};
    /// let scores = Device::auto()?.upload(&array![0.0f32, -500.0])?;
    /// assert_eq!(scores.log_softmax(Axis(0))?.to_host()?, array![0.0, -500.0]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out.
    #[track_caller]
    pub fn log_softmax(&self, axis: Axis) -> Result<DeviceArray<T, D>> {
        LOG_SOFTMAX.run(self.operand(), self.checked(axis), None)
    }

    /// As [`log_softmax`](Self::log_softmax), into an array of the same shape.
    #[track_caller]
    pub fn log_softmax_into(&self, axis: Axis, out: &mut DeviceArrayBase<impl DataMut, T, D>) -> Result<()> {
        LOG_SOFTMAX.run_into(self.operand(), self.checked(axis), None, out.operand())
    }

    /// The gradient of softmax's input. This array is softmax's **result**, and `dy` is the result's gradient.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{Axis, array}};
    /// let device = Device::auto()?;
    /// let y = device.zeros::<f32, _>(2)?.softmax(Axis(0))?;
    /// let dx = y.softmax_grad(Axis(0), &device.upload(&array![1.0, 0.0])?)?;
    /// assert_eq!(dx.to_host()?, array![0.25, -0.25]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `dy` has another shape, or memory runs out.
    #[track_caller]
    pub fn softmax_grad(
        &self,
        axis: Axis,
        dy: &DeviceArrayBase<impl Data, T, D>,
    ) -> Result<DeviceArray<T, D>> {
        SOFTMAX_GRAD.run(self.operand(), self.checked(axis), Some(dy.operand()))
    }

    /// As [`softmax_grad`](Self::softmax_grad), into an array of the same shape.
    #[track_caller]
    pub fn softmax_grad_into(
        &self,
        axis: Axis,
        dy: &DeviceArrayBase<impl Data, T, D>,
        out: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        SOFTMAX_GRAD.run_into(self.operand(), self.checked(axis), Some(dy.operand()), out.operand())
    }

    /// As [`softmax_grad`](Self::softmax_grad), where this array is the result of [`log_softmax`](Self::log_softmax).
    #[track_caller]
    pub fn log_softmax_grad(
        &self,
        axis: Axis,
        dy: &DeviceArrayBase<impl Data, T, D>,
    ) -> Result<DeviceArray<T, D>> {
        LOG_SOFTMAX_GRAD.run(self.operand(), self.checked(axis), Some(dy.operand()))
    }

    /// As [`log_softmax_grad`](Self::log_softmax_grad), into an array of the same shape.
    #[track_caller]
    pub fn log_softmax_grad_into(
        &self,
        axis: Axis,
        dy: &DeviceArrayBase<impl Data, T, D>,
        out: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        LOG_SOFTMAX_GRAD.run_into(self.operand(), self.checked(axis), Some(dy.operand()), out.operand())
    }
}

/// These panic if there is no such axis.
impl<S: Data, T: Float, D: RemoveAxis> DeviceArrayBase<S, T, D> {
    /// `ln(sum(e^x))` along an axis, which the result lacks. It overflows only if the result itself does, and is minus
    /// infinity if there are no elements.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::{Axis, array}};
    /// let x = Device::auto()?.upload(&array![[1000.0f32, 0.0]])?;
    /// assert_eq!(x.log_sum_exp(Axis(1))?.to_host()?, array![1000.0]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out.
    #[track_caller]
    pub fn log_sum_exp(&self, axis: Axis) -> Result<DeviceArray<T, D::Smaller>> {
        let shape = self.raw_dim().remove_axis(Axis(self.checked(axis)));
        let call = Call { name: Function::LogSumExp.name(), shapes: &[self.shape()] };
        let mut out = DeviceArray::unwritten_rows(self.device(), call, shape.slice())?;
        self.log_sum_exp_into(axis, &mut out)?;
        Ok(out)
    }

    /// As [`log_sum_exp`](Self::log_sum_exp), into an array of the result's shape.
    #[track_caller]
    pub fn log_sum_exp_into(
        &self,
        axis: Axis,
        out: &mut DeviceArrayBase<impl DataMut, T, D::Smaller>,
    ) -> Result<()> {
        Function::LogSumExp.along(self.operand(), self.checked(axis), out.operand())
    }

    /// The gradient of this array, which was the **input** of [`log_sum_exp`](Self::log_sum_exp): its softmax, times
    /// the result's gradient `dy`.
    ///
    /// # Errors
    /// If `dy` has another shape than that result, or memory runs out.
    #[track_caller]
    pub fn log_sum_exp_grad(
        &self,
        axis: Axis,
        dy: &DeviceArrayBase<impl Data, T, D::Smaller>,
    ) -> Result<DeviceArray<T, D>> {
        LOG_SUM_EXP_GRAD.run(self.operand(), self.checked(axis), Some(dy.operand()))
    }

    /// As [`log_sum_exp_grad`](Self::log_sum_exp_grad), into an array of this one's shape.
    #[track_caller]
    pub fn log_sum_exp_grad_into(
        &self,
        axis: Axis,
        dy: &DeviceArrayBase<impl Data, T, D::Smaller>,
        out: &mut DeviceArrayBase<impl DataMut, T, D>,
    ) -> Result<()> {
        LOG_SUM_EXP_GRAD.run_into(self.operand(), self.checked(axis), Some(dy.operand()), out.operand())
    }
}
