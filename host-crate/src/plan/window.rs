//! An input's windows as a view, and the plans for im2col and col2im.

use super::builder::{Plan, Planned, Refusal, entry, grid};
use super::geometry::Geometry;
use super::planes::Gathering;
use crate::layout::Tensor;
use crate::layout::axes::{self, Axis};
use unfolded::{CHANNEL, GROUP, IMAGE, OUT_PIXELS, TAPS};
use warpfold_kernels::conv::axis::SPATIAL;
use warpfold_kernels::conv::catalog::IM2COL;
use warpfold_kernels::conv::im2col::{BLOCK_LANES, BLOCK_LINES, Im2colParams};
use warpfold_kernels::index::{FastDivmod32, Layout, MAX_AXES, Unravel};
use warpfold_kernels::tile::walk::{FARTHEST_PIXEL, Point, Walk};

/// The nine axes of an input's windows. The first three are the input's own.
pub mod unfolded {
    use crate::layout::Tensor;
    pub use warpfold_kernels::conv::axis::{CHANNEL, GROUP, IMAGE};
    /// Each along z, y and x.
    pub const TAPS: [usize; 3] = [3, 4, 5];
    pub const OUT_PIXELS: [usize; 3] = [6, 7, 8];
    pub const AXES: usize = 9;

    /// An array with these axes as one with a convolution's six, which has each window's first tap, and the taps'
    /// strides.
    pub fn by_window(unfolded: &Tensor) -> (Tensor, [isize; 3]) {
        let mut first_taps = unfolded.clone();
        TAPS.into_iter().rev().for_each(|axis| first_taps.remove_axis(axis));
        (first_taps, TAPS.map(|axis| if unfolded.shape[axis] > 1 { unfolded.strides[axis] } else { 0 }))
    }
}

/// An axis of the windows steps through the fields of a [`Point`]: the offset in the input, and the pixel's z, y and x.
pub type WindowAxis = Axis<4>;
pub const SOURCE: usize = 0;
const PIXEL: [usize; 3] = [1, 2, 3];
/// For im2col, the offset in the matrix follows those.
const TARGET: usize = 4;

/// Every window of an input, as a view with nine axes that reaches into the padding.
pub struct Windows<'a> {
    pub input: &'a Tensor,
    /// The point under the first tap of the first window.
    pub origin: [i64; 4],
    pub axes: [WindowAxis; unfolded::AXES],
}

impl<'a> Windows<'a> {
    /// `input` has a convolution's six axes.
    pub fn new(input: &'a Tensor, geometry: &Geometry) -> Self {
        let in_input = |axis: usize| Axis::new(input.shape[axis], [input.strides[axis], 0, 0, 0]);
        let mut windows = Self { input, origin: [0; 4], axes: [Axis::UNIT; unfolded::AXES] };
        for axis in [IMAGE, GROUP, CHANNEL] {
            windows.axes[axis] = in_input(axis);
        }
        for (i, along) in geometry.iter().enumerate() {
            let mut pixel = in_input(SPATIAL[i]);
            pixel.strides[PIXEL[i]] = 1;
            let stepping = |len: usize, step: usize| Axis { len: len as u64, strides: pixel.at(step as u64) };
            windows.axes[TAPS[i]] = stepping(along.taps, along.dilation);
            windows.axes[OUT_PIXELS[i]] = stepping(along.out_pixels, along.stride);
            windows.origin = axes::add(windows.origin, pixel.at(-along.padding as u64));
        }
        windows
    }

    /// Whether the pixels, and the offsets within a group, fit the `i32`s of a [`Walk`].
    pub fn check_walkable(&self) -> Planned {
        let is_near = |i: usize| {
            let reach = |name: usize| self.axes[name].at(self.axes[name].len - 1)[PIXEL[i]];
            let first = self.origin[PIXEL[i]];
            [first, first + reach(TAPS[i]) + reach(OUT_PIXELS[i]), self.input.shape[SPATIAL[i]] as i64]
                .iter()
                .all(|pixel| pixel.abs() < FARTHEST_PIXEL)
        };
        let elements = self.input.narrowed(GROUP, 0, 1).region(false).bytes / self.input.dtype.bytes() as u64;
        if (0..3).all(is_near) && elements < 1 << 31 { Ok(()) } else { Err(Refusal::TooFar) }
    }

    /// How many elements are contiguous in the input along some of the axes.
    pub fn contiguous_len(&self, among: &[usize]) -> u64 {
        let in_input =
            among.iter().map(|&i| Axis { len: self.axes[i].len, strides: [self.axes[i].strides[SOURCE]] });
        let merged = axes::simplify(in_input, SOURCE);
        merged.first().filter(|axis| axis.strides[SOURCE].abs() == 1).map_or(1, |axis| axis.len)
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
            extents: SPATIAL.map(|axis| self.input.shape[axis] as i64),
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

/// A walk along four axes, fastest first. It counts each as having one of the `padded` lengths.
pub fn walk(axes: [WindowAxis; 4], padded: [u64; 4], origin: [i64; 4]) -> Planned<Walk> {
    let len = padded.into_iter().fold(1, u64::saturating_mul);
    if len > LONGEST_WALK {
        return Err(Refusal::TooLarge);
    }
    let [inner @ .., _] = padded;
    Ok(Walk {
        len: len as u32,
        extents: Unravel::new(inner.map(|len| len as u32)),
        real_steps: axes[0].len as u32,
        // Offsets wrap, and are right wherever a point is inside the operand.
        origin: Point::new(origin.map(|field| field as i32)),
        steps: axes.map(|axis| axis.strides.map(|step| step as i32)),
    })
}

/// Images, and the matrix of their windows.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Unfolding {
    /// With a convolution's six axes, and one group.
    pub images: Tensor,
    /// `[image, channels * taps, output pixels]`.
    pub matrix: Tensor,
    pub geometry: Geometry,
}

impl Unfolding {
    /// The matrix under the windows' nine axes.
    fn unfolded(&self) -> Tensor {
        let [taps, out_pixels] =
            [self.geometry.map(|along| along.taps), self.geometry.map(|along| along.out_pixels)];
        let shape = [[IMAGE, GROUP, CHANNEL].map(|axis| self.images.shape[axis]), taps, out_pixels];
        self.matrix.reshape(shape.as_flattened()).expect("cutting an axis into several needs no copy")
    }

    pub fn im2col(&self, plan: &mut Plan) -> Planned {
        Windows::new(&self.images, &self.geometry).im2col(plan, &[0; unfolded::AXES], &self.unfolded())
    }

    /// Sums each element of the matrix into its pixel of the images.
    pub fn col2im(&self, plan: &mut Plan) -> Planned {
        let (source, source_taps) = unfolded::by_window(&self.unfolded());
        Gathering {
            is_spread: true,
            source_taps,
            ..Gathering::new(plan, &self.geometry, &source, &self.images)
        }
        .launch(plan)
    }
}
