//! The persistent schedule: cluster `c` of `n` takes work tiles `c`, `c + n`, `c + 2 n` and so on.
//!
//! The producer and the consumers each walk that sequence on their own, so they need not pass tiles to each other.

use super::config::Config;
use super::params::HopperParams;
use crate::gemm::schedule::WorkTile;
use crate::gemm::{SIDE_A, SIDE_B};
use crate::hw;
use crate::tile::cluster::Sharers;

/// The numbers of this cluster's work tiles.
pub struct WorkTiles {
    next: u32,
    step: u32,
    end: u32,
}

impl WorkTiles {
    #[inline(always)]
    pub fn for_consumers(p: &HopperParams) -> Self {
        Self::new(p, 0)
    }

    #[inline(always)]
    pub fn for_producer(p: &HopperParams) -> Self {
        Self::new(p, 1)
    }

    /// `role` cancels out, but ptxas cannot see that. If it saw that both roles start from one value, it would keep a
    /// single counter for the two, and spill it to local memory.
    #[inline(always)]
    fn new(p: &HopperParams, role: u32) -> Self {
        let next = p.variant().cluster().among(hw::opaque(hw::block_index() + role) - role);
        Self { next, step: Self::clusters(p), end: p.gemm.schedule.work_tiles }
    }

    #[inline(always)]
    fn clusters(p: &HopperParams) -> u32 {
        p.variant().cluster().among(hw::grid_size())
    }

    /// The blocks that need the same tile of an operand as this one.
    #[inline(always)]
    pub fn sharers(p: &HopperParams, side: usize) -> Sharers {
        let cluster = p.variant().cluster();
        let rank = hw::block_index() & (cluster.blocks() - 1);
        if side == SIDE_A {
            cluster.row_of(rank)
        } else {
            cluster.column_of(rank)
        }
    }

    /// This block's part of the cluster's work tile number `index`. It may lie wholly outside the output.
    #[inline(always)]
    pub fn locate<C: Config>(p: &HopperParams, index: u32) -> WorkTile {
        let (down, across) = (Self::sharers(p, SIDE_B), Self::sharers(p, SIDE_A));
        let work = p.gemm.schedule.work_tile(index, [C::BLOCK_M * down.count, C::BLOCK_N * across.count]);
        WorkTile {
            row: work.row + (down.place * C::BLOCK_M) as u64,
            column: work.column + (across.place * C::BLOCK_N) as u64,
            ..work
        }
    }

    /// If `index` is this cluster's first work tile, waits for the previous launch to end. With programmatic dependent
    /// launch we may have started before that. Waiting as late as this overlaps the set-up and the tile's index
    /// arithmetic with that launch's tail. The grid is no larger than the work, so every block does come here.
    #[inline(always)]
    pub unsafe fn wait_before_first(p: &HopperParams, index: u32) {
        if index < Self::clusters(p) {
            hw::grid_dependency_wait();
        }
    }
}

impl Iterator for WorkTiles {
    type Item = u32;

    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        let index = self.next;
        self.next += self.step;
        Some(index).filter(|_| index < self.end)
    }
}
