//! The scalar part of a solver's step, on one thread: the step's length, and the flag that stops the iteration.
//!
//! Steps are queued in batches, and the host sees none of them. Once the flag is set every further step has length
//! zero, so the result does not depend on how many more were queued.
//!
//! A *cycle* starts from a residual `r` of norm near 1, and seeks the correction `d` that minimises `|r + A d|`. Its
//! gradient is `s = -A^T (r + A d)`, and conjugate gradients move along a direction `p`.

use crate::element::{DType, Float, Real};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::Global;
use crate::reduce::block::for_each_word;
use core::marker::PhantomData;

/// In epsilons: a singular value below this, beside the largest, counts as zero. So does a change in a norm.
pub const NEGLIGIBLE: f64 = 4.0;
/// In epsilons: how large `|s|` can stay from rounding alone, beside `|A| |r|`.
pub const GRADIENT_NOISE: f64 = 16.0;
/// The fewest steps without progress after which conjugate gradients give up on a lower residual.
const PATIENCE: u64 = 10;

/// Why a cycle has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u64)]
pub enum Stop {
    #[default]
    Running,
    /// The residual has reached its target, or the steps are lost in rounding `d`. A new cycle could go further.
    Converged,
    /// What is left of the residual is out of `A`'s reach.
    Settled,
    Diverged,
}

/// What the host asks of a cycle.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Goal {
    /// Of the vectors' type.
    pub epsilon: f64,
    pub matrix_norm: f64,
    /// The cycle ends when the residual's norm leaves these bounds.
    pub target: f64,
    pub ceiling: f64,
    /// What descent multiplies the gradient by.
    pub descent_rate: f64,
}

/// The iterate with the least `|s| / |r|` so far, to within a factor of two, and the way taken since.
///
/// Where `A` has a null space, rounding errors in `s` lead conjugate gradients ever faster along it. That shows only
/// after many steps, so the cycle then goes back to this iterate.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Best {
    backward_error: f64,
    residual: f64,
    /// For the displacement `e` since: `|A e|^2`, `|e|^2` and `e . p`. Orthogonality gives each from the step's
    /// scalars.
    image_square: f64,
    displacement_square: f64,
    along_direction: f64,
}

/// The state of a cycle, which lives on the device. It has no padding.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Cycle {
    goal: Goal,
    pub stop: Stop,
    /// Those before the stop.
    pub steps: u64,
    /// The norm of the residual, as the iteration has it, at the iterate that the cycle would give now.
    pub residual: f64,
    best: Best,
    /// The last step that found a new best or lowered the residual, and the residual at the last that lowered it.
    progress_step: u64,
    progress_residual: f64,
    /// Of the last step: `p . s`, `|p|^2`, and what `p` was multiplied by.
    slope: f64,
    direction_square: f64,
    step_length: f64,
}

impl Cycle {
    pub fn new(goal: Goal) -> Self {
        let best = Best { backward_error: f64::INFINITY, ..Best::default() };
        Self { goal, best, progress_residual: f64::INFINITY, ..Self::default() }
    }

    #[inline(always)]
    fn settle_for_best(&mut self) {
        (self.stop, self.residual) = (Stop::Settled, self.best.residual);
    }

    /// Whether the cycle goes on, as far as the residual's norm alone tells.
    #[inline(always)]
    fn is_within_bounds(&mut self, residual: f64) -> bool {
        self.residual = residual;
        if residual <= self.goal.target {
            self.stop = Stop::Converged;
        } else if residual.is_nan() || residual > self.goal.ceiling {
            self.stop = Stop::Diverged;
        }
        self.stop == Stop::Running
    }

    /// The exact line search along `p`, given `p . s` and `|A p|`.
    #[inline(always)]
    fn line_search(&mut self, slope: f64, image: f64) -> f64 {
        if !(slope > 0.0 && image > 0.0) {
            self.settle_for_best();
            return 0.0;
        }
        let (length, best) = (slope / image / image, &mut self.best);
        best.image_square += length * slope;
        best.displacement_square += length * (2.0 * best.along_direction + length * self.direction_square);
        (self.slope, self.step_length, self.steps) = (slope, length, self.steps + 1);
        length
    }

    /// Judges an iterate of conjugate gradients by `|r|` and `|s|`. Gives the weight of the old direction in the new.
    #[inline(always)]
    fn judge_conjugate(&mut self, residual: f64, gradient: f64, is_best: &mut bool) -> f64 {
        let Goal { epsilon, matrix_norm, .. } = self.goal;
        if !self.is_within_bounds(residual) {
            return 0.0;
        }
        let null_gain = NEGLIGIBLE * epsilon * matrix_norm;
        if self.best.image_square < null_gain * null_gain * self.best.displacement_square {
            self.settle_for_best();
            return 0.0;
        }

        let weight = if self.steps == 0 { 0.0 } else { gradient * gradient / self.slope };
        self.best.along_direction =
            weight * (self.best.along_direction + self.step_length * self.direction_square);
        self.direction_square = gradient * gradient + weight * weight * self.direction_square;

        let backward_error = if gradient == 0.0 { 0.0 } else { gradient / residual / matrix_norm };
        *is_best = backward_error < 0.5 * self.best.backward_error;
        if *is_best {
            self.best = Best {
                backward_error,
                residual,
                image_square: 0.0,
                displacement_square: 0.0,
                along_direction: 0.0,
            };
            self.progress_step = self.steps;
        }
        if residual < (1.0 - NEGLIGIBLE * epsilon) * self.progress_residual {
            (self.progress_residual, self.progress_step) = (residual, self.steps);
        }
        // A small gradient can hide a large gain along a small singular value. Finding that takes about as many steps
        // as the larger ones took.
        let has_stagnated = self.best.backward_error <= GRADIENT_NOISE * epsilon
            && self.steps >= 2 * self.progress_step + PATIENCE;
        if has_stagnated || backward_error <= epsilon * epsilon {
            self.settle_for_best();
            return 0.0;
        }
        weight
    }

    /// Judges an iterate of descent, and gives the length of the next step. `felt` is `|f(r)|`.
    #[inline(always)]
    fn judge_descent(&mut self, residual: f64, felt: f64, gradient: f64, correction: f64) -> f64 {
        let Goal { epsilon, matrix_norm, descent_rate, .. } = self.goal;
        if !self.is_within_bounds(residual) {
            return 0.0;
        }
        self.residual = felt;
        if gradient <= NEGLIGIBLE * epsilon * matrix_norm * felt {
            self.stop = Stop::Settled;
        } else if descent_rate * gradient < NEGLIGIBLE * epsilon * correction {
            self.stop = Stop::Converged;
        }
        if self.stop == Stop::Running {
            descent_rate
        } else {
            0.0
        }
    }
}

/// The point in a step at which the kernel is called.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Decision {
    /// Gives a step's length from `slope` and `image`.
    LineSearch,
    /// Gives the old direction's weight, and `is_best`, from `residual` and `gradient`.
    JudgeConjugate,
    /// Gives the first step's length from `residual`, `felt`, `gradient` and `correction`.
    StartDescent,
    /// The same after a step, which it counts.
    JudgeDescent,
}

/// The addresses of single numbers, in the vectors' type: `p . s`, and the norms of `A p`, `r`, `f(r)`, `s` and `d`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Measures {
    pub slope: u64,
    pub image: u64,
    pub residual: u64,
    pub felt: u64,
    pub gradient: u64,
    pub correction: u64,
}

late_bound!(Measures: slope, image, residual, felt, gradient, correction);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct ControlParams {
    pub decision: Decision,
    pub measures: Measures,
    /// The addresses of the [`Cycle`], of the number that is decided, and of a `u8` mask.
    pub cycle: u64,
    pub coefficient: u64,
    pub is_best: u64,
}

late_bound!(ControlParams: measures, cycle, coefficient, is_best);

pub struct Control<T>(PhantomData<T>);

impl<T: Float<Accumulator = T> + Real + Into<f64>> Kernel for Control<T> {
    type Params = ControlParams;
    type Traits = DType;
    const TRAITS: DType = T::DTYPE;
    const THREADS: u32 = 1;

    #[inline(always)]
    unsafe fn run(p: &ControlParams) {
        let word = |i: u32| Global::<u32>::new(p.cycle).offset(i.into());
        let mut cycle = Cycle::default();
        for_each_word(
            &mut cycle,
            #[inline(always)]
            |i, value| word(i).load_mutable_vector(core::slice::from_mut(value)),
        );
        let (Measures { slope, image, residual, felt, gradient, correction }, mut is_best) =
            (p.measures, false);
        let read = |address: u64| -> f64 { Global::<T>::new(address).load().into() };
        let coefficient = match p.decision {
            _ if cycle.stop != Stop::Running => 0.0,
            Decision::LineSearch => cycle.line_search(read(slope), read(image)),
            Decision::JudgeConjugate => cycle.judge_conjugate(read(residual), read(gradient), &mut is_best),
            Decision::StartDescent | Decision::JudgeDescent => {
                cycle.steps += (p.decision == Decision::JudgeDescent) as u64;
                cycle.judge_descent(read(residual), read(felt), read(gradient), read(correction))
            }
        };
        Global::new(p.coefficient).store(T::from_f64(coefficient));
        Global::new(p.is_best).store(is_best as u8);
        for_each_word(
            &mut cycle,
            #[inline(always)]
            |i, value| word(i).store(*value),
        );
    }
}
