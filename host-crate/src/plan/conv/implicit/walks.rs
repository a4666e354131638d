//! Describes the im2col matrix to a kernel's loader, or to TMA.

use super::lines::{Lines, Loadable};
use crate::plan::conv::{Convolution, Extents};
use crate::plan::window::unfolded::{self, GROUP, IMAGE};
use crate::plan::window::{AxisGeometry, LONGEST_WALK, Windows, walk};
use crate::plan::{Planned, Refusal, Tensor};
use warpfold_kernels::conv::implicit::{Gather, tma};
use warpfold_kernels::conv::window::Walk;
use warpfold_kernels::gemm::hopper::loader::CHUNK_ROWS;
use warpfold_kernels::hw::{MmaType, TensorMap};

/// The axes along the rows and along k, fastest first, and every axis's length with its padding.
pub struct Walks {
    pub rows: [usize; 4],
    pub k_axes: [usize; 4],
    pub lens: Extents,
}

/// Whether a step along k moves through memory less than a step along the rows does.
pub fn is_k_major(gather: &Gather) -> bool {
    let pace = |walk: &Walk| {
        let is_long =
            |axis: usize| if axis < 3 { walk.extents.divisor(axis).get() > 1 } else { walk.len > 1 };
        (0..4).find(|&axis| is_long(axis)).map_or(u32::MAX, |axis| walk.steps[axis][0].unsigned_abs())
    };
    pace(&gather.k_axes) <= pace(&gather.rows)
}

/// Leading axes along which nothing happens need not be in the map, which leaves more bits for the others.
fn spatial_axes(conv: &Convolution) -> usize {
    let is_idle = |&i: &usize| conv.geometry[i] == AxisGeometry::NONE && conv.input.shape[3 + i] == 1;
    3 - (0..2).take_while(is_idle).count()
}

/// The first corner of a window, and the last one's distance from the input's last pixel.
fn corners(axis_geometry: &AxisGeometry, pixels: usize) -> [isize; 2] {
    [-axis_geometry.padding, axis_geometry.pixel(axis_geometry.out_pixels - 1, 0) - (pixels as isize - 1)]
}

pub fn suits_tma(conv: &Convolution, lines: Lines) -> bool {
    let reach = 1 << TensorMap::coordinate_bits(spatial_axes(conv) as u32);
    lines.geometry(conv.geometry).iter().zip(&conv.input.shape[3..]).all(|(axis_geometry, &pixels)| {
        corners(axis_geometry, pixels).iter().all(|corner| (-reach / 2..reach / 2).contains(corner))
            && axis_geometry.stride as u64 <= TensorMap::LONGEST_STEP
            && (axis_geometry.taps - 1) * axis_geometry.dilation < reach as usize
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
        let axes = |names: [usize; 4]| names.map(|name| (windows.axes[name], lens[name]));
        Ok(Gather {
            address: windows.input.address,
            group_stride: windows.axes[GROUP].strides[0],
            image_rows: image_rows as u32,
            extents: [3, 4, 5].map(|axis| windows.input.shape[axis] as i32),
            rows: walk(axes(rows), windows.origin)?,
            k_axes: walk(axes(self.k_axes), [0; 4])?,
        })
    }

    /// The filters are an input that has one window in each of its images.
    pub fn gathers(
        &self,
        conv: &Convolution,
        [input, filters]: [&Tensor; 2],
        image_rows: u64,
    ) -> Planned<[Gather; 2]> {
        let whole = conv
            .geometry
            .map(|axis_geometry| AxisGeometry { taps: axis_geometry.taps, ..AxisGeometry::NONE });
        let mut filter_lens = self.lens;
        filter_lens[IMAGE] = filters.shape[0] as u64;
        unfolded::OUT_PIXELS.iter().for_each(|&name| filter_lens[name] = 1);
        let [z, y, x] = unfolded::OUT_PIXELS;
        Ok([
            self.gather(&Windows::new(input, &conv.geometry), self.rows, &self.lens, image_rows)?,
            self.gather(&Windows::new(filters, &whole), [IMAGE, x, y, z], &filter_lens, 0)?,
        ])
    }

    /// An im2col map of the input, and the walks of its coordinates.
    pub fn tma(
        &self,
        conv: &Convolution,
        lines: Lines,
        input: &Loadable,
        image_rows: u64,
    ) -> Planned<(TensorMap, tma::Windows)> {
        let (tensor, (inner, outer), axes) = (&input.tensor, lines.axes(), spatial_axes(conv));
        let (groups, group_stride) =
            (tensor.shape[GROUP], if tensor.shape[GROUP] > 1 { tensor.strides[GROUP] } else { 0 });
        let (bytes, images) = (tensor.dtype.bytes() as u64, tensor.shape[outer] as u64);
        let channels = (groups as u64 - 1) * group_stride as u64 + tensor.shape[inner] as u64;
        let mut map = TensorMap {
            address: tensor.address,
            extents: [channels, 1, 1, 1, 1],
            strides: [16; 4],
            tile: if lines.k_major {
                [lines.feed.block_k, CHUNK_ROWS]
            } else {
                [CHUNK_ROWS, lines.feed.block_k]
            },
            element_bytes: bytes as u32,
            round_to_tf32: (lines.feed.mma_type == Some(MmaType::Tf32)).into(),
            spatial_axes: axes as u32,
            ..TensorMap::default()
        };
        let geometry = lines.geometry(conv.geometry);
        for (i, axis) in (0..axes).map(|i| 5 - i).chain([outer]).enumerate() {
            map.extents[1 + i] =
                if axis == outer { images * u64::from(lines.feed.terms) } else { tensor.shape[axis] as u64 };
            if map.extents[1 + i] > 1 {
                map.strides[i] = tensor.strides[axis] as u64 * bytes;
            }
            if axis != outer {
                [map.lower[i], map.upper[i]] =
                    corners(&geometry[axis - 3], tensor.shape[axis]).map(|corner| corner as i16);
                map.steps[i] = geometry[axis - 3].stride as u8;
            }
        }
        if channels > LONGEST_WALK {
            return Err(Refusal::TooLarge);
        }

        // With these strides, one walk's source is the image, and the other's is the channel.
        let mut coordinates = tensor.clone();
        coordinates.strides.copy_from_slice(&[1, group_stride, 1, 0, 0, 0]);
        let mut gather =
            self.gather(&Windows::new(&coordinates, &conv.geometry), self.rows, &self.lens, image_rows)?;
        if !lines.k_major {
            std::mem::swap(&mut gather.rows.origin, &mut gather.k_axes.origin);
        }
        Ok((map, tma::Windows { gather, spatial_axes: axes as u32, term_images: images as u32 }))
    }
}
