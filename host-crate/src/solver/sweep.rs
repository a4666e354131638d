//! Both of a step's products in one pass over the matrix, where its shape allows.

use crate::device::Submission;
use crate::error::Call;
use crate::plan::{Problem, solver};
use crate::{DeviceArray, DeviceView, Real, Result};
use ndarray::{Axis, Ix1, Ix2, Ix3};

pub struct Sweep<T> {
    y: DeviceArray<T, Ix1>,
    /// Each block's share of the sums.
    shares: DeviceArray<T, Ix3>,
    /// `-A^T f(y)` and `-A^T r`.
    sums: DeviceArray<T, Ix2>,
}

/// What a sweep takes. These are arrays of their own, so they are contiguous and aligned. `None` stands for zeros.
pub struct SweepVectors<'a, T> {
    pub x: &'a DeviceArray<T, Ix1>,
    pub b: Option<&'a DeviceArray<T, Ix1>>,
    pub r: Option<&'a DeviceArray<T, Ix1>>,
}

/// What a sweep gives: `y = A x + b`, `-A^T f(y)` and `-A^T r`.
pub struct Swept<'a, T> {
    pub y: DeviceView<'a, T, Ix1>,
    pub back_from_y: DeviceView<'a, T, Ix1>,
    pub back_from_r: DeviceView<'a, T, Ix1>,
}

impl<T: Real> Sweep<T> {
    /// `None` unless the matrix suits the kernel.
    pub fn new(a: &DeviceView<'_, T, Ix2>) -> Result<Option<Self>> {
        let (device, (rows, columns)) = (a.device(), a.dim());
        let allocate = |blocks: usize| {
            Ok(Self {
                y: device.zeros(rows)?,
                shares: device.zeros((blocks, 2, columns))?,
                sums: device.zeros((2, columns))?,
            })
        };
        solver::Sweep::blocks(device.properties(), a.operand().tensor).map(allocate).transpose()
    }

    /// With `A = scale * a`, and an `f` that zeroes what is within `dead_zone`.
    pub fn run(
        &mut self,
        a: &DeviceView<'_, T, Ix2>,
        scale: f64,
        SweepVectors { x, b, r }: SweepVectors<'_, T>,
        dead_zone: f64,
    ) -> Result<Swept<'_, T>> {
        let shapes = [a.shape()];
        let mut submission = Submission::new(a.device(), Call { name: "solve", shapes: &shapes });
        let [b, r] = [b, r].map(|vector| vector.map(|vector| submission.reads(vector.operand()).address));
        let sweep = solver::Sweep {
            a: submission.reads(a.operand()),
            x: submission.reads(x.operand()).address,
            b,
            r,
            scale: submission.number(scale),
            dead_zone: submission.number(dead_zone),
            y: submission.writes(self.y.operand()).address,
            shares: submission.writes(self.shares.operand()).address,
            blocks: self.shares.len_of(Axis(0)),
        };
        // SAFETY: the submission's tensors. The vectors are contiguous and aligned, and have the matrix's lengths.
        unsafe { submission.run(Problem::Sweep(sweep)) }?;
        self.shares.sum_axis_into(Axis(0), &mut self.sums)?;
        Ok(self.swept())
    }

    /// What the last sweep gave.
    pub fn swept(&self) -> Swept<'_, T> {
        Swept {
            y: self.y.view(),
            back_from_y: self.sums.index_axis(Axis(0), 0),
            back_from_r: self.sums.index_axis(Axis(0), 1),
        }
    }
}
