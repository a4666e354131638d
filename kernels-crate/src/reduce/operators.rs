//! What a reduction is, and those that have one result. [`statistics`](super::statistics) has the others.

use super::{Finalize, Operation};
use crate::element::{Arithmetic, Bits, Element, Float, Real};
use core::marker::PhantomData;

type Acc<O> = <<O as Operator>::Input as Element>::Acc;

/// Values that a thread has loaded, in rising order of index. The first `count` are real, at least one,
/// and the rest are zero.
pub struct Batch<A, const N: usize> {
    pub values: [A; N],
    pub count: u32,
}

impl<A, const N: usize> Batch<A, N> {
    #[inline(always)]
    pub fn has(&self, i: usize) -> bool {
        (i as u32) < self.count
    }
}

pub trait Operator {
    const OPERATION: Operation;
    type Input: Element;
    type Output: Bits;
    /// The summary of some elements. It has no padding, and its size is a multiple of 4 bytes.
    type State: Copy;
    /// The summary of no elements.
    const EMPTY: Self::State;

    /// The summary of a batch, whose `i`th value has the index `index_of(i)`.
    fn summarise<const N: usize>(
        batch: &Batch<Acc<Self>, N>,
        index_of: impl Fn(u32) -> u64,
        options: &Finalize,
    ) -> Self::State;
    fn merge(a: Self::State, b: Self::State) -> Self::State;
    fn finalize(state: Self::State, options: &Finalize) -> Self::Output;

    /// Two results that are not rounded to the input's type, for a later pass over the same elements.
    #[inline(always)]
    fn statistics(_state: Self::State, _options: &Finalize) -> Option<[Acc<Self>; 2]> {
        None
    }

    /// [`Self::merge`] as one step of a long chain. An operator that adds keeps its rounding errors in `lost`, which
    /// starts as [`Self::EMPTY`].
    #[inline(always)]
    fn extend(state: Self::State, next: Self::State, _lost: &mut Self::State) -> Self::State {
        Self::merge(state, next)
    }
}

pub struct Sum<T>(PhantomData<T>);

impl<T: Element> Operator for Sum<T> {
    const OPERATION: Operation = Operation::Sum;
    type Input = T;
    type Output = T;
    type State = T::Acc;
    const EMPTY: T::Acc = T::Acc::ZERO;

    #[inline(always)]
    fn summarise<const N: usize>(batch: &Batch<T::Acc, N>, _: impl Fn(u32) -> u64, _: &Finalize) -> T::Acc {
        let mut sum = batch.values[0];
        for i in 1..N {
            sum = sum.plus(batch.values[i]);
        }
        sum
    }

    #[inline(always)]
    fn merge(a: T::Acc, b: T::Acc) -> T::Acc {
        a.plus(b)
    }

    #[inline(always)]
    fn extend(sum: T::Acc, next: T::Acc, lost: &mut T::Acc) -> T::Acc {
        sum.plus_compensated(next, lost)
    }

    #[inline(always)]
    fn finalize(sum: T::Acc, options: &Finalize) -> T {
        T::narrow(if options.divisor == 1.0 { sum } else { sum / T::Acc::from_f64(options.divisor) })
    }
}

pub struct Product<T>(PhantomData<T>);

impl<T: Element> Operator for Product<T> {
    const OPERATION: Operation = Operation::Product;
    type Input = T;
    type Output = T;
    type State = T::Acc;
    const EMPTY: T::Acc = T::Acc::ONE;

    #[inline(always)]
    fn summarise<const N: usize>(batch: &Batch<T::Acc, N>, _: impl Fn(u32) -> u64, _: &Finalize) -> T::Acc {
        let mut product = batch.values[0];
        for i in 1..N {
            product = product.times(if batch.has(i) { batch.values[i] } else { T::Acc::ONE });
        }
        product
    }

    #[inline(always)]
    fn merge(a: T::Acc, b: T::Acc) -> T::Acc {
        a.times(b)
    }

    #[inline(always)]
    fn finalize(product: T::Acc, _: &Finalize) -> T {
        T::narrow(product)
    }
}

#[inline(always)]
fn oriented<A: Arithmetic>(value: A, options: &Finalize) -> A {
    value.times(if options.negate { -A::ONE } else { A::ONE })
}

/// Whether `challenger` is the greater, where NaN is greater than any number.
#[inline(always)]
#[allow(clippy::neg_cmp_op_on_partial_ord)] // The negation is what lets a NaN win.
fn beats<A: Arithmetic>(challenger: A, holder: A) -> bool {
    !(challenger <= holder) & !holder.is_nan()
}

/// The greatest value of a batch, and its first position.
#[inline(always)]
fn best_of<A: Arithmetic, const N: usize>(batch: &Batch<A, N>, options: &Finalize) -> (A, u32) {
    let mut best = (oriented(batch.values[0], options), 0);
    for i in 1..N {
        let value = oriented(batch.values[i], options);
        if batch.has(i) & beats(value, best.0) {
            best = (value, i as u32);
        }
    }
    best
}

pub struct Max<T>(PhantomData<T>);

impl<T: Element> Operator for Max<T> {
    const OPERATION: Operation = Operation::Max;
    type Input = T;
    type Output = T;
    type State = T::Acc;
    const EMPTY: T::Acc = T::Acc::LOWEST;

    #[inline(always)]
    fn summarise<const N: usize>(
        batch: &Batch<T::Acc, N>,
        _: impl Fn(u32) -> u64,
        options: &Finalize,
    ) -> T::Acc {
        best_of(batch, options).0
    }

    #[inline(always)]
    fn merge(a: T::Acc, b: T::Acc) -> T::Acc {
        if beats(b, a) {
            b
        } else {
            a
        }
    }

    #[inline(always)]
    fn finalize(best: T::Acc, options: &Finalize) -> T {
        T::narrow(oriented(best, options))
    }
}

#[repr(C, packed(4))]
pub struct Candidate<A: Copy> {
    index: u64,
    value: A,
}

// Rust 1.63 cannot derive these for a packed generic struct.
impl<A: Copy> Copy for Candidate<A> {}
impl<A: Copy> Clone for Candidate<A> {
    fn clone(&self) -> Self {
        *self
    }
}

pub struct ArgMax<T>(PhantomData<T>);

impl<T: Element> Operator for ArgMax<T> {
    const OPERATION: Operation = Operation::ArgMax;
    type Input = T;
    type Output = u64;
    type State = Candidate<T::Acc>;
    /// Its index loses every tie, so it never shows, even among values as low as its own.
    const EMPTY: Self::State = Candidate { index: u64::MAX, value: T::Acc::LOWEST };

    #[inline(always)]
    fn summarise<const N: usize>(
        batch: &Batch<T::Acc, N>,
        index_of: impl Fn(u32) -> u64,
        options: &Finalize,
    ) -> Self::State {
        let (value, position) = best_of(batch, options);
        Candidate { index: index_of(position), value }
    }

    #[inline(always)]
    fn merge(a: Self::State, b: Self::State) -> Self::State {
        let b_wins = beats(b.value, a.value) | (!beats(a.value, b.value) & (b.index < a.index));
        Candidate {
            index: if b_wins { b.index } else { a.index },
            value: if b_wins { b.value } else { a.value },
        }
    }

    #[inline(always)]
    fn finalize(best: Self::State, _: &Finalize) -> u64 {
        best.index
    }
}

/// Sums of squares in three ranges. The outer two are of values scaled by [`Real::RESCALE`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Squares<A> {
    small: A,
    medium: A,
    large: A,
}

/// The L2 norm, by Blue's method: it overflows or underflows only if the result itself does.
pub struct Norm<T>(PhantomData<T>);

impl<T: Float> Operator for Norm<T> {
    const OPERATION: Operation = Operation::Norm;
    type Input = T;
    type Output = T;
    type State = Squares<T::Accumulator>;
    const EMPTY: Self::State =
        Squares { small: T::Accumulator::ZERO, medium: T::Accumulator::ZERO, large: T::Accumulator::ZERO };

    #[inline(always)]
    fn summarise<const N: usize>(
        batch: &Batch<T::Accumulator, N>,
        _: impl Fn(u32) -> u64,
        _: &Finalize,
    ) -> Self::State {
        let (up, down) = (T::Accumulator::RESCALE, T::Accumulator::ONE / T::Accumulator::RESCALE);
        let plain = sum_of_squares(&batch.values, T::Accumulator::ONE);
        if plain > up {
            Squares { large: sum_of_squares(&batch.values, down), ..Self::EMPTY }
        } else if plain < down {
            Squares { small: sum_of_squares(&batch.values, up), ..Self::EMPTY }
        } else {
            Squares { medium: plain, ..Self::EMPTY }
        }
    }

    #[inline(always)]
    fn merge(a: Self::State, b: Self::State) -> Self::State {
        Squares { small: a.small + b.small, medium: a.medium + b.medium, large: a.large + b.large }
    }

    #[inline(always)]
    fn extend(a: Self::State, b: Self::State, lost: &mut Self::State) -> Self::State {
        Squares {
            small: a.small.plus_compensated(b.small, &mut lost.small),
            medium: a.medium.plus_compensated(b.medium, &mut lost.medium),
            large: a.large.plus_compensated(b.large, &mut lost.large),
        }
    }

    #[inline(always)]
    fn finalize(Squares { small, medium, large }: Self::State, _: &Finalize) -> T {
        let (zero, up, down) =
            (T::Accumulator::ZERO, T::Accumulator::RESCALE, T::Accumulator::ONE / T::Accumulator::RESCALE);
        let (squares, scale) = if large != zero {
            (large + medium * down * down, up)
        } else if medium != zero {
            (medium + small * down * down, T::Accumulator::ONE)
        } else {
            (small, down)
        };
        T::narrow(squares.sqrt() * scale)
    }
}

#[inline(always)]
fn sum_of_squares<A: Real, const N: usize>(values: &[A; N], scale: A) -> A {
    let mut sum = A::ZERO;
    for i in 0..N {
        sum = (values[i] * scale).fma(values[i] * scale, sum);
    }
    sum
}
