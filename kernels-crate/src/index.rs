//! From a thread's number to an element's address, by fast divmod: a GPU has no instruction for integer division, so
//! the host turns each divisor into a multiplication and a shift.

use crate::hw::math;

macro_rules! divisor {
    ($(#[$doc:meta])* $name:ident, $int:ident, $double:ty, $scale:path) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        #[repr(C)]
        pub struct $name {
            value: $int,
            multiplier: $int,
            shift: u32,
        }

        impl $name {
            /// For the host. Granlund and Montgomery's round-up method; `value` must not be 0.
            pub fn new(value: $int) -> Self {
                let shift = $int::BITS - (value - 1).leading_zeros();
                let excess = ((1 as $double) << shift) - value as $double;
                let multiplier = ((excess << $int::BITS) / value as $double + 1) as $int;
                Self { value, multiplier, shift }
            }

            #[inline(always)]
            pub fn get(&self) -> $int {
                self.value
            }

            /// The quotient and the remainder.
            #[inline(always)]
            pub fn divmod(&self, n: $int) -> ($int, $int) {
                let quotient = $scale(n, self.multiplier, self.shift);
                (quotient, n - quotient * self.value)
            }

            #[inline(always)]
            pub fn div_ceil(&self, n: $int) -> $int {
                self.divmod(n + self.value - 1).0
            }
        }
    };
}

divisor!(
    /// Divides numbers below 2^31 by multiplying.
    FastDivmod32, u32, u64, math::scale_u32
);
divisor!(
    /// Divides numbers below 2^63 by multiplying.
    FastDivmod64, u64, u128, math::scale_u64
);

impl FastDivmod64 {
    /// For a divisor below 2^31. Both multipliers are one fraction, rounded up at different places.
    #[inline(always)]
    pub fn narrow(&self) -> FastDivmod32 {
        FastDivmod32 {
            value: self.value as u32,
            multiplier: (self.multiplier >> 32) as u32 + 1,
            shift: self.shift,
        }
    }
}

/// Unravels an index below 2^31 into coordinates in a box, whose first axis is the fastest. The box has these `N` axes
/// and one more, whose extent is not needed.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Unravel<const N: usize>([FastDivmod32; N]);

impl<const N: usize> Default for Unravel<N> {
    fn default() -> Self {
        Self::new([1; N])
    }
}

impl<const N: usize> Unravel<N> {
    /// For the host. No extent may be 0.
    pub fn new(extents: [u32; N]) -> Self {
        Self(extents.map(FastDivmod32::new))
    }

    #[inline(always)]
    pub fn extents(&self) -> &[FastDivmod32; N] {
        &self.0
    }

    /// An element's place along the `N` axes, and along the last.
    #[inline(always)]
    pub fn coordinates(&self, mut index: u32) -> ([u32; N], u32) {
        let mut coordinates = [0; N];
        for axis in 0..N {
            (index, coordinates[axis]) = self.0[axis].divmod(index);
        }
        (coordinates, index)
    }
}

/// Defines a struct with a field for each axis of an [`Unravel`], so that the host and the kernel agree on their order.
macro_rules! named_axes {
    ($(#[$doc:meta])* $name:ident[$count:literal] { $($axis:ident),* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name<T> {
            $(pub $axis: T),*
        }

        impl<T> $name<T> {
            #[inline(always)]
            pub fn from_array([$($axis),*]: [T; $count]) -> Self {
                Self { $($axis),* }
            }

            pub fn into_array(self) -> [T; $count] {
                [$(self.$axis),*]
            }
        }
    };
}
pub(crate) use named_axes;

/// The most axes in a [`Layout`] of the usual size.
pub const MAX_AXES: usize = 6;

/// A box of elements, numbered with its first axis fastest, and `N` linear functions of position in
/// it: typically the offsets in `N` arrays. It has room for `INNER` axes and one more.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Layout<const N: usize, const INNER: usize = { MAX_AXES - 1 }> {
    /// The elements in the box.
    pub len: u64,
    inner_axes: u32,
    extents: [FastDivmod64; INNER],
    strides: [[i64; N]; INNER],
    /// The last axis needs no division, so it is kept apart.
    last_strides: [i64; N],
}

impl<const N: usize, const INNER: usize> Layout<N, INNER> {
    /// For the host: at most `INNER + 1` pairs of an extent (not 0) and its strides, fastest first.
    pub fn new(axes: &[(u64, [i64; N])]) -> Self {
        let (last, inner) = axes.split_last().map_or(([0; N], axes), |(last, inner)| (last.1, inner));
        let mut layout = Self {
            len: axes.iter().map(|axis| axis.0).product(),
            inner_axes: inner.len() as u32,
            extents: [FastDivmod64::new(1); INNER],
            strides: [[0; N]; INNER],
            last_strides: last,
        };
        for (i, &(extent, strides)) in inner.iter().enumerate() {
            (layout.extents[i], layout.strides[i]) = (FastDivmod64::new(extent), strides);
        }
        layout
    }

    /// The functions' values at element `index`.
    #[inline(always)]
    pub fn offsets(&self, mut index: u64) -> [i64; N] {
        let mut offsets = [0; N];
        for axis in 0..INNER {
            if axis as u32 >= self.inner_axes {
                break;
            }
            let (rest, coordinate) = self.extents[axis].divmod(index);
            advance(&mut offsets, coordinate, &self.strides[axis]);
            index = rest;
        }
        advance(&mut offsets, index, &self.last_strides);
        offsets
    }
}

#[inline(always)]
fn advance<const N: usize>(offsets: &mut [i64; N], steps: u64, strides: &[i64; N]) {
    for i in 0..N {
        offsets[i] = offsets[i].wrapping_add(span(steps, strides[i]));
    }
}

/// `steps * stride`. It wraps, since threads past an edge compute offsets that they never use.
#[inline(always)]
pub fn span(steps: u64, stride: i64) -> i64 {
    (steps as i64).wrapping_mul(stride)
}

/// How many of the `most` positions from `start` on lie before `end`.
#[inline(always)]
pub fn remaining(start: u64, end: u64, most: u32) -> u32 {
    end.saturating_sub(start).min(most as u64) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrowed_divisor_divides_exactly() {
        let near_powers = (1..31).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1]);
        for divisor in (1..2000u32).chain(near_powers) {
            let (narrowed, largest) = (FastDivmod64::new(divisor.into()).narrow(), i32::MAX as u32);
            let last_multiple = largest / divisor * divisor;
            for n in [0, divisor - 1, divisor, last_multiple - 1, last_multiple, largest] {
                assert_eq!(narrowed.divmod(n), (n / divisor, n % divisor), "{n} / {divisor}");
            }
        }
    }
}
