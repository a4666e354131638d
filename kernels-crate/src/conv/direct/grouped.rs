//! Direct convolution of channels-last data with many groups, such as a depthwise layer. It uses no shared memory.
//!
//! A thread tile is a *strip* of `WIDTH` output pixels along x, by four neighbouring output channels. Those are either:
//! - four groups, which are contiguous in the input and in the filters, so that each takes its own channel of a load;
//!   or
//! - if the kernel `MIXES`, four filters of one group, each of which takes all four channels of a load.
//!
//! Either way neighbouring threads load neighbouring vectors, and the L1 cache serves the halo that strips share. A
//! k-iteration is one row of taps.

use super::{DirectParams, TAP_BATCH};
use crate::conv::axis::{CHANNEL, X, Z};
use crate::element::{Arithmetic, DType, Float, Real};
use crate::gemm::epilogue::{narrow, widen, Epilogue, Vec4, STACK};
use crate::hw;
use crate::index::{named_axes, span, Unravel};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::Global;
use crate::tile::walk::{Coordinate, Point, Walk};
use core::marker::PhantomData;

/// The channels in each load, and in each of a thread's outputs.
pub const VEC4: u32 = 4;
/// A row of up to so many taps can be one batch.
pub const LONGEST_BATCH: usize = 5;
/// The most pixels under a strip and a batch of taps.
const MOST_PIXELS: usize = 12;

#[derive(Clone, Copy, Debug)]
pub struct GroupedTraits {
    pub dtype: DType,
    pub width: u32,
    /// Whether a thread has four filters of one group, each of which takes every channel that it loads.
    pub mixes: bool,
}

named_axes! {
    /// The axes along which threads are numbered, fastest first. After these comes the split.
    ///
    /// | | `vec4` | `other` |
    /// |---|---|---|
    /// | Without `MIXES` | group / 4 | filter |
    /// | With `MIXES` | filter / 4 | group |
    ThreadAxes[7] { vec4, other, y, strip, x_phase, z, image }
}

/// The epilogue sees the outputs as matrices, whose row index is x and whose column index is a thread's four channels.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct GroupedParams {
    /// Its pixels, and the offsets within an image of the input or a filter, fit an `i32`.
    pub conv: DirectParams,
    pub threads: u32,
    /// From a thread's number to its [`ThreadAxes`].
    pub work_tiles: Unravel<7>,
    /// The rows of taps, numbered by their phase along x, their y and z, and then their channel or vec4 of channels.
    /// The walk gives where each starts in the input, and `filter_steps` where it starts in a filter.
    pub rows: Walk,
    pub filter_steps: [i32; 4],
    /// The taps in a row of each of the first `long_phases`. The others have one fewer.
    pub row_taps: u32,
    pub long_phases: u32,
    pub rows_per_split: u32,
    /// The kernel's [variant](hw::variant). If all rows have the same taps, and those can be one batch, it is their
    /// number. Otherwise it is 0, and rows go in batches of [`TAP_BATCH`].
    pub whole_row: u32,
}

late_bound!(GroupedParams: conv);

/// The type of the grouped kernel with this configuration.
macro_rules! grouped {
    (element: $t:ty, width: $width:literal, threads: $threads:literal, mixes: $mixes:literal) => {
        crate::conv::direct::grouped::Grouped<$t, $width, $threads, $mixes>
    };
}
pub(crate) use grouped;

/// A thread's first output, and its split.
struct WorkTile {
    first: super::Index,
    split: u32,
}

pub struct Grouped<T, const WIDTH: usize, const THREADS: u32, const MIXES: bool>(PhantomData<T>);

impl<T: Float, const WIDTH: usize, const THREADS: u32, const MIXES: bool> Grouped<T, WIDTH, THREADS, MIXES> {
    /// Applies `count` taps of a row, the first of which meets the strip's first output at `point`.
    #[inline(always)]
    unsafe fn apply_row(
        p: &GroupedParams,
        accumulators: &mut [[T::Accumulator; 4]; WIDTH],
        image: Global<T>,
        point: Point<i32>,
        filter: Global<T>,
        mut tap_offset: i32,
        mut count: i32,
    ) {
        let DirectParams { input, filters, geometry: [depth, height, width], .. } = &p.conv;
        let Point { source: mut offset, pixel: [z, y, mut x] } = point;
        let is_row_inside = z.is_within(depth.in_pixels as i32) & y.is_within(height.in_pixels as i32);
        let (step, pixels) = (width.step() as i32, if is_row_inside { width.in_pixels as i32 } else { 0 });
        let pixel_step = step.wrapping_mul(input.strides[X] as i32);
        let tap_step = span(width.tap_period.get(), filters.strides[X]) as i32;
        let whole_row = hw::variant(p.whole_row) as i32;
        loop {
            let in_batch = |tap: usize| match whole_row {
                0 => tap == 0 || (tap < TAP_BATCH as usize && (tap as i32) < count),
                _ => tap == 0 || (tap as i32) < whole_row,
            };
            let (mut under, mut weights) =
                ([[T::zeroed(); 4]; MOST_PIXELS], [[[T::zeroed(); 4]; 4]; LONGEST_BATCH]);
            for pixel in 0..WIDTH + LONGEST_BATCH - 1 {
                let (i, is_needed) = (pixel as i32, pixel < WIDTH || in_batch(pixel + 1 - WIDTH));
                let from = image.offset(offset.wrapping_add(pixel_step.wrapping_mul(i)).into());
                from.load_vector_if(is_needed & (x + i * step).is_within(pixels), &mut under[pixel]);
            }
            let load_weights = |tap: usize, weights: &mut [[T; 4]; 4]| {
                let mut from =
                    filter.offset(tap_offset.wrapping_add(tap_step.wrapping_mul(tap as i32)).into());
                for channel in 0..if MIXES { 4 } else { 1 } {
                    from.load_vector_if(in_batch(tap), &mut weights[channel]);
                    from = from.offset(filters.strides[CHANNEL]);
                }
            };
            // A tap that mixes has 16 weights, so there are registers to load only one tap ahead.
            let ahead = if MIXES { 1 } else { TAP_BATCH as usize };
            for tap in 0..ahead {
                load_weights(tap, &mut weights[tap]);
            }
            for tap in 0..LONGEST_BATCH {
                if !in_batch(tap) {
                    break;
                }
                if tap + ahead < LONGEST_BATCH {
                    load_weights(tap + ahead, &mut weights[tap + ahead]);
                }
                for i in 0..WIDTH {
                    for channel in 0..if MIXES { 4 } else { 1 } {
                        let (weights, values) = (widen(weights[tap][channel]), widen(under[i + tap]));
                        for j in 0..4 {
                            accumulators[i][j] =
                                weights[j].fma(values[if MIXES { channel } else { j }], accumulators[i][j]);
                        }
                    }
                }
            }
            count -= TAP_BATCH as i32;
            if whole_row > 0 || count <= 0 {
                return;
            }
            tap_offset = tap_offset.wrapping_add(tap_step.wrapping_mul(TAP_BATCH as i32));
            (offset, x) =
                (offset.wrapping_add(pixel_step.wrapping_mul(TAP_BATCH as i32)), x + TAP_BATCH as i32 * step);
        }
    }

    #[inline(always)]
    fn work_tile(p: &GroupedParams, thread: u32) -> WorkTile {
        let (place, split) = p.work_tiles.coordinates(thread);
        let ThreadAxes { vec4, other, y, strip, x_phase, z, image } = ThreadAxes::from_array(place);
        let [.., width] = &p.conv.geometry;
        let (group, filter) = if MIXES { (other, vec4 * VEC4) } else { (vec4 * VEC4, other) };
        let x = strip * WIDTH as u32 * width.output_period.get() as u32 + x_phase;
        WorkTile { first: [image as u64, group as u64, filter as u64, z as u64, y as u64, x as u64], split }
    }
}

impl<T: Float, const WIDTH: usize, const THREADS: u32, const MIXES: bool> Kernel
    for Grouped<T, WIDTH, THREADS, MIXES>
{
    type Params = GroupedParams;
    type Traits = GroupedTraits;
    const TRAITS: GroupedTraits = {
        assert!(WIDTH + LONGEST_BATCH - 1 <= MOST_PIXELS && WIDTH % STACK == 0);
        GroupedTraits { dtype: T::DTYPE, width: WIDTH as u32, mixes: MIXES }
    };
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &GroupedParams) {
        let (conv, thread) = (&p.conv, hw::block_index() * THREADS + hw::thread_index());
        conv.prefetch.fetch(THREADS);
        if thread >= p.threads {
            return;
        }
        let [depth, height, width] = &conv.geometry;
        let WorkTile { first: [image, group, filter, z, y, x], split } = Self::work_tile(p, thread);
        let image = conv.input.at::<T>([image, group, 0, 0, 0, 0]);
        let filter = conv.filters.at::<T>([filter, group, 0, 0, 0, 0]);
        let pixel = [depth.in_pixel(z, 0) as i32, height.in_pixel(y, 0) as i32, width.in_pixel(x, 0) as i32];
        let term = |axis: usize| pixel[axis].wrapping_mul(conv.input.strides[Z + axis] as i32);
        let corner = Point { source: term(0).plus(term(1)).plus(term(2)), pixel };
        let mut accumulators = [[T::Accumulator::ZERO; 4]; WIDTH];
        let mut row = split * p.rows_per_split;
        let end = p.rows.len.min(row + p.rows_per_split);
        while row < end {
            let (point, ([phase, y, z], channel)) =
                (corner.plus(&p.rows.locate(row)), p.rows.extents.coordinates(row));
            let term = |axis: usize, coordinate: u32| p.filter_steps[axis].wrapping_mul(coordinate as i32);
            let taps = term(0, phase).plus(term(1, y)).plus(term(2, z)).plus(term(3, channel));
            let count = p.row_taps - (phase >= p.long_phases) as u32;
            Self::apply_row(p, &mut accumulators, image, point, filter, taps, count as i32);
            row += 1;
        }

        // Locating the work tile again, from an index that the compiler cannot see, frees its registers in the loop.
        let WorkTile { first, split } = Self::work_tile(p, hw::opaque(thread));
        let inside = width.outputs_from(first[X], WIDTH as u32);
        if conv.epilogue.plain && !conv.epilogue.wide && p.rows_per_split == p.rows.len {
            let Epilogue { out, alpha, .. } = &conv.epilogue;
            let mut to = Global::new(out.address).offset(super::offset(&conv.out_strides, first));
            for i in 0..WIDTH {
                let (alpha, [a, b, c, d]) = (T::Accumulator::from_f64(*alpha), accumulators[i]);
                if (i as u32) < inside {
                    to.store_vector(&narrow::<T>([alpha * a, alpha * b, alpha * c, alpha * d]));
                }
                to = to.offset(out.row_stride);
            }
            return;
        }
        let (epilogue, height, mut row) = (conv.epilogue_from::<T>(first), STACK.min(WIDTH), 0);
        while row < inside {
            let top = Vec4 { batch: [0; 2], split, row: row as u64, column: 0, len: 4, is_upright: false };
            epilogue.store_stack::<T, 1>(&top, inside - row, &mut accumulators[..height]);
            // Registers cannot be indexed at run time, so the rest move up.
            for i in height..WIDTH {
                accumulators[i - height] = accumulators[i];
            }
            row = hw::opaque(row + height as u32);
        }
    }
}
