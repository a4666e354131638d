//! Kernels in which each output gathers a few terms from its own plane, which is one channel of one image.
//!
//! [`pool`] gathers the pixels under a window. [`spread`] is its adjoint, and gathers the windows over a pixel, so it
//! needs no atomics. Between them they do pooling, col2im, and depthwise layers of any shape.
//!
//! The geometry is the same in every plane, and costs more to work out than the terms do. So a thread takes its pixel
//! in several planes: `LANES` neighbouring ones at once, and that a few times over. Channels-last, the lanes are one
//! vector. Channels-first they are separate loads, each of which is coalesced across the warp.

pub mod pool;
pub mod spread;

use super::geometry::AxisGeometry;
use crate::element::{Arithmetic, Bits, DType, Float, Real};
use crate::hw;
use crate::index::{span, FastDivmod64, Layout};
use crate::late_bound::late_bound;
use crate::pointer::Global;

pub const THREADS: u32 = 256;
/// With up to this many taps, a winner is a `u8`, and otherwise a `u64`.
pub const FEW_TAPS: u64 = 256;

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

/// An array of planes. A *group* is the planes of one thread's lanes.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Planes {
    /// 0 if it is absent.
    pub address: u64,
    pub lane_stride: i64,
    pub group_stride: i64,
    /// Where the lanes do not divide their axis, the last group starts early and overlaps the one before. Each plane of
    /// overlap moves it back by this.
    pub overlap_stride: i64,
    /// Along the other axis of the planes.
    pub outer_stride: i64,
    /// Along z, y and x.
    pub pixel_strides: [i64; 3],
    /// The same for the taps, in an array that has a value for each.
    pub tap_strides: [i64; 3],
    /// Whether every group is an aligned vector.
    pub vectors: bool,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct WindowParams {
    pub pooling: Pooling,
    pub geometry: [AxisGeometry; 3],
    /// On each axis, the taps that a padded mean counts in the last window, which may reach past the padding.
    pub last_taps: [u64; 3],
    /// The product of the taps.
    pub window_size: u64,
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
    /// For each thread: its pixel's z, y and x, and the number of its first group.
    pub threads: Layout<4>,
    /// The groups are numbered along the lanes' axis, which has this many, and then along the other.
    pub groups_in_row: FastDivmod64,
    pub groups: u64,
    /// Of the last group in a row.
    pub overlap: u32,
    /// The most groups that a thread takes, and the step from one's number to the next's.
    pub repeats: u32,
    pub group_step: u64,
}

late_bound!(WindowParams: alpha, source.address, target.address, winners.address, other.address);

/// Where a thread's planes are, in any array.
#[derive(Clone, Copy)]
struct Group {
    in_row: u64,
    outer: u64,
    overlap: u32,
}

impl Planes {
    #[inline(always)]
    fn first<T: Bits>(&self, Group { in_row, outer, overlap }: Group) -> Global<T> {
        let offset = span(in_row, self.group_stride) + span(outer, self.outer_stride);
        Global::new(self.address).offset(offset - span(overlap.into(), self.overlap_stride))
    }

    /// `VECTORS` is a constant so that no branch stands between the loads of several terms.
    #[inline(always)]
    unsafe fn load_if<T: Bits, const LANES: usize, const VECTORS: bool>(
        &self,
        wanted: bool,
        mut from: Global<T>,
    ) -> [T; LANES] {
        let mut values = [T::zeroed(); LANES];
        if VECTORS {
            from.load_vector_if(wanted, &mut values);
        } else {
            for lane in 0..LANES {
                values[lane] = from.load_if(wanted);
                from = Global::new(hw::opaque_address(from.offset(self.lane_stride).address()));
            }
        }
        values
    }

    #[inline(always)]
    unsafe fn load<T: Bits, const LANES: usize>(&self, from: Global<T>) -> [T; LANES] {
        if LANES > 1 && self.vectors {
            self.load_if::<T, LANES, true>(true, from)
        } else {
            self.load_if::<T, LANES, false>(true, from)
        }
    }

    #[inline(always)]
    unsafe fn store<T: Bits, const LANES: usize>(&self, mut to: Global<T>, values: [T; LANES]) {
        if LANES > 1 && self.vectors {
            return to.store_vector(&values);
        }
        for lane in 0..LANES {
            to.store(values[lane]);
            to = to.offset(self.lane_stride);
        }
    }

    #[inline(always)]
    unsafe fn store_rounded<T: Float, const LANES: usize>(
        &self,
        group: Group,
        pixel: [i64; 3],
        values: [T::Accumulator; LANES],
    ) {
        let mut rounded = [T::zeroed(); LANES];
        for lane in 0..LANES {
            rounded[lane] = T::narrow_pair(values[lane & !1], values[(lane | 1) % LANES])[lane % 2];
        }
        self.store(self.first::<T>(group).offset(dot(pixel, self.pixel_strides)), rounded);
    }
}

/// It wraps, since a window that holds only padding starts outside the input.
#[inline(always)]
fn dot([z, y, x]: [i64; 3], strides: [i64; 3]) -> i64 {
    z.wrapping_mul(strides[0])
        .wrapping_add(y.wrapping_mul(strides[1]))
        .wrapping_add(x.wrapping_mul(strides[2]))
}

impl WindowParams {
    /// This thread's pixel, and the number of its first group. `None` past the last thread.
    #[inline(always)]
    fn this_thread(&self) -> Option<([i64; 3], u64)> {
        let index = hw::block_index() as u64 * THREADS as u64 + hw::thread_index() as u64;
        let [z, y, x, group] = self.threads.offsets(index);
        if index < self.threads.len {
            Some(([z, y, x], group as u64))
        } else {
            None
        }
    }

    #[inline(always)]
    fn for_each_group(&self, mut number: u64, mut visit: impl FnMut(Group)) {
        let end = self.groups.min(number + span(self.repeats.into(), self.group_step as i64) as u64);
        while number < end {
            let (outer, in_row) = self.groups_in_row.divmod(number);
            visit(Group {
                in_row,
                outer,
                overlap: if in_row + 1 == self.groups_in_row.get() { self.overlap } else { 0 },
            });
            number = hw::opaque_address(number + self.group_step);
        }
    }

    /// The row-major number of a tap.
    #[inline(always)]
    fn tap_number(&self, [z, y, x]: [u64; 3]) -> u64 {
        let [_, height, width] = &self.geometry;
        z.wrapping_mul(height.taps).wrapping_add(y).wrapping_mul(width.taps).wrapping_add(x)
    }

    #[inline(always)]
    fn scaled<A: Real, const LANES: usize>(&self, mut sums: [A; LANES]) -> [A; LANES] {
        for lane in 0..LANES {
            sums[lane] = sums[lane] * A::from_f64(self.alpha);
        }
        sums
    }

    /// Along one axis, what a mean divides the window at an output pixel by.
    #[inline(always)]
    fn counted_taps<A: Real>(&self, axis: usize, out_pixel: u64) -> A {
        let along = &self.geometry[axis];
        A::from_count(match self.pooling {
            Pooling::Mean => along.pixels_under(out_pixel).count,
            _ if out_pixel + 1 == along.out_pixels => self.last_taps[axis],
            _ => along.taps,
        })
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
