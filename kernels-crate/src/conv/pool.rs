//! Pooling, and its gradients. A thread takes `RUN` neighbouring channels of one output, and gathers its terms.

use super::slide::Slide;
use crate::element::{Float, Kind, Number, Real};
use crate::hw;
use crate::index::{span, Layout};
use crate::kernel::Kernel;
use crate::pointer::Global;
use core::marker::PhantomData;

pub const THREADS: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Pooling {
    /// The first NaN, else the first largest value.
    Max,
    /// The sum over the window's size.
    PaddedMean,
    /// The sum over the number of input cells in the window.
    Mean,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolTraits {
    pub kind: Kind,
    pub is_gradient: bool,
    /// Above 1, every array needs aligned runs of this many channels.
    pub run: usize,
}

/// An array's address and its spatial strides.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Planes {
    pub address: u64,
    pub strides: [i64; 3],
}

impl Planes {
    #[inline(always)]
    fn offset(&self, [z, y, x]: [i64; 3]) -> i64 {
        let term = |axis: usize, at: i64| at.wrapping_mul(self.strides[axis]);
        term(0, z).wrapping_add(term(1, y)).wrapping_add(term(2, x))
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct PoolParams {
    pub pooling: Pooling,
    pub slides: [Slide; 3],
    pub input: Planes,
    /// The result of pooling, or its gradient.
    pub pooled: Planes,
    /// For each window, the row-major number of its largest cell, as a `u64`. [`Pool`] writes these in place of
    /// its result, and [`Unpool`] reads them. With an address of 0, that has to search each window again.
    pub winners: Planes,
    /// Where [`Unpool`] writes.
    pub gradient: Planes,
    /// For each thread: the offsets of its plane in those four arrays, and its output's coordinates.
    pub outputs: Layout<7>,
}

/// What a pass over a window finds, for each channel of a run.
struct Findings<A, const RUN: usize> {
    values: [A; RUN],
    winners: [u64; RUN],
}

impl PoolParams {
    #[inline(always)]
    fn this_output(&self) -> Option<[i64; 7]> {
        let index = hw::block_index() as u64 * THREADS as u64 + hw::thread_index() as u64;
        if index < self.outputs.len {
            Some(self.outputs.offsets(index))
        } else {
            None
        }
    }

    /// It wraps, since a window that holds only padding starts outside the input.
    #[inline(always)]
    fn cell_number(&self, [z, y, x]: [i64; 3]) -> u64 {
        span(self.slides[2].cells, span(self.slides[1].cells, z).wrapping_add(y)).wrapping_add(x) as u64
    }

    /// What the sum of a window is divided by.
    #[inline(always)]
    fn divisor<A: Real>(&self, position: [i64; 3]) -> A {
        let mut divisor = A::ONE;
        for axis in 0..3 {
            let slide = &self.slides[axis];
            let inside = || slide.cells_under(position[axis] as u64).1;
            let count = if self.pooling == Pooling::Mean { inside() } else { slide.taps };
            divisor = divisor * A::from_count(count);
        }
        divisor
    }

    /// The maxima or the sums of a window. Where the maxima lie is found only `WITH_WINNERS`.
    #[inline(always)]
    unsafe fn search<T: Float, const RUN: usize, const WITH_WINNERS: bool>(
        &self,
        plane: i64,
        position: [i64; 3],
    ) -> Findings<T::Sum, RUN> {
        let under = |axis: usize| self.slides[axis].cells_under(position[axis] as u64);
        let apart = |axis: usize| self.slides[axis].dilation.get();
        let (depth, height, width) = (under(0), under(1), under(2));
        let is_max = WITH_WINNERS || self.pooling == Pooling::Max;
        let mut found = Findings::<T::Sum, RUN> {
            values: [if is_max { Number::LOWEST } else { Number::ZERO }; RUN],
            winners: [self.cell_number([depth.0, height.0, width.0]); RUN],
        };
        for i in 0..depth.1 {
            for j in 0..height.1 {
                let row = [depth.0 + (i * apart(0)) as i64, height.0 + (j * apart(1)) as i64, width.0];
                let first = Global::<T>::new(self.input.address).offset(plane).offset(self.input.offset(row));
                let mut start = 0;
                while start < width.1 {
                    let mut cells = [[T::zeroed(); RUN]; IN_FLIGHT];
                    for k in 0..IN_FLIGHT as u64 {
                        let from =
                            first.offset(span((start + k).wrapping_mul(apart(2)), self.input.strides[2]));
                        from.load_run_if(start + k < width.1, &mut cells[k as usize]);
                    }
                    for k in 0..IN_FLIGHT as u64 {
                        let number = self.cell_number(row).wrapping_add((start + k).wrapping_mul(apart(2)));
                        for c in 0..RUN {
                            let (best, value) = (found.values[c], cells[k as usize][c].widen());
                            let wins =
                                (start + k < width.1) & !best.is_nan() & ((value > best) | value.is_nan());
                            let larger = if wins { value } else { best };
                            found.values[c] = if is_max { larger } else { best + value };
                            found.winners[c] = if wins { number } else { found.winners[c] };
                        }
                    }
                    start += IN_FLIGHT as u64;
                }
            }
        }
        found
    }
}

/// The cells of a row that a thread loads at once.
const IN_FLIGHT: usize = 4;

pub struct Pool<T, const RUN: usize>(PhantomData<T>);

impl<T: Float, const RUN: usize> Kernel for Pool<T, RUN> {
    type Params = PoolParams;
    type Traits = PoolTraits;
    const TRAITS: PoolTraits = PoolTraits { kind: T::KIND, is_gradient: false, run: RUN };
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &PoolParams) {
        let [input, pooled, winners, _, z, y, x] = match p.this_output() {
            Some(output) => output,
            None => return,
        };
        if p.winners.address != 0 {
            let to = Global::new(p.winners.address).offset(winners + p.winners.offset([z, y, x]));
            return to.store_run(&p.search::<T, RUN, true>(input, [z, y, x]).winners);
        }
        let mut values = p.search::<T, RUN, false>(input, [z, y, x]).values;
        if p.pooling != Pooling::Max {
            let divisor = p.divisor([z, y, x]);
            for c in 0..RUN {
                values[c] = values[c] / divisor;
            }
        }
        store::<T, RUN>(&p.pooled, pooled, [z, y, x], values);
    }
}

/// The gradient of [`Pool`]. Each cell sums its share of the windows that cover it.
pub struct Unpool<T, const RUN: usize>(PhantomData<T>);

impl<T: Float, const RUN: usize> Unpool<T, RUN> {
    /// What the window at `position` gives to a `cell`.
    #[inline(always)]
    unsafe fn share(p: &PoolParams, planes: [i64; 3], position: [i64; 3], cell: u64) -> [T::Sum; RUN] {
        let [input, pooled, winners] = planes;
        let (mut slopes, mut shares) = ([T::zeroed(); RUN], [T::Sum::ZERO; RUN]);
        Global::new(p.pooled.address).offset(pooled + p.pooled.offset(position)).load_run(&mut slopes);
        if p.pooling != Pooling::Max {
            let divisor = p.divisor(position);
            for c in 0..RUN {
                shares[c] = slopes[c].widen() / divisor;
            }
            return shares;
        }
        let mut largest = [0u64; RUN];
        if p.winners.address == 0 {
            largest = p.search::<T, RUN, true>(input, position).winners;
        } else {
            Global::new(p.winners.address)
                .offset(winners + p.winners.offset(position))
                .load_run(&mut largest);
        }
        for c in 0..RUN {
            shares[c] = if largest[c] == cell { slopes[c].widen() } else { Number::ZERO };
        }
        shares
    }
}

impl<T: Float, const RUN: usize> Kernel for Unpool<T, RUN> {
    type Params = PoolParams;
    type Traits = PoolTraits;
    const TRAITS: PoolTraits = PoolTraits { kind: T::KIND, is_gradient: true, run: RUN };
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &PoolParams) {
        let [input, pooled, winners, gradient, z, y, x] = match p.this_output() {
            Some(output) => output,
            None => return,
        };
        let terms = [p.slides[0].terms(z as u64), p.slides[1].terms(y as u64), p.slides[2].terms(x as u64)];
        let position = |axis: usize, term: u64| {
            (terms[axis].position - term * p.slides[axis].position_period.get()) as i64
        };
        let mut sums = [T::Sum::ZERO; RUN];
        for i in 0..terms[0].count {
            for j in 0..terms[1].count {
                for k in 0..terms[2].count {
                    let window = [position(0, i), position(1, j), position(2, k)];
                    let shares = Self::share(p, [input, pooled, winners], window, p.cell_number([z, y, x]));
                    for c in 0..RUN {
                        sums[c] = sums[c] + shares[c];
                    }
                }
            }
        }
        store::<T, RUN>(&p.gradient, gradient, [z, y, x], sums);
    }
}

#[inline(always)]
unsafe fn store<T: Float, const RUN: usize>(to: &Planes, plane: i64, at: [i64; 3], values: [T::Sum; RUN]) {
    let mut rounded = [T::zeroed(); RUN];
    for c in 0..RUN {
        rounded[c] = T::narrow(values[c]);
    }
    Global::new(to.address).offset(plane + to.offset(at)).store_run(&rounded);
}
