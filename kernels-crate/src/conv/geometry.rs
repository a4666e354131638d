//! The geometry of a sliding window along one spatial axis.

use crate::index::{span, FastDivmod64};

/// Tap `t` of output pixel `p` lies on input pixel `p * stride + t * dilation - padding`.
///
/// Moving on by `output_period` output pixels, or by `tap_period` taps, moves that input pixel by the same
/// [`Self::step`]. So the output pixels and the taps each fall into *phases*, by their remainder over their period. One
/// phase of each is a plain correlation, with no stride or dilation, over every `step`th input pixel: a polyphase
/// decomposition.
///
/// With a stride of 2, say, the even taps meet only even input pixels, and the odd taps only odd ones.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AxisGeometry {
    pub in_pixels: u64,
    pub out_pixels: u64,
    pub taps: u64,
    pub padding: i64,
    pub stride: FastDivmod64,
    pub dilation: FastDivmod64,
    /// `dilation / gcd(stride, dilation)`.
    pub output_period: FastDivmod64,
    /// `stride / gcd(stride, dilation)`.
    pub tap_period: FastDivmod64,
}

/// Evenly spaced pairs of a tap and a pixel. For a window those are input pixels, and for an input pixel they are
/// output pixels.
#[derive(Clone, Copy)]
pub struct Run {
    /// Of the first pair.
    pub pixel: i64,
    pub tap: i64,
    pub count: u64,
    /// From each pair to the next.
    pub pixel_step: i64,
    pub tap_step: i64,
}

impl Run {
    /// Along an axis that the input lacks.
    pub const ONE: Self = Self { pixel: 0, tap: 0, count: 1, pixel_step: 0, tap_step: 0 };
}

impl AxisGeometry {
    #[inline(always)]
    pub fn in_pixel(&self, out_pixel: u64, tap: u64) -> i64 {
        let reach =
            span(out_pixel, self.stride.get() as i64).wrapping_add(span(tap, self.dilation.get() as i64));
        reach.wrapping_sub(self.padding)
    }

    #[inline(always)]
    pub fn step(&self) -> i64 {
        span(self.output_period.get(), self.stride.get() as i64)
    }

    /// How many output pixels are left in the phase of `first`, up to `most`.
    #[inline(always)]
    pub fn outputs_from(&self, first: u64, most: u32) -> u32 {
        self.output_period.div_ceil(self.out_pixels.saturating_sub(first)).min(most as u64) as u32
    }

    /// How many taps are left in the phase of `first`, up to `most`.
    #[inline(always)]
    pub fn taps_from(&self, first: u64, most: u32) -> u32 {
        self.tap_period.div_ceil(self.taps.saturating_sub(first)).min(most as u64) as u32
    }

    /// The pixels under a window that are inside the input.
    #[inline(always)]
    pub fn pixels_under(&self, out_pixel: u64) -> Run {
        let start = self.in_pixel(out_pixel, 0);
        let taps_before = |pixel: i64| self.dilation.div_ceil((pixel - start).max(0) as u64).min(self.taps);
        let first = taps_before(0);
        Run {
            pixel: self.in_pixel(out_pixel, first),
            tap: first as i64,
            count: taps_before(self.in_pixels as i64) - first,
            pixel_step: self.dilation.get() as i64,
            tap_step: 1,
        }
    }

    /// The same in a fifth of the instructions, where there is no dilation and every pixel fits an `i32`.
    #[inline(always)]
    pub fn pixels_under_small(&self, out_pixel: u32) -> Run {
        let start = (out_pixel * self.stride.get() as u32) as i32 - self.padding as i32;
        let (first, end) = (start.max(0), (start + self.taps as i32).min(self.in_pixels as i32));
        let (tap, count) = ((first - start) as u32, (end - first).max(0) as u32);
        Run { pixel: (first as u32).into(), tap: tap.into(), count: count.into(), pixel_step: 1, tap_step: 1 }
    }

    /// The windows that have a tap on an input pixel. The padding must not be negative.
    #[inline(always)]
    pub fn windows_over(&self, pixel: u64) -> Run {
        let (padded, dilation) = (pixel + self.padding as u64, self.dilation.get());
        let (pixel_step, tap_step) = (-(self.output_period.get() as i64), self.tap_period.get() as i64);
        let mut tap =
            self.dilation.div_ceil(padded.saturating_sub((self.out_pixels - 1) * self.stride.get()));
        let last = self.dilation.divmod(padded).0.min(self.taps - 1);
        let give_up = last.min(tap + self.tap_period.get() - 1);
        while tap <= give_up {
            let (out_pixel, misfit) = self.stride.divmod(padded - tap * dilation);
            if misfit == 0 {
                let count = self.tap_period.divmod(last - tap).0 + 1;
                return Run { pixel: out_pixel as i64, tap: tap as i64, count, pixel_step, tap_step };
            }
            tap += if dilation == 1 { misfit } else { 1 };
        }
        Run { pixel: 0, tap: 0, count: 0, pixel_step, tap_step }
    }

    /// The same, as for [`Self::pixels_under_small`].
    #[inline(always)]
    pub fn windows_over_small(&self, pixel: u32) -> Run {
        let (stride, padded, taps) = (self.stride.narrow(), pixel + self.padding as u32, self.taps as u32);
        let last = stride.divmod(padded).0.min(self.out_pixels as u32 - 1);
        let tap = padded - last * stride.get();
        let count = stride.div_ceil(taps.saturating_sub(tap)).min(last + 1);
        Run {
            pixel: last.into(),
            tap: tap.into(),
            count: count.into(),
            pixel_step: -1,
            tap_step: stride.get().into(),
        }
    }
}
