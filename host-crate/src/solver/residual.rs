//! The residual of an iterate, in twice the working precision.

use super::system::Vector;
use crate::device::Submission;
use crate::error::Call;
use crate::plan::Problem;
use crate::plan::solver::Residual;
use crate::{DeviceArray, DeviceView, Real, Result};
use ndarray::Ix2;

/// `alpha * a * x + b`, where `alpha` is a power of two. The vectors are arrays of their own, so they are contiguous.
pub fn accurate<T: Real>(
    a: &DeviceView<'_, T, Ix2>,
    alpha: f64,
    x: &Vector<T>,
    b: &Vector<T>,
) -> Result<Vector<T>> {
    let call = Call { name: "solve", shapes: &[a.shape()] };
    let out = DeviceArray::unwritten_rows(a.device(), call, b.shape())?;
    assert_eq!(a.dim(), (b.len(), x.len()));
    let mut submission = Submission::new(a.device(), call);
    let residual = Residual {
        a: submission.reads(a.operand()),
        x: submission.reads(x.operand()).address,
        scale: submission.number(alpha),
        b: submission.reads(b.operand()).address,
        out: submission.writes(out.operand()).address,
    };
    // SAFETY: the submission's tensors. The vectors are contiguous, and have the matrix's lengths.
    unsafe { submission.run(Problem::Residual(residual)) }?;
    Ok(out)
}
