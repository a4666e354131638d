//! Describes the im2col matrix to a kernel's loader, or to TMA.

use super::lines::{Lines, Loadable};
use crate::layout::Tensor;
use crate::layout::axes::Axis;
use crate::plan::builder::{Planned, Refusal};
use crate::plan::conv::convolution::{Convolution, Extents};
use crate::plan::gemm::tma;
use crate::plan::geometry::{AxisGeometry, greatest_common_divisor};
use crate::plan::product::gathered::Im2colMaps;
use crate::plan::window::unfolded::{CHANNEL, GROUP, IMAGE, OUT_PIXELS};
use crate::plan::window::{LONGEST_WALK, SOURCE, Windows, walk};
use warpfold_kernels::conv::axis::{FILTER, SPATIAL, X, Y, Z};
use warpfold_kernels::gemm::gather::Gather;
use warpfold_kernels::gemm::hopper::im2col::Im2colOperand;
use warpfold_kernels::hw::TensorMap;
use warpfold_kernels::tile::walk::Walk;

/// The axes along the rows and along k, fastest first, and every axis's length with its padding.
pub struct Walks {
    pub rows: [usize; 4],
    pub k_axes: [usize; 4],
    pub lens: Extents,
}

/// Whether a step along k moves through memory less than a step along the rows does.
pub fn is_k_major(gather: &Gather) -> bool {
    let pace = |walk: &Walk| {
        let [first, second, third] = walk.extents.extents().map(|extent| extent.get());
        let fastest = [first, second, third, walk.len].iter().position(|&len| len > 1);
        fastest.map_or(u32::MAX, |axis| walk.steps[axis][SOURCE].unsigned_abs())
    };
    pace(&gather.k) <= pace(&gather.rows)
}

/// Leading axes along which nothing happens need not be in the map, which leaves more bits for the others.
fn spatial_axes(conv: &Convolution) -> usize {
    let is_idle = |&i: &usize| conv.geometry[i] == AxisGeometry::NONE && conv.input.shape[SPATIAL[i]] == 1;
    3 - (0..2).take_while(is_idle).count()
}

/// The first corner of a window, and the last one's distance from the input's last pixel.
fn corners(along: &AxisGeometry, pixels: usize) -> [isize; 2] {
    [-along.padding, along.pixel(along.out_pixels - 1, 0) - (pixels as isize - 1)]
}

pub fn suits_tma(conv: &Convolution, lines: Lines) -> bool {
    let reach = 1 << TensorMap::coordinate_bits(spatial_axes(conv) as u32);
    lines.geometry(conv.geometry).iter().zip(&conv.input.shape[Z..]).all(|(along, &pixels)| {
        corners(along, pixels).iter().all(|corner| (-reach / 2..reach / 2).contains(corner))
            && along.stride as u64 <= TensorMap::LONGEST_STEP
            && (along.taps - 1) * along.dilation < reach as usize
    })
}

impl Walks {
    /// `lens` are those of the operand's own nine axes.
    fn gather(
        &self,
        windows: &Windows,
        rows: [usize; 4],
        lens: &Extents,
        image_rows: u64,
    ) -> Planned<Gather> {
        windows.check_walkable()?;
        let along = |names: [usize; 4], origin| {
            walk(names.map(|name| windows.axes[name]), names.map(|name| lens[name]), origin)
        };
        Ok(Gather {
            address: windows.input.address,
            group_stride: windows.axes[GROUP].strides[SOURCE],
            image_rows: image_rows as u32,
            extents: SPATIAL.map(|axis| windows.input.shape[axis] as i32),
            rows: along(rows, windows.origin)?,
            k: along(self.k_axes, [0; 4])?,
        })
    }

    pub fn gather_input(&self, conv: &Convolution, input: &Tensor, image_rows: u64) -> Planned<Gather> {
        self.gather(&Windows::new(input, &conv.geometry), self.rows, &self.lens, image_rows)
    }

    /// The filters are like an input that has one window in each of its images.
    pub fn gather_filters(&self, conv: &Convolution, filters: &Tensor) -> Planned<Gather> {
        let whole = conv.geometry.map(|along| AxisGeometry { taps: along.taps, ..AxisGeometry::NONE });
        let mut lens = self.lens;
        lens[IMAGE] = filters.shape[FILTER] as u64;
        OUT_PIXELS.iter().for_each(|&name| lens[name] = 1);
        let [z, y, x] = OUT_PIXELS;
        self.gather(&Windows::new(filters, &whole), [IMAGE, x, y, z], &lens, 0)
    }

    /// An im2col map of the input `tensor`, and the walks of its coordinates.
    pub fn tma(
        &self,
        conv: &Convolution,
        lines: Lines,
        tensor: &Tensor,
        filters: &Loadable,
        image_rows: u64,
    ) -> Planned<Im2colMaps> {
        let (inner, outer, axes) = (lines.inner(), lines.outer(), spatial_axes(conv));
        let (groups, group_stride) =
            (tensor.shape[GROUP], if tensor.shape[GROUP] > 1 { tensor.strides[GROUP] } else { 0 });
        let bytes = tensor.dtype.bytes() as u64;
        let channels = (groups as u64 - 1) * group_stride as u64 + tensor.shape[inner] as u64;
        let mut map = TensorMap {
            address: tensor.address,
            extents: [channels, 1, 1, 1, 1],
            strides: [16; 4],
            element_bytes: bytes as u32,
            spatial_axes: axes as u32,
            ..TensorMap::default()
        };
        let geometry = lines.geometry(conv.geometry);
        for (i, axis) in (0..axes).map(|i| X - i).chain([outer]).enumerate() {
            map.extents[1 + i] = tensor.shape[axis] as u64;
            if map.extents[1 + i] > 1 {
                map.strides[i] = tensor.strides[axis] as u64 * bytes;
            }
            if axis != outer {
                [map.lower[i], map.upper[i]] =
                    corners(&geometry[axis - Z], tensor.shape[axis]).map(|corner| corner as i16);
                map.steps[i] = geometry[axis - Z].stride as u8;
            }
        }
        if channels > LONGEST_WALK {
            return Err(Refusal::TooLarge);
        }

        // With these strides, one walk's source is the image, and the other's is the channel.
        let mut coordinates = tensor.clone();
        coordinates.strides.fill(0);
        (coordinates.strides[IMAGE], coordinates.strides[CHANNEL]) = (1, 1);
        coordinates.strides[GROUP] = group_stride;
        let mut gather = self.gather_input(conv, &coordinates, image_rows)?;
        if !lines.k_major {
            std::mem::swap(&mut gather.rows.origin, &mut gather.k.origin);
        }
        let mut operand = Im2colOperand { gather, spatial_axes: axes as u32, ..Im2colOperand::default() };
        let filters = lines.has_tap_axis().then(|| filter_map(filters, &mut operand));
        Ok(Im2colMaps { input: map, filters, operand })
    }
}

/// A map whose third axis runs through every tap, by the longest step that reaches them all. It fills in where the taps
/// lie on that.
fn filter_map(Loadable { tensor, k_major, .. }: &Loadable, operand: &mut Im2colOperand) -> TensorMap {
    let taps = [X, Y, Z].map(|axis| Axis::new(tensor.shape[axis], [tensor.strides[axis]]));
    let strides = taps.map(|axis| if axis.len > 1 { axis.strides[0] } else { 0 });
    let step =
        strides.iter().fold(0, |step, stride| greatest_common_divisor(step, stride.unsigned_abs() as usize))
            as i64;
    let steps = strides.map(|stride| stride.checked_div(step).unwrap_or(0));
    let reaches = [0, 1, 2].map(|i| steps[i] * (taps[i].len as i64 - 1));
    let before: i64 = reaches.iter().map(|reach| -reach.min(&0)).sum();
    (operand.first_tap, operand.tap_steps) = (before as i32, steps.map(|step| step as i32));

    let (fast, slow) = if *k_major { (CHANNEL, FILTER) } else { (FILTER, CHANNEL) };
    let [slow, groups] = [slow, GROUP].map(|axis| Axis::new(tensor.shape[axis], [tensor.strides[axis]]));
    let all_taps = tma::axis(1 + reaches.iter().map(|reach| reach.unsigned_abs()).sum::<u64>(), step);
    let (address, bytes) = (tensor.address_at(-before * step), tensor.dtype.bytes() as u32);
    tma::map(address, bytes, tensor.shape[fast] as u64, &[slow, all_taps, groups])
}
