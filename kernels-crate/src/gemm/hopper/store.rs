//! The commonest epilogues by TMA, which lets a warp go on to its next work tile while its accumulators leave.

use super::addends::Addends;
use super::HopperParams;
use crate::element::Float;
use crate::gemm::fragments::WarpTile;
use crate::hw::{self, WARP};

/// A warp stores boxes of its 16 rows by 128 bytes.
pub const BOX_ROWS: u32 = 16;
pub const BOX_LINE_BYTES: u32 = 128;
pub const BOX_BYTES: u32 = BOX_ROWS * BOX_LINE_BYTES;

/// How the accumulators leave. All but the first need a map of the output, and an epilogue that [`BoxStore`] can apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum StoreMode {
    /// By ordinary stores.
    General,
    /// The output's rows are contiguous.
    Rows,
    /// Its columns are, and it is `f32`, as the operands are.
    Columns,
    /// Its rows are contiguous, and are pixels of images that need not be evenly spaced. It has an im2col map.
    Pixels,
}

/// A warp's own `BUFFERS` boxes of shared memory, used in turn. Warps never wait for each other here.
pub struct BoxStore<const BUFFERS: u32> {
    buffers: u32,
    next: u32,
}

impl<const BUFFERS: u32> BoxStore<BUFFERS> {
    #[inline(always)]
    pub fn new(buffers: u32) -> Self {
        Self { buffers, next: 0 }
    }

    /// Stores the accumulators as `T`s. The epilogue has only alpha, unless it is a `ADDENDS`'s. Those of [`StoreMode::Rows`] alone
    /// may be wider than the operands, in which case `WIDE` leaves the other store mode' code out.
    #[inline(always)]
    pub unsafe fn store<T: Float<Accumulator = f32>, const ADDENDS: bool, const WIDE: bool>(
        &mut self,
        p: &HopperParams,
        tile: &WarpTile<f32>,
    ) {
        let (lane, box_columns) = (hw::thread_index() % WARP, BOX_LINE_BYTES / T::BYTES as u32);
        let (corner, store_mode) = (&tile.corner, if WIDE { StoreMode::Rows } else { p.store_mode });
        // TMA counts in 32 bits, and so can all of this.
        let (row, first_column, schedule) = (corner.row as u32, corner.column as u32, &p.gemm.schedule);
        let mut place =
            [row, corner.batch[0] as u32, corner.batch[1] as u32 + corner.split * p.split_step, 0];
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
            self.next = (self.next + 1) % BUFFERS;
            if lane == 0 {
                hw::wait_stores(BUFFERS - 1);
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
            let (column, [w, x, y, z]) = (first_column + column, place);
            if lane == 0 && store_mode == StoreMode::Pixels {
                hw::pixel_store(buffer, p.map(2), [column, w, x, y, z]);
            } else if lane == 0 {
                hw::tensor_store(
                    buffer,
                    p.map(2),
                    if is_transposed { [w, column, x, y] } else { [column, w, x, y] },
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
    pub unsafe fn finish(&self) {
        if hw::thread_index() % WARP == 0 {
            hw::wait_stores(0);
        }
    }
}
