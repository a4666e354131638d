//! Each pixel gathers its share of the windows that cover it.
//!
//! | For | The source has | A term is |
//! |---|---|---|
//! | A maximum's gradient | A value for each window | That, if this pixel is the window's winner |
//! | A mean's gradient | The same | That, over the window's count of pixels |
//! | A depthwise layer's gradient | The same | That, times the tap's weight |
//! | col2im | A value for each window and tap | That |

use super::pool::Window;
use super::{divided, dot, Group, Pooling, WindowParams, WindowTraits, FEW_TAPS, THREADS};
use crate::compensated::BatchedSums;
use crate::conv::geometry::Terms;
use crate::element::{Arithmetic, Float, Real};
use crate::hw;
use crate::kernel::Kernel;
use core::marker::PhantomData;

/// A window, and its tap that lies on a thread's pixel.
#[derive(Clone, Copy)]
struct Cover {
    out_pixel: [i64; 3],
    tap: [i64; 3],
}

/// From elements of type `S` to those of `T`.
pub struct Spread<S, T, const LANES: usize>(PhantomData<(S, T)>);

impl<S: Float, T: Float<Accumulator = S::Accumulator>, const LANES: usize> Spread<S, T, LANES> {
    /// Adds up a pixel's terms. `add` gives a lane's new sum, from what `look_up` found for the window, the source's
    /// value and the old sum.
    #[inline(always)]
    unsafe fn sums<F, const VECTORS: bool>(
        p: &WindowParams,
        [depth, height, width]: &[Terms; 3],
        group: Group,
        look_up: impl Fn(Cover) -> F,
        add: impl Fn(&F, usize, S::Accumulator, S::Accumulator) -> S::Accumulator,
    ) -> [S::Accumulator; LANES] {
        let (first, mut sums) = (p.source.first::<S>(group), BatchedSums::ZERO);
        let (mut i, mut j) = (0, 0);
        while (i < depth.count) & (j < height.count) {
            let ([z, tap_z], [y, tap_y], mut k) =
                (depth.nth(&p.geometry[0], i), height.nth(&p.geometry[1], j), 0);
            while k < width.count {
                let [x, tap_x] = width.nth(&p.geometry[2], k);
                let cover = Cover { out_pixel: [z, y, x], tap: [tap_z, tap_y, tap_x] };
                let offset =
                    dot(cover.out_pixel, p.source.pixel_strides) + dot(cover.tap, p.source.tap_strides);
                let (values, found) =
                    (p.source.load_if::<S, LANES, VECTORS>(true, first.offset(offset)), look_up(cover));
                sums.add(|lane, sum| add(&found, lane, values[lane].widen(), sum));
                k = hw::opaque_address(k + 1);
            }
            (i, j) = if j + 1 == height.count { (i + 1, 0) } else { (i, j + 1) };
        }
        sums.totals()
    }

    /// For each lane, whether a window's maximum lies on this tap.
    #[inline(always)]
    unsafe fn wins(
        p: &WindowParams,
        group: Group,
        Cover { out_pixel, tap: [z, y, x] }: Cover,
    ) -> [bool; LANES] {
        let (tap, offset) =
            (p.tap_number([z as u64, y as u64, x as u64]), dot(out_pixel, p.winners.pixel_strides));
        let mut wins = [false; LANES];
        if LANES == 1 && p.winners.address == 0 {
            wins[0] =
                Window::new(p, &p.other, out_pixel).maxima::<S, u64, 1, false>(group, |tap| tap).1[0] == tap;
        } else if p.winners.vectors && p.window_size <= FEW_TAPS {
            let winners = p.winners.load_if::<u8, LANES, true>(true, p.winners.first(group).offset(offset));
            for lane in 0..LANES {
                wins[lane] = winners[lane] == tap as u8;
            }
        } else {
            let winners = p.winners.load_if::<u64, LANES, false>(true, p.winners.first(group).offset(offset));
            for lane in 0..LANES {
                wins[lane] = winners[lane] == tap;
            }
        }
        wins
    }

    /// A full window's count of pixels over this one's. It is 1 for most, so a pixel's terms can share one division.
    #[inline(always)]
    fn shortfall(p: &WindowParams, out_pixel: [i64; 3]) -> S::Accumulator {
        let count = |axis: usize| p.counted_taps::<S::Accumulator>(axis, out_pixel[axis] as u64);
        S::Accumulator::from_count(p.window_size) / (count(0) * count(1) * count(2))
    }

    /// Each kind of term has a loop of its own, so that it keeps only what it needs in registers.
    #[inline(always)]
    unsafe fn gather<const VECTORS: bool>(p: &WindowParams, pixel: [i64; 3], first_group: u64) {
        let terms = |axis: usize| p.geometry[axis].terms(pixel[axis] as u64);
        let terms = [terms(0), terms(1), terms(2)];
        macro_rules! store_each {
            (|$group:ident, $cover:pat_param| $look_up:expr, $add:expr, $finish:expr) => {
                p.for_each_group(
                    first_group,
                    #[inline(always)]
                    |$group| {
                        let sums = Self::sums::<_, VECTORS>(
                            p,
                            &terms,
                            $group,
                            #[inline(always)]
                            |$cover| $look_up,
                            $add,
                        );
                        p.target.store_rounded::<T, LANES>($group, pixel, $finish(sums));
                    },
                )
            };
        }
        let as_they_are = |sums| sums;
        match p.pooling {
            // Only col2im changes the type.
            _ if S::BYTES != T::BYTES || (p.pooling == Pooling::Sum && p.other.address == 0) => {
                store_each!(|group, _| (), |_, _, value, sum| sum + value, as_they_are)
            }
            Pooling::Sum => store_each!(
                |group, cover| p
                    .other
                    .load::<S, LANES>(p.other.first(group).offset(dot(cover.tap, p.other.tap_strides))),
                |weights, lane, value, sum| weights[lane].widen().fma(value, sum),
                |sums| p.scaled(sums)
            ),
            Pooling::Max => store_each!(
                |group, cover| Self::wins(p, group, cover),
                |wins, lane, value, sum| if wins[lane] { sum + value } else { sum },
                as_they_are
            ),
            Pooling::Mean | Pooling::PaddedMean => {
                let is_full = |axis: usize| p.last_taps[axis] == p.geometry[axis].taps;
                let are_all_full = p.pooling == Pooling::PaddedMean && is_full(0) & is_full(1) & is_full(2);
                store_each!(
                    |group, cover| if are_all_full {
                        Arithmetic::ONE
                    } else {
                        Self::shortfall(p, cover.out_pixel)
                    },
                    |&shortfall, _, value, sum| value.fma(shortfall, sum),
                    |sums| divided::<T, LANES>(sums, Real::from_count(p.window_size))
                )
            }
        }
    }
}

impl<S: Float, T: Float<Accumulator = S::Accumulator>, const LANES: usize> Kernel for Spread<S, T, LANES> {
    type Params = WindowParams;
    type Traits = WindowTraits;
    const TRAITS: WindowTraits =
        WindowTraits { is_spread: true, source: S::DTYPE, target: T::DTYPE, lanes: LANES };
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &WindowParams) {
        match p.this_thread() {
            Some((pixel, group)) if LANES > 1 && p.source.vectors => Self::gather::<true>(p, pixel, group),
            Some((pixel, group)) => Self::gather::<false>(p, pixel, group),
            None => {}
        }
    }
}
