//! The epilogue. The accumulators leave by way of shared memory, where the slices add up, and from where neighbouring
//! threads can store neighbouring outputs.

use super::params::{TiledParams, WorkTile};
use super::{Tiled, LINES_IN_PASS, THREADS};
use crate::element::{Arithmetic, Float, Real};
use crate::gemm::epilogue::{add_each, Vec4};
use crate::hw;
use crate::index::remaining;
use crate::pointer::Shared;

impl<T: Float, const WIDTH: usize, const LINES: usize, const BY_FILTER: bool, const IN_FLIGHT: usize>
    Tiled<T, WIDTH, LINES, BY_FILTER, IN_FLIGHT>
{
    #[inline(always)]
    pub(super) unsafe fn store(p: &TiledParams, accumulators: &[[T::Accumulator; WIDTH]; LINES]) {
        // A vector store needs adjacent registers. Storing the accumulators themselves would pin them to registers
        // whose banks clash with the pixels' in the mainloop. So copies are stored: the products with a 1 that ptxas
        // cannot see.
        let (passes, one) = (LINES / LINES_IN_PASS, T::Accumulator::from_count(p.slices.min(1)));
        let busy = p.slices * p.slice_threads;
        for pass in 0..if passes > 1 { hw::opaque(passes as u32) } else { 1 } {
            hw::sync_threads();
            for line in 0..LINES {
                let slot = (line % LINES_IN_PASS) as u32 * busy + hw::thread_index();
                if (line / LINES_IN_PASS) as u32 == pass && hw::thread_index() < busy {
                    let mut copies = accumulators[line];
                    for i in 0..WIDTH {
                        copies[i] = copies[i] * one;
                    }
                    Shared::base().at(slot * WIDTH as u32).store_vector(&copies);
                }
            }
            hw::sync_threads();
            let work = Self::work_tile(p, hw::opaque(hw::block_index() + pass) - pass);
            Self::store_pass(p, &work, pass * LINES_IN_PASS as u32);
        }
    }

    /// Adds up the slices of the lines that are in shared memory, and runs the epilogue on them. A thread takes the
    /// same vec4 of each of those lines.
    #[inline(always)]
    unsafe fn store_pass(p: &TiledParams, work: &WorkTile, first_line: u32) {
        let (tile, threads, [_, height, width]) = (Self::block_tile(p), p.threads_along(), &p.conv.geometry);
        let epilogue =
            p.conv.epilogue_from::<T>([work.image, work.group, work.filter, work.z, work.y, work.x]);
        // The part of the tile that is inside the output.
        let (rows, columns) = (height.outputs_from(work.y, tile.y), width.outputs_from(work.x, tile.x));
        let images = remaining(work.image, p.images, tile.images);
        let filters = remaining(work.filter, p.filters, tile.filters);
        let (slice_vec4s, mut index) = (p.slice_threads * WIDTH as u32 / 4, hw::thread_index());
        while index < slice_vec4s {
            let (rest, vec4) = p.row_vec4s.divmod(index);
            let (rest, row) = threads.y.divmod(rest);
            let (image, filter) = threads.filters.divmod(rest);
            // One of y and the filters is the axis of the lines, and the other is the epilogue's first batch axis.
            let (line, lines) = if BY_FILTER { (filter, filters) } else { (row, rows) };
            let (matrix, matrices) = if BY_FILTER { (row, rows) } else { (filter, filters) };
            let line = line * LINES as u32 + first_line;
            if (4 * vec4 < columns) & (line < lines) & (matrix < matrices) & (image < images) {
                let partial_sums = |slice: u32| {
                    let mut stack = [[T::Accumulator::ZERO; 4]; LINES_IN_PASS];
                    for i in 0..LINES_IN_PASS {
                        let start = i as u32 * p.slices * p.slice_threads * WIDTH as u32;
                        Shared::base()
                            .at(start + 4 * (slice * slice_vec4s + index))
                            .load_vector(&mut stack[i]);
                    }
                    stack
                };
                let (mut stack, mut slice) = (partial_sums(0), 1);
                while slice < p.slices {
                    let sums = partial_sums(slice);
                    for i in 0..LINES_IN_PASS {
                        stack[i] = add_each(stack[i], sums[i]);
                    }
                    slice = hw::opaque(slice + 1);
                }
                let batch = [matrix as u64, image as u64];
                let corner = Vec4 { batch, split: work.split, row: 0, column: 0, len: 4, is_upright: false };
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
