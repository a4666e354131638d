//! The terms of one output form a box, which a thread walks a [patch](super::patch) at a time.

use super::patch::PatchShape;
use super::planes::{dot, Lanes, Planes};
use super::WindowParams;
use crate::compensated::CompensatedSums;
use crate::conv::geometry::Run;
use crate::element::{Bits, Real};
use crate::hw::{self, Words};

/// Along z, y and x.
#[derive(Clone, Copy)]
pub struct Terms(pub [Run; 3]);

/// A linear function of a term's place in the box: its offset in an array, or its tap's number.
#[derive(Clone, Copy)]
pub struct Linear {
    first: i64,
    steps: [i64; 3],
}

impl Linear {
    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        let step = |axis: usize| self.steps[axis].wrapping_add(other.steps[axis]);
        Self { first: self.first.wrapping_add(other.first), steps: [step(0), step(1), step(2)] }
    }
}

/// One patch of the box, in at most `N` slots.
#[derive(Clone, Copy)]
pub struct Patch<const N: usize> {
    shape: PatchShape,
    corner: [i64; 3],
    /// Those of its rows and columns that are inside the box.
    rows: u32,
    columns: u32,
}

impl<const N: usize> Patch<N> {
    #[inline(always)]
    fn value_at(&self, function: Linear, row: u32, column: u32) -> i64 {
        let corner = function.first.wrapping_add(dot(self.corner, function.steps));
        corner.wrapping_add(dot([0, row.into(), column.into()], function.steps))
    }

    /// Slots that are outside the box get zeros.
    #[inline(always)]
    pub unsafe fn load<T: Bits, const LANES: usize>(&self, from: Lanes<T, LANES>, at: Linear) -> [Words; N] {
        self.shape.load(
            from.offset(self.value_at(at, 0, 0)),
            [at.steps[1], at.steps[2]],
            #[inline(always)]
            |row, column| (row < self.rows) & (column < self.columns),
        )
    }

    #[inline(always)]
    pub fn for_each_term(&self, mut visit: impl FnMut(Term<N>)) {
        self.shape.for_each_slot::<N>(
            #[inline(always)]
            |slot, row, column| visit(Term { patch: *self, slot, row, column }),
        );
    }
}

/// One slot of a patch.
#[derive(Clone, Copy)]
pub struct Term<const N: usize> {
    patch: Patch<N>,
    pub slot: usize,
    row: u32,
    column: u32,
}

impl<const N: usize> Term<N> {
    #[inline(always)]
    pub fn is_present(&self) -> bool {
        (self.row < self.patch.rows) & (self.column < self.patch.columns)
    }

    #[inline(always)]
    pub fn value_of(&self, function: Linear) -> i64 {
        self.patch.value_at(function, self.row, self.column)
    }
}

impl Terms {
    /// The pixels under a window that are inside the input.
    #[inline(always)]
    pub fn under(p: &WindowParams, out_pixel: [i64; 3]) -> Self {
        let run = |axis: usize| match p.variant().is_small() {
            true => p.geometry[axis].pixels_under_small(out_pixel[axis] as u32),
            false => p.geometry[axis].pixels_under(out_pixel[axis] as u64),
        };
        Self([if p.variant().has_depth() { run(0) } else { Run::ONE }, run(1), run(2)])
    }

    /// The windows over a pixel.
    #[inline(always)]
    pub fn over(p: &WindowParams, pixel: [i64; 3]) -> Self {
        let run = |axis: usize| match p.variant().is_small() {
            true => p.geometry[axis].windows_over_small(pixel[axis] as u32),
            false => p.geometry[axis].windows_over(pixel[axis] as u64),
        };
        Self([if p.variant().has_depth() { run(0) } else { Run::ONE }, run(1), run(2)])
    }

    #[inline(always)]
    pub fn by_pixel(&self, strides: [i64; 3]) -> Linear {
        let ([z, y, x], step) = (&self.0, |axis: usize| self.0[axis].pixel_step.wrapping_mul(strides[axis]));
        Linear { first: dot([z.pixel, y.pixel, x.pixel], strides), steps: [step(0), step(1), step(2)] }
    }

    #[inline(always)]
    pub fn by_tap(&self, strides: [i64; 3]) -> Linear {
        let ([z, y, x], step) = (&self.0, |axis: usize| self.0[axis].tap_step.wrapping_mul(strides[axis]));
        Linear { first: dot([z.tap, y.tap, x.tap], strides), steps: [step(0), step(1), step(2)] }
    }

    /// The terms' offsets in the source.
    #[inline(always)]
    pub fn in_source(&self, p: &WindowParams) -> Linear {
        let Planes { pixel_strides: [z, y, x], .. } = p.source;
        self.by_pixel([z, y, if p.variant().has_dense_rows() { 1 } else { x }])
    }

    #[inline(always)]
    pub fn pixel_of<const N: usize>(&self, term: Term<N>) -> [i64; 3] {
        let along = |unit: [i64; 3]| term.value_of(self.by_pixel(unit));
        [along([1, 0, 0]), along([0, 1, 0]), along([0, 0, 1])]
    }

    #[inline(always)]
    pub fn first_tap(&self, p: &WindowParams) -> i64 {
        self.by_tap(p.tap_numbers).first
    }

    /// In row-major order. With one slot, each patch is a single term that is present. Otherwise they have the
    /// variant's shape.
    #[inline(always)]
    pub fn for_each_patch<const N: usize>(&self, p: &WindowParams, mut visit: impl FnMut(Patch<N>)) {
        let ([depth, height, width], shape) =
            (self.0, if N == 1 { PatchShape::ONE } else { p.variant().patch() });
        let is_one_patch = N > 1 && p.variant().is_one_patch();
        let inside = |count: u64, start: u64, most: u32| (count - start).min(most.into()) as u32;
        let [mut z, mut y, mut x] = [0; 3];
        let mut is_left = (depth.count > 0) & (height.count > 0) & (width.count > 0);
        while is_left {
            let (rows, columns) = match is_one_patch {
                true => (height.count as u32, width.count as u32),
                false => (inside(height.count, y, shape.rows), inside(width.count, x, shape.columns)),
            };
            visit(Patch { shape, corner: [z as i64, y as i64, x as i64], rows, columns });
            x = hw::opaque_address(x + shape.columns as u64);
            if x >= width.count {
                (x, y) = (0, y + shape.rows as u64);
            }
            if y >= height.count {
                (y, z) = (0, z + 1);
            }
            is_left = !is_one_patch & (z < depth.count);
        }
    }

    /// `add` adds a patch's terms to each lane's sum.
    #[inline(always)]
    pub fn sum<A: Real, const LANES: usize, const N: usize>(
        &self,
        p: &WindowParams,
        mut add: impl FnMut(Patch<N>, &mut [A; LANES]),
    ) -> [A; LANES] {
        let (mut sums, mut totals) = ([A::ZERO; LANES], CompensatedSums::ZERO);
        self.for_each_patch(
            p,
            #[inline(always)]
            |patch| {
                add(patch, &mut sums);
                if p.variant().is_long() {
                    totals.add(core::mem::replace(&mut sums, [A::ZERO; LANES]));
                }
            },
        );
        if p.variant().is_long() {
            totals.totals()
        } else {
            sums
        }
    }
}
