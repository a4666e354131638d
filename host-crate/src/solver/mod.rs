//! Iterative solvers for `A x = b`.

mod norm;
mod state;
mod sweep;

use crate::error::Call;
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Error, Real, Result};
use ndarray::{Array1, Ix1, Ix2};
use state::State;
use std::fmt;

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
/// It stops at `|A x - b| <= tolerance |b|`, or at `|A^T (A x - b)| <= tolerance |A| |A x - b|`.
///
/// ```
/// # use warpfold::{Device, Solver, ndarray::array};
/// let device = Device::auto()?;
/// // The line that best fits three points.
/// let a = device.upload(&array![[1.0f64, 0.0], [1.0, 1.0], [1.0, 2.0]])?;
/// let fit = Solver::new().tolerance(1e-10).run(&a, &device.upload(&array![1.0, 2.0, 4.0])?)?;
/// assert!((fit.x.to_host()? - array![5.0 / 6.0, 1.5]).abs().sum() < 1e-9);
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

/// Where a [`Solver`] stands at a check.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The steps so far.
    pub iterations: usize,
    /// `|A x - b| / |b|`, or 0 if `b` is.
    pub residual: f64,
}

/// What a [`Solver`] found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Solution<T: Real> {
    /// The solution.
    pub x: DeviceArray<T, Ix1>,
    /// The steps that it took.
    pub iterations: usize,
    /// `|A x - b| / |b|`, or 0 if `b` is.
    pub residual: f64,
}

/// Why a [`Solver`] gave up: see [`Error::NotConverged`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Failure {
    /// The residual grew, as it does when a descent's step is too long.
    Diverged,
    /// `A` or `b` holds a NaN or an infinity, or the iteration made one.
    NotFinite,
    /// It took all the steps that it was allowed.
    OutOfSteps,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Diverged => "it diverged",
            Self::NotFinite => "it met a NaN or an infinity",
            Self::OutOfSteps => "it ran out of steps",
        })
    }
}

/// The residual starts at `|b|`, and neither method lets it rise.
const DIVERGED: f64 = 100.0;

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

    /// The relative tolerance. Rounding keeps the residual above about the type's epsilon times the condition number.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The most steps.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    /// The steps between checks. They run as one graph, and only a check waits for the device.
    pub fn check_every(self, steps: usize) -> Self {
        Self { check_every: steps, ..self }
    }

    /// For [`Method::Descent`]: `f` zeroes each component of the residual whose magnitude is at most `epsilon`, 0 by
    /// default. It also stops once `y` is all zero, or `|A^T y| <= tolerance |A| |y|`.
    pub fn dead_zone(self, epsilon: f64) -> Self {
        Self { dead_zone: epsilon, ..self }
    }

    /// For [`Method::Descent`]: `h`, which converges below `1 / |A|^2`. The default is half that, with `|A|` estimated
    /// by power iteration.
    pub fn step(self, h: f64) -> Self {
        Self { step: Some(h), ..self }
    }

    /// Solves for `x`, and waits for it.
    ///
    /// # Errors
    /// [`Error::NotConverged`], which holds the last iterate. Also if the shapes or options do not fit, if the arrays
    /// are on different devices, if memory runs out, or inside [`Device::record`](crate::Device::record).
    pub fn run<T: Real>(
        &self,
        a: &DeviceArrayBase<impl Data, T, Ix2>,
        b: &DeviceArrayBase<impl Data, T, Ix1>,
    ) -> Result<Solution<T>> {
        self.run_with_progress(a, b, |_| {})
    }

    /// As [`run`](Self::run), into an array with an element for each column of `a`. On an error that is untouched.
    pub fn run_into<T: Real>(
        &self,
        a: &DeviceArrayBase<impl Data, T, Ix2>,
        b: &DeviceArrayBase<impl Data, T, Ix1>,
        x: &mut DeviceArrayBase<impl DataMut, T, Ix1>,
    ) -> Result<Progress> {
        Call { name: "solve", shapes: &[a.shape(), b.shape()] }.check_output(x.shape(), &a.shape()[1..])?;
        let Solution { x: found, iterations, residual } = self.run(a, b)?;
        x.assign(&found)?;
        Ok(Progress { iterations, residual })
    }

    /// As [`run`](Self::run), and calls `report` at each check.
    pub fn run_with_progress<T: Real>(
        &self,
        a: &DeviceArrayBase<impl Data, T, Ix2>,
        b: &DeviceArrayBase<impl Data, T, Ix1>,
        mut report: impl FnMut(Progress),
    ) -> Result<Solution<T>> {
        let (call, device) = (Call { name: "solve", shapes: &[a.shape(), b.shape()] }, a.device());
        self.validate(call, a.shape()[0], b.len())?;
        if b.device() != device {
            return Err(Error::DeviceMismatch { operation: call.describe() });
        }
        let fail = |failure, Progress { iterations, residual }, last: Array1<f64>| {
            Err(Error::NotConverged {
                operation: call.describe(),
                failure,
                iterations,
                residual,
                last: Box::new(last),
            })
        };
        let Some(mut state) = State::new(self, a.view(), b.view())? else {
            return fail(
                Failure::NotFinite,
                Progress { iterations: 0, residual: f64::NAN },
                Array1::zeros(a.shape()[1]),
            );
        };
        let (mut iterations, mut graph, mut previous) = (0, None, None);
        loop {
            let (residual, is_solved) = state.check()?;
            let progress = Progress { iterations, residual };
            report(progress);
            let x = state.solution()?;
            let is_finite = residual.is_finite() && x.norm_l2()?.into().is_finite();
            let failure = match () {
                _ if is_solved && is_finite => return Ok(Solution { x, iterations, residual }),
                _ if residual > DIVERGED || (residual.is_nan() && self.step.is_some()) => Failure::Diverged,
                _ if !is_finite => Failure::NotFinite,
                _ if iterations == self.max_iterations => Failure::OutOfSteps,
                _ => {
                    previous = Some((progress, x));
                    let steps = self.check_every.min(self.max_iterations - iterations);
                    let advance = |state: &mut State<T>| (0..steps).try_for_each(|_| state.step());
                    match &graph {
                        _ if steps < self.check_every => advance(&mut state)?,
                        None => graph.insert(device.record(|| advance(&mut state))?.0).replay()?,
                        Some(graph) => graph.replay()?,
                    }
                    iterations += steps;
                    continue;
                }
            };
            // An iterate that is not finite is of no use, so the one from the check before stands in.
            let (progress, x) = previous.filter(|_| !is_finite).unwrap_or((progress, x));
            return fail(failure, progress, x.to_host()?.mapv(T::into));
        }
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
