//! Direct convolution on tiles in shared memory, with threads spread over the positions.
//!
//! A block takes a tile of outputs through *stages*: one channel, and a rectangle of taps small enough that they and
//! the cells under them fit shared memory. A thread holds `LINES` strips of `WIDTH` outputs, which all use each row of
//! cells that it loads. They are one row of as many filters if `BY_FILTER`, and otherwise as many rows of one filter.
//! `WIDTH` is an odd number of vectors, so neighbouring threads load from different banks.

use super::border::Border;
use super::plane::{Plane, BAND};
use super::{Layer, TAP_RUN};
use crate::element::{Float, Kind, Number, Real};
use crate::gemm::epilogue::{add_quads, Quad};
use crate::hw::{self, WARP};
use crate::index::{remaining, span, Divisor32, Radix};
use crate::kernel::Kernel;
use crate::pointer::Shared;
use core::marker::PhantomData;

pub const THREADS: u32 = 128;
/// The most cells under a strip and a run of taps.
const MOST_CELLS: usize = 24;
/// The lines of sums that shared memory holds at once.
const LINES_IN_PASS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct TiledTraits {
    pub kind: Kind,
    pub width: u32,
    pub lines: u32,
    pub by_filter: bool,
}

/// The epilogue's matrices have x along their rows, and the axis of the lines down their columns: the filters or y.
/// They are batched by the other of those, and by image.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TiledParams {
    pub layer: Layer,
    /// Along y and x. Along z there are only zeros.
    pub borders: [Border; 2],
    /// The value of a constant border.
    pub constant: f64,
    pub images: u64,
    pub filters: u64,
    /// A block's tile and phase along x, the same along y, its filters, group, z and images, and then its split.
    pub jobs: Radix<8>,
    pub split_jobs: Divisor32,
    /// A stage's taps and phase along x, the same along y, its tap along z, and then its channel.
    pub stages: Radix<5>,
    pub stage_count: u32,
    pub stages_per_split: u32,
    /// The rows and the columns of taps in a stage.
    pub stage_taps: [u32; 2],
    /// A thread's strip, row, filters and image within the tile, and then its slice.
    pub team: Radix<4>,
    /// Where a tile has few outputs, this many threads share each, and take so many rows of a stage's taps apiece.
    pub slices: u32,
    pub slice_rows: u32,
    /// The threads of one slice.
    pub slice_threads: u32,
    pub row_quads: Divisor32,
    /// Above 0, the cells load as vectors, this many rows at a time. That needs contiguous and aligned rows, and zeros
    /// beyond their ends.
    pub vector_rows: u32,
    /// How far into its vector a stage's first cell then lies.
    pub shift: u32,
    pub cells: Plane,
    pub taps: Plane,
}

/// A block's first output, and its split.
struct Job {
    image: u64,
    group: u64,
    filter: u64,
    position: [u64; 3],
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
        let ([x, x_phase, y, y_phase, z], channel) = self.stages.digits(index);
        let ([_, height, width], [rows, columns]) = (&self.layer.slides, self.stage_taps);
        let y = y as u64 * rows as u64 * height.tap_period.get() + y_phase as u64;
        let x = x as u64 * columns as u64 * width.tap_period.get() + x_phase as u64;
        let taps = [height.taps_from(y, rows), width.taps_from(x, columns)];
        Stage { channel: channel as u64, first: [z as u64, y, x], taps }
    }
}

/// A thread has `RUNS` vectors of cells in flight as it loads them.
pub struct Tiled<T, const WIDTH: usize, const LINES: usize, const BY_FILTER: bool, const RUNS: usize>(
    PhantomData<T>,
);

impl<T: Float, const WIDTH: usize, const LINES: usize, const BY_FILTER: bool, const RUNS: usize>
    Tiled<T, WIDTH, LINES, BY_FILTER, RUNS>
{
    /// Of one thread.
    const ROWS: u32 = if BY_FILTER { 1 } else { LINES as u32 };
    const FILTERS: u32 = if BY_FILTER { LINES as u32 } else { 1 };

    /// A block's columns, rows, filters and images.
    #[inline(always)]
    fn tile(p: &TiledParams) -> [u32; 4] {
        let count = |axis: usize| p.team.divisor(axis).get();
        [count(0) * WIDTH as u32, count(1) * Self::ROWS, count(2) * Self::FILTERS, count(3)]
    }

    #[inline(always)]
    fn job(p: &TiledParams, index: u32) -> Job {
        let ([x, x_phase, y, y_phase, filter, group, z, image], split) = p.jobs.digits(index);
        let [columns, rows, filters, images] = Self::tile(p);
        let first = |axis: usize, tile: u32, len: u32, phase: u32| {
            tile as u64 * len as u64 * p.layer.slides[axis].position_period.get() + phase as u64
        };
        Job {
            image: image as u64 * images as u64,
            group: group as u64,
            filter: filter as u64 * filters as u64,
            position: [z as u64, first(1, y, rows, y_phase), first(2, x, columns, x_phase)],
            split,
        }
    }

    /// Each of the four warps fills one of a stage's four tables.
    #[inline(always)]
    unsafe fn describe(p: &TiledParams, stage: &Stage, index: u32) {
        let Layer { input, filters, slides: [depth, height, width], .. } = &p.layer;
        let Stage { channel, first: [z, y, x], taps: [rows, columns] } = *stage;
        let [tile_columns, tile_rows, tile_filters, tile_images] = Self::tile(p);
        match hw::thread_index() / WARP {
            0 => {
                let job = Self::job(p, index);
                let (z, top) = (depth.cell(job.position[0], z) as u64, height.cell(job.position[1], y));
                let images = if z < depth.cells { remaining(job.image, p.images, tile_images) } else { 0 };
                p.cells.describe_rows::<T>(
                    #[inline(always)]
                    |entry| {
                        let (image, row) = p.cells.height.divide(entry);
                        let y = p.borders[0].source(top.wrapping_add(span(row as u64, height.step())))?;
                        let address = input.at([job.image + image as u64, job.group, channel, z, y, 0]);
                        Some(address).filter(|_| (image < images) & (row + 1 < tile_rows + rows))
                    },
                );
            }
            1 => {
                let left = width.cell(Self::job(p, index).position[2], x) - p.shift as i64;
                let apart = if p.vector_rows > 0 { 4 } else { 1 };
                p.cells.describe_columns::<T>(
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
                let job = Self::job(p, index);
                p.taps.describe_rows::<T>(
                    #[inline(always)]
                    |entry| {
                        let (set, row) = p.taps.height.divide(entry / Self::FILTERS);
                        let filter = set * Self::FILTERS + entry % Self::FILTERS;
                        let y = y.wrapping_add((row as u64).wrapping_mul(height.tap_period.get()));
                        let address = filters.at([job.filter + filter as u64, job.group, channel, z, y, x]);
                        Some(address).filter(|_| {
                            (filter < remaining(job.filter, p.filters, tile_filters)) & (row < rows)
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
    unsafe fn load(p: &TiledParams, stage: &Stage, job: u32) {
        Self::describe(p, stage, job);
        // This also waits for those who still read the stage before.
        hw::sync_threads();
        if BY_FILTER {
            // Interleaved, the weights of all the lines lie at fixed distances from one address.
            p.taps.load::<T, LINES, 4, true>(THREADS, T::zeroed());
        } else {
            p.taps.load::<T, BAND, 1, false>(THREADS, T::zeroed());
        }
        if p.vector_rows > 0 {
            p.cells.load_vectors::<T, RUNS>(p.vector_rows, p.shift);
        } else {
            p.cells.load::<T, BAND, 4, false>(THREADS, T::narrow(Number::from_f64(p.constant)));
        }
        hw::sync_threads();
    }

    /// Applies `count` taps, at most a run, to each line that `is_wanted`. The taps are those of the first line.
    #[inline(always)]
    unsafe fn apply_run(
        p: &TiledParams,
        sums: &mut [[T::Sum; WIDTH]; LINES],
        [cells, taps]: [Shared<T::Sum>; 2],
        is_wanted: impl Fn(u32) -> bool,
        count: u32,
    ) {
        const RUN: usize = TAP_RUN as usize;
        let (mut under, mut weights) = ([T::Sum::ZERO; MOST_CELLS], [[T::Sum::ZERO; RUN]; LINES]);
        cells.load_run(&mut under[..WIDTH + RUN]);
        for line in 0..LINES as u32 {
            let from = if BY_FILTER { taps.at(line * TAP_RUN) } else { taps.before(line * p.taps.pitch) };
            from.load_run(&mut weights[line as usize]);
        }
        if BY_FILTER {
            for tap in 0..RUN {
                if tap > 0 && tap as u32 >= count {
                    break;
                }
                for turn in 0..WIDTH * LINES {
                    let (line, i) = (turn / WIDTH, turn % WIDTH);
                    let weight = weights[(tap * LINES + line) / RUN][(tap * LINES + line) % RUN];
                    sums[line][i] = weight.fma(under[i + tap], sums[line][i]);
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
                    sums[line][i] = weights[line][tap].fma(under[i + tap], sums[line][i]);
                }
            }
        }
    }

    /// Applies this thread's slice of the stage.
    #[inline(always)]
    unsafe fn apply(p: &TiledParams, sums: &mut [[T::Sum; WIDTH]; LINES], [rows, columns]: [u32; 2]) {
        let ([strip, row, set, image], slice) = p.team.digits(hw::thread_index());
        let first_tap = slice * p.slice_rows;
        if first_tap >= rows || columns == 0 {
            return;
        }
        let (rows, tap_pitch) = ((rows - first_tap).min(p.slice_rows), Self::FILTERS * p.taps.pitch);
        let first_row = image * p.cells.height.get() + row * Self::ROWS + first_tap;
        let mut cells = p.cells.elements().at(first_row * p.cells.pitch + strip * WIDTH as u32);
        let mut taps = p.taps.elements().at((set * p.taps.height.get() + first_tap) * tap_pitch);
        for step in 0..rows + Self::ROWS - 1 {
            // At the top and the bottom, a row of cells is under only some of the thread's rows. The others' taps are
            // loaded from beside the plane, and not used.
            let is_wanted = |line: u32| step.wrapping_sub(line) < rows;
            let (mut run, mut left) = ([cells, taps], columns);
            while left >= TAP_RUN {
                Self::apply_run(p, sums, run, is_wanted, TAP_RUN);
                (run, left) =
                    ([run[0].at(TAP_RUN), run[1].at(TAP_RUN * Self::FILTERS)], hw::opaque(left - TAP_RUN));
            }
            if left > 0 {
                Self::apply_run(p, sums, run, is_wanted, columns % TAP_RUN);
            }
            (cells, taps) = (cells.at(p.cells.pitch), taps.at(tap_pitch));
        }
    }

    /// The sums leave by way of shared memory, which coalesces the stores and lets the slices add up.
    #[inline(always)]
    unsafe fn store(p: &TiledParams, sums: &[[T::Sum; WIDTH]; LINES]) {
        // Storing the sums themselves as vectors would pin them to registers whose banks clash with the
        // cells' in the loop. So they are multiplied by a one that ptxas cannot see.
        let (passes, one) = (LINES / LINES_IN_PASS, T::Sum::from_count(p.slices.min(1)));
        for pass in 0..if passes > 1 { hw::opaque(passes as u32) } else { 1 } {
            hw::sync_threads();
            for line in 0..LINES {
                let slot = (line % LINES_IN_PASS) as u32 * THREADS + hw::thread_index();
                if (line / LINES_IN_PASS) as u32 == pass {
                    let mut copies = sums[line];
                    for i in 0..WIDTH {
                        copies[i] = copies[i] * one;
                    }
                    Shared::base().at(slot * WIDTH as u32).store_run(&copies);
                }
            }
            hw::sync_threads();
            Self::finish(
                p,
                &Self::job(p, hw::opaque(hw::block_index() + pass) - pass),
                pass * LINES_IN_PASS as u32,
            );
        }
    }

    /// Runs the epilogue on the lines in shared memory. A thread takes one quad from each.
    #[inline(always)]
    unsafe fn finish(p: &TiledParams, job: &Job, first_line: u32) {
        let ([z, y, x], [columns, rows, filters, images]) = (job.position, Self::tile(p));
        let epilogue = p.layer.epilogue_from::<T>([job.image, job.group, job.filter, z, y, x]);
        let (rows, columns) =
            (p.layer.slides[1].positions_from(y, rows), p.layer.slides[2].positions_from(x, columns));
        let (images, filters) =
            (remaining(job.image, p.images, images), remaining(job.filter, p.filters, filters));
        let (slice_quads, mut index) = (p.slice_threads * WIDTH as u32 / 4, hw::thread_index());
        while index < slice_quads {
            let (rest, quad) = p.row_quads.divide(index);
            let (rest, row) = p.team.divisor(1).divide(rest);
            let (image, filter) = p.team.divisor(2).divide(rest);
            // The lines run down the epilogue's rows.
            let (line, lines, other, others) =
                if BY_FILTER { (filter, filters, row, rows) } else { (row, rows, filter, filters) };
            let line = line * LINES as u32 + first_line;
            if (4 * quad < columns) & (line < lines) & (other < others) & (image < images) {
                let sums = |slice: u32| {
                    let mut stack = [[T::Sum::ZERO; 4]; LINES_IN_PASS];
                    for i in 0..LINES_IN_PASS {
                        let start = i as u32 * THREADS * WIDTH as u32;
                        Shared::base().at(start + 4 * (slice * slice_quads + index)).load_run(&mut stack[i]);
                    }
                    stack
                };
                let (mut stack, mut slice) = (sums(0), 1);
                while slice < p.slices {
                    let terms = sums(slice);
                    for i in 0..LINES_IN_PASS {
                        stack[i] = add_quads(stack[i], terms[i]);
                    }
                    slice = hw::opaque(slice + 1);
                }
                let corner =
                    Quad { batch: [other as u64, image as u64], split: job.split, row: 0, column: 0, len: 4 };
                epilogue.store_stack::<T, 1>(
                    &corner.moved(line, 4 * quad, columns),
                    lines - line,
                    &mut stack,
                );
            }
            index = hw::opaque(index + THREADS);
        }
    }
}

impl<T: Float, const WIDTH: usize, const LINES: usize, const BY_FILTER: bool, const RUNS: usize> Kernel
    for Tiled<T, WIDTH, LINES, BY_FILTER, RUNS>
{
    type Params = TiledParams;
    type Traits = TiledTraits;
    const TRAITS: TiledTraits =
        TiledTraits { kind: T::KIND, width: WIDTH as u32, lines: LINES as u32, by_filter: BY_FILTER };
    const THREADS: u32 = THREADS;
    /// The most that every card allows.
    const SHARED_BYTES: u32 = 48 << 10;

    #[inline(always)]
    unsafe fn run(p: &TiledParams) {
        let mut sums = [[T::Sum::ZERO; WIDTH]; LINES];
        let mut index = p.split_jobs.divide(hw::block_index()).0 * p.stages_per_split;
        let end = p.stage_count.min(index + p.stages_per_split);
        while index < end {
            let stage = p.stage(index);
            // Working the job out afresh keeps it out of the registers while they are full of sums.
            Self::load(p, &stage, hw::opaque(hw::block_index() + index) - index);
            p.layer.ahead.fetch(THREADS);
            Self::apply(p, &mut sums, stage.taps);
            index += 1;
        }
        Self::store(p, &sums);
    }
}
