//! A reduction with its types forgotten: checks the axes, and states its problem.

use crate::array::{copy, fill};
use crate::device::{Operand, Submission};
use crate::error::Call;
use crate::layout::{PerAxis, Tensor};
use crate::plan::Problem;
use crate::plan::reduce::{Divisor, Reduction, can_walk};
use crate::{DeviceArray, Result};
use half::{bf16, f16};
use ndarray::IxDyn;
use warpfold_kernels::element::DType;
use warpfold_kernels::reduce::Operation;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Sum,
    Product,
    Mean,
    Min,
    Max,
    ArgMin,
    ArgMax,
    Var { ddof: f64 },
    NormL2,
    LogSumExp,
}

impl Function {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Product => "product",
            Self::Mean => "mean",
            Self::Min => "min",
            Self::Max => "max",
            Self::ArgMin => "argmin",
            Self::ArgMax => "argmax",
            Self::Var { .. } => "var",
            Self::NormL2 => "norm_l2",
            Self::LogSumExp => "log_sum_exp",
        }
    }

    pub fn operation(self) -> Operation {
        match self {
            Self::Sum | Self::Mean => Operation::Sum,
            Self::Product => Operation::Product,
            Self::Min | Self::Max => Operation::Max,
            Self::ArgMin | Self::ArgMax => Operation::ArgMax,
            Self::Var { .. } => Operation::Variance,
            Self::NormL2 => Operation::Norm,
            Self::LogSumExp => Operation::LogSumExp,
        }
    }

    /// Whether it seeks a minimum, as the maximum of the negated values.
    pub fn negates(self) -> bool {
        matches!(self, Self::Min | Self::ArgMin)
    }

    /// For outputs of `count` elements each.
    pub fn divisor(self, submission: &mut Submission<'_>, count: usize) -> Divisor {
        match self {
            Self::Mean => Divisor::Count(count as u64),
            Self::Var { ddof } => Divisor::Given(submission.number(count as f64 - ddof)),
            _ => Divisor::Count(1),
        }
    }

    /// Gives outputs their value for no elements.
    pub fn fill_with_identity(self, call: Call<'_>, out: Operand<'_>) -> Result<()> {
        let value = match self {
            Self::Product => 1.0,
            Self::LogSumExp => f32::NEG_INFINITY,
            _ => 0.0,
        };
        fill(call, out, &identity(out.tensor.dtype, value))
    }

    /// The result's shape, and the elements behind each of its own.
    pub fn fit(
        self,
        call: Call<'_>,
        input: &[usize],
        axes: Option<&[usize]>,
    ) -> Result<(PerAxis<usize>, usize)> {
        let all: PerAxis<usize> = (0..input.len()).collect();
        let axes = axes.unwrap_or(&all);
        let (shape, count) =
            (call.reduced_shape(input, axes)?, axes.iter().map(|&axis| input[axis]).product());
        match self {
            Self::Sum | Self::Product | Self::NormL2 | Self::LogSumExp => Ok((shape, count)),
            _ if count == 0 => {
                Err(call.invalid(format!("axes {axes:?} are empty, so there is no {}", self.name())))
            }
            Self::Var { ddof } if !(0.0..count as f64).contains(&ddof) => Err(call.invalid(format!(
                "ddof is {ddof}, and must be from 0 to below the count of elements, {count}"
            ))),
            _ => Ok((shape, count)),
        }
    }

    /// Reduces one axis, into an output that lacks it.
    pub fn along(self, x: Operand<'_>, axis: usize, out: Operand<'_>) -> Result<()> {
        let mut needed = x.tensor.clone();
        needed.remove_axis(axis);
        Call { name: self.name(), shapes: &[&x.tensor.shape] }
            .check_output(&out.tensor.shape, &needed.shape)?;
        let mut with_axis = out.tensor.clone();
        with_axis.insert_axis(axis);
        self.reduce(x, Some(&[axis]), Operand { tensor: &with_axis, ..out })
    }

    pub fn reduce(self, x: Operand<'_>, axes: Option<&[usize]>, out: Operand<'_>) -> Result<()> {
        let call = Call { name: self.name(), shapes: &[&x.tensor.shape] };
        let (shape, count) = self.fit(call, &x.tensor.shape, axes)?;
        call.check_output(&out.tensor.shape, &shape)?;
        let (device, operation) = (&out.storage.device, self.operation());
        if x.tensor.is_empty() {
            device.check_owns(call, x)?;
            return self.fill_with_identity(call, out);
        }
        if can_walk(operation, x.tensor, &shape) {
            let mut submission = Submission::new(device, call);
            let (divisor, negate) = (self.divisor(&mut submission, count), self.negates());
            let (input, output) = (submission.reads(x), submission.writes(out));
            let reduction = Reduction { operation, divisor, negate, input, output, second_output: None };
            // SAFETY: the submission's tensors. The output has the input's shape, with 1 on the reduced axes.
            return unsafe { submission.run(Problem::Reduce(reduction)) };
        }
        // Over seven scattered axes: a copy in which they lie together has them as one.
        let mut order: PerAxis<usize> = (0..shape.len()).rev().collect();
        order.sort_by_key(|&axis| shape[axis] != 1);
        let bytes = DeviceArray::<u8, IxDyn>::unwritten_rows(device, call, &[x.tensor.bytes()])?;
        let tensor =
            Tensor::dense(bytes.operand().tensor.address, x.tensor.dtype, &x.tensor.shape, order.into_iter());
        let gathered = Operand { tensor: &tensor, ..bytes.operand() };
        copy(call, x, gathered)?;
        self.reduce(gathered, axes, out)
    }
}

/// The bytes of a value that an element of this kind holds exactly.
fn identity(dtype: DType, value: f32) -> Vec<u8> {
    match dtype {
        DType::F32 => value.to_ne_bytes().into(),
        DType::F64 => f64::from(value).to_ne_bytes().into(),
        DType::F16 => f16::from_f32(value).to_ne_bytes().into(),
        DType::Bf16 => bf16::from_f32(value).to_ne_bytes().into(),
        DType::I32 => (value as i32).to_ne_bytes().into(),
        DType::U8 => [value as u8].into(),
        DType::U64 => (value as u64).to_ne_bytes().into(),
    }
}
