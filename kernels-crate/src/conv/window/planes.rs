//! An array of planes, and the accesses to one pixel of several at once.

use crate::element::{Bits, Float};
use crate::hw::{self, Words};
use crate::index::span;
use crate::pointer::Global;

/// A *group* is the planes of one thread's lanes.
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
    /// Whether every group is an aligned vector. A kernel learns this from its variant.
    pub vectors: bool,
}

/// Where a thread's planes are, in any array.
#[derive(Clone, Copy)]
pub(super) struct Group {
    pub in_row: u64,
    pub outer: u64,
    pub overlap: u32,
}

/// It wraps, since a window that holds only padding starts outside the input.
#[inline(always)]
pub(super) fn dot([z, y, x]: [i64; 3], strides: [i64; 3]) -> i64 {
    z.wrapping_mul(strides[0])
        .wrapping_add(y.wrapping_mul(strides[1]))
        .wrapping_add(x.wrapping_mul(strides[2]))
}

/// One pixel of one group.
#[derive(Clone, Copy)]
pub struct Lanes<T, const LANES: usize> {
    first: Global<T>,
    lane_stride: i64,
    outer_stride: i64,
    is_vector: bool,
}

impl Planes {
    /// At pixel 0.
    #[inline(always)]
    pub(super) fn lanes<T: Bits, const LANES: usize>(&self, group: Group, vectors: bool) -> Lanes<T, LANES> {
        let offset = span(group.in_row, self.group_stride) + span(group.outer, self.outer_stride);
        let overlap = if vectors || LANES == 1 { 0 } else { span(group.overlap.into(), self.overlap_stride) };
        Lanes {
            first: Global::new(self.address).offset(offset - overlap),
            lane_stride: self.lane_stride,
            outer_stride: self.outer_stride,
            is_vector: vectors || LANES == 1,
        }
    }

    #[inline(always)]
    pub(super) fn lanes_at<T: Bits, const LANES: usize>(
        &self,
        group: Group,
        pixel: [i64; 3],
        vectors: bool,
    ) -> Lanes<T, LANES> {
        self.lanes(group, vectors).offset(dot(pixel, self.pixel_strides))
    }
}

impl<T: Bits, const LANES: usize> Lanes<T, LANES> {
    #[inline(always)]
    pub fn offset(self, elements: i64) -> Self {
        Self { first: self.first.offset(elements), ..self }
    }

    /// So many planes on, along the outer axis.
    #[inline(always)]
    pub fn repeat(self, planes: u32) -> Self {
        self.offset(span(planes.into(), self.outer_stride))
    }

    /// Gives `load` each access's address and bytes, and the lane that it starts at.
    #[inline(always)]
    pub fn for_each_access(self, mut load: impl FnMut(Global<T>, usize, usize)) {
        if self.is_vector {
            return load(self.first, LANES * T::BYTES, 0);
        }
        let mut from = self.first;
        for lane in 0..LANES {
            load(from, T::BYTES, lane);
            from = Global::new(hw::opaque_address(from.offset(self.lane_stride).address()));
        }
    }

    /// Packed, so that halves take half the registers.
    #[inline(always)]
    pub unsafe fn load(self) -> Words {
        let mut words = [0; 4];
        self.for_each_access(
            #[inline(always)]
            |from, bytes, lane| insert::<T>(&mut words, lane, bytes, hw::load_global(from.address(), bytes)),
        );
        words
    }

    #[inline(always)]
    pub unsafe fn load_lane(self, lane: usize) -> T {
        self.first.offset(span(lane as u64, self.lane_stride)).load()
    }

    #[inline(always)]
    pub unsafe fn store(self, values: [T; LANES]) {
        self.for_each_access(
            #[inline(always)]
            |to, bytes, lane| to.store_vector(&values[lane..lane + bytes / T::BYTES]),
        );
    }
}

impl<T: Float, const LANES: usize> Lanes<T, LANES> {
    #[inline(always)]
    pub unsafe fn store_rounded(self, values: [T::Accumulator; LANES]) {
        let mut rounded = [T::zeroed(); LANES];
        for lane in 0..LANES {
            rounded[lane] = T::narrow_pair(values[lane & !1], values[(lane | 1) % LANES])[lane % 2];
        }
        self.store(rounded);
    }
}

/// Puts what one access has `loaded` in its place among the lanes.
#[inline(always)]
pub(super) fn insert<T: Bits>(words: &mut Words, lane: usize, bytes: usize, loaded: Words) {
    if bytes == T::BYTES {
        T::unpack(&loaded, 0).pack(words, lane);
    } else {
        *words = loaded;
    }
}
