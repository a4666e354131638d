//! The commonest epilogues by TMA, which lets a warp go on to its next job while its sums leave.

use crate::element::Float;
use crate::gemm::epilogue::{at_least, Activation};
use crate::gemm::fragments::WarpTile;
use crate::gemm::GemmParams;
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
    /// `LAYER`, perhaps also a contiguous bias along the rows and ReLU.
    #[inline(always)]
    pub unsafe fn store<T: Float<Sum = f32>, const LAYER: bool>(
        &mut self,
        p: &GemmParams,
        tile: &WarpTile<f32>,
        batch: [u32; 2],
    ) {
        let (lane, box_columns) = (hw::thread_index() % WARP, BOX_LINE_BYTES / T::BYTES as u32);
        let (epilogue, first_column) = (&p.epilogue, tile.corner.column + (lane % 4 * 2) as u64);
        let bias = epilogue.bias.element::<T>(tile.corner.batch, 0, first_column);
        let biased_columns =
            if epilogue.bias.address == 0 { 0 } else { remaining(first_column, p.schedule.n, tile.columns) };
        let floor = if epilogue.activation == Activation::Relu { 0.0 } else { f32::NEG_INFINITY };
        for index in 0..tile.columns / box_columns {
            let mut biases = [[T::zeroed(); 2]; 8];
            for i in 0..if LAYER { box_columns / 8 } else { 0 } {
                let column = index * box_columns + 8 * i;
                bias.offset(column as i64).load_run_if(column < biased_columns, &mut biases[i as usize]);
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
                        at_least(floor, sum + biases[i / 4][i % 2].widen())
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
