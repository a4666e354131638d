//! Iterative solvers for `A x = b`.

mod control;
mod cycle;
mod iterate;
mod norm;
mod outcome;
mod residual;
mod scaling;
mod steps;
mod sweep;
mod system;

use crate::error::Call;
use crate::{Data, DataMut, DeviceArrayBase, Real, Result};
use iterate::iterate;
use ndarray::{Ix1, Ix2};

pub use outcome::{Failure, Fit, Progress, Solution};

/// How a [`Solver`] moves toward the solution. Both start from `x = 0`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// Conjugate gradients on the normal equations. Its steps grow with the condition number.
    #[default]
    Cgls,
    /// Gradient descent with a [dead zone](Solver::dead_zone): `y = f(A x - b)`, and then `x -= 2 h A^T y`. Its steps
    /// grow with the square of the condition number.
    Descent,
}

/// Solves `A x = b` on the device, or minimises `|A x - b|` if nothing solves it.
///
/// It stops at `|A x - b| <= tolerance |b|`, or else once further steps no longer lower that residual.
/// [`Solution::fit`] says which. Of several solutions it finds the one of least norm, taking singular values for zero
/// only if they are under about four epsilons of the largest.
///
/// ```
/// # use warpfold::{Device, Fit, Solver, ndarray::array};
/// let device = Device::auto()?;
/// // The line that best fits three points.
/// let a = device.upload(&array![[1.0f64, 0.0], [1.0, 1.0], [1.0, 2.0]])?;
/// let line = Solver::new().tolerance(1e-10).run(&a, &device.upload(&array![1.0, 2.0, 4.0])?)?;
/// assert!((line.x.to_host()? - array![5.0 / 6.0, 1.5]).abs().sum() < 1e-9);
/// assert_eq!(line.fit, Fit::LeastSquares);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Solver {
    method: Method,
    tolerance: f64,
    max_iterations: usize,
    check_every: usize,
    dead_zone: f64,
    step: Option<f64>,
}

impl Default for Solver {
    fn default() -> Self {
        Self {
            method: Method::Cgls,
            tolerance: 1e-5,
            max_iterations: 10_000,
            check_every: 25,
            dead_zone: 0.0,
            step: None,
        }
    }
}

impl Solver {
    /// [`Method::Cgls`] to a tolerance of 1e-5, in at most 10,000 steps, checked every 25.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the method.
    pub fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// The relative tolerance. Rounding `x` can keep the residual as high as the type's epsilon times the condition
    /// number, and a tolerance that is out of reach gives [`Failure::Stalled`].
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The most steps. Running out of them is an error, unless `x` passes a [stopping test](Fit) by then. To tell
    /// whether it is a least-squares solution, as many steps again, and at least 100, may be tried and thrown away.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    /// The steps between checks, which report progress. The device stops by itself, so `x` does not depend on this.
    pub fn check_every(self, steps: usize) -> Self {
        Self { check_every: steps, ..self }
    }

    /// For [`Method::Descent`]: `f` zeroes each component of the residual whose magnitude is at most `epsilon`, 0 by
    /// default. It also stops once `y` is all zero, and takes `y` for the residual in the test for least squares.
    pub fn dead_zone(self, epsilon: f64) -> Self {
        Self { dead_zone: epsilon, ..self }
    }

    /// For [`Method::Descent`]: `h`, which converges below `1 / |A|^2`. The default is half that, with `|A|` estimated
    /// by power iteration.
    pub fn step(self, h: f64) -> Self {
        Self { step: Some(h), ..self }
    }

    /// Solves for `x`, and waits for it. With `a` of shape `[m, n]`, `b` is `[m]` and `x` is `[n]`.
    ///
    /// # Errors
    /// [`Error::NotConverged`](crate::Error::NotConverged), which holds the last iterate. Also if the shapes or options
    /// do not fit, if the arrays are on different devices, if memory runs out, or inside
    /// [`Device::record`](crate::Device::record).
    pub fn run<T: Real>(
        &self,
        a: &DeviceArrayBase<impl Data, T, Ix2>,
        b: &DeviceArrayBase<impl Data, T, Ix1>,
    ) -> Result<Solution<T>> {
        self.run_with_progress(a, b, |_| {})
    }

    /// As [`run`](Self::run), into an array with an element for each column of `a`. Its old values are not read,
    /// and an error leaves them untouched.
    pub fn run_into<T: Real>(
        &self,
        a: &DeviceArrayBase<impl Data, T, Ix2>,
        b: &DeviceArrayBase<impl Data, T, Ix1>,
        x: &mut DeviceArrayBase<impl DataMut, T, Ix1>,
    ) -> Result<Progress> {
        self.run_with_progress_into(a, b, |_| {}, x)
    }

    /// As [`run`](Self::run), and calls `report` at each check. The first is before any step.
    ///
    /// ```
    /// # use warpfold::{Device, Solver, ndarray::array};
    /// let device = Device::auto()?;
    /// let (a, b) = (device.upload(&array![[2.0f64, 1.0], [0.0, 3.0]])?, device.upload(&array![4.0, 6.0])?);
    /// let mut checks = Vec::new();
    /// Solver::new().check_every(1).run_with_progress(&a, &b, |progress| checks.push(progress.iterations))?;
    /// assert_eq!(checks, [0, 1, 2]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn run_with_progress<T: Real>(
        &self,
        a: &DeviceArrayBase<impl Data, T, Ix2>,
        b: &DeviceArrayBase<impl Data, T, Ix1>,
        mut report: impl FnMut(Progress),
    ) -> Result<Solution<T>> {
        let call = Call { name: "solve", shapes: &[a.shape(), b.shape()] };
        self.validate(call, a.shape()[0], b.len())?;
        a.device().check_owns(call, b.operand())?;
        iterate(self, call, a.view(), b.view(), &mut report)
    }

    /// As [`run_into`](Self::run_into), and calls `report` at each check.
    pub fn run_with_progress_into<T: Real>(
        &self,
        a: &DeviceArrayBase<impl Data, T, Ix2>,
        b: &DeviceArrayBase<impl Data, T, Ix1>,
        report: impl FnMut(Progress),
        x: &mut DeviceArrayBase<impl DataMut, T, Ix1>,
    ) -> Result<Progress> {
        let call = Call { name: "solve", shapes: &[a.shape(), b.shape()] };
        call.check_output(x.shape(), &a.shape()[1..])?;
        a.device().check_owns(call, x.operand())?;
        let Solution { x: found, iterations, residual, fit } = self.run_with_progress(a, b, report)?;
        x.assign(&found)?;
        Ok(Progress { iterations, residual, fit: Some(fit) })
    }

    fn validate(&self, call: Call<'_>, rows: usize, len: usize) -> Result<()> {
        let is_size = |value: f64| value.is_finite() && value >= 0.0;
        let cause = if rows != len {
            format!("the matrix has {rows} rows, and the vector has {len} elements")
        } else if !is_size(self.tolerance) {
            format!("the tolerance is {}, and must be finite and not negative", self.tolerance)
        } else if !is_size(self.dead_zone) {
            format!("the dead zone is {}, and must be finite and not negative", self.dead_zone)
        } else if let Some(h) = self.step.filter(|&h| !is_size(h) || h == 0.0) {
            format!("the step is {h}, and must be finite and positive")
        } else if self.method != Method::Descent && (self.step.is_some() || self.dead_zone > 0.0) {
            "a step or a dead zone needs `Method::Descent`".into()
        } else if self.check_every == 0 {
            "check_every is 0".into()
        } else {
            return Ok(());
        };
        Err(call.invalid(cause))
    }
}
