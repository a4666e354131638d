//! Clusters and transaction barriers.

use super::{store_shared, sync_warp, thread_index};
use crate::hw::Words;
use warpfold_emulator::{asynchronous, memory, sync};

pub use asynchronous::{barrier_init, barrier_wait};
pub use sync::{sync_cluster, sync_cluster as meet_cluster, sync_warpgroup};
pub use warpfold_emulator::fences::{fence_async_proxy, follow_previous_launch as grid_dependency_wait};
pub use warpfold_emulator::thread::cluster_rank;

pub const HAS_CLUSTERS: bool = true;

pub unsafe fn load_shared_in(rank: u32, address: u32) -> u32 {
    *memory::cluster_shared(rank, address, 4).cast()
}

#[track_caller]
pub unsafe fn donate_registers(from: u32, to: u32) {
    sync::donate_registers(from - to);
}

#[track_caller]
pub unsafe fn claim_registers(from: u32, to: u32) {
    sync::claim_registers(to - from);
}

// The barrier of threads that must follow it is enough to make the new barriers seen.
pub unsafe fn publish_barriers() {}

pub unsafe fn barrier_expect(barrier: u32, bytes: u32) {
    asynchronous::barrier_arrive(cluster_rank(), barrier, bytes);
}

pub unsafe fn barrier_arrive(barrier: u32) {
    barrier_arrive_in(cluster_rank(), barrier);
}

pub unsafe fn barrier_arrive_in(rank: u32, barrier: u32) {
    asynchronous::barrier_arrive(rank, barrier, 0);
}

#[track_caller]
#[inline(never)]
pub unsafe fn store_matrices(address: u32, words: Words, transpose: bool) {
    let (matrix, row) = (thread_index() as usize % 32 / 8, thread_index() as usize % 8);
    let line = sync::warp_exchange(&words, |lanes| {
        let element = |r: usize| lanes[4 * r + row / 2][matrix] >> (row % 2 * 16) & 0xffff;
        core::array::from_fn(|pair| match transpose {
            true => element(2 * pair) | element(2 * pair + 1) << 16,
            false => lanes[4 * row + pair][matrix],
        })
    });
    store_shared(address, 16, line);
    sync_warp();
}
