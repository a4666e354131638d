//! The geometry of a sliding window, and the plans for im2col and col2im.

use super::axes::{self, Axes, Axis};
use super::{Plan, Planned, Tensor, entry, grid};
use warpfold_kernels::catalog::{COL2IM, IM2COL};
use warpfold_kernels::conv::col2im::{self, Col2imParams};
use warpfold_kernels::conv::im2col::{BLOCK_LANES, BLOCK_LINES, Im2colParams};
use warpfold_kernels::index::{Divisor32, Divisor64, MAX_AXES};

/// A window's movement along one spatial axis. Every length and product of it is within `i64`.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    pub taps: usize,
    pub positions: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Before the input.
    pub padding: usize,
}

impl Slide {
    /// Stands in for a spatial axis that the input lacks.
    pub const NONE: Self = Self { taps: 1, positions: 1, stride: 1, dilation: 1, padding: 0 };
}

/// Depth, height and width.
pub type Slides = [Slide; 3];

/// The nine axes of an input's windows, as positions in arrays of nine.
pub mod unfolded {
    pub const IMAGE: usize = 0;
    pub const GROUP: usize = 1;
    /// Within its group.
    pub const CHANNEL: usize = 2;
    pub const TAPS: [usize; 3] = [3, 4, 5];
    pub const POSITIONS: [usize; 3] = [6, 7, 8];
    pub const AXES: usize = 9;
}

/// Strides in the input, in the matrix, and along the input's three spatial axes.
type PointAxis = Axis<5>;
const TARGET: usize = 1;

/// Every window of an input, as a view with nine axes that reaches into the padding.
pub struct Windows<'a> {
    input: &'a Tensor,
    origin: [i64; 5],
    axes: [PointAxis; unfolded::AXES],
}

impl<'a> Windows<'a> {
    /// `input` has five axes.
    pub fn new(input: &'a Tensor, slides: &Slides, groups: usize) -> Self {
        let (strides, channels) = (&input.strides, input.shape[1] / groups);
        let mut windows = Self { input, origin: [0; 5], axes: [Axis::UNIT; unfolded::AXES] };
        windows.axes[unfolded::IMAGE] = Axis::new(input.shape[0], [strides[0], 0, 0, 0, 0]);
        windows.axes[unfolded::GROUP] = Axis::new(groups, [strides[1] * channels as isize, 0, 0, 0, 0]);
        windows.axes[unfolded::CHANNEL] = Axis::new(channels, [strides[1], 0, 0, 0, 0]);
        for (i, slide) in slides.iter().enumerate() {
            let mut cell = Axis::new(1, [strides[2 + i], 0, 0, 0, 0]);
            cell.strides[2 + i] = 1;
            let along = |len: usize, step: usize| Axis { len: len as u64, strides: cell.at(step as u64) };
            windows.axes[unfolded::TAPS[i]] = along(slide.taps, slide.dilation);
            windows.axes[unfolded::POSITIONS[i]] = along(slide.positions, slide.stride);
            windows.origin = axes::add(windows.origin, cell.at((slide.padding as u64).wrapping_neg()));
        }
        windows
    }

    pub fn lengths(&self) -> [u64; unfolded::AXES] {
        self.axes.map(|axis| axis.len)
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
        let mut origin = self.origin;
        let boxed = self.axes.iter().zip(starts).zip(matrix.axes()).map(|((axis, &start), (len, stride))| {
            origin = axes::add(origin, axis.at(start));
            let mut axis = Axis { len: len as u64, ..*axis };
            axis.strides[TARGET] = stride as i64;
            axis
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
        let (lanes, lines) = (axes::layout(&all[..cut]), axes::layout(&all[cut..]));
        let lane_blocks = lanes.len.div_ceil(BLOCK_LANES.into());
        let params = Im2colParams {
            input: self.input.address,
            matrix: matrix.address,
            origin,
            extents: [2, 3, 4].map(|axis| self.input.shape[axis] as u64),
            lanes,
            lines,
            lane_blocks: Divisor32::new(grid(lane_blocks)?),
        };
        plan.launch(
            entry(IM2COL, matrix.kind.bytes()),
            lane_blocks * lines.len.div_ceil(BLOCK_LINES.into()),
            params,
        )
    }
}

/// A matrix `[N, C * taps, positions]` under the nine axes, with one group.
pub fn unfold_matrix(matrix: &Tensor, channels: usize, slides: &Slides) -> Tensor {
    let (taps, positions) = (slides.map(|slide| slide.taps), slides.map(|slide| slide.positions));
    let shape = [[matrix.shape[0], 1, channels], taps, positions];
    matrix.reshape(shape.as_flattened()).expect("cutting an axis into several needs no copy")
}

/// Sums each element of a nine-axis `matrix` into its cell of a five-axis `image`.
pub fn col2im(plan: &mut Plan, matrix: &Tensor, slides: &Slides, image: &Tensor) -> Planned {
    let planes = [matrix.strides[unfolded::IMAGE], matrix.strides[unfolded::CHANNEL], 0, 0, 0];
    let cell_axes = image.axes().enumerate().map(|(i, (len, stride))| {
        Axis::new(len, [planes[i], stride, (i == 2).into(), (i == 3).into(), (i == 4).into()])
    });
    let cell_axes: Axes<5> = axes::simplify(cell_axes, 1);
    let slides = std::array::from_fn(|i| {
        let Slide { taps, positions, stride, dilation, padding, .. } = slides[i];
        let [tap_stride, position_stride] =
            [unfolded::TAPS[i], unfolded::POSITIONS[i]].map(|a| matrix.strides[a] as i64);
        let common = greatest_common_divisor(stride, dilation);
        let (tap_period, position_period) = ((stride / common) as i64, (dilation / common) as i64);
        col2im::Slide {
            taps: taps as u64,
            reach: ((positions - 1) * stride) as u64,
            padding: padding as u64,
            stride: Divisor64::new(stride as u64),
            dilation: Divisor64::new(dilation as u64),
            tap_period: Divisor64::new(tap_period as u64),
            tap_stride,
            position_stride,
            term_stride: tap_stride
                .wrapping_mul(tap_period)
                .wrapping_sub(position_stride.wrapping_mul(position_period)),
        }
    });
    let params = Col2imParams {
        matrix: matrix.address,
        image: image.address,
        cells: axes::layout(&cell_axes),
        slides,
    };
    plan.launch(entry(COL2IM, image.kind), params.cells.len.div_ceil(col2im::THREADS.into()), params)
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
