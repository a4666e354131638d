//! Direct convolution on tiles in shared memory, with threads spread over the output pixels.
//!
//! A block takes a tile of outputs through *stages*: one channel, and a rectangle of taps small enough that they and
//! the pixels under them fit shared memory. A thread holds `LINES` strips of `WIDTH` outputs, which all use each row of
//! pixels that it loads. They are one row of as many filters if `BY_FILTER`, and otherwise as many rows of one filter.
//! `WIDTH` is an odd number of vectors, so neighbouring threads load from different banks.

use super::border::Border;
use super::shared_tile::{SharedTile, ROW_BATCH};
use super::{DirectParams, TAP_BATCH};
use crate::element::{Arithmetic, DType, Float, Real};
use crate::gemm::epilogue::{add_vec4, Vec4};
use crate::hw::{self, WARP};
use crate::index::{remaining, span, FastDivmod32, Unravel};
use crate::kernel::Kernel;
use crate::pointer::Shared;
use core::marker::PhantomData;

pub const THREADS: u32 = 128;
/// The most pixels under a strip and a run of taps.
const MOST_PIXELS: usize = 24;
/// The lines of accumulators that shared memory holds at once.
const LINES_IN_PASS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct TiledTraits {
    pub dtype: DType,
    pub width: u32,
    pub lines: u32,
    pub by_filter: bool,
}

/// The epilogue's matrices have x along their rows, and the axis of the lines down their columns: the filters or y.
/// They are batched by the other of those, and by image.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TiledParams {
    pub conv_params: DirectParams,
    /// Along y and x. Along z there are only zeros.
    pub borders: [Border; 2],
    /// The value of a constant border.
    pub constant: f64,
    pub images: u64,
    pub filters: u64,
    /// A block's tile and phase along x, the same along y, its filters, group, z and images, and then its split.
    pub work_tiles: Unravel<8>,
    pub split_tiles: FastDivmod32,
    /// A stage's taps and phase along x, the same along y, its tap along z, and then its channel.
    pub stages: Unravel<5>,
    pub stage_count: u32,
    pub stages_per_split: u32,
    /// The rows and the columns of taps in a stage.
    pub stage_taps: [u32; 2],
    /// A thread's strip, row, filters and image within the tile, and then its slice.
    pub thread_tile: Unravel<4>,
    /// Where a tile has few outputs, this many threads share each, and take so many rows of a stage's taps apiece.
    pub slices: u32,
    pub slice_rows: u32,
    /// The threads of one slice.
    pub slice_threads: u32,
    pub row_vec4s: FastDivmod32,
    /// Above 0, the pixels load as vectors, this many rows at a time. That needs contiguous and aligned rows, and zeros
    /// beyond their ends.
    pub vector_rows: u32,
    /// How far into its vector a stage's first pixel then lies.
    pub shift: u32,
    pub pixels: SharedTile,
    pub taps: SharedTile,
}

/// A block's first output, and its split.
struct WorkTile {
    image: u64,
    group: u64,
    filter: u64,
    out_pixel: [u64; 3],
    split: u32,
}

/// One channel, and a rectangle of taps within one phase.
#[derive(Clone, Copy)]
struct Stage {
    channel: u64,
    first: [u64; 3],
    /// Its rows and columns.
    taps: [u32; 2],
}

impl TiledParams {
    #[inline(always)]
    fn stage(&self, index: u32) -> Stage {
        let ([x, x_phase, y, y_phase, z], channel) = self.stages.coordinates(index);
        let ([_, height, width], [rows, columns]) = (&self.conv_params.geometry, self.stage_taps);
        let y = y as u64 * rows as u64 * height.tap_period.get() + y_phase as u64;
        let x = x as u64 * columns as u64 * width.tap_period.get() + x_phase as u64;
        let taps = [height.taps_from(y, rows), width.taps_from(x, columns)];
        Stage { channel: channel as u64, first: [z as u64, y, x], taps }
    }
}

/// A thread has `IN_FLIGHT` vectors of pixels in flight as it loads them.
pub struct Tiled<T, const WIDTH: usize, const LINES: usize, const BY_FILTER: bool, const IN_FLIGHT: usize>(
    PhantomData<T>,
);

impl<T: Float, const WIDTH: usize, const LINES: usize, const BY_FILTER: bool, const IN_FLIGHT: usize>
    Tiled<T, WIDTH, LINES, BY_FILTER, IN_FLIGHT>
{
    /// Of one thread.
    const ROWS: u32 = if BY_FILTER { 1 } else { LINES as u32 };
    const FILTERS: u32 = if BY_FILTER { LINES as u32 } else { 1 };

    /// A block's columns, rows, filters and images.
    #[inline(always)]
    fn tile(p: &TiledParams) -> [u32; 4] {
        let count = |axis: usize| p.thread_tile.divisor(axis).get();
        [count(0) * WIDTH as u32, count(1) * Self::ROWS, count(2) * Self::FILTERS, count(3)]
    }

    #[inline(always)]
    fn work(p: &TiledParams, index: u32) -> WorkTile {
        let ([x, x_phase, y, y_phase, filter, group, z, image], split) = p.work_tiles.coordinates(index);
        let [columns, rows, filters, images] = Self::tile(p);
        let first = |axis: usize, tile: u32, len: u32, phase: u32| {
            tile as u64 * len as u64 * p.conv_params.geometry[axis].output_period.get() + phase as u64
        };
        WorkTile {
            image: image as u64 * images as u64,
            group: group as u64,
            filter: filter as u64 * filters as u64,
            out_pixel: [z as u64, first(1, y, rows, y_phase), first(2, x, columns, x_phase)],
            split,
        }
    }

    /// Each of the four warps fills one of a stage's four tables.
    #[inline(always)]
    unsafe fn describe(p: &TiledParams, stage: &Stage, index: u32) {
        let DirectParams { input, filters, geometry: [depth, height, width], .. } = &p.conv_params;
        let Stage { channel, first: [z, y, x], taps: [rows, columns] } = *stage;
        let [tile_columns, tile_rows, tile_filters, tile_images] = Self::tile(p);
        match hw::thread_index() / WARP {
            0 => {
                let work = Self::work(p, index);
                let (z, top) = (depth.pixel(work.out_pixel[0], z) as u64, height.pixel(work.out_pixel[1], y));
                let images = if z < depth.pixels { remaining(work.image, p.images, tile_images) } else { 0 };
                p.pixels.describe_rows::<T>(
                    #[inline(always)]
                    |entry| {
                        let (image, row) = p.pixels.height.divmod(entry);
                        let y = p.borders[0].source(top.wrapping_add(span(row as u64, height.step())))?;
                        let address = input.at([work.image + image as u64, work.group, channel, z, y, 0]);
                        Some(address).filter(|_| (image < images) & (row + 1 < tile_rows + rows))
                    },
                );
            }
            1 => {
                let left = width.pixel(Self::work(p, index).out_pixel[2], x) - p.shift as i64;
                let apart = if p.vector_rows > 0 { 4 } else { 1 };
                p.pixels.describe_columns::<T>(
                    #[inline(always)]
                    |entry| {
                        let x = p.borders[1]
                            .source(left.wrapping_add(span((entry * apart) as u64, width.step())))?;
                        Some(span(x, input.strides[5]))
                            .filter(|_| entry * apart + 1 < p.shift + tile_columns + columns)
                    },
                );
            }
            2 => {
                let work = Self::work(p, index);
                p.taps.describe_rows::<T>(
                    #[inline(always)]
                    |entry| {
                        let (set, row) = p.taps.height.divmod(entry / Self::FILTERS);
                        let filter = set * Self::FILTERS + entry % Self::FILTERS;
                        let y = y.wrapping_add((row as u64).wrapping_mul(height.tap_period.get()));
                        let address = filters.at([work.filter + filter as u64, work.group, channel, z, y, x]);
                        Some(address).filter(|_| {
                            (filter < remaining(work.filter, p.filters, tile_filters)) & (row < rows)
                        })
                    },
                );
            }
            _ => {
                let apart = span(width.tap_period.get(), filters.strides[5]);
                p.taps.describe_columns::<T>(
                    #[inline(always)]
                    |column| Some(span(column as u64, apart)).filter(|_| column < columns),
                );
            }
        }
    }

    /// Brings a stage to shared memory.
    #[inline(always)]
    unsafe fn load(p: &TiledParams, stage: &Stage, work: u32) {
        Self::describe(p, stage, work);
        // This also waits for those who still read the stage before.
        hw::sync_threads();
        if BY_FILTER {
            // Interleaved, the weights of all the lines lie at fixed distances from one address.
            p.taps.load::<T, LINES, 4, true>(THREADS, T::zeroed());
        } else {
            p.taps.load::<T, ROW_BATCH, 1, false>(THREADS, T::zeroed());
        }
        if p.vector_rows > 0 {
            p.pixels.load_vectors::<T, IN_FLIGHT>(p.vector_rows, p.shift);
        } else {
            p.pixels.load::<T, ROW_BATCH, 4, false>(THREADS, T::narrow(Arithmetic::from_f64(p.constant)));
        }
        hw::sync_threads();
    }

    /// Applies `count` taps, at most a run, to each line that `is_wanted`. The taps are those of the first line.
    #[inline(always)]
    unsafe fn apply_batch(
        p: &TiledParams,
        accumulators: &mut [[T::Accumulator; WIDTH]; LINES],
        [pixels, taps]: [Shared<T::Accumulator>; 2],
        is_wanted: impl Fn(u32) -> bool,
        count: u32,
    ) {
        const RUN: usize = TAP_BATCH as usize;
        let (mut under, mut weights) =
            ([T::Accumulator::ZERO; MOST_PIXELS], [[T::Accumulator::ZERO; RUN]; LINES]);
        pixels.load_vector(&mut under[..WIDTH + RUN]);
        for line in 0..LINES as u32 {
            let from = if BY_FILTER { taps.at(line * TAP_BATCH) } else { taps.before(line * p.taps.pitch) };
            from.load_vector(&mut weights[line as usize]);
        }
        if BY_FILTER {
            for tap in 0..RUN {
                if tap > 0 && tap as u32 >= count {
                    break;
                }
                for turn in 0..WIDTH * LINES {
                    let (line, i) = (turn / WIDTH, turn % WIDTH);
                    let weight = weights[(tap * LINES + line) / RUN][(tap * LINES + line) % RUN];
                    accumulators[line][i] = weight.fma(under[i + tap], accumulators[line][i]);
                }
            }
            return;
        }
        for line in 0..LINES {
            for tap in 0..RUN {
                if if tap == 0 { !is_wanted(line as u32) } else { tap as u32 >= count } {
                    break;
                }
                for i in 0..WIDTH {
                    accumulators[line][i] = weights[line][tap].fma(under[i + tap], accumulators[line][i]);
                }
            }
        }
    }

    /// Applies this thread's slice of the stage.
    #[inline(always)]
    unsafe fn apply(
        p: &TiledParams,
        accumulators: &mut [[T::Accumulator; WIDTH]; LINES],
        [rows, columns]: [u32; 2],
    ) {
        let ([strip, row, set, image], slice) = p.thread_tile.coordinates(hw::thread_index());
        let first_tap = slice * p.slice_rows;
        if first_tap >= rows || columns == 0 {
            return;
        }
        let (rows, tap_pitch) = ((rows - first_tap).min(p.slice_rows), Self::FILTERS * p.taps.pitch);
        let first_row = image * p.pixels.height.get() + row * Self::ROWS + first_tap;
        let mut pixels = p.pixels.elements().at(first_row * p.pixels.pitch + strip * WIDTH as u32);
        let mut taps = p.taps.elements().at((set * p.taps.height.get() + first_tap) * tap_pitch);
        for step in 0..rows + Self::ROWS - 1 {
            // At the top and the bottom, a row of pixels is under only some of the thread's rows. The others' taps are
            // loaded from beside the plane, and not used.
            let is_wanted = |line: u32| step.wrapping_sub(line) < rows;
            let (mut run, mut left) = ([pixels, taps], columns);
            while left >= TAP_BATCH {
                Self::apply_batch(p, accumulators, run, is_wanted, TAP_BATCH);
                (run, left) = (
                    [run[0].at(TAP_BATCH), run[1].at(TAP_BATCH * Self::FILTERS)],
                    hw::opaque(left - TAP_BATCH),
                );
            }
            if left > 0 {
                Self::apply_batch(p, accumulators, run, is_wanted, columns % TAP_BATCH);
            }
            (pixels, taps) = (pixels.at(p.pixels.pitch), taps.at(tap_pitch));
        }
    }

    /// The accumulators leave by way of shared memory, which coalesces the stores and lets the slices add up.
    #[inline(always)]
    unsafe fn store(p: &TiledParams, accumulators: &[[T::Accumulator; WIDTH]; LINES]) {
        // Storing the accumulators themselves as vectors would pin them to registers whose banks clash with the
        // pixels' in the loop. So they are multiplied by a one that ptxas cannot see.
        let (passes, one) = (LINES / LINES_IN_PASS, T::Accumulator::from_count(p.slices.min(1)));
        for pass in 0..if passes > 1 { hw::opaque(passes as u32) } else { 1 } {
            hw::sync_threads();
            for line in 0..LINES {
                let slot = (line % LINES_IN_PASS) as u32 * THREADS + hw::thread_index();
                if (line / LINES_IN_PASS) as u32 == pass {
                    let mut copies = accumulators[line];
                    for i in 0..WIDTH {
                        copies[i] = copies[i] * one;
                    }
                    Shared::base().at(slot * WIDTH as u32).store_vector(&copies);
                }
            }
            hw::sync_threads();
            Self::finish(
                p,
                &Self::work(p, hw::opaque(hw::block_index() + pass) - pass),
                pass * LINES_IN_PASS as u32,
            );
        }
    }

    /// Runs the epilogue on the lines in shared memory. A thread takes one vec4 from each.
    #[inline(always)]
    unsafe fn finish(p: &TiledParams, work: &WorkTile, first_line: u32) {
        let ([z, y, x], [columns, rows, filters, images]) = (work.out_pixel, Self::tile(p));
        let epilogue = p.conv_params.epilogue_from::<T>([work.image, work.group, work.filter, z, y, x]);
        let (rows, columns) = (
            p.conv_params.geometry[1].outputs_from(y, rows),
            p.conv_params.geometry[2].outputs_from(x, columns),
        );
        let (images, filters) =
            (remaining(work.image, p.images, images), remaining(work.filter, p.filters, filters));
        let (slice_vec4s, mut index) = (p.slice_threads * WIDTH as u32 / 4, hw::thread_index());
        while index < slice_vec4s {
            let (rest, vec4) = p.row_vec4s.divmod(index);
            let (rest, row) = p.thread_tile.divisor(1).divmod(rest);
            let (image, filter) = p.thread_tile.divisor(2).divmod(rest);
            // The lines run down the epilogue's rows.
            let (line, lines, other, others) =
                if BY_FILTER { (filter, filters, row, rows) } else { (row, rows, filter, filters) };
            let line = line * LINES as u32 + first_line;
            if (4 * vec4 < columns) & (line < lines) & (other < others) & (image < images) {
                let accumulators = |slice: u32| {
                    let mut stack = [[T::Accumulator::ZERO; 4]; LINES_IN_PASS];
                    for i in 0..LINES_IN_PASS {
                        let start = i as u32 * THREADS * WIDTH as u32;
                        Shared::base()
                            .at(start + 4 * (slice * slice_vec4s + index))
                            .load_vector(&mut stack[i]);
                    }
                    stack
                };
                let (mut stack, mut slice) = (accumulators(0), 1);
                while slice < p.slices {
                    let terms = accumulators(slice);
                    for i in 0..LINES_IN_PASS {
                        stack[i] = add_vec4(stack[i], terms[i]);
                    }
                    slice = hw::opaque(slice + 1);
                }
                let corner = Vec4 {
                    batch: [other as u64, image as u64],
                    split: work.split,
                    row: 0,
                    column: 0,
                    len: 4,
                };
                epilogue.store_stack::<T, 1>(
                    &corner.moved(line, 4 * vec4, columns),
                    lines - line,
                    &mut stack,
                );
            }
            index = hw::opaque(index + THREADS);
        }
    }
}

impl<T: Float, const WIDTH: usize, const LINES: usize, const BY_FILTER: bool, const IN_FLIGHT: usize> Kernel
    for Tiled<T, WIDTH, LINES, BY_FILTER, IN_FLIGHT>
{
    type Params = TiledParams;
    type Traits = TiledTraits;
    const TRAITS: TiledTraits =
        TiledTraits { dtype: T::DTYPE, width: WIDTH as u32, lines: LINES as u32, by_filter: BY_FILTER };
    const THREADS: u32 = THREADS;
    /// The most that every card allows.
    const SHARED_BYTES: u32 = 48 << 10;

    #[inline(always)]
    unsafe fn run(p: &TiledParams) {
        let mut accumulators = [[T::Accumulator::ZERO; WIDTH]; LINES];
        let mut index = p.split_tiles.divmod(hw::block_index()).0 * p.stages_per_split;
        let end = p.stage_count.min(index + p.stages_per_split);
        while index < end {
            let stage = p.stage(index);
            // Working the work tile out afresh keeps it out of the registers while they are full of accumulators.
            Self::load(p, &stage, hw::opaque(hw::block_index() + index) - index);
            p.conv_params.prefetch.fetch(THREADS);
            Self::apply(p, &mut accumulators, stage.taps);
            index += 1;
        }
        Self::store(p, &accumulators);
    }
}
