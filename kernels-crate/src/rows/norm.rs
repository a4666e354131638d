//! Normalisation and its input's gradient, on a [resident](super::resident) row.
//!
//! The *standardised* input is `(x - mean) / sqrt(variance + epsilon)`. RMS norm takes the mean to be 0.

use super::line::widen;
use super::resident::operand::{BIAS, DY, MEAN, RESIDUAL, SCALE, VARIANCE, X};
use super::resident::{each, Row, RowFunction, RowParams, RowTraits};
use super::MOST_THREADS;
use crate::activation::{at_least, one_by_one, Activation};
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
        let (row, [x]) = Row::<T, N>::load(p, [X], T::zeroed());
        let (zero, count) = (T::Accumulator::ZERO, T::Accumulator::from_count(p.len));
        if row.has(RESIDUAL) {
            row.prefetch(RESIDUAL);
        }

        let mut mean = zero;
        if p.is_centred {
            // Measured from the first element, the mean of a constant row is exact, and a large mean loses no more.
            let pivot = row.first_or(X, T::zeroed()).widen();
            let [drift] = row.sums(
                #[inline(always)]
                |turn| {
                    let x = x.read(turn);
                    [turn.slot.only_inside(each(|i| x[i] - pivot))]
                },
            );
            mean = pivot + drift / count;
        }
        let [squares] = row.sums(
            #[inline(always)]
            |turn| {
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
            #[inline(always)]
            |turn| {
                let [scale, bias] = row.parameters(turn.slot, [(SCALE, T::Accumulator::ONE), (BIAS, zero)]);
                let x = x.read(turn);
                let mut y = each(|i| ((x[i] - mean) * inverse_deviation).fma(scale[i], bias[i]));
                if row.has(RESIDUAL) {
                    let residual = widen::<T, N>(row.line(RESIDUAL).load(turn.slot, T::zeroed()));
                    y = each(|i| y[i] + residual[i]);
                }
                match p.activation {
                    Activation::Identity => {}
                    Activation::Relu => y = each(|i| at_least(zero, y[i])),
                    curve => one_by_one(
                        &mut y,
                        #[inline(always)]
                        |value| curve.apply_curve(core::slice::from_mut(value)),
                    ),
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
        let (row, [x, dy]) = Row::<T, N>::load(p, [X, DY], T::zeroed());
        let (zero, scale) = (T::Accumulator::ZERO, (SCALE, T::Accumulator::ONE));
        let (mean, variance) = (row.first_or(MEAN, zero), row.first_or(VARIANCE, zero));

        let [sum, correlation] = row.sums(
            #[inline(always)]
            |turn| {
                let ([scale], x, dy) = (row.parameters(turn.slot, [scale]), x.read(turn), dy.read(turn));
                let g = each(|i| dy[i] * scale[i]);
                [g, each(|i| g[i] * (x[i] - mean))]
            },
        );
        let (count, inverse_deviation) = (T::Accumulator::from_count(p.len), inverse_deviation(p, variance));
        let offset = if p.is_centred { sum / count } else { zero };
        let slope = correlation / count * inverse_deviation * inverse_deviation;
        row.write(
            #[inline(always)]
            |turn| {
                let ([scale], x, dy) = (row.parameters(turn.slot, [scale]), x.read(turn), dy.read(turn));
                each(|i| (dy[i] * scale[i] - offset - (x[i] - mean) * slope) * inverse_deviation)
            },
        );
    }
}
