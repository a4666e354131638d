//! The geometry of a sliding window, and the plans for im2col and col2im.

use super::axes::{self, Axes, Axis};
use super::{Plan, Planned, Refusal, Tensor, entry, grid};
use std::ops::Range;
use warpfold_kernels::catalog::{COL2IM, IM2COL};
use warpfold_kernels::conv::col2im::{self, Col2imParams};
use warpfold_kernels::conv::geometry;
use warpfold_kernels::conv::im2col::{BLOCK_LANES, BLOCK_LINES, Im2colParams};
use warpfold_kernels::conv::window::{FARTHEST_PIXEL, Point, Walk};
use warpfold_kernels::index::{FastDivmod32, FastDivmod64, Layout, MAX_AXES, Unravel};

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

    /// The input pixel under a tap of the window at a output pixel.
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

    /// The fewest output pixels, and the fewest taps, that move a pixel by the same distance.
    pub fn periods(&self) -> (usize, usize) {
        let common = greatest_common_divisor(self.stride, self.dilation);
        (self.dilation / common, self.stride / common)
    }

    pub fn for_kernel(&self, pixels: usize) -> geometry::AxisGeometry {
        let (divisor, periods) = (|value: usize| FastDivmod64::new(value as u64), self.periods());
        geometry::AxisGeometry {
            pixels: pixels as u64,
            out_pixels: self.out_pixels as u64,
            taps: self.taps as u64,
            padding: self.padding as i64,
            stride: divisor(self.stride),
            dilation: divisor(self.dilation),
            output_period: divisor(periods.0),
            tap_period: divisor(periods.1),
        }
    }
}

/// Depth, height and width.
pub type Geometry = [AxisGeometry; 3];

/// The nine axes of an input's windows, as output pixels in arrays of nine.
pub mod unfolded {
    pub const IMAGE: usize = 0;
    pub const GROUP: usize = 1;
    /// Within its group.
    pub const CHANNEL: usize = 2;
    pub const TAPS: [usize; 3] = [3, 4, 5];
    pub const OUT_PIXELS: [usize; 3] = [6, 7, 8];
    pub const AXES: usize = 9;
}

/// The last of im2col's functions, after those of a [`Point`].
const TARGET: usize = 4;

/// Every window of an input, as a view with nine axes that reaches into the padding.
pub struct Windows<'a> {
    pub input: &'a Tensor,
    /// These hold the fields of a point: the offset in the input, and the three spatial coordinates.
    pub origin: [i64; 4],
    pub axes: [Axis<4>; unfolded::AXES],
}

impl<'a> Windows<'a> {
    /// `input` is `[image, group, channel, z, y, x]`.
    pub fn new(input: &'a Tensor, geometry: &Geometry) -> Self {
        let mut windows = Self { input, origin: [0; 4], axes: [Axis::UNIT; unfolded::AXES] };
        for axis in [unfolded::IMAGE, unfolded::GROUP, unfolded::CHANNEL] {
            windows.axes[axis] = Axis::new(input.shape[axis], [input.strides[axis], 0, 0, 0]);
        }
        for (i, axis_geometry) in geometry.iter().enumerate() {
            let mut pixel = Axis::new(1, [input.strides[3 + i], 0, 0, 0]);
            pixel.strides[1 + i] = 1;
            let along = |len: usize, step: usize| Axis { len: len as u64, strides: pixel.at(step as u64) };
            windows.axes[unfolded::TAPS[i]] = along(axis_geometry.taps, axis_geometry.dilation);
            windows.axes[unfolded::OUT_PIXELS[i]] = along(axis_geometry.out_pixels, axis_geometry.stride);
            windows.origin = axes::add(windows.origin, pixel.at(-axis_geometry.padding as u64));
        }
        windows
    }

    /// Whether the pixels, and the offsets within a group, fit the `i32`s of a [`Walk`].
    pub fn check_walkable(&self) -> Planned {
        let is_near = |i: usize| {
            let [taps, out_pixels] = [unfolded::TAPS[i], unfolded::OUT_PIXELS[i]]
                .map(|name| self.axes[name].at(self.axes[name].len - 1));
            let first = self.origin[1 + i];
            [first, first + taps[1 + i] + out_pixels[1 + i], self.input.shape[3 + i] as i64]
                .iter()
                .all(|pixel| pixel.abs() < FARTHEST_PIXEL)
        };
        let elements =
            self.input.narrowed(unfolded::GROUP, 0, 1).region(false).bytes / self.input.dtype.bytes() as u64;
        if (0..3).all(is_near) && elements < 1 << 31 { Ok(()) } else { Err(Refusal::TooFar) }
    }

    /// How many elements are contiguous in the input along some of the axes.
    pub fn contiguous_run(&self, among: &[usize]) -> u64 {
        let in_input =
            among.iter().map(|&i| Axis { len: self.axes[i].len, strides: [self.axes[i].strides[0]] });
        axes::simplify(in_input, 0)
            .first()
            .filter(|axis| axis.strides[0].abs() == 1)
            .map_or(1, |axis| axis.len)
    }

    /// Copies the box that begins at `starts` to `matrix`, whose nine axes give its lengths.
    pub fn im2col(&self, plan: &mut Plan, starts: &[u64], matrix: &Tensor) -> Planned {
        let with_target = |[source, z, y, x]: [i64; 4], target: isize| [source, z, y, x, target as i64];
        let mut origin = self.origin;
        let boxed = self.axes.iter().zip(starts).zip(matrix.axes()).map(|((axis, &start), (len, stride))| {
            origin = axes::add(origin, axis.at(start));
            Axis { len: len as u64, strides: with_target(axis.strides, stride) }
        });
        let all = axes::simplify(boxed, TARGET);
        // Lanes take the matrix's fastest axes, until few are wasted in a last block or the lines run short.
        let lanes_want_more = |cut: usize| {
            axes::size(&all[..cut]) < 8 * u64::from(BLOCK_LANES)
                && axes::size(&all[cut + 1..]) >= BLOCK_LINES.into()
        };
        let mut cut = all.len().saturating_sub(MAX_AXES).max(1).min(all.len());
        while cut < all.len().min(MAX_AXES) && lanes_want_more(cut) {
            cut += 1;
        }
        let (lanes, lines): (Layout<5>, Layout<5>) = (axes::layout(&all[..cut]), axes::layout(&all[cut..]));
        let lane_blocks = lanes.len.div_ceil(BLOCK_LANES.into());
        let params = Im2colParams {
            input: self.input.address,
            matrix: matrix.address,
            origin: with_target(origin, 0),
            extents: [3, 4, 5].map(|axis| self.input.shape[axis] as i64),
            lanes,
            lines,
            lane_blocks: FastDivmod32::new(grid(lane_blocks)?),
        };
        plan.launch(
            entry(IM2COL, matrix.dtype.bytes()),
            lane_blocks * lines.len.div_ceil(BLOCK_LINES.into()),
            params,
        )
    }
}

/// A walk counts in 31 bits, and a kernel may look a few tiles past its end.
pub const LONGEST_WALK: u64 = 1 << 29;

/// Each axis of the windows comes with the length that the walk gives it.
pub fn walk(axes: [(Axis<4>, u64); 4], origin: [i64; 4]) -> Planned<Walk> {
    let len = axes.iter().fold(1u64, |len, axis| len.saturating_mul(axis.1));
    if len > LONGEST_WALK {
        return Err(Refusal::TooLarge);
    }
    Ok(Walk {
        len: len as u32,
        extents: Unravel::new([0, 1, 2].map(|i| axes[i].1 as u32)),
        real_steps: axes[0].0.len as u32,
        // Offsets wrap, and are right wherever a point is inside the operand.
        origin: Point::new(origin.map(|field| field as i32)),
        steps: axes.map(|axis| axis.0.strides.map(|step| step as i32)),
    })
}

/// A matrix `[N, C * taps, out_pixels]` under the nine axes, with one group.
pub fn unfold_matrix(matrix: &Tensor, channels: usize, geometry: &Geometry) -> Tensor {
    let (taps, out_pixels) = (
        geometry.map(|axis_geometry| axis_geometry.taps),
        geometry.map(|axis_geometry| axis_geometry.out_pixels),
    );
    let shape = [[matrix.shape[0], 1, channels], taps, out_pixels];
    matrix.reshape(shape.as_flattened()).expect("cutting an axis into several needs no copy")
}

/// Sums each element of a nine-axis `matrix` into its pixel of a five-axis `image`.
pub fn col2im(plan: &mut Plan, matrix: &Tensor, geometry: &Geometry, image: &Tensor) -> Planned {
    let planes = [matrix.strides[unfolded::IMAGE], matrix.strides[unfolded::CHANNEL], 0, 0, 0];
    let pixel_axes = image.axes().enumerate().map(|(i, (len, stride))| {
        Axis::new(len, [planes[i], stride, (i == 2).into(), (i == 3).into(), (i == 4).into()])
    });
    let pixel_axes: Axes<5> = axes::simplify(pixel_axes, 1);
    let params = Col2imParams {
        matrix: matrix.address,
        image: image.address,
        pixels: axes::layout(&pixel_axes),
        geometry: std::array::from_fn(|i| geometry[i].for_kernel(image.shape[2 + i])),
        tap_strides: unfolded::TAPS.map(|axis| matrix.strides[axis] as i64),
        output_strides: unfolded::OUT_PIXELS.map(|axis| matrix.strides[axis] as i64),
    };
    plan.launch(entry(COL2IM, image.dtype), params.pixels.len.div_ceil(col2im::THREADS.into()), params)
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
