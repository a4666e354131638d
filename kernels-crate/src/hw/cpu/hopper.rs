//! Clusters and transaction barriers.

use super::{store_shared, sync_warp, thread_index};
use crate::hw::Words;
use warpfold_emulator::{asynchronous, sync};

pub use asynchronous::{barrier_init, barrier_wait};
pub use sync::sync_cluster;
pub use warpfold_emulator::thread::cluster_rank;

// Launches run one at a time, registers are not scarce, and memory has one view.
pub unsafe fn follow_previous_launch() {}
pub unsafe fn donate_registers() {}
pub unsafe fn claim_registers() {}
pub unsafe fn publish_barriers() {}
pub unsafe fn fence_async_proxy() {}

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
pub unsafe fn store_matrices(address: u32, words: Words) {
    let (matrix, row) = (thread_index() as usize % 32 / 8, thread_index() as usize % 8);
    let line =
        sync::warp_exchange(&words, |lanes| core::array::from_fn(|pair| lanes[4 * row + pair][matrix]));
    store_shared(address, 16, line);
    sync_warp();
}
