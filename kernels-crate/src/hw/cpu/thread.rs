//! A thread's place in the grid, and its meetings with other threads.

use warpfold_emulator::{sync, thread};

pub use sync::sync_warp;
pub use thread::{block_index, grid_size, index as thread_index};

#[track_caller]
#[inline(never)]
pub unsafe fn sync_threads() {
    sync::sync_threads();
}

#[track_caller]
#[inline(never)]
pub unsafe fn shuffle_xor(word: u32, mask: u32) -> u32 {
    sync::warp_exchange(&[word], |lanes| lanes[((thread_index() % 32) ^ mask) as usize][0])
}

#[track_caller]
#[inline(never)]
pub unsafe fn uniform(value: u32) -> u32 {
    sync::warp_exchange(&[value], |lanes| lanes[0][0])
}

#[inline(always)]
pub fn opaque(value: u32) -> u32 {
    value
}
