//! The commonest epilogues by TMA, which lets a warp go on to its next job while its sums leave.

use crate::activation::{at_least, Activation};
use crate::element::Float;
use crate::gemm::fragments::WarpTile;
use crate::gemm::{GemmParams, Matrix};
use crate::hw::{self, WARP};
use crate::index::remaining;

/// A warp stores boxes of its 16 rows by 128 bytes.
pub const BOX_ROWS: u32 = 16;
pub const BOX_LINE_BYTES: u32 = 128;
pub const BOX_BYTES: u32 = BOX_ROWS * BOX_LINE_BYTES;

/// A warp's own `BUFFERS` boxes of shared memory, used in turn. Warps never wait for each other here.
pub struct BoxStore<const BUFFERS: u32> {
    buffers: u32,
    map: u64,
    next: u32,
}

impl<const BUFFERS: u32> BoxStore<BUFFERS> {
    #[inline(always)]
    pub fn new(buffers: u32, map: u64) -> Self {
        Self { buffers, map, next: 0 }
    }

    /// Stores the sums as `T`s, in the output's matrix number `batch`. The epilogue has only alpha, or if it is
    /// `LAYER`, perhaps also ReLU, a residual with contiguous rows, and a bias that is one contiguous row or one column.
    #[inline(always)]
    pub unsafe fn store<T: Float<Sum = f32>, const LAYER: bool>(
        &mut self,
        p: &GemmParams,
        tile: &WarpTile<f32>,
        batch: [u32; 2],
    ) {
        let (lane, box_columns) = (hw::thread_index() % WARP, BOX_LINE_BYTES / T::BYTES as u32);
        let (epilogue, corner) = (&p.epilogue, &tile.corner);
        let (first_row, first_column) =
            (corner.row + (lane / 4) as u64, corner.column + (lane % 4 * 2) as u64);
        let columns = remaining(first_column, p.schedule.n, tile.columns);
        // Where one of this lane's two rows starts in an addend, and how many of its columns are there.
        let line = |matrix: &Matrix, half: u64, is_used: bool| {
            let is_there = LAYER && is_used && matrix.address != 0 && first_row + 8 * half < p.schedule.m;
            (
                matrix.element::<T>(corner.batch, first_row + 8 * half, first_column),
                if is_there { columns } else { 0 },
            )
        };
        let is_column = epilogue.bias.column_stride == 0;
        let row_bias = |half: u64| {
            let (bias, len) = line(&epilogue.bias, half, is_column);
            if LAYER {
                bias.load_if(len > 0).widen()
            } else {
                0.0
            }
        };
        let row_biases = [row_bias(0), row_bias(1)];
        let lines = [
            line(&epilogue.bias, 0, !is_column),
            line(&epilogue.residual, 0, true),
            line(&epilogue.residual, 1, true),
        ];
        let floor = if epilogue.activation == Activation::Relu { 0.0 } else { f32::NEG_INFINITY };
        for index in 0..tile.columns / box_columns {
            let mut addends = [[[T::zeroed(); 2]; 8]; 3];
            for which in 0..if LAYER { 3 } else { 0 } {
                for i in 0..box_columns / 8 {
                    let ((start, len), column) = (lines[which], index * box_columns + 8 * i);
                    start.offset(column as i64).load_run_if(column < len, &mut addends[which][i as usize]);
                }
            }
            let buffer = self.buffers + self.next * BOX_BYTES;
            self.next = (self.next + 1) % BUFFERS;
            if lane == 0 {
                hw::wait_stores(BUFFERS - 1);
            }
            hw::sync_warp();
            Self::stage::<T>(
                buffer,
                #[inline(always)]
                |i| {
                    let sum = tile.sums[(index * box_columns / 2) as usize + i] * epilogue.alpha as f32;
                    if LAYER {
                        let addend = |which: usize| addends[which][i / 4][i % 2].widen();
                        at_least(floor, sum + row_biases[i / 2 % 2] + addend(0) + addend(1 + i / 2 % 2))
                    } else {
                        sum
                    }
                },
            );
            hw::fence_async_proxy();
            hw::sync_warp();
            if lane == 0 {
                let column = tile.corner.column as u32 + index * box_columns;
                hw::tensor_store(buffer, self.map, [column, tile.corner.row as u32, batch[0], batch[1]]);
            }
        }
    }

    /// Writes a box to shared memory, given this lane's `result` for each of its sums.
    #[inline(always)]
    unsafe fn stage<T: Float<Sum = f32>>(buffer: u32, result: impl Fn(usize) -> f32) {
        let lane = hw::thread_index() % WARP;
        let address = |row: u32, byte: u32| buffer + hw::swizzle(row * BOX_LINE_BYTES + byte, BOX_LINE_BYTES);
        let pair = |i: usize| {
            let (values, mut words) = (T::narrow_pair(result(2 * i), result(2 * i + 1)), [0; 4]);
            values[0].pack(&mut words, 0);
            values[1].pack(&mut words, 1);
            words
        };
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
