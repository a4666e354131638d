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

#[track_caller]
#[inline(never)]
pub unsafe fn shuffle(word: u32, lane: u32) -> u32 {
    sync::warp_exchange(&[word], |lanes| lanes[lane as usize % 32][0])
}

#[track_caller]
#[inline(never)]
pub unsafe fn lanes_matching(byte: u32) -> u32 {
    lanes_offering(byte & 0xff, byte & 0xff)
}

#[track_caller]
#[inline(never)]
pub unsafe fn ballot(vote: bool) -> u32 {
    lanes_offering(vote.into(), 1)
}

#[track_caller]
fn lanes_offering(mine: u32, wanted: u32) -> u32 {
    sync::warp_exchange(&[mine], |lanes| {
        (0..32).map(|lane| u32::from(lanes[lane][0] == wanted) << lane).sum()
    })
}

#[inline(always)]
pub fn opaque(value: u32) -> u32 {
    value
}

#[inline(always)]
pub fn opaque_address(address: u64) -> u64 {
    address
}

#[inline(always)]
pub fn variant(in_params: u32) -> u32 {
    in_params
}
