//! One cycle of iterative refinement: a method's steps from the true residual of an iterate, to a correction for it.

use super::scaling::{exponent_of, times_power_of_two};
use super::steps::Steps;
use super::system::{Iterate, System, Vector};
use super::{Method, Solver};
use crate::{Graph, Real, Result};
use warpfold_kernels::solver::control::{Goal, Stop};

/// The residual starts at `|b|`, and neither method lets it rise.
const DIVERGED: f64 = 100.0;

/// A graph takes time to build for each step, however rare the checks are.
const MOST_RECORDED_STEPS: usize = 128;

/// Where a cycle stands.
#[derive(Clone, Copy)]
pub struct Status {
    pub stop: Stop,
    pub steps: usize,
    /// The norm that the iteration believes the residual to have, outside any dead zone.
    pub residual: f64,
}

pub struct Cycles<'a, T: Real> {
    system: &'a System<'a, T>,
    options: Solver,
    steps: Steps<'a, T>,
    /// The cycle works on the residual over 2 to this power.
    exponent: i32,
    /// Of a whole batch of steps.
    graph: Option<Graph>,
}

impl<'a, T: Real> Cycles<'a, T> {
    pub fn new(system: &'a System<'a, T>, options: Solver) -> Result<Self> {
        Ok(Self { system, options, steps: Steps::new(system, options.method)?, exponent: 0, graph: None })
    }

    /// Starts a cycle that aims for a residual of this norm, or as near as one cycle can come.
    pub fn start(&mut self, from: &Iterate<T>, target: f64) -> Result<()> {
        let System { a_norm, a_exponent, b_norm, dead_zone, .. } = *self.system;
        let (residual, norm) = match self.options.method {
            Method::Cgls => (&from.felt, from.felt_norm),
            Method::Descent => (&from.residual, from.residual_norm),
        };
        self.exponent = exponent_of(norm);
        let scaled = |value: f64| libm::ldexp(value, -self.exponent);
        let h = self.options.step.map_or(0.5 / a_norm.powi(2), |h| libm::ldexp(h, 2 * a_exponent));
        let goal = Goal {
            epsilon: T::EPSILON,
            matrix_norm: a_norm,
            target: scaled(target.max(T::EPSILON * norm)),
            ceiling: scaled(DIVERGED * b_norm),
            descent_rate: 2.0 * h,
        };
        // A graph holds the scaled dead zone among its launches' parameters.
        self.graph.take_if(|_| dead_zone > 0.0);
        self.steps.start(&times_power_of_two(residual, -self.exponent)?, scaled(dead_zone), goal)
    }

    /// Goes on until the cycle stops, or has taken `total` steps.
    pub fn run_to(&mut self, total: usize) -> Result<Status> {
        let batch = self.options.check_every.min(MOST_RECORDED_STEPS);
        loop {
            let cycle = self.steps.control.read()?;
            let steps = cycle.steps as usize;
            if cycle.stop != Stop::Running || steps == total {
                return Ok(Status {
                    stop: cycle.stop,
                    steps,
                    residual: libm::ldexp(cycle.residual, self.exponent),
                });
            }
            let mut take = |count: usize| (0..count).try_for_each(|_| self.steps.step());
            match &self.graph {
                _ if total - steps < batch => take(total - steps)?,
                Some(graph) => graph.replay()?,
                None => {
                    self.graph.insert(self.system.matrix().device().record(|| take(batch))?.0).replay()?
                }
            }
        }
    }

    /// The iterate that the cycle started `from`, with its latest correction.
    pub fn latest(&self, from: &Iterate<T>) -> Result<Vector<T>> {
        times_power_of_two(&self.steps.correction, self.exponent)?.add(&from.scaled)
    }

    /// As [`Self::latest`], with the correction that came nearest to a least-squares solution.
    pub fn best(&self, from: &Iterate<T>) -> Result<Vector<T>> {
        match self.options.method {
            Method::Cgls => times_power_of_two(&self.steps.best, self.exponent)?.add(&from.scaled),
            Method::Descent => self.latest(from),
        }
    }
}
