//! Each pixel gathers its share of the windows that cover it.
//!
//! | For | The source has | A term is |
//! |---|---|---|
//! | A maximum's gradient | A value for each window | That, if this pixel is the window's winner |
//! | A mean's gradient | The same | That, over the window's count of pixels |
//! | A depthwise layer's gradient | The same | That, times the tap's weight |
//! | col2im | A value for each window and tap | That |

use super::patch::SLOTS;
use super::planes::Lanes;
use super::pool::maxima;
use super::terms::{Term, Terms};
use super::variant::Kind;
use super::{divided, sums, Share, WindowParams, WindowTraits, THREADS};
use crate::element::{Bits, Float, Real};
use crate::kernel::Kernel;
use core::marker::PhantomData;

/// From elements of type `S` to those of `T`.
pub struct Spread<S, T, const LANES: usize>(PhantomData<(S, T)>);

/// The windows over a thread's pixel, in one group of planes.
struct Covering<'a, S, const LANES: usize> {
    p: &'a WindowParams,
    share: &'a Share,
    windows: &'a Terms,
    source: Lanes<S, LANES>,
    repeat: u32,
}

impl<S: Float, const LANES: usize> Covering<'_, S, LANES> {
    /// Adds up the windows whose kept winner is this pixel.
    #[inline(always)]
    unsafe fn sum_of_won(&self) -> [S::Accumulator; LANES] {
        let Self { p, share, windows, source, repeat } = *self;
        let winners = p.winners.lanes::<u8, LANES>(share.first, true).repeat(repeat);
        windows.sum::<_, LANES, SLOTS>(
            p,
            #[inline(always)]
            |patch, sums| {
                let values = patch.load(source, windows.in_source(p));
                let winners = patch.load(winners, windows.by_pixel(p.winners.pixel_strides));
                patch.for_each_term(
                    #[inline(always)]
                    |term| {
                        let tap = term.value_of(windows.by_tap(p.tap_numbers)) as u8;
                        for lane in 0..LANES {
                            let sum = sums[lane] + S::unpack(&values[term.slot], lane).widen();
                            let wins = u8::unpack(&winners[term.slot], lane) == tap;
                            sums[lane] = if wins { sum } else { sums[lane] };
                        }
                    },
                );
            },
        )
    }

    /// For terms that take too much work to load a patch of them at once. `add` gives a lane's new sum, from what
    /// `look_up` found for the window, the source's value and the old sum.
    #[inline(always)]
    unsafe fn sum_one_by_one<F>(
        &self,
        look_up: impl Fn(Term<1>) -> F,
        add: impl Fn(&F, usize, S::Accumulator, S::Accumulator) -> S::Accumulator,
    ) -> [S::Accumulator; LANES] {
        self.windows.sum::<_, LANES, 1>(
            self.p,
            #[inline(always)]
            |patch, sums| {
                patch.for_each_term(
                    #[inline(always)]
                    |term| {
                        let values = self.source.offset(term.value_of(self.windows.in_source(self.p))).load();
                        let found = look_up(term);
                        for lane in 0..LANES {
                            sums[lane] = add(&found, lane, S::unpack(&values, lane).widen(), sums[lane]);
                        }
                    },
                )
            },
        )
    }

    /// For each lane, whether this pixel is a window's winner, where no `u8` says so.
    #[inline(always)]
    unsafe fn wins(&self, term: Term<1>) -> [bool; LANES] {
        let Self { p, share, windows, repeat, .. } = *self;
        let (tap, out_pixel) = (term.value_of(windows.by_tap(p.tap_numbers)), windows.pixel_of(term));
        let mut wins = [false; LANES];
        if p.variant().is(Kind::WideWinners) {
            let winners = p.winners.lanes_at::<i64, LANES>(share.first, out_pixel, false).repeat(repeat);
            for lane in 0..LANES {
                wins[lane] = winners.load_lane(lane) == tap;
            }
        } else {
            let input = p.other.lanes::<S, LANES>(share.first, p.variant().other_vectors()).repeat(repeat);
            let window = Terms::under(p, out_pixel);
            let is_ours = |winner: i64| (winner == tap) as u32;
            let found = maxima(p, &window, input, window.by_pixel(p.other.pixel_strides), is_ours).winners;
            for lane in 0..LANES {
                wins[lane] = found[lane] != 0;
            }
        }
        wins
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
        let (variant, share) = match p.share() {
            Some(share) => (p.variant(), share),
            None => return,
        };
        let share = &share;
        let (windows, full) = (&Terms::over(p, share.pixel), S::Accumulator::from_count(p.window_size));
        macro_rules! store_each {
            (|$covering:ident| $values:expr) => {
                share.store_each::<S, T, LANES>(
                    p,
                    #[inline(always)]
                    |source, repeat| {
                        let $covering = Covering { p, share, windows, source, repeat };
                        $values
                    },
                )
            };
        }
        // Only col2im changes the type.
        if S::BYTES != T::BYTES || variant.is(Kind::Sum) {
            let at = windows.by_pixel(p.source.pixel_strides).plus(windows.by_tap(p.source.tap_strides));
            store_each!(|covering| sums::plain(p, windows, covering.source, at))
        } else if variant.is(Kind::Weighted) {
            sums::store_weighted::<S, T, LANES>(p, share, windows)
        } else if variant.is(Kind::Winners) {
            store_each!(|covering| covering.sum_of_won())
        } else if variant.is(Kind::Mean) {
            let at = windows.in_source(p);
            store_each!(|covering| divided::<T, LANES>(sums::plain(p, windows, covering.source, at), full))
        } else if variant.is(Kind::UnevenMean) {
            // A full window's count of pixels over this one's is 1 for most, so a pixel's terms share one division.
            store_each!(|covering| {
                let sums = covering.sum_one_by_one(
                    #[inline(always)]
                    |term| full / p.counted_taps(windows.pixel_of(term)),
                    |&shortfall, _, value, sum| value.fma(shortfall, sum),
                );
                divided::<T, LANES>(sums, full)
            })
        } else {
            store_each!(|covering| covering.sum_one_by_one(
                #[inline(always)]
                |term| covering.wins(term),
                |wins, lane, value, sum| if wins[lane] { sum + value } else { sum },
            ))
        }
    }
}
