//! The weight gradient of a depthwise layer: for each tap, the sum over all windows of its pixel times the window's
//! slope.
//!
//! A block takes one [patch](super::patch) of the taps in a few groups of channels, over one split of the windows. Its
//! threads share out those windows, each with accumulators for the whole patch, and add them up at the end.

use super::patch::{PatchShape, SLOTS};
use super::planes::{dot, Group, Planes};
use super::variant::Variant;
use crate::element::{Arithmetic, Bits, DType, Float, Real};
use crate::hw::{self, WARP};
use crate::index::{named_axes, span, Unravel};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::{Global, Shared};
use crate::reduce::block::exchange;
use core::marker::PhantomData;

pub const THREADS: u32 = 256;
const WARPS: u32 = THREADS / WARP;
/// The most groups in a block.
pub const MOST_ABREAST: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TapsTraits {
    pub dtype: DType,
    /// More than one must be a vector.
    pub lanes: usize,
}

named_axes! {
    /// What tells the blocks of one split apart: their groups, and their patch's place among the taps.
    BlockAxes[4] { groups, column, row, z }
}

/// Tap `t` of window `w` lies on pixel `w * stride + t * dilation - padding`. All of those fit an `i32`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TapsAxis {
    pub pixels: u32,
    pub taps: u32,
    pub stride: u32,
    pub dilation: u32,
    pub padding: i32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct TapsParams {
    pub variant: Variant,
    /// Along z, y and x.
    pub axes: [TapsAxis; 3],
    /// Their outer axis is the images.
    pub input: Planes,
    pub slopes: Planes,
    /// Its pixels are the taps, and its outer axis is the splits.
    pub sums: Planes,
    /// Whether those have the accumulator's type.
    pub is_wide: bool,
    pub alpha: f64,
    /// The [`BlockAxes`], and then the split.
    pub blocks: Unravel<4>,
    pub groups: u32,
    /// The base-2 logarithm of the groups in a block.
    pub abreast_bits: u32,
    /// From a window's number to its x, y, z and image.
    pub windows: Unravel<3>,
    pub window_count: u32,
    pub windows_per_split: u32,
}

late_bound!(TapsParams: alpha, input.address, slopes.address, sums.address);

pub struct Taps<T, const LANES: usize>(PhantomData<T>);

/// What a block does.
struct Work {
    shape: PatchShape,
    first_tap: [u32; 3],
    first_group: u32,
    split: u32,
}

impl<T: Float, const LANES: usize> Taps<T, LANES> {
    /// Adds one window's terms.
    #[inline(always)]
    unsafe fn accumulate(
        p: &TapsParams,
        work: &Work,
        group: u32,
        window: u32,
        sums: &mut [[T::Accumulator; LANES]; SLOTS],
    ) {
        let (variant, ([x, y, z], image)) =
            (Variant(hw::variant(p.variant.0)), p.windows.coordinates(window));
        let window = [if variant.has_depth() { z } else { 0 }, y, x];
        let pixel = |axis: usize, later: u32| {
            let TapsAxis { stride, dilation, padding, .. } = p.axes[axis];
            (window[axis] * stride + (work.first_tap[axis] + later) * dilation) as i32 - padding
        };
        let is_inside = |axis: usize, later: u32| (pixel(axis, later) as u32) < p.axes[axis].pixels;
        let group = Group { in_row: group.into(), outer: image.into(), overlap: 0 };
        let corner = [if variant.has_depth() { pixel(0, 0) } else { 0 }, pixel(1, 0), pixel(2, 0)];
        let step = |axis: usize| span(p.axes[axis].dilation.into(), p.input.pixel_strides[axis]);
        let pixels = work.shape.load::<T, LANES, SLOTS>(
            p.input.lanes_at(group, [corner[0].into(), corner[1].into(), corner[2].into()], true),
            [step(1), if variant.has_dense_rows() { 1 } else { step(2) }],
            #[inline(always)]
            |row, column| (!variant.has_depth() | is_inside(0, 0)) & is_inside(1, row) & is_inside(2, column),
        );
        let slopes =
            p.slopes.lanes_at::<T, LANES>(group, [window[0].into(), y.into(), x.into()], true).load();
        work.shape.for_each_slot::<SLOTS>(
            #[inline(always)]
            |slot, _, _| {
                for lane in 0..LANES {
                    let (pixel, slope) = (T::unpack(&pixels[slot], lane), T::unpack(&slopes, lane));
                    sums[slot][lane] = pixel.widen().fma(slope.widen(), sums[slot][lane]);
                }
            },
        );
    }

    /// Where a warp leaves its sums of one slot. The block's channels follow each other.
    #[inline(always)]
    fn warp_sums(warp: u32, slot: u32) -> Shared<T::Accumulator> {
        Shared::base().at((warp * SLOTS as u32 + slot) * MOST_ABREAST * LANES as u32)
    }

    /// Adds up the threads' sums: within each warp by shuffles, and then through shared memory.
    #[inline(always)]
    unsafe fn store(p: &TapsParams, work: &Work, mut sums: [[T::Accumulator; LANES]; SLOTS]) {
        let (thread, abreast) = (hw::thread_index(), 1 << p.abreast_bits);
        let mut distance = abreast;
        while distance < WARP {
            work.shape.for_each_slot::<SLOTS>(
                #[inline(always)]
                |slot, _, _| {
                    for lane in 0..LANES {
                        sums[slot][lane] = sums[slot][lane] + exchange(sums[slot][lane], distance);
                    }
                },
            );
            distance = hw::opaque(2 * distance);
        }
        if thread % WARP < abreast {
            work.shape.for_each_slot::<SLOTS>(
                #[inline(always)]
                |slot, _, _| {
                    let to = Self::warp_sums(thread / WARP, slot as u32).at(thread % WARP * LANES as u32);
                    to.store_vector(&sums[slot]);
                },
            );
        }
        hw::sync_threads();

        let (channel_bits, mut number) = (p.abreast_bits + LANES.trailing_zeros(), thread);
        while number >> channel_bits < work.shape.rows * work.shape.columns {
            let (slot, in_block) = (number >> channel_bits, number & ((1 << channel_bits) - 1));
            let mut sum = T::Accumulator::ZERO;
            for warp in 0..WARPS {
                sum = sum + Self::warp_sums(warp, slot).at(in_block).load();
            }
            let [z, y, x] = work.first_tap;
            let (y, x) = (y + slot / work.shape.columns, x + slot % work.shape.columns);
            let channel = work.first_group * LANES as u32 + in_block;
            if (y < p.axes[1].taps) & (x < p.axes[2].taps) & (channel < p.groups * LANES as u32) {
                let offset = span(channel.into(), p.sums.lane_stride)
                    + span(work.split.into(), p.sums.outer_stride)
                    + dot([z.into(), y.into(), x.into()], p.sums.pixel_strides);
                let sum = sum * Arithmetic::from_f64(p.alpha);
                match p.is_wide {
                    true => Global::new(p.sums.address).offset(offset).store(sum),
                    false => Global::new(p.sums.address).offset(offset).store(T::narrow(sum)),
                }
            }
            number += THREADS;
        }
    }
}

impl<T: Float, const LANES: usize> Kernel for Taps<T, LANES> {
    type Params = TapsParams;
    type Traits = TapsTraits;
    const TRAITS: TapsTraits = TapsTraits { dtype: T::DTYPE, lanes: LANES };
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = WARPS * MOST_ABREAST * (SLOTS * LANES * <T::Accumulator as Bits>::BYTES) as u32;

    #[inline(always)]
    unsafe fn run(p: &TapsParams) {
        let (shape, (place, split)) =
            (Variant(hw::variant(p.variant.0)).patch(), p.blocks.coordinates(hw::block_index()));
        let BlockAxes { groups, column, row, z } = BlockAxes::from_array(place);
        let first_tap = [z, row * shape.rows, column * shape.columns];
        let work = Work { shape, first_tap, first_group: groups << p.abreast_bits, split };

        let group = work.first_group + (hw::thread_index() & ((1 << p.abreast_bits) - 1));
        let start = split * p.windows_per_split;
        let end = if group < p.groups { p.window_count.min(start + p.windows_per_split) } else { 0 };
        let (mut window, mut sums) =
            (start + (hw::thread_index() >> p.abreast_bits), [[T::Accumulator::ZERO; LANES]; SLOTS]);
        while window < end {
            Self::accumulate(p, &work, group, window, &mut sums);
            window = hw::opaque(window + (THREADS >> p.abreast_bits));
        }
        Self::store(p, &work, sums);
    }
}
