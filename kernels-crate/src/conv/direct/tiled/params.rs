//! How the host has cut a convolution into work tiles and k-iterations, and the way from their numbers to their places.

use crate::conv::direct::border::Border;
use crate::conv::direct::shared_tile::SharedTile;
use crate::conv::direct::DirectParams;
use crate::conv::geometry::AxisGeometry;
use crate::index::{named_axes, FastDivmod32, Unravel};
use crate::late_bound::late_bound;

named_axes! {
    /// A value for each axis of a tile of outputs.
    TileAxes[4] { x, y, filters, images }
}

named_axes! {
    /// The axes along which work tiles are numbered, fastest first. A tile holds output pixels of one
    /// [phase](AxisGeometry) along x and one along y. After these comes the split.
    WorkAxes[8] { x, x_phase, y, y_phase, filters, group, z, images }
}

named_axes! {
    /// The axes along which k-iterations are numbered, fastest first: a rectangle of taps of one [phase](AxisGeometry)
    /// along x and one along y, and one tap along z. After these comes the input channel.
    IterationAxes[5] { x, x_phase, y, y_phase, z }
}

/// A count of taps along y and x.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Taps {
    pub rows: u32,
    pub columns: u32,
}

/// The epilogue sees the outputs as matrices whose column index is x. Their row index is the axis of a thread's lines,
/// which is the filters or y. They are batched by the other of those two, and by image.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TiledParams {
    pub conv: DirectParams,
    /// What lies beyond the input's edges. Along z there are only zeros.
    pub y_border: Border,
    pub x_border: Border,
    /// The value of a constant border.
    pub constant: f64,
    pub images: u64,
    pub filters: u64,
    /// From a block's number to its [`WorkAxes`].
    pub work_tiles: Unravel<8>,
    pub tiles_per_split: FastDivmod32,
    /// From a k-iteration's number to its [`IterationAxes`].
    pub iterations: Unravel<5>,
    pub iteration_count: u32,
    pub iterations_per_split: u32,
    /// In one k-iteration, except at the filter's far edges.
    pub iteration_taps: Taps,
    /// From a thread's number to its place along the [`TileAxes`], and then its slice.
    pub threads: Unravel<4>,
    pub slices: u32,
    /// The rows of a k-iteration's taps that each slice takes.
    pub slice_rows: u32,
    pub slice_threads: u32,
    /// The vec4s in a row of the block's tile.
    pub row_vec4s: FastDivmod32,
    /// Above 0, the input loads as vectors of four pixels, this many rows at a time. That needs contiguous and aligned
    /// rows, and a border of zeros.
    pub vector_rows: u32,
    /// How far into its vector a k-iteration's first input pixel then lies.
    pub shift: u32,
    /// The input pixels under the tile, with their halo.
    pub pixels: SharedTile,
    pub taps: SharedTile,
}

late_bound!(TiledParams: conv, constant);

/// A block's first output, and its split.
pub(super) struct WorkTile {
    pub image: u64,
    pub group: u64,
    pub filter: u64,
    pub z: u64,
    pub y: u64,
    pub x: u64,
    pub split: u32,
}

/// An input channel, and a rectangle of taps.
#[derive(Clone, Copy)]
pub(super) struct Iteration {
    pub channel: u64,
    /// The first tap.
    pub z: u64,
    pub y: u64,
    pub x: u64,
    pub taps: Taps,
}

impl TiledParams {
    /// The threads of one slice along each axis.
    #[inline(always)]
    pub(super) fn threads_along(&self) -> TileAxes<&FastDivmod32> {
        let [x, y, filters, images] = self.threads.extents();
        TileAxes { x, y, filters, images }
    }

    #[inline(always)]
    pub(super) fn work_tile(&self, block: u32, tile: &TileAxes<u32>) -> WorkTile {
        let (place, split) = self.work_tiles.coordinates(block);
        let (place, [_, height, width]) = (WorkAxes::from_array(place), &self.conv.geometry);
        let first = |along: &AxisGeometry, tile: u32, len: u32, phase: u32| {
            tile as u64 * len as u64 * along.output_period.get() + phase as u64
        };
        WorkTile {
            image: place.images as u64 * tile.images as u64,
            group: place.group as u64,
            filter: place.filters as u64 * tile.filters as u64,
            z: place.z as u64,
            y: first(height, place.y, tile.y, place.y_phase),
            x: first(width, place.x, tile.x, place.x_phase),
            split,
        }
    }

    #[inline(always)]
    pub(super) fn iteration(&self, index: u32) -> Iteration {
        let (place, channel) = self.iterations.coordinates(index);
        let (place, [_, height, width]) = (IterationAxes::from_array(place), &self.conv.geometry);
        let Taps { rows, columns } = self.iteration_taps;
        let y = place.y as u64 * rows as u64 * height.tap_period.get() + place.y_phase as u64;
        let x = place.x as u64 * columns as u64 * width.tap_period.get() + place.x_phase as u64;
        let taps = Taps { rows: height.taps_from(y, rows), columns: width.taps_from(x, columns) };
        Iteration { channel: channel as u64, z: place.z as u64, y, x, taps }
    }
}
