//! Each output gathers the pixels under its window.

use super::patch::SLOTS;
use super::planes::Lanes;
use super::terms::{Linear, Terms};
use super::variant::Kind;
use super::{divided, sums, Share, WindowParams, WindowTraits, THREADS};
use crate::element::{Arithmetic, Bits, Float, Real};
use crate::kernel::Kernel;
use core::marker::PhantomData;

pub(super) struct Maxima<A, L, const LANES: usize> {
    values: [A; LANES],
    /// The labels of the taps that have them.
    pub winners: [L; LANES],
}

/// The largest of each lane of an `input`, `at` the terms of a window. `label` is given the number of a tap.
#[inline(always)]
pub(super) unsafe fn maxima<T: Float, L: Copy, const LANES: usize>(
    p: &WindowParams,
    window: &Terms,
    input: Lanes<T, LANES>,
    at: Linear,
    label: impl Fn(i64) -> L,
) -> Maxima<T::Accumulator, L, LANES> {
    let (mut values, mut winners) = ([T::Accumulator::LOWEST; LANES], [label(window.first_tap(p)); LANES]);
    window.for_each_patch::<SLOTS>(
        p,
        #[inline(always)]
        |patch| {
            let pixels = patch.load(input, at);
            patch.for_each_term(
                #[inline(always)]
                |term| {
                    let tap = label(term.value_of(window.by_tap(p.tap_numbers)));
                    for lane in 0..LANES {
                        let (best, value) = (values[lane], T::unpack(&pixels[term.slot], lane).widen());
                        // Larger or NaN, in one comparison.
                        #[allow(clippy::neg_cmp_op_on_partial_ord)]
                        let wins = term.is_present() & !best.is_nan() & !(value <= best);
                        values[lane] = if wins { value } else { best };
                        winners[lane] = if wins { tap } else { winners[lane] };
                    }
                },
            );
        },
    );
    Maxima { values, winners }
}

pub struct Pool<T, const LANES: usize>(PhantomData<T>);

impl<T: Float, const LANES: usize> Pool<T, LANES> {
    #[inline(always)]
    unsafe fn store_winners<L: Bits>(
        p: &WindowParams,
        share: &Share,
        window: &Terms,
        label: impl Fn(i64) -> L,
    ) {
        let target = p.winners.lanes_at::<L, LANES>(share.first, share.pixel, true);
        share.for_each_repeat(
            #[inline(always)]
            |repeat| {
                let input = share.source::<T, LANES>(p).repeat(repeat);
                target.repeat(repeat).store(maxima(p, window, input, window.in_source(p), &label).winners);
            },
        );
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
        let (variant, share) = match p.share() {
            Some(share) => (p.variant(), share),
            None => return,
        };
        let window = &Terms::under(p, share.pixel);
        if variant.is(Kind::Weighted) {
            sums::store_weighted::<T, T, LANES>(p, &share, window);
        } else if variant.is(Kind::Winners) {
            Self::store_winners(p, &share, window, |tap| tap as u8);
        } else if variant.is(Kind::WideWinners) {
            Self::store_winners(p, &share, window, |tap| tap as u64);
        } else if variant.is(Kind::Max) {
            share.store_each::<T, T, LANES>(
                p,
                #[inline(always)]
                |input, _| maxima(p, window, input, window.in_source(p), |_| ()).values,
            );
        } else {
            let divisor = if variant.is(Kind::Mean) {
                Real::from_count(p.window_size)
            } else {
                p.counted_taps(share.pixel)
            };
            share.store_each::<T, T, LANES>(
                p,
                #[inline(always)]
                |input, _| divided::<T, LANES>(sums::plain(p, window, input, window.in_source(p)), divisor),
            );
        }
    }
}
