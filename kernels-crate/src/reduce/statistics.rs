//! The reductions that can give two [statistics](Operator::statistics), from which softmax and the norms are built.

use super::operators::{Batch, Operator};
use super::{Finalize, Operation};
use crate::element::{Arithmetic, Float, Real};
use core::marker::PhantomData;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Moments<A> {
    count: A,
    /// The mean is the sum of these two. Rounded to one number, it could be out by as much as the values differ.
    mean: A,
    mean_low: A,
    /// The sum of squared deviations from the mean.
    spread: A,
}

impl<A: Real> Moments<A> {
    /// Chan's update, given the `count` of both. The result's `spread` is only what `other` adds to this one's.
    #[inline(always)]
    fn joined(self, other: Self, count: A) -> Self {
        let share = if other.count > A::ZERO { other.count / count } else { A::ZERO };
        let (high_gap, low_gap) = (other.mean - self.mean, other.mean_low - self.mean_low);
        let mean = high_gap.fma(share, self.mean);
        let rounded_away = high_gap.fma(share, self.mean - mean);
        let gap = high_gap + low_gap;
        Self {
            count,
            mean,
            mean_low: low_gap.fma(share, self.mean_low) + rounded_away,
            spread: gap.fma(gap * (self.count * share), other.spread),
        }
    }
}

/// Two passes over each batch, then Chan's pairwise update, so a large mean cancels nothing.
pub struct Variance<T>(PhantomData<T>);

impl<T: Float> Operator for Variance<T> {
    const OPERATION: Operation = Operation::Variance;
    type Input = T;
    type Output = T;
    type State = Moments<T::Accumulator>;
    const EMPTY: Self::State = Moments {
        count: T::Accumulator::ZERO,
        mean: T::Accumulator::ZERO,
        mean_low: T::Accumulator::ZERO,
        spread: T::Accumulator::ZERO,
    };

    #[inline(always)]
    fn summarise<const N: usize>(
        batch: &Batch<T::Accumulator, N>,
        _: impl Fn(u32) -> u64,
        _: &Finalize,
    ) -> Self::State {
        let (zero, first, count) =
            (T::Accumulator::ZERO, batch.values[0], T::Accumulator::from_count(batch.count));
        // Close values subtract exactly, so they are measured from the first rather than from a rounded mean.
        let (mut offsets, mut drift) = ([zero; N], zero);
        // The first's own offset is NaN unless it is finite, which is then the variance even of one value.
        for i in 0..N {
            offsets[i] = if batch.has(i) { batch.values[i] - first } else { zero };
            drift = drift + offsets[i];
        }
        let (mean_offset, mut spread) = (drift / count, zero);
        for i in 0..N {
            let deviation = if batch.has(i) { offsets[i] - mean_offset } else { zero };
            spread = deviation.fma(deviation, spread);
        }
        let mean = first + mean_offset;
        Moments { count, mean, mean_low: mean_offset - (mean - first), spread }
    }

    #[inline(always)]
    fn merge(a: Self::State, b: Self::State) -> Self::State {
        let both = a.joined(b, a.count + b.count);
        Moments { spread: a.spread + both.spread, ..both }
    }

    #[inline(always)]
    fn extend(a: Self::State, b: Self::State, lost: &mut Self::State) -> Self::State {
        let both = a.joined(b, a.count.plus_compensated(b.count, &mut lost.count));
        Moments { spread: a.spread.plus_compensated(both.spread, &mut lost.spread), ..both }
    }

    #[inline(always)]
    fn finalize(moments: Self::State, options: &Finalize) -> T {
        T::narrow(moments.spread / T::Accumulator::from_f64(options.divisor))
    }

    /// The mean and the variance.
    #[inline(always)]
    fn statistics(moments: Self::State, options: &Finalize) -> Option<[T::Accumulator; 2]> {
        Some([moments.mean + moments.mean_low, moments.spread / T::Accumulator::from_f64(options.divisor)])
    }
}

/// A sum of exponentials, as `e^peak * sum`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Exponentials<A> {
    peak: A,
    sum: A,
}

/// The finite number nearest to the greatest of some values. Subtracting it from them keeps every exponential in range,
/// and never subtracts an infinity from itself.
#[inline(always)]
pub fn finite_peak<A: Real>(greatest: A) -> A {
    -(-greatest.greater_of(-A::LARGEST)).greater_of(-A::LARGEST)
}

/// `ln(sum(e^x))` in one pass: when the peak rises, the sum so far is scaled down to match.
pub struct LogSumExp<T>(PhantomData<T>);

impl<T: Float> Operator for LogSumExp<T> {
    const OPERATION: Operation = Operation::LogSumExp;
    type Input = T;
    type Output = T;
    type State = Exponentials<T::Accumulator>;
    const EMPTY: Self::State = Exponentials { peak: T::Accumulator::LOWEST, sum: T::Accumulator::ZERO };

    #[inline(always)]
    fn summarise<const N: usize>(
        batch: &Batch<T::Accumulator, N>,
        _: impl Fn(u32) -> u64,
        _: &Finalize,
    ) -> Self::State {
        let (mut values, mut greatest) = (batch.values, T::Accumulator::LOWEST);
        for i in 0..N {
            values[i] = if batch.has(i) { values[i] } else { T::Accumulator::LOWEST };
            greatest = greatest.greater_of(values[i]);
        }
        let (peak, mut sum) = (finite_peak(greatest), T::Accumulator::ZERO);
        for i in 0..N {
            sum = sum + T::exp(values[i] - peak);
        }
        Exponentials { peak, sum }
    }

    #[inline(always)]
    fn merge(a: Self::State, b: Self::State) -> Self::State {
        let peak = finite_peak(a.peak.greater_of(b.peak));
        Exponentials { peak, sum: a.sum * T::exp(a.peak - peak) + b.sum * T::exp(b.peak - peak) }
    }

    #[inline(always)]
    fn extend(a: Self::State, b: Self::State, lost: &mut Self::State) -> Self::State {
        let peak = a.peak.greater_of(b.peak);
        let shrink = T::exp(a.peak - peak);
        lost.sum = lost.sum * shrink;
        Exponentials {
            peak,
            sum: (a.sum * shrink).plus_compensated(b.sum * T::exp(b.peak - peak), &mut lost.sum),
        }
    }

    #[inline(always)]
    fn finalize(Exponentials { peak, sum }: Self::State, _: &Finalize) -> T {
        T::narrow(peak + sum.ln())
    }

    #[inline(always)]
    fn statistics(Exponentials { peak, sum }: Self::State, _: &Finalize) -> Option<[T::Accumulator; 2]> {
        Some([peak, sum])
    }
}

/// Two sums in one pass. Their terms alternate in a batch.
pub struct SumPair<T>(PhantomData<T>);

impl<T: Float> Operator for SumPair<T> {
    const OPERATION: Operation = Operation::SumPair;
    type Input = T;
    type Output = T;
    type State = [T::Accumulator; 2];
    const EMPTY: Self::State = [T::Accumulator::ZERO; 2];

    #[inline(always)]
    fn summarise<const N: usize>(
        batch: &Batch<T::Accumulator, N>,
        _: impl Fn(u32) -> u64,
        _: &Finalize,
    ) -> Self::State {
        let mut sums = [batch.values[0], batch.values[1]];
        for i in 2..N {
            sums[i % 2] = sums[i % 2] + batch.values[i];
        }
        sums
    }

    #[inline(always)]
    fn merge(a: Self::State, b: Self::State) -> Self::State {
        [a[0] + b[0], a[1] + b[1]]
    }

    #[inline(always)]
    fn extend(a: Self::State, b: Self::State, lost: &mut Self::State) -> Self::State {
        [a[0].plus_compensated(b[0], &mut lost[0]), a[1].plus_compensated(b[1], &mut lost[1])]
    }

    /// With only one output, it is the first sum.
    #[inline(always)]
    fn finalize([first, _]: Self::State, _: &Finalize) -> T {
        T::narrow(first)
    }

    #[inline(always)]
    fn statistics(sums: Self::State, _: &Finalize) -> Option<Self::State> {
        Some(sums)
    }
}
