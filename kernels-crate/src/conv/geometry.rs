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

/// The pairs of a tap and an output pixel that fall on one input pixel. Each is a tap period on and an output period
/// back from the one before.
#[derive(Clone, Copy)]
pub struct Terms {
    pub tap: u64,
    pub out_pixel: u64,
    pub count: u64,
}

impl Terms {
    /// The output pixel and the tap of pair number `n`.
    #[inline(always)]
    pub fn nth(&self, along: &AxisGeometry, n: u64) -> [i64; 2] {
        [
            (self.out_pixel - n * along.output_period.get()) as i64,
            (self.tap + n * along.tap_period.get()) as i64,
        ]
    }
}

/// Input pixels that are a dilation apart.
#[derive(Clone, Copy)]
pub struct Covered {
    pub first: i64,
    /// The tap that lies on the first.
    pub tap: u64,
    pub count: u64,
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
    pub fn pixels_under(&self, out_pixel: u64) -> Covered {
        let start = self.in_pixel(out_pixel, 0);
        // Most windows are wholly inside, and need no division.
        if start >= 0 && self.in_pixel(out_pixel, self.taps - 1) < self.in_pixels as i64 {
            return Covered { first: start, tap: 0, count: self.taps };
        }
        let taps_before = |pixel: i64| self.dilation.div_ceil((pixel - start).max(0) as u64).min(self.taps);
        let first = taps_before(0);
        Covered {
            first: self.in_pixel(out_pixel, first),
            tap: first,
            count: taps_before(self.in_pixels as i64) - first,
        }
    }

    /// The padding must not be negative.
    #[inline(always)]
    pub fn terms(&self, pixel: u64) -> Terms {
        // As along an axis that the input lacks.
        if self.taps == 1 && self.stride.get() == 1 && self.padding == 0 {
            return Terms { tap: 0, out_pixel: pixel, count: (pixel < self.out_pixels).into() };
        }
        let (padded, dilation) = (pixel + self.padding as u64, self.dilation.get());
        let mut tap =
            self.dilation.div_ceil(padded.saturating_sub((self.out_pixels - 1) * self.stride.get()));
        let last = self.dilation.divmod(padded).0.min(self.taps - 1);
        let give_up = last.min(tap + self.tap_period.get() - 1);
        while tap <= give_up {
            let (out_pixel, misfit) = self.stride.divmod(padded - tap * dilation);
            if misfit == 0 {
                return Terms { tap, out_pixel, count: self.tap_period.divmod(last - tap).0 + 1 };
            }
            tap += if dilation == 1 { misfit } else { 1 };
        }
        Terms { tap: 0, out_pixel: 0, count: 0 }
    }
}
