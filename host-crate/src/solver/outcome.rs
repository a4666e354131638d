//! What a solver reports.

use crate::{DeviceArray, Real};
use ndarray::Ix1;
use std::fmt;

/// Where a [`Solver`](crate::Solver) stands at a check.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The steps so far.
    pub iterations: usize,
    /// `|A x - b| / |b|`, or 0 if `b` is.
    pub residual: f64,
    /// At the check that finds the solution, what kind that is.
    pub fit: Option<Fit>,
}

/// What a [`Solver`](crate::Solver) found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Solution<T: Real> {
    /// The solution.
    pub x: DeviceArray<T, Ix1>,
    /// The steps up to the check that found it. Any of them that came after convergence changed nothing.
    pub iterations: usize,
    /// `|A x - b| / |b|`, or 0 if `b` is.
    pub residual: f64,
    /// The stopping test that `x` passes.
    pub fit: Fit,
}

/// The stopping test that a [`Solution`] passes. `r` is `A x - b` for the `x` that is returned, worked out in twice its
/// precision, and `eps` is the epsilon of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fit {
    /// `|r| <= tolerance |b|`.
    Exact,
    /// No `x` was found to do that, and further steps do not lower `|r|`. Also
    /// `|A^T r| <= |A| (max(tolerance, 16 eps) |r| + 4 eps |A| |x|)`, where the last term is what rounding `x` leaves.
    ///
    /// With a [dead zone](crate::Solver::dead_zone), this is said of the part of `r` outside it.
    LeastSquares,
    /// Every element of `r` is within the [dead zone](crate::Solver::dead_zone), so this comes only if one was set.
    DeadZone,
}

/// Why a [`Solver`](crate::Solver) gave up: see [`Error::NotConverged`](crate::Error::NotConverged).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Failure {
    /// The residual grew, as it does when a descent's step is too long.
    Diverged,
    /// `A` or `b` holds a NaN or an infinity, or `x` overflows its type.
    NotFinite,
    /// It took all the steps that it was allowed.
    OutOfSteps,
    /// `x` is too small for its type to hold it well enough.
    Underflow,
    /// The residual is above the tolerance, and a lower one exists, but the steps no longer come nearer to it. Raise
    /// the tolerance, or use `f64` or [`Method::Cgls`](crate::Method::Cgls).
    Stalled,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Diverged => "it diverged",
            Self::NotFinite => "it met a NaN or an infinity",
            Self::OutOfSteps => "it ran out of steps",
            Self::Underflow => "x underflows its type",
            Self::Stalled => "it stalled",
        })
    }
}
