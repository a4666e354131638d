//! Pooling, and its gradients. A thread takes `RUN` neighbouring channels of one output, and gathers its terms.

use super::slide::Slide;
use crate::compensated::CompensatedSums;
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

/// The cells of a row that a thread loads at once.
const IN_FLIGHT: usize = 4;

/// Neighbouring cells in a row of a window, with zeros past its end.
struct Batch<T, const RUN: usize> {
    cells: [[T; RUN]; IN_FLIGHT],
    /// The cells from the first of these to the end of the row.
    left_in_row: u64,
    /// The row-major number of the first.
    first_number: u64,
}

/// A window's largest value for each channel of a run, and the number of the cell that holds it.
struct Maxima<A, const RUN: usize> {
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

    /// Gives `visit` the cells under a window, in row-major order.
    #[inline(always)]
    unsafe fn for_each_batch<T: Float, const RUN: usize>(
        &self,
        plane: i64,
        position: [i64; 3],
        mut visit: impl FnMut(&Batch<T, RUN>),
    ) {
        let under = |axis: usize| self.slides[axis].cells_under(position[axis] as u64);
        let apart = |axis: usize| self.slides[axis].dilation.get();
        let (depth, height, width) = (under(0), under(1), under(2));
        for i in 0..depth.1 {
            for j in 0..height.1 {
                let row = [depth.0 + (i * apart(0)) as i64, height.0 + (j * apart(1)) as i64, width.0];
                let first = Global::<T>::new(self.input.address).offset(plane).offset(self.input.offset(row));
                let mut start = 0;
                while start < width.1 {
                    let mut batch = Batch {
                        cells: [[T::zeroed(); RUN]; IN_FLIGHT],
                        left_in_row: width.1 - start,
                        first_number: self.cell_number(row).wrapping_add(start.wrapping_mul(apart(2))),
                    };
                    for k in 0..IN_FLIGHT {
                        let along = (start + k as u64).wrapping_mul(apart(2));
                        let from = first.offset(span(along, self.input.strides[2]));
                        from.load_run_if((k as u64) < batch.left_in_row, &mut batch.cells[k]);
                    }
                    visit(&batch);
                    start += IN_FLIGHT as u64;
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn maxima<T: Float, const RUN: usize>(
        &self,
        plane: i64,
        position: [i64; 3],
    ) -> Maxima<T::Sum, RUN> {
        let first_cell = |axis: usize| self.slides[axis].cells_under(position[axis] as u64).0;
        let mut found = Maxima::<T::Sum, RUN> {
            values: [Number::LOWEST; RUN],
            winners: [self.cell_number([first_cell(0), first_cell(1), first_cell(2)]); RUN],
        };
        self.for_each_batch::<T, RUN>(
            plane,
            position,
            #[inline(always)]
            |batch| {
                for k in 0..IN_FLIGHT as u64 {
                    let number =
                        batch.first_number.wrapping_add(k.wrapping_mul(self.slides[2].dilation.get()));
                    for c in 0..RUN {
                        let (best, value) = (found.values[c], batch.cells[k as usize][c].widen());
                        let wins =
                            (k < batch.left_in_row) & !best.is_nan() & ((value > best) | value.is_nan());
                        found.values[c] = if wins { value } else { best };
                        found.winners[c] = if wins { number } else { found.winners[c] };
                    }
                }
            },
        );
        found
    }

    #[inline(always)]
    unsafe fn means<T: Float, const RUN: usize>(&self, plane: i64, position: [i64; 3]) -> [T::Sum; RUN] {
        let mut sums = CompensatedSums::ZERO;
        self.for_each_batch::<T, RUN>(
            plane,
            position,
            #[inline(always)]
            |batch| {
                let mut terms = [T::Sum::ZERO; RUN];
                for c in 0..RUN {
                    terms[c] = batch.cells[0][c].widen();
                    for k in 1..IN_FLIGHT {
                        terms[c] = terms[c] + batch.cells[k][c].widen();
                    }
                }
                sums.add(terms);
            },
        );
        let (mut means, divisor) = (sums.totals(), self.divisor(position));
        for c in 0..RUN {
            means[c] = means[c] / divisor;
        }
        means
    }
}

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
            return to.store_run(&p.maxima::<T, RUN>(input, [z, y, x]).winners);
        }
        let values = match p.pooling {
            Pooling::Max => p.maxima::<T, RUN>(input, [z, y, x]).values,
            Pooling::Mean | Pooling::PaddedMean => p.means::<T, RUN>(input, [z, y, x]),
        };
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
        // The search comes before any other load, since it needs all the registers.
        let mut largest = [0u64; RUN];
        if p.pooling == Pooling::Max && p.winners.address == 0 {
            largest = p.maxima::<T, RUN>(input, position).winners;
        }
        let (mut slopes, mut shares) = ([T::zeroed(); RUN], [T::Sum::ZERO; RUN]);
        Global::new(p.pooled.address).offset(pooled + p.pooled.offset(position)).load_run(&mut slopes);
        if p.pooling != Pooling::Max {
            let divisor = p.divisor(position);
            for c in 0..RUN {
                shares[c] = slopes[c].widen() / divisor;
            }
            return shares;
        }
        if p.winners.address != 0 {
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
        let mut sums = CompensatedSums::ZERO;
        for i in 0..terms[0].count {
            for j in 0..terms[1].count {
                for k in 0..terms[2].count {
                    let window = [position(0, i), position(1, j), position(2, k)];
                    sums.add(Self::share(p, [input, pooled, winners], window, p.cell_number([z, y, x])));
                }
            }
        }
        store::<T, RUN>(&p.gradient, gradient, [z, y, x], sums.totals());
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
