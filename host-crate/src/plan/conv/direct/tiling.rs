//! A way to cut a convolution into the work tiles and k-iterations of the [tiled
//! kernel](warpfold_kernels::conv::direct::tiled), and the layout of a block's shared memory that follows from it.

use super::common::{Numbering, Phases};
use crate::plan::builder::{self, Planned};
use crate::plan::conv::convolution::{Border, Convolution};
use crate::plan::geometry::{HEIGHT, WIDTH};
use warpfold_kernels::conv::axis::{CHANNEL, GROUP, IMAGE, X, Z};
use warpfold_kernels::conv::direct::TAP_BATCH;
use warpfold_kernels::conv::direct::shared_tile::{ROW_BATCH, SharedTile};
use warpfold_kernels::conv::direct::tiled::params::{IterationAxes, Taps, TileAxes, TiledParams, WorkAxes};
use warpfold_kernels::conv::direct::tiled::{THREADS, TiledTraits};
use warpfold_kernels::index::FastDivmod32;
use warpfold_kernels::kernel::{Entry, EntryPoint};

/// The pixels in a vector of the input.
pub const VECTOR: u32 = 4;
/// Shared memory has this many banks of four bytes, and serves the 16-byte loads of eight threads at once.
const BANKS: u32 = 32;
const THREADS_AT_ONCE: u32 = 8;
/// An entry of a [`SharedTile`]'s tables.
const TABLE_ENTRY_BYTES: u32 = 8;
/// The search for the largest k-iteration starts from no more than this many rows of taps, and batches in a row.
const MOST_TRIED: u64 = 256;

#[derive(Clone, Copy)]
pub struct Tiling<'a> {
    pub conv: &'a Convolution,
    pub kernel: &'static Entry<TiledParams, TiledTraits>,
    /// If the input can load as vectors: how far into one each k-iteration's first pixel lies.
    pub shift: Option<u32>,
    y: Phases,
    x: Phases,
    /// The threads of one slice. Each has a thread tile of outputs.
    pub threads: TileAxes<u32>,
    /// Of one k-iteration.
    pub taps: Taps,
}

/// A block's shared memory.
pub struct SharedLayout {
    pub pixels: SharedTile,
    pub taps: SharedTile,
    bytes: u32,
}

/// Where a tile leaves threads idle, several slices of threads share it. Each takes so many `rows` of the taps.
pub struct Slices {
    pub count: u32,
    pub rows: u32,
}

/// [`builder::balanced`], for a count of threads or taps.
fn balanced(len: u64, most: u32) -> u32 {
    builder::balanced(len, most.into()) as u32
}

impl<'a> Tiling<'a> {
    /// With one thread and one tap.
    pub fn smallest(conv: &'a Convolution, kernel: &'static Entry<TiledParams, TiledTraits>) -> Self {
        let width = conv.geometry[WIDTH];
        let has_vectors = width.stride == 1
            && width.dilation == 1
            && conv.input.has_vectors(X, VECTOR as usize)
            && conv.border == Border::ZEROS;
        Self {
            conv,
            kernel,
            shift: has_vectors.then(|| (-width.padding).rem_euclid(VECTOR as isize) as u32),
            y: Phases::new(&conv.geometry[HEIGHT]),
            x: Phases::new(&width),
            threads: TileAxes::from_array([1; 4]),
            taps: Taps { rows: 1, columns: 1 },
        }
    }

    /// The threads that would cover one whole phase of the outputs.
    fn threads_to_cover(&self) -> TileAxes<u64> {
        let (shape, each) = (&self.conv.outputs.array.shape, self.kernel.traits.thread_tile());
        TileAxes {
            x: self.x.out_pixels.div_ceil(each.x.into()),
            y: self.y.out_pixels.div_ceil(each.y.into()),
            filters: (shape[CHANNEL] as u64).div_ceil(each.filters.into()),
            images: shape[IMAGE] as u64,
        }
    }

    /// The outputs of a block.
    fn tile(&self) -> TileAxes<u32> {
        let (threads, each) = (self.threads.into_array(), self.kernel.traits.thread_tile().into_array());
        TileAxes::from_array(std::array::from_fn(|axis| threads[axis] * each[axis]))
    }

    /// Shares a block's threads out, with at `most` so many along each axis. They go first to x, and then to the
    /// filters, y and the images. Any that are left make further [`Slices`].
    pub fn with_threads(self, most: TileAxes<u32>) -> Self {
        let (cover, mut left) = (self.threads_to_cover(), THREADS);
        let mut take = |wanted: u64, most: u32| {
            let threads = balanced(wanted, most.min(left));
            left /= threads;
            threads
        };
        let (x, filters) = (take(cover.x, most.x), take(cover.filters, most.filters));
        let (y, images) = (take(cover.y, most.y), take(cover.images, most.images));
        Self { threads: TileAxes { x, y, filters, images }, ..self }
    }

    /// With the most taps in a k-iteration that fit shared memory, if even one does.
    pub fn with_most_taps(mut self) -> Option<Self> {
        let row_batches = self.x.taps.div_ceil(TAP_BATCH.into());
        let [mut rows, mut batches] = [self.y.taps, row_batches].map(|len| len.min(MOST_TRIED) as u32);
        while rows > 0 && batches > 0 {
            let columns = u64::from(balanced(row_batches, batches) * TAP_BATCH).min(self.x.taps);
            self.taps = Taps { rows: balanced(self.y.taps, rows), columns: columns as u32 };
            if self.shared_layout().bytes <= self.kernel.point.shared_bytes {
                return Some(self);
            }
            // Long rows of taps spread the cost of starting each.
            let shrunk = if batches > 2 * rows || rows == 1 { &mut batches } else { &mut rows };
            *shrunk = *shrunk * 3 / 4;
        }
        None
    }

    /// As [`Self::with_most_taps`], with as many fewer threads as that takes. One thread's tile always fits.
    pub fn shrunk_to_fit(mut self) -> Self {
        let cover = self.threads_to_cover();
        loop {
            if let Some(fitted) = self.with_most_taps() {
                return fitted;
            }
            // Each row of a tile has a halo beside it, so a tall and narrow tile takes the most room.
            let TileAxes { x, y, filters, images } = &mut self.threads;
            let axes = [(images, cover.images), (y, cover.y), (x, cover.x), (filters, cover.filters)];
            let (threads, wanted) =
                axes.into_iter().find(|(threads, _)| **threads > 1).expect("one thread's tile fits");
            *threads = balanced(wanted, *threads / 2);
        }
    }

    /// The vectors in a row of input pixels with its halo, if they load so.
    pub fn row_vectors(&self) -> Option<u32> {
        let pixels = self.tile().x + self.taps.columns - 1;
        self.shift.map(|shift| (shift + pixels).div_ceil(VECTOR)).filter(|&vectors| vectors <= THREADS)
    }

    /// The pixels' tables and elements, and then the taps'.
    pub fn shared_layout(&self) -> SharedLayout {
        let (tile, thread_rows) = (self.tile(), self.kernel.traits.thread_tile().y);
        let element = self.conv.input.dtype.accumulator().bytes() as u32;
        let tap_pitch = self.taps.columns.next_multiple_of(TAP_BATCH);
        let after_tables =
            |table: u32, entries: u32| (table + TABLE_ENTRY_BYTES * entries).next_multiple_of(16);

        // If the threads that load at once span two rows, the second should start at the bank where the first ends.
        // This takes an element to be one bank wide, so `f64` may still have conflicts.
        let has_no_conflicts = |pitch: &u32| {
            self.threads.x.is_multiple_of(THREADS_AT_ONCE) || (thread_rows * pitch) % BANKS == tile.x % BANKS
        };
        let least_pitch = (tile.x + tap_pitch).max(VECTOR * self.row_vectors().unwrap_or(0));
        let mut pitches = (least_pitch..least_pitch + BANKS).step_by(VECTOR as usize);
        let height = tile.y + self.taps.rows - 1;
        let rows = (height * tile.images).next_multiple_of(ROW_BATCH as u32);
        let loads = self.row_vectors().unwrap_or(tile.x + self.taps.columns - 1);
        let pixels = SharedTile {
            height: FastDivmod32::new(height),
            rows,
            columns: FastDivmod32::new(loads),
            pitch: pitches.find(has_no_conflicts).unwrap_or(least_pitch),
            table: 0,
            // A row's first vector may start before its first pixel.
            start: after_tables(0, rows + loads) + VECTOR * element,
        };

        // Threads also load rows of taps from above and below those that there are, and do not use them. Those loads
        // must not reach a table, which a faster warp may be rewriting.
        let (stray, used) = (thread_rows - 1, self.taps.rows * tile.filters);
        let rows = used.next_multiple_of(if self.kernel.traits.by_filter { 1 } else { ROW_BATCH as u32 });
        let table = pixels.start + pixels.rows * pixels.pitch * element;
        let taps = SharedTile {
            height: FastDivmod32::new(self.taps.rows),
            rows,
            columns: FastDivmod32::new(self.taps.columns),
            pitch: tap_pitch,
            table,
            start: after_tables(table, rows + self.taps.columns) + stray * tap_pitch * element,
        };
        SharedLayout { pixels, taps, bytes: taps.start + rows.max(used + stray) * tap_pitch * element }
    }

    /// The kernel, with only the shared memory that this tiling needs, so that a multiprocessor holds more blocks.
    pub fn sized_kernel(&self) -> EntryPoint {
        let epilogue_bytes = self.kernel.traits.epilogue_bytes(self.slices().count * self.slice_threads());
        EntryPoint { shared_bytes: self.shared_layout().bytes.max(epilogue_bytes), ..self.kernel.point }
    }

    pub fn slice_threads(&self) -> u32 {
        self.threads.into_array().iter().product()
    }

    pub fn slices(&self) -> Slices {
        let rows = self.taps.rows.div_ceil(THREADS / self.slice_threads());
        Slices { count: self.taps.rows.div_ceil(rows), rows }
    }

    /// The blocks, with so many `splits`.
    pub fn work_tiles(&self, splits: u64) -> Planned<Numbering<8>> {
        let (cover, threads, shape) = (self.threads_to_cover(), self.threads, &self.conv.outputs.array.shape);
        let axes = WorkAxes {
            x: cover.x.div_ceil(threads.x.into()),
            x_phase: self.x.of_outputs,
            y: cover.y.div_ceil(threads.y.into()),
            y_phase: self.y.of_outputs,
            filters: cover.filters.div_ceil(threads.filters.into()),
            group: shape[GROUP] as u64,
            z: shape[Z] as u64,
            images: cover.images.div_ceil(threads.images.into()),
        };
        Numbering::new(axes.into_array(), splits)
    }

    /// The k-iterations of each output.
    pub fn iterations(&self) -> Planned<Numbering<5>> {
        let shape = &self.conv.filters.shape;
        let axes = IterationAxes {
            x: self.x.taps.div_ceil(self.taps.columns.into()),
            x_phase: self.x.of_taps,
            y: self.y.taps.div_ceil(self.taps.rows.into()),
            y_phase: self.y.of_taps,
            z: shape[Z] as u64,
        };
        Numbering::new(axes.into_array(), shape[CHANNEL] as u64)
    }
}
