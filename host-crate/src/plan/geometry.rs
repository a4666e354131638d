//! The geometry of a sliding window. The kernels' [own](geometry::AxisGeometry) defines the terms.

use std::ops::Range;
use warpfold_kernels::conv::axis::SPATIAL;
use warpfold_kernels::conv::geometry;
use warpfold_kernels::index::FastDivmod64;

/// A window's movement along one spatial axis. Every length and product of it is within `i64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AxisGeometry {
    pub taps: usize,
    pub out_pixels: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Before the input. A negative one skips pixels.
    pub padding: isize,
}

impl AxisGeometry {
    /// Stands in for a spatial axis that the input lacks.
    pub const NONE: Self = Self { taps: 1, out_pixels: 1, stride: 1, dilation: 1, padding: 0 };

    /// The input pixel under a tap of the window at an output pixel.
    pub fn pixel(&self, out_pixel: usize, tap: usize) -> isize {
        (out_pixel * self.stride + tap * self.dilation) as isize - self.padding
    }

    /// The pixel after the last that any window covers.
    pub fn end(&self) -> isize {
        self.pixel(self.out_pixels - 1, self.taps - 1) + 1
    }

    /// The part of an input that the windows span.
    pub fn pixels_used(&self, pixels: usize) -> Range<usize> {
        let within = |pixel: isize| pixel.clamp(0, pixels as isize) as usize;
        within(-self.padding)..within(self.end())
    }

    /// The same pixels, with the taps and the output pixels trading roles.
    pub fn swapped(self) -> Self {
        Self {
            taps: self.out_pixels,
            out_pixels: self.taps,
            stride: self.dilation,
            dilation: self.stride,
            ..self
        }
    }

    /// With 1 for a stride or a dilation that is never used.
    pub fn simplified(self) -> Self {
        let used = |len: usize, step: usize| if len > 1 { step } else { 1 };
        Self { stride: used(self.out_pixels, self.stride), dilation: used(self.taps, self.dilation), ..self }
    }

    /// The fewest output pixels that move an input pixel as far as some whole number of taps do.
    pub fn output_period(&self) -> usize {
        self.dilation / greatest_common_divisor(self.stride, self.dilation)
    }

    /// That number of taps.
    pub fn tap_period(&self) -> usize {
        self.stride / greatest_common_divisor(self.stride, self.dilation)
    }

    fn for_kernel(&self, in_pixels: usize) -> geometry::AxisGeometry {
        let divisor = |value: usize| FastDivmod64::new(value as u64);
        geometry::AxisGeometry {
            in_pixels: in_pixels as u64,
            out_pixels: self.out_pixels as u64,
            taps: self.taps as u64,
            padding: self.padding as i64,
            stride: divisor(self.stride),
            dilation: divisor(self.dilation),
            output_period: divisor(self.output_period()),
            tap_period: divisor(self.tap_period()),
        }
    }
}

/// Along z, y and x.
pub type Geometry = [AxisGeometry; 3];
/// The places in a [`Geometry`].
pub const HEIGHT: usize = 1;
pub const WIDTH: usize = 2;

/// For an input of this `shape`, with a convolution's six axes.
pub fn for_kernel(geometry: &Geometry, shape: &[usize]) -> [geometry::AxisGeometry; 3] {
    std::array::from_fn(|i| geometry[i].for_kernel(shape[SPATIAL[i]]))
}

pub fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
