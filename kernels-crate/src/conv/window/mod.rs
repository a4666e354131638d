//! Kernels in which each output gathers a few terms from its own plane, which is one channel of one image.
//!
//! [`pool`] gathers the pixels under a window. [`spread`] is its adjoint, and gathers the windows over a pixel, so it
//! needs no atomics. Between them they do pooling, col2im, and depthwise layers of any shape. [`taps`] gives such a
//! layer's weight gradient.
//!
//! The geometry is the same in every plane, and costs about as much to work out as the terms do. So a thread takes its
//! pixel in several planes: `LANES` neighbouring ones at once, and that a few times over. Channels-last, the lanes are
//! one vector. Channels-first they are separate loads, each of which is coalesced across the warp.
//!
//! These kernels wait for memory, so a thread loads a whole [`patch`] of terms before it uses any. The driver
//! compiles one [`variant`] for a launch, in which that patch's shape is a constant.

pub mod patch;
pub mod planes;
pub mod pool;
pub mod spread;
mod sums;
pub mod taps;
mod terms;
pub mod variant;

use super::geometry::AxisGeometry;
use crate::element::{Arithmetic, DType, Float, Real};
use crate::hw;
use crate::index::{named_axes, FastDivmod64};
use crate::late_bound::late_bound;
use planes::{Group, Lanes, Planes};
use variant::Variant;

pub const THREADS: u32 = 128;

/// What a window makes of its pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Pooling {
    /// The first NaN, else the first largest value.
    Max,
    /// The sum over the window's size.
    PaddedMean,
    /// The sum over the number of input pixels in the window.
    Mean,
    /// The sum, with each term times its tap's weight if there are weights.
    Sum,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowTraits {
    pub is_spread: bool,
    pub source: DType,
    pub target: DType,
    pub lanes: usize,
}

named_axes! {
    /// What tells the threads apart: a pixel, a group along the lanes' axis, and a few planes along the other.
    #[repr(C)]
    ThreadAxes[5] { z, y, x, in_row, outer }
}

/// One digit of a thread's number. The digits do not depend on each other, so they can lie in any order.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Digit {
    pub place: FastDivmod64,
    pub base: FastDivmod64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct WindowParams {
    pub variant: Variant,
    pub pooling: Pooling,
    pub geometry: [AxisGeometry; 3],
    /// On each axis, the taps that a padded mean counts in the last window, which may reach past the padding.
    pub last_taps: [u64; 3],
    /// The product of the taps.
    pub window_size: u64,
    /// From one tap's row-major number to the next's, along z, y and x.
    pub tap_numbers: [i64; 3],
    /// A weighted sum is multiplied by this.
    pub alpha: f64,
    /// What the terms come from.
    pub source: Planes,
    pub target: Planes,
    /// For each window of a maximum, the row-major number of the tap that has it. [`pool`] writes these in place of a
    /// target, and [`spread`] reads them.
    pub winners: Planes,
    /// A sum's weights. For the gradient of a maximum that has no winners, the input, whose windows it searches again.
    pub other: Planes,
    pub threads: u64,
    pub digits: ThreadAxes<Digit>,
    /// Of the last group in a row.
    pub overlap: u32,
    /// The most planes that a thread takes along the outer axis, which has so many. They must share their weights.
    pub repeats: u32,
    pub outer_len: u64,
}

late_bound!(WindowParams: alpha, source.address, target.address, winners.address, other.address);

/// One thread's part of the target.
struct Share {
    pixel: [i64; 3],
    first: Group,
    repeats: u32,
}

impl Share {
    /// At pixel 0.
    #[inline(always)]
    fn source<S: Float, const LANES: usize>(&self, p: &WindowParams) -> Lanes<S, LANES> {
        p.source.lanes(self.first, p.variant().source_vectors())
    }

    #[inline(always)]
    fn target<T: Float, const LANES: usize>(&self, p: &WindowParams) -> Lanes<T, LANES> {
        p.target.lanes_at(self.first, self.pixel, p.variant().target_vectors())
    }

    /// Stores what `gather` makes of the source's planes in each repeat.
    #[inline(always)]
    unsafe fn store_each<S: Float, T: Float, const LANES: usize>(
        &self,
        p: &WindowParams,
        gather: impl Fn(Lanes<S, LANES>, u32) -> [T::Accumulator; LANES],
    ) {
        let (source, target) = (self.source(p), self.target::<T, LANES>(p));
        self.for_each_repeat(
            #[inline(always)]
            |repeat| target.repeat(repeat).store_rounded(gather(source.repeat(repeat), repeat)),
        );
    }

    #[inline(always)]
    fn for_each_repeat(&self, mut visit: impl FnMut(u32)) {
        let mut repeat = 0;
        loop {
            visit(repeat);
            repeat = hw::opaque(repeat + 1);
            if repeat == self.repeats {
                break;
            }
        }
    }
}

impl WindowParams {
    #[inline(always)]
    fn variant(&self) -> Variant {
        Variant(hw::variant(self.variant.0))
    }

    /// `None` past the last thread.
    #[inline(always)]
    fn share(&self) -> Option<Share> {
        let number = hw::block_index() as u64 * THREADS as u64 + hw::thread_index() as u64;
        let read = |Digit { place, base }: &Digit| match self.variant().is_small() {
            true => base.narrow().divmod(place.narrow().divmod(number as u32).0).1 as u64,
            false => base.divmod(place.divmod(number).0).1,
        };
        let ThreadAxes { z, y, x, in_row, outer } = &self.digits;
        let z = if self.variant().has_depth() { read(z) } else { 0 };
        let (group, outer) = (read(in_row), read(outer) * self.repeats as u64);
        let overlap = if group + 1 == in_row.base.get() { self.overlap } else { 0 };
        let share = Share {
            pixel: [z as i64, read(y) as i64, read(x) as i64],
            first: Group { in_row: group, outer, overlap },
            repeats: (self.outer_len - outer).min(self.repeats.into()) as u32,
        };
        Some(share).filter(|_| number < self.threads)
    }

    #[inline(always)]
    fn scaled<A: Real, const LANES: usize>(&self, mut sums: [A; LANES]) -> [A; LANES] {
        for lane in 0..LANES {
            sums[lane] = sums[lane] * A::from_f64(self.alpha);
        }
        sums
    }

    /// What a mean divides the window at an output pixel by.
    #[inline(always)]
    fn counted_taps<A: Real>(&self, out_pixel: [i64; 3]) -> A {
        let window = terms::Terms::under(self, out_pixel);
        let count = |axis: usize| {
            let along = &self.geometry[axis];
            A::from_count(match self.pooling {
                Pooling::Mean => window.0[axis].count,
                _ if out_pixel[axis] as u64 + 1 == along.out_pixels => self.last_taps[axis],
                _ => along.taps,
            })
        };
        count(0) * count(1) * count(2)
    }
}

/// For a result that is rounded to a half type, a reciprocal is precise enough, and the lanes share it.
#[inline(always)]
fn divided<T: Float, const LANES: usize>(
    mut sums: [T::Accumulator; LANES],
    divisor: T::Accumulator,
) -> [T::Accumulator; LANES] {
    let reciprocal = T::Accumulator::ONE / divisor;
    for lane in 0..LANES {
        sums[lane] = if T::BYTES == 2 { sums[lane] * reciprocal } else { sums[lane] / divisor };
    }
    sums
}
