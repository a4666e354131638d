//! Softmax, its logarithm and their gradients, on a [resident](super::resident) row.

use super::params::operand::{DY, X};
use super::params::{RowFunction, RowParams, RowTraits};
use super::resident::{each, Row};
use super::MOST_THREADS;
use crate::activation::at_least;
use crate::element::{Arithmetic, Float, Real};
use crate::kernel::Kernel;
use crate::reduce::statistics::finite_peak;
use core::marker::PhantomData;

/// If there is a `DY`, it has one weight for each row. The weighted result is the gradient of `log_sum_exp`.
pub struct Softmax<T, const N: usize>(PhantomData<T>);

impl<T: Float, const N: usize> Kernel for Softmax<T, N> {
    type Params = RowParams;
    type Traits = RowTraits;
    const TRAITS: RowTraits = RowTraits { function: RowFunction::Softmax, dtype: T::DTYPE };
    const THREADS: u32 = MOST_THREADS;

    #[inline(always)]
    unsafe fn run(p: &RowParams) {
        let (row, [x]) = Row::<T, N>::locate(p).stash([X], T::narrow(T::Accumulator::LOWEST));
        let peak = finite_peak(row.max(|turn| x.read(turn)));
        let [sum] = row.sums(
            [],
            #[inline(always)]
            |turn, []| {
                let x = x.read(turn);
                [each(
                    #[inline(always)]
                    |i| T::exp(x[i] - peak),
                )]
            },
        );
        // The peak's own term is 1, so this changes only the sum of a row that is all minus infinity.
        let (one, sum) = (T::Accumulator::ONE, at_least(T::Accumulator::ONE, sum));
        let (logarithm, factor) = match row.variant.is_logarithm() {
            true => (sum.ln(), one),
            false => (one, row.first_or(DY, T::narrow(one)).widen() / sum),
        };
        row.write(
            [],
            #[inline(always)]
            |turn, []| {
                let x = x.read(turn);
                match row.variant.is_logarithm() {
                    true => each(|i| (x[i] - peak) - logarithm),
                    false => each(
                        #[inline(always)]
                        |i| T::exp(x[i] - peak) * factor,
                    ),
                }
            },
        );
    }
}

/// From the result `y`: `y (dy - sum(y dy))`, or for the logarithm `dy - e^y sum(dy)`.
pub struct SoftmaxGrad<T, const N: usize>(PhantomData<T>);

impl<T: Float, const N: usize> Kernel for SoftmaxGrad<T, N> {
    type Params = RowParams;
    type Traits = RowTraits;
    const TRAITS: RowTraits = RowTraits { function: RowFunction::SoftmaxGrad, dtype: T::DTYPE };
    const THREADS: u32 = MOST_THREADS;

    #[inline(always)]
    unsafe fn run(p: &RowParams) {
        let (row, [y, dy]) = Row::<T, N>::locate(p).stash([X, DY], T::zeroed());
        let [sum] = row.sums(
            [],
            #[inline(always)]
            |turn, []| {
                let (y, dy) = (y.read(turn), dy.read(turn));
                [if row.variant.is_logarithm() { dy } else { each(|i| y[i] * dy[i]) }]
            },
        );
        row.write(
            [],
            #[inline(always)]
            |turn, []| {
                let (y, dy) = (y.read(turn), dy.read(turn));
                match row.variant.is_logarithm() {
                    true => each(
                        #[inline(always)]
                        |i| dy[i] - T::exp(y[i]) * sum,
                    ),
                    false => each(|i| y[i] * (dy[i] - sum)),
                }
            },
        );
    }
}
