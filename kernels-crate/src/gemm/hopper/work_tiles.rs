//! The persistent schedule: cluster `c` of `n` takes work tiles `c`, `c + n`, `c + 2 n` and so on.
//!
//! The producer and the consumers each walk that sequence on their own, so they need not pass tiles to each other.

use super::config::Config;
use crate::gemm::schedule::WorkTile;
use crate::gemm::GemmParams;
use crate::hw;
use core::marker::PhantomData;

/// The numbers of this cluster's work tiles.
pub struct WorkTiles<C> {
    next: u32,
    step: u32,
    end: u32,
    config: PhantomData<C>,
}

impl<C: Config> WorkTiles<C> {
    #[inline(always)]
    pub fn for_consumers(count: u32) -> Self {
        Self::new(count, 0)
    }

    #[inline(always)]
    pub fn for_producer(count: u32) -> Self {
        Self::new(count, 1)
    }

    /// `role` cancels out, but ptxas cannot see that. If it saw that both roles start from one value, it would keep a
    /// single counter for the two, and spill it to local memory.
    #[inline(always)]
    fn new(end: u32, role: u32) -> Self {
        let next = (hw::opaque(hw::block_index() + role) - role) / C::CLUSTER;
        Self { next, step: hw::grid_size() / C::CLUSTER, end, config: PhantomData }
    }

    /// This block's place in its cluster.
    #[inline(always)]
    pub fn cluster_rank() -> u32 {
        if C::CLUSTER > 1 {
            hw::cluster_rank()
        } else {
            0
        }
    }

    /// This block's rows of the cluster's work tile number `index`.
    #[inline(always)]
    pub fn locate(p: &GemmParams, index: u32) -> WorkTile {
        let work = p.schedule.work_tile(index, [C::CLUSTER * C::BLOCK_M, C::BLOCK_N]);
        WorkTile { row: work.row + (Self::cluster_rank() * C::BLOCK_M) as u64, ..work }
    }

    /// If `index` is this cluster's first work tile, waits for the previous launch to end. With programmatic dependent
    /// launch we may have started before that. Waiting as late as this overlaps the set-up and the tile's index
    /// arithmetic with that launch's tail. The grid is no larger than the work, so every block does come here.
    #[inline(always)]
    pub unsafe fn wait_before_first(index: u32) {
        if !C::IS_BF16X3 && index < hw::grid_size() / C::CLUSTER {
            hw::grid_dependency_wait();
        }
    }
}

impl<C> Iterator for WorkTiles<C> {
    type Item = u32;

    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        let index = self.next;
        self.next += self.step;
        Some(index).filter(|_| index < self.end)
    }
}
