//! Coordinates in an im2col matrix that is never stored.
//!
//! The input pixel under tap `t` of output pixel `p` is `p * stride + t * dilation - padding` on each axis. That is a
//! term from the output pixel plus a term from the tap, and so is the pixel's offset in memory. Each term is a
//! [`Point`], worked out once for a whole row or column of the matrix, so finding an element takes only one addition of
//! points.

use crate::index::Unravel;

/// im2col counts in `i64`, and takes any array. A mainloop can spare only `i32`s.
pub trait Coordinate: Copy {
    fn plus(self, other: Self) -> Self;
    /// Whether it is in `0..extent`.
    fn is_within(self, extent: Self) -> bool;
}

macro_rules! coordinate {
    ($($signed:ty, $unsigned:ty;)*) => {$(
        impl Coordinate for $signed {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn is_within(self, extent: Self) -> bool {
                (self as $unsigned) < extent as $unsigned
            }
        }
    )*};
}

coordinate! { i32, u32; i64, u64; }

/// What an output pixel, or a tap, adds to the description of one element of the im2col matrix.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Point<I> {
    /// The offset in the input.
    pub source: I,
    /// The spatial coordinates in the input.
    pub pixel: [I; 3],
}

impl<I: Coordinate> Point<I> {
    #[inline(always)]
    pub fn new([source, z, y, x]: [I; 4]) -> Self {
        Self { source, pixel: [z, y, x] }
    }

    #[inline(always)]
    pub fn plus(&self, other: &Self) -> Self {
        let sum = |axis: usize| self.pixel[axis].plus(other.pixel[axis]);
        Self { source: self.source.plus(other.source), pixel: [sum(0), sum(1), sum(2)] }
    }

    /// Whether the pixel lies in an input of these extents, rather than in its padding.
    #[inline(always)]
    pub fn is_inside(&self, extents: &[I; 3]) -> bool {
        let inside = |axis: usize| self.pixel[axis].is_within(extents[axis]);
        inside(0) & inside(1) & inside(2)
    }
}

/// The pixels of a [`Walk`], and the input's extents, stay within this either way.
pub const FARTHEST_PIXEL: i64 = 1 << 28;

/// The rows or the columns of an im2col matrix that is never stored: a box of four axes, the first fastest.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Walk {
    pub len: u32,
    pub extents: Unravel<3>,
    /// The first axis may be padded for alignment. This many of its steps are real.
    pub real_steps: u32,
    pub origin: Point<i32>,
    /// For each axis, what a step adds to the fields of a [`Point`].
    pub steps: [[i32; 4]; 4],
}

impl Walk {
    /// Point number `index`, which must be a real one.
    #[inline(always)]
    pub fn locate(&self, index: u32) -> Point<i32> {
        self.at(self.extents.coordinates(index))
    }

    /// Point number `index`. If that is past the end or in the first axis's padding, it is put so far away that no sum
    /// with it is inside the input.
    #[inline(always)]
    pub fn locate_or_outside(&self, index: u32) -> Point<i32> {
        let coordinates @ ([first, ..], _) = self.extents.coordinates(index);
        let Point { source, pixel: [z, y, x] } = self.at(coordinates);
        let is_real = (index < self.len) & (first < self.real_steps);
        Point { source, pixel: [z, y, if is_real { x } else { -4 * FARTHEST_PIXEL as i32 }] }
    }

    /// The point at some coordinates, which may be those of another walk with the same extents.
    #[inline(always)]
    pub fn at(&self, ([first, second, third], last): ([u32; 3], u32)) -> Point<i32> {
        let (coordinates, mut point) = ([first, second, third, last], self.origin);
        for axis in 0..4 {
            let term = |field: usize| (coordinates[axis] as i32).wrapping_mul(self.steps[axis][field]);
            point = point.plus(&Point::new([term(0), term(1), term(2), term(3)]));
        }
        point
    }
}
