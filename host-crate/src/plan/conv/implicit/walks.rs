//! Describes the im2col matrix to a kernel's loader, or to TMA.

use super::lines::{Lines, Loadable};
use crate::plan::conv::{Convolution, Extents};
use crate::plan::window::unfolded::{self, GROUP, IMAGE};
use crate::plan::window::{LONGEST_WALK, Slide, Windows, walk};
use crate::plan::{Planned, Refusal, Tensor};
use warpfold_kernels::conv::implicit::{Gather, tma};
use warpfold_kernels::conv::window::Walk;
use warpfold_kernels::gemm::hopper::loader::CHUNK_ROWS;
use warpfold_kernels::hw::{Operand, TensorMap};

/// The axes along the rows and along k, fastest first, and every axis's length with its padding.
pub struct Walks {
    pub rows: [usize; 4],
    pub depth: [usize; 4],
    pub lens: Extents,
}

/// Whether a step along k moves through memory less than a step along the rows does.
pub fn is_faster_along_k(gather: &Gather) -> bool {
    let pace = |walk: &Walk| {
        let is_long =
            |axis: usize| if axis < 3 { walk.extents.divisor(axis).get() > 1 } else { walk.len > 1 };
        (0..4).find(|&axis| is_long(axis)).map_or(u32::MAX, |axis| walk.steps[axis][0].unsigned_abs())
    };
    pace(&gather.depth) <= pace(&gather.rows)
}

/// Leading axes along which nothing happens need not be in the map, which leaves more bits for the others.
fn spatial_axes(conv: &Convolution) -> usize {
    let is_idle = |&i: &usize| conv.slides[i] == Slide::NONE && conv.input.shape[3 + i] == 1;
    3 - (0..2).take_while(is_idle).count()
}

/// The first corner of a window, and the last one's distance from the input's last cell.
fn corners(slide: &Slide, cells: usize) -> [isize; 2] {
    [-slide.padding, slide.cell(slide.positions - 1, 0) - (cells as isize - 1)]
}

pub fn suits_tma(conv: &Convolution, lines: Lines) -> bool {
    let reach = 1 << TensorMap::coordinate_bits(spatial_axes(conv) as u32);
    lines.slides(conv.slides).iter().zip(&conv.input.shape[3..]).all(|(slide, &cells)| {
        corners(slide, cells).iter().all(|corner| (-reach / 2..reach / 2).contains(corner))
            && slide.stride as u64 <= TensorMap::LONGEST_STEP
            && (slide.taps - 1) * slide.dilation < reach as usize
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
            depth: walk(axes(self.depth), [0; 4])?,
        })
    }

    /// The filters are an input that has one window in each of its images.
    pub fn gathers(
        &self,
        conv: &Convolution,
        [input, filters]: [&Tensor; 2],
        image_rows: u64,
    ) -> Planned<[Gather; 2]> {
        let whole = conv.slides.map(|slide| Slide { taps: slide.taps, ..Slide::NONE });
        let mut filter_lens = self.lens;
        filter_lens[IMAGE] = filters.shape[0] as u64;
        unfolded::POSITIONS.iter().for_each(|&name| filter_lens[name] = 1);
        let [z, y, x] = unfolded::POSITIONS;
        Ok([
            self.gather(&Windows::new(input, &conv.slides), self.rows, &self.lens, image_rows)?,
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
        let (bytes, images) = (tensor.kind.bytes() as u64, tensor.shape[outer] as u64);
        let channels = (groups as u64 - 1) * group_stride as u64 + tensor.shape[inner] as u64;
        let mut map = TensorMap {
            address: tensor.address,
            extents: [channels, 1, 1, 1, 1],
            strides: [16; 4],
            tile: if lines.along_k { [lines.feed.depth, CHUNK_ROWS] } else { [CHUNK_ROWS, lines.feed.depth] },
            element_bytes: bytes as u32,
            round_to_tf32: (lines.feed.operand == Some(Operand::Tf32)).into(),
            spatial_axes: axes as u32,
            ..TensorMap::default()
        };
        let slides = lines.slides(conv.slides);
        for (i, axis) in (0..axes).map(|i| 5 - i).chain([outer]).enumerate() {
            map.extents[1 + i] =
                if axis == outer { images * u64::from(lines.feed.planes) } else { tensor.shape[axis] as u64 };
            if map.extents[1 + i] > 1 {
                map.strides[i] = tensor.strides[axis] as u64 * bytes;
            }
            if axis != outer {
                [map.lower[i], map.upper[i]] =
                    corners(&slides[axis - 3], tensor.shape[axis]).map(|corner| corner as i16);
                map.steps[i] = slides[axis - 3].stride as u8;
            }
        }
        if channels > LONGEST_WALK {
            return Err(Refusal::TooLarge);
        }

        // With these strides, one walk's source is the image, and the other's is the channel.
        let mut coordinates = tensor.clone();
        coordinates.strides.copy_from_slice(&[1, group_stride, 1, 0, 0, 0]);
        let mut gather =
            self.gather(&Windows::new(&coordinates, &conv.slides), self.rows, &self.lens, image_rows)?;
        if !lines.along_k {
            std::mem::swap(&mut gather.rows.origin, &mut gather.depth.origin);
        }
        Ok((map, tma::Windows { gather, spatial_axes: axes as u32, plane_images: images as u32 }))
    }
}
