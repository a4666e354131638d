//! The epilogue by TMA. A warp writes its results to shared memory a *box* at a time, and TMA stores each box while the
//! warp goes on to the next, or to its next work tile. TMA also drops whatever lies outside the output.

use super::addends::Addends;
use super::config::STORE_BUFFERS;
use super::params::{HopperParams, StoreMode, OUTPUT_MAP};
use crate::element::Float;
use crate::gemm::fragments::WarpTile;
use crate::hw::{self, WARP};

/// A warp stores boxes of its 16 rows by 128 bytes.
pub const BOX_ROWS: u32 = 16;
pub const BOX_LINE_BYTES: u32 = 128;
pub const BOX_BYTES: u32 = BOX_ROWS * BOX_LINE_BYTES;

/// A warp's own buffers in shared memory, of one box each, used in rotation. Warps never wait for each other here.
pub struct BoxStore {
    buffers: u32,
    next: u32,
}

impl BoxStore {
    #[inline(always)]
    pub fn new(buffers: u32) -> Self {
        Self { buffers, next: 0 }
    }

    /// Stores the accumulators times alpha.
    #[inline(always)]
    pub unsafe fn store_plain<T: Float<Accumulator = f32>>(
        &mut self,
        p: &HopperParams,
        tile: &WarpTile<f32>,
    ) {
        self.store::<T, false>(p, p.store_mode, tile);
    }

    /// As [`Self::store_plain`], for the `f32` output of half operands. That is only ever stored by rows.
    #[inline(always)]
    pub unsafe fn store_wide(&mut self, p: &HopperParams, tile: &WarpTile<f32>) {
        self.store::<f32, false>(p, StoreMode::Rows, tile);
    }

    #[inline(always)]
    pub unsafe fn store_with_addends<T: Float<Accumulator = f32>>(
        &mut self,
        p: &HopperParams,
        tile: &WarpTile<f32>,
    ) {
        self.store::<T, true>(p, p.store_mode, tile);
    }

    #[inline(always)]
    unsafe fn store<T: Float<Accumulator = f32>, const ADDENDS: bool>(
        &mut self,
        p: &HopperParams,
        store_mode: StoreMode,
        tile: &WarpTile<f32>,
    ) {
        let (lane, box_columns) = (hw::thread_index() % WARP, BOX_LINE_BYTES / T::BYTES as u32);
        let corner = &tile.corner;
        // TMA counts in 32 bits, and so can all of this.
        let (row, first_column, schedule) = (corner.row as u32, corner.column as u32, &p.gemm.schedule);
        // The box's coordinates in the output's map, apart from its column: those of its first pixel, or else its row
        // and then its place in the batch.
        let batch = [corner.batch[0] as u32, corner.batch[1] as u32 + corner.split * p.split_step];
        let mut place = [row, batch[0], batch[1], 0];
        if store_mode == StoreMode::Pixels {
            let ([x, y, z], image) = p.pixels.coordinates(row);
            place = [x, y, z, image];
        }
        let (columns, addends) =
            (if row < schedule.m as u32 { schedule.n as u32 } else { 0 }, Addends::<T>::new(&p.gemm, corner));
        for index in 0..tile.columns / box_columns {
            let (column, mut results) = (index * box_columns, [0.0; 32]);
            if first_column + column >= columns {
                break;
            }
            let results = &mut results[..box_columns as usize / 2];
            for i in 0..results.len() {
                results[i] = tile.accumulators[column as usize / 2 + i] * p.gemm.epilogue.alpha as f32;
            }
            if ADDENDS {
                addends.apply(&p.gemm.epilogue, column, results);
            }
            let buffer = self.buffers + self.next * BOX_BYTES;
            self.next = (self.next + 1) % STORE_BUFFERS;
            // TMA must have read what was last put in this buffer.
            if lane == 0 {
                hw::wait_stores(STORE_BUFFERS - 1);
            }
            hw::sync_warp();
            let is_transposed = T::BYTES == 4 && store_mode == StoreMode::Columns;
            if is_transposed {
                Self::stage_columns(buffer, results);
            } else {
                Self::stage_rows::<T>(buffer, results);
            }
            hw::fence_async_proxy();
            hw::sync_warp();
            let column = first_column + column;
            if lane == 0 && store_mode == StoreMode::Pixels {
                let [x, y, z, image] = place;
                hw::pixel_store(buffer, p.map(OUTPUT_MAP), [column, x, y, z, image]);
            } else if lane == 0 {
                let [row, inner, outer, _] = place;
                hw::tensor_store(
                    buffer,
                    p.map(OUTPUT_MAP),
                    if is_transposed { [row, column, inner, outer] } else { [column, row, inner, outer] },
                );
            }
        }
    }

    /// Writes a box to shared memory as 32 lines of 16 rows.
    #[inline(always)]
    unsafe fn stage_columns(buffer: u32, results: &[f32]) {
        let (lane, line_bytes) = (hw::thread_index() % WARP, 4 * BOX_ROWS);
        for i in 0..16 {
            let (row, column) = (i / 2 % 2 * 8 + lane / 4, lane % 4 * 2 + i % 2);
            let to = buffer + hw::swizzle(column * line_bytes + 4 * row, line_bytes) + i / 4 * 8 * line_bytes;
            hw::store_shared(to, 4, [results[i as usize].to_bits(), 0, 0, 0]);
        }
    }

    /// Writes a box to shared memory as a line for each row.
    #[inline(always)]
    unsafe fn stage_rows<T: Float<Accumulator = f32>>(buffer: u32, results: &[f32]) {
        let lane = hw::thread_index() % WARP;
        let address = |row: u32, byte: u32| buffer + hw::swizzle(row * BOX_LINE_BYTES + byte, BOX_LINE_BYTES);
        let pair = |i: usize| T::packed(&T::narrow_pair(results[2 * i], results[2 * i + 1]));
        for i in 0..4 {
            if T::BYTES == 2 {
                let words = [pair(4 * i)[0], pair(4 * i + 1)[0], pair(4 * i + 2)[0], pair(4 * i + 3)[0]];
                hw::store_matrices(address(lane % 16, 32 * i as u32 + lane / 16 * 16), words);
            } else {
                hw::store_shared(address(lane / 4, 32 * i as u32 + lane % 4 * 8), 8, pair(2 * i));
                hw::store_shared(address(lane / 4 + 8, 32 * i as u32 + lane % 4 * 8), 8, pair(2 * i + 1));
            }
        }
    }

    /// Shared memory must outlive the stores that read it.
    #[inline(always)]
    pub unsafe fn wait_until_stored(&self) {
        if hw::thread_index() % WARP == 0 {
            hw::wait_stores(0);
        }
    }
}
