//! Each output gathers the pixels under its window.

use super::{divided, dot, Group, Planes, Pooling, WindowParams, WindowTraits, FEW_TAPS, THREADS};
use crate::compensated::BatchedSums;
use crate::conv::geometry::Covered;
use crate::element::{Arithmetic, Float, Real};
use crate::hw;
use crate::index::span;
use crate::kernel::Kernel;
use core::marker::PhantomData;

/// The pixels of a row that a thread loads at once.
const IN_FLIGHT: usize = 3;

/// The part of a window that is inside the input.
pub(super) struct Window<'a> {
    p: &'a WindowParams,
    input: &'a Planes,
    under: [Covered; 3],
}

impl<'a> Window<'a> {
    #[inline(always)]
    pub fn new(p: &'a WindowParams, input: &'a Planes, out_pixel: [i64; 3]) -> Self {
        let under = |axis: usize| p.geometry[axis].pixels_under(out_pixel[axis] as u64);
        Self { p, input, under: [under(0), under(1), under(2)] }
    }

    /// Gives `visit` each pixel's lanes and its tap, in row-major order.
    #[inline(always)]
    unsafe fn for_each_pixel<T: Float, const LANES: usize, const VECTORS: bool>(
        &self,
        group: Group,
        mut visit: impl FnMut([T; LANES], [u64; 3]),
    ) {
        let ([depth, height, width], strides) = (self.under, self.input.pixel_strides);
        let step = |axis: usize| span(self.p.geometry[axis].dilation.get(), strides[axis]);
        let corner =
            self.input.first::<T>(group).offset(dot([depth.first, height.first, width.first], strides));
        let (mut z, mut y) = (0, 0);
        while (z < depth.count) & (y < height.count) {
            let (mut from, mut x) = (corner.offset(span(z, step(0)).wrapping_add(span(y, step(1)))), 0);
            while x < width.count {
                let (left, mut pixels) =
                    ((width.count - x).min(IN_FLIGHT as u64) as u32, [[T::zeroed(); LANES]; IN_FLIGHT]);
                for i in 0..IN_FLIGHT {
                    pixels[i] = self.input.load_if::<T, LANES, VECTORS>(i == 0 || (i as u32) < left, from);
                    from = from.offset(step(2));
                }
                for i in 0..IN_FLIGHT {
                    if i == 0 || (i as u32) < left {
                        visit(pixels[i], [depth.tap + z, height.tap + y, width.tap + x + i as u64]);
                    }
                }
                x = hw::opaque_address(x + IN_FLIGHT as u64);
            }
            (z, y) = if y + 1 == height.count { (z + 1, 0) } else { (z, y + 1) };
        }
    }

    /// The largest value of each lane, and what `label` makes of the number of its tap.
    #[inline(always)]
    pub unsafe fn maxima<T: Float, L: Copy, const LANES: usize, const VECTORS: bool>(
        &self,
        group: Group,
        label: impl Fn(u64) -> L,
    ) -> ([T::Accumulator; LANES], [L; LANES]) {
        let first = label(self.p.tap_number([self.under[0].tap, self.under[1].tap, self.under[2].tap]));
        let (mut values, mut winners) = ([T::Accumulator::LOWEST; LANES], [first; LANES]);
        self.for_each_pixel::<T, LANES, VECTORS>(
            group,
            #[inline(always)]
            |pixels, tap| {
                for lane in 0..LANES {
                    let (best, value) = (values[lane], pixels[lane].widen());
                    let wins = !best.is_nan() & ((value > best) | value.is_nan());
                    values[lane] = if wins { value } else { best };
                    winners[lane] = if wins { label(self.p.tap_number(tap)) } else { winners[lane] };
                }
            },
        );
        (values, winners)
    }

    #[inline(always)]
    unsafe fn sums<T: Float, const LANES: usize, const VECTORS: bool, const WEIGHTED: bool>(
        &self,
        group: Group,
    ) -> [T::Accumulator; LANES] {
        let (mut sums, weights) = (BatchedSums::ZERO, &self.p.other);
        self.for_each_pixel::<T, LANES, VECTORS>(
            group,
            #[inline(always)]
            |pixels, [z, y, x]| {
                if WEIGHTED {
                    let offset = dot([z as i64, y as i64, x as i64], weights.tap_strides);
                    let weights = weights.load::<T, LANES>(weights.first(group).offset(offset));
                    sums.add(|lane, sum| weights[lane].widen().fma(pixels[lane].widen(), sum));
                } else {
                    sums.add(|lane, sum| sum + pixels[lane].widen());
                }
            },
        );
        sums.totals()
    }
}

pub struct Pool<T, const LANES: usize>(PhantomData<T>);

impl<T: Float, const LANES: usize> Pool<T, LANES> {
    #[inline(always)]
    unsafe fn find_winners<const VECTORS: bool>(
        p: &WindowParams,
        window: &Window,
        group: Group,
        out_pixel: [i64; 3],
    ) {
        let offset = dot(out_pixel, p.winners.pixel_strides);
        if p.window_size <= FEW_TAPS {
            let (_, winners) = window.maxima::<T, u8, LANES, VECTORS>(group, |tap| tap as u8);
            p.winners.first(group).offset(offset).store_vector(&winners);
        } else {
            let (_, winners) = window.maxima::<T, u64, LANES, VECTORS>(group, |tap| tap);
            p.winners.first(group).offset(offset).store_vector(&winners);
        }
    }

    /// Each kind of pooling has a loop of its own, so that it keeps only what it needs in registers.
    #[inline(always)]
    unsafe fn gather<const VECTORS: bool>(p: &WindowParams, out_pixel: [i64; 3], first_group: u64) {
        let window = Window::new(p, &p.source, out_pixel);
        macro_rules! store_each {
            (|$group:ident| $values:expr) => {
                p.for_each_group(
                    first_group,
                    #[inline(always)]
                    |$group| p.target.store_rounded::<T, LANES>($group, out_pixel, $values),
                )
            };
        }
        match p.pooling {
            Pooling::Max if p.winners.address != 0 => p.for_each_group(
                first_group,
                #[inline(always)]
                |group| Self::find_winners::<VECTORS>(p, &window, group, out_pixel),
            ),
            Pooling::Max => store_each!(|group| window.maxima::<T, (), LANES, VECTORS>(group, |_| ()).0),
            Pooling::Sum => store_each!(|group| p.scaled(window.sums::<T, LANES, VECTORS, true>(group))),
            Pooling::Mean | Pooling::PaddedMean => {
                let count = |axis: usize| p.counted_taps::<T::Accumulator>(axis, out_pixel[axis] as u64);
                let divisor = count(0) * count(1) * count(2);
                store_each!(|group| divided::<T, LANES>(
                    window.sums::<T, LANES, VECTORS, false>(group),
                    divisor
                ))
            }
        }
    }
}

impl<T: Float, const LANES: usize> Kernel for Pool<T, LANES> {
    type Params = WindowParams;
    type Traits = WindowTraits;
    const TRAITS: WindowTraits =
        WindowTraits { is_spread: false, source: T::DTYPE, target: T::DTYPE, lanes: LANES };
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &WindowParams) {
        match p.this_thread() {
            Some((out_pixel, group)) if LANES > 1 && p.source.vectors => {
                Self::gather::<true>(p, out_pixel, group)
            }
            Some((out_pixel, group)) => Self::gather::<false>(p, out_pixel, group),
            None => {}
        }
    }
}
