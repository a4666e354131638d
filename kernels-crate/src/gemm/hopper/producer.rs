//! The producer thread: for each k-iteration of each work tile, it acquires a stage and starts the TMA copies into it.

use super::config::{k_major_copies, Config, SUBTILE_ROWS};
use super::im2col::Im2colLoader;
use super::loader::{BoxCopy, Loader, MatrixLoader};
use super::params::HopperParams;
use super::work_tiles::WorkTiles;
use crate::element::Bits;
use crate::gemm::format::Format;
use crate::gemm::{SIDE_A, SIDE_B};
use crate::hw::{self, MmaType};
use crate::tile::pipeline::Pipeline;

/// Of either operand, in one term of one stage.
const MOST_COPIES: usize = 4;

/// Loads this cluster's work tiles.
#[inline(always)]
pub unsafe fn run<C: Config>(p: &HopperParams, pipeline: &mut Pipeline) {
    let matrix = |side: usize| MatrixLoader::new::<C::Format>(p, side);
    if p.variant().is_im2col(SIDE_A) {
        fill::<C>(p, Im2colLoader::new(p, SIDE_A), matrix(SIDE_B), pipeline);
    } else if p.variant().is_im2col(SIDE_B) && !C::IS_BF16X3 {
        fill::<C>(p, matrix(SIDE_A), Im2colLoader::new(p, SIDE_B), pipeline);
    } else {
        fill::<C>(p, matrix(SIDE_A), matrix(SIDE_B), pipeline);
    }
}

/// This block's part of each tile of `b`, which it multicasts to its whole cluster. The blocks share out the rows of a
/// K-major tile, and the k of an MN-major one.
struct ShareOfB {
    copies: u32,
    first_row: u32,
    /// From each copy to the next.
    row_step: u32,
    first_k: u32,
}

impl ShareOfB {
    #[inline(always)]
    fn new<C: Config>(p: &HopperParams, k_major: bool) -> Self {
        let (bits, rank) = (p.variant().cluster_bits(), WorkTiles::cluster_rank(p));
        if !k_major {
            let first_k = rank * (C::Format::BLOCK_K >> bits);
            return Self { copies: C::B_CHUNKS, first_row: 0, row_step: SUBTILE_ROWS, first_k };
        }
        let [alone, paired] = [k_major_copies(C::BLOCK_N, 1), k_major_copies(C::BLOCK_N, 2)];
        let (copies, row_step) =
            if bits == 0 { (alone, C::BLOCK_N / alone) } else { (paired / 2, C::BLOCK_N / paired) };
        Self { copies, first_row: rank * copies * row_step, row_step, first_k: 0 }
    }
}

#[inline(always)]
unsafe fn fill<C: Config>(p: &HopperParams, a: impl Loader, b: impl Loader, pipeline: &mut Pipeline) {
    let a_k_major = p.variant().is_k_major(SIDE_A);
    let b_k_major = p.variant().is_k_major(SIDE_B) || C::Format::MMA_TYPE == MmaType::Tf32;
    let share = ShareOfB::new::<C>(p, b_k_major);
    for index in WorkTiles::for_producer(p) {
        let work = &WorkTiles::locate::<C>(p, index);
        let a_row = |copy: usize| a.rows(work, work.row as u32 + copy as u32 * SUBTILE_ROWS);
        let b_row =
            |copy: usize| b.rows(work, work.column as u32 + share.first_row + copy as u32 * share.row_step);
        let (a_rows, b_rows): ([_; MOST_COPIES], [_; MOST_COPIES]) =
            ([a_row(0), a_row(1), a_row(2), a_row(3)], [b_row(0), b_row(1), b_row(2), b_row(3)]);
        let (mut k, mut end) = (work.k_start as u32, work.k_start as u32 + work.k_len);
        // Keeps the compiler from putting the index arithmetic off until after the wait.
        hw::fence_operand(&mut end);
        WorkTiles::wait_before_first(p, index);
        while k < end {
            pipeline.producer_acquire(p.stage_bytes);
            let (stage, barrier) = (pipeline.stage, pipeline.full_barrier());
            for subtile in 0..C::BLOCK_M / SUBTILE_ROWS {
                let (tile, rows) = (C::a_tile(stage, subtile, a_k_major), &a_rows[subtile as usize]);
                let copy =
                    BoxCopy { k, later_rows: 0, term: 0, to: tile.start.address(), barrier, multicast: 1 };
                a.load(work, rows, &copy);
                // A line of an MN-major `f32` holds only half a sub-tile's rows.
                if C::Element::BYTES == 4 && !a_k_major {
                    let later_rows = SUBTILE_ROWS / 2;
                    a.load(work, rows, &BoxCopy { later_rows, to: tile.part_address(later_rows, 0), ..copy });
                }
            }
            for term in 0..C::Format::TERMS {
                // An MN-major `b` is of halves, and with a K-major one the size of an element does not matter here.
                let tile = C::b_tile::<u16>(stage, term, b_k_major);
                for i in 0..MOST_COPIES as u32 {
                    if i < share.copies {
                        let to = tile.part_address(share.first_row + i * share.row_step, share.first_k);
                        let (k, multicast) = (k + share.first_k, p.variant().cluster());
                        b.load(
                            work,
                            &b_rows[i as usize],
                            &BoxCopy { k, later_rows: 0, term, to, barrier, multicast },
                        );
                    }
                }
            }
            pipeline.advance();
            k = hw::opaque(k + C::Format::BLOCK_K);
        }
    }
}
