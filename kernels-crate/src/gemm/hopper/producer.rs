//! The producer thread: for each k-iteration of each work tile, it acquires a stage and starts the TMA copies into it.

use super::config::{k_major_copies, parts_of_copy, Config, SUBTILE_ROWS};
use super::im2col::Im2colLoader;
use super::loader::{BoxCopy, Loader, MatrixLoader};
use super::params::HopperParams;
use super::work_tiles::WorkTiles;
use crate::element::Bits;
use crate::gemm::format::Format;
use crate::gemm::schedule::WorkTile;
use crate::gemm::{SIDE_A, SIDE_B};
use crate::hw::{self, MmaType};
use crate::tile::cluster::{divide, Sharers};
use crate::tile::pipeline::Pipeline;
use crate::tile::shared::SharedTile;

/// Of either operand, in one term of one stage.
const MOST_COPIES: usize = 4;

/// Loads this cluster's work tiles.
#[inline(always)]
pub unsafe fn run<C: Config>(p: &HopperParams, pipeline: &mut Pipeline) {
    let matrix = |side: usize| MatrixLoader::new::<C::Format>(p, side);
    if p.variant().is_im2col(SIDE_A) {
        fill::<C>(p, Im2colLoader::new::<C>(p, SIDE_A), matrix(SIDE_B), pipeline);
    } else if p.variant().is_im2col(SIDE_B) && !C::IS_BF16X3 {
        fill::<C>(p, matrix(SIDE_A), Im2colLoader::new::<C>(p, SIDE_B), pipeline);
    } else {
        fill::<C>(p, matrix(SIDE_A), matrix(SIDE_B), pipeline);
    }
    pipeline.producer_finish();
}

/// Starts this block's part of the copies of one operand. Blocks that share it take turns at its copies, and multicast
/// each to all. If a stage has too few, each turn is that of several blocks, which load a part of the copy each.
struct Copier<L> {
    loader: L,
    multicast: Option<u32>,
    /// In a round.
    turns: u32,
    /// The number of this block's first copy in the current stage.
    first_copy: u32,
    /// Of the stage's copies, by any block.
    started: u32,
    /// Where its part starts: in a K-major tile at a later row, and in an MN-major one at a later k.
    first_row: u32,
    first_k: u32,
}

impl<L: Loader> Copier<L> {
    /// For an operand with so many `copies` in a stage, each of so many `rows`.
    #[inline(always)]
    fn new<C: Config>(sharers: Sharers, k_major: bool, copies: u32, rows: u32, loader: L) -> Self {
        let parts = parts_of_copy(copies, sharers.count);
        let part = sharers.place & (parts - 1);
        Self {
            loader,
            multicast: Some(sharers.mask).filter(|_| sharers.count > 1),
            turns: divide(sharers.count, parts),
            first_copy: divide(sharers.place, parts),
            started: 0,
            first_row: if k_major { part * divide(rows, parts) } else { 0 },
            first_k: if k_major { 0 } else { part * divide(C::Format::BLOCK_K, parts) },
        }
    }

    #[inline(always)]
    fn rows(&self, work: &WorkTile, first: u32) -> L::Rows {
        self.loader.rows(work, first + self.first_row)
    }

    /// Into the `tile`, from this `row` of it on.
    #[inline(always)]
    unsafe fn load<T: Bits>(
        &mut self,
        work: &WorkTile,
        rows: &L::Rows,
        tile: SharedTile<T>,
        row: u32,
        copy: BoxCopy,
    ) {
        if self.turns == 1 || self.started & (self.turns - 1) == self.first_copy {
            let (to, k) = (tile.part_address(row + self.first_row, self.first_k), copy.k + self.first_k);
            self.loader.load(work, rows, &BoxCopy { to, k, multicast: self.multicast, ..copy });
        }
        self.started += 1;
    }

    /// A round of turns that is not finished goes on in the next stage.
    #[inline(always)]
    fn end_stage(&mut self) {
        if self.started & (self.turns - 1) != 0 {
            self.first_copy = self.first_copy.wrapping_sub(self.started) & (self.turns - 1);
        }
        self.started = 0;
    }
}

#[inline(always)]
unsafe fn fill<C: Config>(p: &HopperParams, a: impl Loader, b: impl Loader, pipeline: &mut Pipeline) {
    let a_k_major = p.variant().is_k_major(SIDE_A);
    let b_k_major = p.variant().is_k_major(SIDE_B) || C::Format::MMA_TYPE == MmaType::Tf32;
    let b_copies = if b_k_major { k_major_copies(C::BLOCK_N) } else { C::B_CHUNKS };
    let b_step = if b_k_major { C::BLOCK_N / k_major_copies(C::BLOCK_N) } else { SUBTILE_ROWS };
    // A line of an MN-major `f32` holds only half a sub-tile's rows.
    let a_is_halved = C::Element::BYTES == 4 && !a_k_major;
    let a_copies = (C::BLOCK_M / SUBTILE_ROWS) << a_is_halved as u32;
    let mut a = Copier::new::<C>(WorkTiles::sharers(p, SIDE_A), a_k_major, a_copies, SUBTILE_ROWS, a);
    let mut b =
        Copier::new::<C>(WorkTiles::sharers(p, SIDE_B), b_k_major, C::Format::TERMS * b_copies, b_step, b);
    for index in WorkTiles::for_producer(p) {
        let work = &WorkTiles::locate::<C>(p, index);
        let a_row = |copy: u32| a.rows(work, work.row as u32 + copy * SUBTILE_ROWS);
        let b_row = |copy: u32| b.rows(work, work.column as u32 + copy * b_step);
        let (a_rows, b_rows): ([_; MOST_COPIES], [_; MOST_COPIES]) =
            ([a_row(0), a_row(1), a_row(2), a_row(3)], [b_row(0), b_row(1), b_row(2), b_row(3)]);
        let (mut k, mut end) = (work.k_start as u32, work.k_start as u32 + work.k_len);
        // Keeps the compiler from putting the index arithmetic off until after the wait.
        hw::fence_operand(&mut end);
        WorkTiles::wait_before_first(p, index);
        while k < end {
            pipeline.producer_acquire(p.stage_bytes);
            let (stage, barrier) = (pipeline.stage, pipeline.full_barrier());
            let copy = BoxCopy { k, later_rows: 0, term: 0, to: 0, barrier, multicast: None };
            for subtile in 0..C::BLOCK_M / SUBTILE_ROWS {
                let (tile, rows) = (C::a_tile(stage, subtile, a_k_major), &a_rows[subtile as usize]);
                a.load(work, rows, tile, 0, copy);
                if a_is_halved {
                    a.load(
                        work,
                        rows,
                        tile,
                        SUBTILE_ROWS / 2,
                        BoxCopy { later_rows: SUBTILE_ROWS / 2, ..copy },
                    );
                }
            }
            for term in 0..C::Format::TERMS {
                // An MN-major `b` is of halves, and with a K-major one the size of an element does not matter here.
                let tile = C::b_tile::<u16>(stage, term, b_k_major);
                for i in 0..MOST_COPIES as u32 {
                    if i < b_copies {
                        b.load(work, &b_rows[i as usize], tile, i * b_step, BoxCopy { term, ..copy });
                    }
                }
            }
            a.end_stage();
            b.end_stage();
            pipeline.advance();
            k = hw::opaque(k + C::Format::BLOCK_K);
        }
    }
}
