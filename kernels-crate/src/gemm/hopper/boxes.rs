//! The epilogue works a *box* at a time: a warp's 16 rows by one line of columns. Each box passes through one of the
//! warp's own buffers in shared memory, so warps need not wait for each other here. The exception is a column-major
//! output of halves, where 16 rows are too short a line. There the warpgroup is one *team*, whose boxes have 64 rows.
//!
//! TMA stores a box while the warp goes on to the next, or to its next work tile, and drops whatever lies outside the
//! output. It can also bring an addend into the buffer beforehand.

use super::config::{Config, SUBTILE_ROWS};
use super::params::{HopperParams, ADDEND_MAP, OUTPUT_MAP};
use super::variant::StoreMode;
use crate::element::Bits;
use crate::gemm::epilogue::Vec4;
use crate::hw::{self, WindowStart, WARP};
use crate::index::span;
use crate::pointer::Shared;
use crate::tile::register::ROWS;
use crate::tile::shared::{SharedTile, WIDEST_LINE_BYTES};
use core::marker::PhantomData;

pub const BUFFER_BYTES: u32 = ROWS * WIDEST_LINE_BYTES;

/// The columns of a box: a whole line, unless those do not divide the work tile.
#[inline(always)]
pub const fn box_columns(block_n: u32, element_bytes: u32) -> u32 {
    let line = WIDEST_LINE_BYTES / element_bytes;
    if block_n % line == 0 {
        line
    } else {
        line / 2
    }
}

/// The rows of a box.
#[inline(always)]
pub const fn box_rows(is_column_major: bool, element_bytes: u32) -> u32 {
    if is_column_major && element_bytes == 2 {
        SUBTILE_ROWS
    } else {
        ROWS
    }
}

/// The warps that share each box: one, or a warpgroup's four.
#[derive(Clone, Copy)]
pub(super) struct Team {
    warps: u32,
}

impl Team {
    #[inline(always)]
    pub fn new(p: &HopperParams, element_bytes: usize) -> Self {
        Self { warps: box_rows(p.variant().stores(StoreMode::Columns), element_bytes as u32) / ROWS }
    }

    #[inline(always)]
    pub fn rows(self) -> u32 {
        self.warps * ROWS
    }

    /// Its first, given any one's `row` of the output.
    #[inline(always)]
    pub fn first_row(self, row: u32) -> u32 {
        if self.warps == 1 {
            row
        } else {
            row / SUBTILE_ROWS * SUBTILE_ROWS
        }
    }

    /// Whether this is the thread that starts its copies, and waits for its stores.
    #[inline(always)]
    pub fn is_led_by_this_thread(self) -> bool {
        hw::thread_index() & (self.warps * WARP - 1) == 0
    }

    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    unsafe fn sync(self) {
        if self.warps == 1 {
            hw::sync_warp();
        } else {
            hw::sync_warpgroup();
        }
    }
}

/// A team's buffers, which it uses in rotation, and the barrier at which it waits for addends.
pub(super) struct Buffers<C> {
    team: Team,
    /// By its number in the block.
    first_warp: u32,
    next: u32,
    parity: u32,
    config: PhantomData<C>,
}

impl<C: Config> Buffers<C> {
    /// Each consumer thread calls this, before the block's first barrier.
    #[inline(always)]
    pub unsafe fn set_up(p: &HopperParams) {
        let buffers = Self::new(p, hw::thread_index() / WARP);
        if buffers.team.is_led_by_this_thread() {
            hw::barrier_init(buffers.barrier(), 1);
        }
    }

    #[inline(always)]
    pub fn new(p: &HopperParams, warp: u32) -> Self {
        let team = Team::new(p, if p.variant().is_wide() { 4 } else { C::Element::BYTES });
        Self { team, first_warp: warp & !(team.warps - 1), next: 0, parity: 0, config: PhantomData }
    }

    #[inline(always)]
    pub fn barrier(&self) -> u32 {
        hw::shared_base() + C::WARP_BARRIERS_START + 8 * self.first_warp
    }

    /// The buffer that is so many after the next.
    #[inline(always)]
    pub fn ahead(&self, buffers: u32) -> Shared<u8> {
        let buffer = self.first_warp * C::BUFFERS + (self.next + buffers) % C::BUFFERS * self.team.warps;
        Shared::base().at(C::BUFFERS_START + buffer * BUFFER_BYTES)
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        self.next += 1;
    }

    /// Waits until TMA has read what was last put in the next buffer.
    #[inline(always)]
    pub unsafe fn wait_until_next_is_free(&self) {
        if self.team.is_led_by_this_thread() {
            hw::wait_stores(C::BUFFERS - 1);
        }
        self.team.sync();
    }

    #[inline(always)]
    pub unsafe fn wait_for_addends(&mut self) {
        hw::barrier_wait(self.barrier(), self.parity);
        self.parity ^= 1;
    }

    /// Only the leader waits. Shared memory must outlive them.
    #[inline(always)]
    pub unsafe fn wait_until_stored(&self) {
        if self.team.is_led_by_this_thread() {
            hw::wait_stores(0);
        }
    }
}

/// A box of an output of type `U`, and its buffer.
pub(super) struct OutputBox<'a, U> {
    p: &'a HopperParams,
    /// This warp's first output in it.
    corner: Vec4,
    columns: u32,
    buffer: Shared<U>,
}

impl<'a, U: Bits> OutputBox<'a, U> {
    #[inline(always)]
    pub fn new(p: &'a HopperParams, corner: Vec4, columns: u32, buffer: Shared<u8>) -> Self {
        Self { p, corner, columns, buffer: buffer.cast() }
    }

    #[inline(always)]
    pub fn is_column_major(&self) -> bool {
        self.p.variant().stores(StoreMode::Columns)
    }

    #[inline(always)]
    pub fn tile(&self, is_row_major: bool) -> SharedTile<U> {
        let rows = box_rows(!is_row_major, U::BYTES as u32);
        let (line_len, lines) = if is_row_major { (self.columns, rows) } else { (rows, self.columns) };
        SharedTile { start: self.buffer, is_row_major, line_bytes: line_len * U::BYTES as u32, lines }
    }

    /// In a tiled map. TMA counts in 32 bits, and so can this.
    #[inline(always)]
    fn coordinates(&self) -> [u32; 4] {
        let Vec4 { batch: [inner, outer], split, row, column, .. } = self.corner;
        let (row, column) = (Team::new(self.p, U::BYTES).first_row(row as u32), column as u32);
        let [x, y] = if self.is_column_major() { [row, column] } else { [column, row] };
        [x, y, inner as u32, outer as u32 + split * self.p.split_step]
    }

    /// The team's leader calls this.
    #[inline(always)]
    pub unsafe fn start_loading_addend(&self, barrier: u32) {
        let (to, map) = (self.buffer.address(), self.p.map(ADDEND_MAP));
        if self.p.variant().stores(StoreMode::Pixels) {
            let ([x, y, z], image) = self.p.pixels.coordinates(self.corner.row as u32);
            let (channel, corner) = (self.corner.column as i32, [z as i32, y as i32, x as i32]);
            hw::window_load(
                to,
                map,
                3,
                WindowStart { channel, image: image as i32, corner, tap: [0; 3] },
                barrier,
                None,
            );
        } else {
            hw::tensor_load(to, map, self.coordinates(), barrier, None);
        }
    }

    /// Stores the buffer, once every lane has put its results there.
    #[inline(always)]
    pub unsafe fn store(&self) {
        if self.p.variant().stores(StoreMode::General) {
            hw::sync_warp();
            return self.store_without_tma();
        }
        let team = Team::new(self.p, U::BYTES);
        hw::fence_async_proxy();
        team.sync();
        let (from, map, is_issuer) =
            (self.buffer.address(), self.p.map(OUTPUT_MAP), team.is_led_by_this_thread());
        if is_issuer && self.p.variant().stores(StoreMode::Pixels) {
            let ([x, y, z], image) = self.p.pixels.coordinates(self.corner.row as u32);
            hw::pixel_store(from, map, [self.corner.column as u32, x, y, z, image]);
        } else if is_issuer {
            hw::tensor_store(from, map, self.coordinates());
        }
    }

    /// The lanes run along the output's faster axis, so that the stores are coalesced however the rows are aligned.
    #[inline(always)]
    unsafe fn store_without_tma(&self) {
        let (lane, out) = (hw::thread_index() % WARP, &self.p.gemm.epilogue.out);
        if out.column_stride.unsigned_abs() <= out.row_stride.unsigned_abs().wrapping_sub(1) {
            for part in 0..self.columns / WARP {
                self.store_line([0, part * WARP + lane], [1, 0], ROWS);
            }
        } else {
            self.store_line([lane % ROWS, lane / ROWS], [0, WARP / ROWS], self.columns * ROWS / WARP);
        }
    }

    /// Stores so many elements from a lane's `first`, each a `step` of rows and columns from the last.
    #[inline(always)]
    unsafe fn store_line(&self, first @ [row, column]: [u32; 2], step: [u32; 2], count: u32) {
        const IN_FLIGHT: u32 = 8;
        let (out, schedule) = (&self.p.gemm.epilogue.out, &self.p.gemm.schedule);
        let (row, column) = (self.corner.row as u32 + row, self.corner.column as u32 + column);
        let (rows, columns) = (schedule.m as i32 - row as i32, schedule.n as i32 - column as i32);
        let mut to = out.element::<U>(self.corner.batch, row.into(), column.into());
        for batch in 0..count / IN_FLIGHT {
            let (distance, mut values) = (
                |i: u32| [(batch * IN_FLIGHT + i) * step[0], (batch * IN_FLIGHT + i) * step[1]],
                [U::zeroed(); IN_FLIGHT as usize],
            );
            for i in 0..IN_FLIGHT {
                values[i as usize] = self.tile(true).beyond(first, distance(i)).load();
            }
            for i in 0..IN_FLIGHT {
                if ((distance(i)[0] as i32) < rows) & ((distance(i)[1] as i32) < columns) {
                    to.store(values[i as usize]);
                }
                to =
                    to.offset(span(step[0].into(), out.row_stride) + span(step[1].into(), out.column_stride));
            }
        }
    }
}
