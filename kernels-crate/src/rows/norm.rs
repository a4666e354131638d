//! Normalisation and its input's gradient, on a [resident](super::resident) row.
//!
//! The *standardised* input is `(x - mean) / sqrt(variance + epsilon)`. RMS norm takes the mean to be 0.

use super::line::widen;
use super::params::operand::{BIAS, DY, MEAN, RESIDUAL, SCALE, VARIANCE, X};
use super::params::{RowFunction, RowParams, RowTraits};
use super::resident::{each, Row};
use super::MOST_THREADS;
use crate::activation::{at_least, one_by_one};
use crate::element::{Arithmetic, Float, Real};
use crate::kernel::Kernel;
use core::marker::PhantomData;

#[inline(always)]
fn inverse_deviation<A: Real>(p: &RowParams, variance: A) -> A {
    (variance + A::from_f64(p.epsilon)).rsqrt()
}

/// `activation(standardised * scale + bias + residual)`.
pub struct Normalize<T, const N: usize>(PhantomData<T>);

impl<T: Float, const N: usize> Kernel for Normalize<T, N> {
    type Params = RowParams;
    type Traits = RowTraits;
    const TRAITS: RowTraits = RowTraits { function: RowFunction::Normalize, dtype: T::DTYPE };
    const THREADS: u32 = MOST_THREADS;

    #[inline(always)]
    unsafe fn run(p: &RowParams) {
        let row = Row::<T, N>::locate(p);
        if row.variant.has_residual() {
            row.prefetch(RESIDUAL);
        }
        let first = row.first_or(X, T::zeroed());
        let (row, [x]) = row.stash([X], T::zeroed());
        let (zero, count) = (T::Accumulator::ZERO, T::Accumulator::from_count(p.len));

        let mut mean = zero;
        if p.is_centred {
            // Measured from the first element, the mean of a constant row is exact, and a large mean loses no more.
            let pivot = first.widen();
            let [drift] = row.sums(
                [],
                #[inline(always)]
                |turn, []| {
                    let x = x.read(turn);
                    [turn.slot.only_inside(each(|i| x[i] - pivot))]
                },
            );
            mean = pivot + drift / count;
        }
        let [squares] = row.sums(
            [],
            #[inline(always)]
            |turn, []| {
                let x = x.read(turn);
                let deviations = turn.slot.only_inside(each(|i| x[i] - mean));
                [each(|i| deviations[i] * deviations[i])]
            },
        );
        let variance = squares / count;
        row.report(MEAN, mean);
        row.report(VARIANCE, variance);

        let inverse_deviation = inverse_deviation(p, variance);
        row.write(
            [SCALE, BIAS],
            #[inline(always)]
            |turn, [scale, bias]| {
                let x = x.read(turn);
                let mut y = each(|i| ((x[i] - mean) * inverse_deviation).fma(scale[i], bias[i]));
                if row.variant.has_residual() {
                    let residual = widen::<T, N>(row.line(RESIDUAL).load(turn.slot, T::zeroed()));
                    y = each(|i| y[i] + residual[i]);
                }
                if row.variant.has_relu() {
                    y = each(|i| at_least(zero, y[i]));
                }
                if row.variant.has_curve() {
                    one_by_one(
                        &mut y,
                        #[inline(always)]
                        |value| p.activation.apply_curve(core::slice::from_mut(value)),
                    );
                }
                y
            },
        );
    }
}

/// With `g = dy * scale`: `(g - mean(g) - standardised * mean(g * standardised)) / sqrt(variance + epsilon)`. RMS norm
/// has no `mean(g)`. The activation's slope is already in `dy`.
pub struct NormalizeGrad<T, const N: usize>(PhantomData<T>);

impl<T: Float, const N: usize> Kernel for NormalizeGrad<T, N> {
    type Params = RowParams;
    type Traits = RowTraits;
    const TRAITS: RowTraits = RowTraits { function: RowFunction::NormalizeGrad, dtype: T::DTYPE };
    const THREADS: u32 = MOST_THREADS;

    #[inline(always)]
    unsafe fn run(p: &RowParams) {
        let (row, zero) = (Row::<T, N>::locate(p), T::Accumulator::ZERO);
        let (mean, variance) = (row.first_or(MEAN, zero), row.first_or(VARIANCE, zero));
        let (row, [x, dy]) = row.stash([X, DY], T::zeroed());

        let [sum, correlation] = row.sums(
            [SCALE],
            #[inline(always)]
            |turn, [scale]| {
                let (x, dy) = (x.read(turn), dy.read(turn));
                let g = each(|i| dy[i] * scale[i]);
                [g, each(|i| g[i] * (x[i] - mean))]
            },
        );
        let (count, inverse_deviation) = (T::Accumulator::from_count(p.len), inverse_deviation(p, variance));
        let offset = if p.is_centred { sum / count } else { zero };
        let slope = correlation / count * inverse_deviation * inverse_deviation;
        row.write(
            [SCALE],
            #[inline(always)]
            |turn, [scale]| {
                let (x, dy) = (x.read(turn), dy.read(turn));
                each(|i| (dy[i] * scale[i] - offset - (x[i] - mean) * slope) * inverse_deviation)
            },
        );
    }
}
