//! Pooling, and its gradients. A thread takes `VECTOR` neighbouring channels of one output, and gathers its terms.

use super::geometry::AxisGeometry;
use crate::compensated::CompensatedSums;
use crate::element::{Arithmetic, DType, Float, Real};
use crate::hw;
use crate::index::{span, Layout};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::Global;
use core::marker::PhantomData;

pub const THREADS: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Pooling {
    /// The first NaN, else the first largest value.
    Max,
    /// The sum over the window's size.
    PaddedMean,
    /// The sum over the number of input pixels in the window.
    Mean,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolTraits {
    pub dtype: DType,
    pub is_gradient: bool,
    /// Above 1, every array needs aligned vectors of this many channels.
    pub vector: usize,
}

/// An array's address and its spatial strides.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ImageArray {
    pub address: u64,
    pub strides: [i64; 3],
}

impl ImageArray {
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
    pub geometry: [AxisGeometry; 3],
    /// On each axis, the taps that a padded mean counts in the last window, which may reach past the padding.
    pub last_taps: [u64; 3],
    pub input: ImageArray,
    /// The result of pooling, or its gradient.
    pub pooled: ImageArray,
    /// For each window, the row-major number of its largest pixel, as a `u64`. [`Pool`] writes these in place of
    /// its result, and [`Unpool`] reads them. With an address of 0, that has to search each window again.
    pub winners: ImageArray,
    /// Where [`Unpool`] writes.
    pub gradient: ImageArray,
    /// For each thread: the offsets of its plane in those four arrays, and its output's coordinates.
    pub outputs: Layout<7>,
}

late_bound!(PoolParams: input.address, pooled.address, winners.address, gradient.address);

/// The pixels of a row that a thread loads at once.
const IN_FLIGHT: usize = 4;

/// Neighbouring pixels in a row of a window, with zeros past its end.
struct Batch<T, const VECTOR: usize> {
    pixels: [[T; VECTOR]; IN_FLIGHT],
    /// The pixels from the first of these to the end of the row.
    left_in_row: u64,
    /// The row-major number of the first.
    first_number: u64,
}

/// A window's largest value for each channel of a vector, and the number of the pixel that holds it.
struct Maxima<A, const VECTOR: usize> {
    values: [A; VECTOR],
    winners: [u64; VECTOR],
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
    fn pixel_number(&self, [z, y, x]: [i64; 3]) -> u64 {
        let [_, height, width] = &self.geometry;
        span(width.in_pixels, span(height.in_pixels, z).wrapping_add(y)).wrapping_add(x) as u64
    }

    /// What the sum of a window is divided by.
    #[inline(always)]
    fn divisor<A: Real>(&self, out_pixel: [i64; 3]) -> A {
        let mut divisor = A::ONE;
        for axis in 0..3 {
            let along = &self.geometry[axis];
            let inside = || along.pixels_under(out_pixel[axis] as u64).count;
            let padded = if out_pixel[axis] as u64 + 1 == along.out_pixels {
                self.last_taps[axis]
            } else {
                along.taps
            };
            let count = if self.pooling == Pooling::Mean { inside() } else { padded };
            divisor = divisor * A::from_count(count);
        }
        divisor
    }

    /// Gives `visit` the pixels under a window, in row-major order.
    #[inline(always)]
    unsafe fn for_each_batch<T: Float, const VECTOR: usize>(
        &self,
        plane: i64,
        out_pixel: [i64; 3],
        mut visit: impl FnMut(&Batch<T, VECTOR>),
    ) {
        let under = |axis: usize| self.geometry[axis].pixels_under(out_pixel[axis] as u64);
        let apart = |axis: usize| self.geometry[axis].dilation.get();
        let (depth, height, width) = (under(0), under(1), under(2));
        for i in 0..depth.count {
            for j in 0..height.count {
                let row =
                    [depth.first + (i * apart(0)) as i64, height.first + (j * apart(1)) as i64, width.first];
                let first = Global::<T>::new(self.input.address).offset(plane).offset(self.input.offset(row));
                let mut start = 0;
                while start < width.count {
                    let mut batch = Batch {
                        pixels: [[T::zeroed(); VECTOR]; IN_FLIGHT],
                        left_in_row: width.count - start,
                        first_number: self.pixel_number(row).wrapping_add(start.wrapping_mul(apart(2))),
                    };
                    for k in 0..IN_FLIGHT {
                        let along = (start + k as u64).wrapping_mul(apart(2));
                        let from = first.offset(span(along, self.input.strides[2]));
                        from.load_vector_if((k as u64) < batch.left_in_row, &mut batch.pixels[k]);
                    }
                    visit(&batch);
                    start += IN_FLIGHT as u64;
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn maxima<T: Float, const VECTOR: usize>(
        &self,
        plane: i64,
        out_pixel: [i64; 3],
    ) -> Maxima<T::Accumulator, VECTOR> {
        let first_pixel = |axis: usize| self.geometry[axis].pixels_under(out_pixel[axis] as u64).first;
        let [.., width] = &self.geometry;
        let mut found = Maxima::<T::Accumulator, VECTOR> {
            values: [Arithmetic::LOWEST; VECTOR],
            winners: [self.pixel_number([first_pixel(0), first_pixel(1), first_pixel(2)]); VECTOR],
        };
        self.for_each_batch::<T, VECTOR>(
            plane,
            out_pixel,
            #[inline(always)]
            |batch| {
                for k in 0..IN_FLIGHT as u64 {
                    let number = batch.first_number.wrapping_add(k.wrapping_mul(width.dilation.get()));
                    for c in 0..VECTOR {
                        let (best, value) = (found.values[c], batch.pixels[k as usize][c].widen());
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
    unsafe fn means<T: Float, const VECTOR: usize>(
        &self,
        plane: i64,
        out_pixel: [i64; 3],
    ) -> [T::Accumulator; VECTOR] {
        let mut sums = CompensatedSums::ZERO;
        self.for_each_batch::<T, VECTOR>(
            plane,
            out_pixel,
            #[inline(always)]
            |batch| {
                let mut terms = [T::Accumulator::ZERO; VECTOR];
                for c in 0..VECTOR {
                    terms[c] = batch.pixels[0][c].widen();
                    for k in 1..IN_FLIGHT {
                        terms[c] = terms[c] + batch.pixels[k][c].widen();
                    }
                }
                sums.add(terms);
            },
        );
        let (mut means, divisor) = (sums.totals(), self.divisor(out_pixel));
        for c in 0..VECTOR {
            means[c] = means[c] / divisor;
        }
        means
    }
}

pub struct Pool<T, const VECTOR: usize>(PhantomData<T>);

impl<T: Float, const VECTOR: usize> Kernel for Pool<T, VECTOR> {
    type Params = PoolParams;
    type Traits = PoolTraits;
    const TRAITS: PoolTraits = PoolTraits { dtype: T::DTYPE, is_gradient: false, vector: VECTOR };
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &PoolParams) {
        let [input, pooled, winners, _, z, y, x] = match p.this_output() {
            Some(output) => output,
            None => return,
        };
        if p.winners.address != 0 {
            let to = Global::new(p.winners.address).offset(winners + p.winners.offset([z, y, x]));
            return to.store_vector(&p.maxima::<T, VECTOR>(input, [z, y, x]).winners);
        }
        let values = match p.pooling {
            Pooling::Max => p.maxima::<T, VECTOR>(input, [z, y, x]).values,
            Pooling::Mean | Pooling::PaddedMean => p.means::<T, VECTOR>(input, [z, y, x]),
        };
        store::<T, VECTOR>(&p.pooled, pooled, [z, y, x], values);
    }
}

/// The gradient of [`Pool`]. Each pixel sums its share of the windows that cover it.
pub struct Unpool<T, const VECTOR: usize>(PhantomData<T>);

impl<T: Float, const VECTOR: usize> Unpool<T, VECTOR> {
    /// What the window at `out_pixel` gives to a `pixel`.
    #[inline(always)]
    unsafe fn share(
        p: &PoolParams,
        planes: [i64; 3],
        out_pixel: [i64; 3],
        pixel: u64,
    ) -> [T::Accumulator; VECTOR] {
        let [input, pooled, winners] = planes;
        // The search comes before any other load, since it needs all the registers.
        let mut largest = [0u64; VECTOR];
        if p.pooling == Pooling::Max && p.winners.address == 0 {
            largest = p.maxima::<T, VECTOR>(input, out_pixel).winners;
        }
        let (mut slopes, mut shares) = ([T::zeroed(); VECTOR], [T::Accumulator::ZERO; VECTOR]);
        Global::new(p.pooled.address).offset(pooled + p.pooled.offset(out_pixel)).load_vector(&mut slopes);
        if p.pooling != Pooling::Max {
            let divisor = p.divisor(out_pixel);
            for c in 0..VECTOR {
                shares[c] = slopes[c].widen() / divisor;
            }
            return shares;
        }
        if p.winners.address != 0 {
            Global::new(p.winners.address)
                .offset(winners + p.winners.offset(out_pixel))
                .load_vector(&mut largest);
        }
        for c in 0..VECTOR {
            shares[c] = if largest[c] == pixel { slopes[c].widen() } else { Arithmetic::ZERO };
        }
        shares
    }
}

impl<T: Float, const VECTOR: usize> Kernel for Unpool<T, VECTOR> {
    type Params = PoolParams;
    type Traits = PoolTraits;
    const TRAITS: PoolTraits = PoolTraits { dtype: T::DTYPE, is_gradient: true, vector: VECTOR };
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &PoolParams) {
        let [input, pooled, winners, gradient, z, y, x] = match p.this_output() {
            Some(output) => output,
            None => return,
        };
        let terms =
            [p.geometry[0].terms(z as u64), p.geometry[1].terms(y as u64), p.geometry[2].terms(x as u64)];
        let out_pixel = |axis: usize, term: u64| {
            (terms[axis].out_pixel - term * p.geometry[axis].output_period.get()) as i64
        };
        let mut sums = CompensatedSums::ZERO;
        for i in 0..terms[0].count {
            for j in 0..terms[1].count {
                for k in 0..terms[2].count {
                    let window = [out_pixel(0, i), out_pixel(1, j), out_pixel(2, k)];
                    sums.add(Self::share(p, [input, pooled, winners], window, p.pixel_number([z, y, x])));
                }
            }
        }
        store::<T, VECTOR>(&p.gradient, gradient, [z, y, x], sums.totals());
    }
}

#[inline(always)]
unsafe fn store<T: Float, const VECTOR: usize>(
    to: &ImageArray,
    plane: i64,
    at: [i64; 3],
    values: [T::Accumulator; VECTOR],
) {
    let mut rounded = [T::zeroed(); VECTOR];
    for c in 0..VECTOR {
        rounded[c] = T::narrow(values[c]);
    }
    Global::new(to.address).offset(plane + to.offset(at)).store_vector(&rounded);
}
