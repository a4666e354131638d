//! Brings a k-iteration's input pixels and taps to shared memory, as two [`SharedTile`](super::super::shared_tile)s.

use super::params::{Iteration, Taps, TiledParams};
use super::{Tiled, THREADS};
use crate::conv::axis::X;
use crate::conv::direct::shared_tile::ROW_BATCH;
use crate::conv::direct::DirectParams;
use crate::element::{Arithmetic, Float};
use crate::hw::{self, WARP};
use crate::index::{remaining, span};

impl<T: Float, const WIDTH: usize, const LINES: usize, const BY_FILTER: bool, const IN_FLIGHT: usize>
    Tiled<T, WIDTH, LINES, BY_FILTER, IN_FLIGHT>
{
    #[inline(always)]
    pub(super) unsafe fn load(p: &TiledParams, iteration: &Iteration, block: u32) {
        Self::fill_tables(p, iteration, block);
        // This also waits for the threads that are still reading the last k-iteration's elements.
        hw::sync_threads();
        if BY_FILTER {
            // With the filters interleaved, the weights of all a thread's lines lie at fixed distances from one
            // address.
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

    /// Each shared tile has a table of its rows' addresses and one of its columns' offsets. Each of the block's four
    /// warps fills one of the four. `None` marks a row or a column that is outside its array, or that no output needs.
    #[inline(always)]
    unsafe fn fill_tables(p: &TiledParams, iteration: &Iteration, block: u32) {
        let DirectParams { input, filters, geometry: [depth, height, width], .. } = &p.conv;
        let Iteration { channel, z, y, x, taps: Taps { rows, columns } } = *iteration;
        let tile = Self::block_tile(p);
        match hw::thread_index() / WARP {
            // The input's rows: those of the first image, then those of the next.
            0 => {
                let work = Self::work_tile(p, block);
                let (z, top) = (depth.in_pixel(work.z, z) as u64, height.in_pixel(work.y, y));
                let images =
                    if z < depth.in_pixels { remaining(work.image, p.images, tile.images) } else { 0 };
                p.pixels.describe_rows::<T>(
                    #[inline(always)]
                    |entry| {
                        let (image, row) = p.pixels.height.divmod(entry);
                        let y = p.y_border.source(top.wrapping_add(span(row as u64, height.step())))?;
                        let address = input.at([work.image + image as u64, work.group, channel, z, y, 0]);
                        Some(address).filter(|_| (image < images) & (row + 1 < tile.y + rows))
                    },
                );
            }
            // The input's columns, or its vectors of four.
            1 => {
                let left = width.in_pixel(Self::work_tile(p, block).x, x) - p.shift as i64;
                let apart = if p.vector_rows > 0 { 4 } else { 1 };
                p.pixels.describe_columns::<T>(
                    #[inline(always)]
                    |entry| {
                        let x = p
                            .x_border
                            .source(left.wrapping_add(span((entry * apart) as u64, width.step())))?;
                        Some(span(x, input.strides[X]))
                            .filter(|_| entry * apart + 1 < p.shift + tile.x + columns)
                    },
                );
            }
            // The taps' rows. The filters of one thread tile are interleaved row by row.
            2 => {
                let (work, interleaved) = (Self::work_tile(p, block), Self::THREAD_TILE.filters);
                p.taps.describe_rows::<T>(
                    #[inline(always)]
                    |entry| {
                        let (thread, row) = p.taps.height.divmod(entry / interleaved);
                        let filter = thread * interleaved + entry % interleaved;
                        let y = y.wrapping_add((row as u64).wrapping_mul(height.tap_period.get()));
                        let address = filters.at([work.filter + filter as u64, work.group, channel, z, y, x]);
                        Some(address).filter(|_| {
                            (filter < remaining(work.filter, p.filters, tile.filters)) & (row < rows)
                        })
                    },
                );
            }
            // The taps' columns.
            _ => {
                let apart = span(width.tap_period.get(), filters.strides[X]);
                p.taps.describe_columns::<T>(
                    #[inline(always)]
                    |column| Some(span(column as u64, apart)).filter(|_| column < columns),
                );
            }
        }
    }
}
