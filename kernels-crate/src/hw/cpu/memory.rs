//! Loads and stores, each checked for bounds and alignment.

use crate::hw::Words;
use core::ptr::copy_nonoverlapping;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use warpfold_emulator::{memory, thread};

#[inline(always)]
pub fn shared_base() -> u32 {
    memory::SHARED_BASE
}

#[inline(always)]
unsafe fn read(from: *const u8, bytes: usize) -> Words {
    let mut words = Words::default();
    copy_nonoverlapping(from, words.as_mut_ptr().cast(), bytes);
    words
}

// The checks stay out of line: a copy at every access would triple the time to compile the kernels.
#[inline(never)]
fn source(address: u64, bytes: usize) -> *const u8 {
    memory::global(address, bytes)
}

#[inline(never)]
fn read_only_source(address: u64, bytes: usize) -> *const u8 {
    memory::global_read_only(address, bytes)
}

#[inline(never)]
fn target(address: u64, bytes: usize) -> *mut u8 {
    memory::global_mut(address, bytes)
}

#[inline(never)]
fn shared(address: u32, bytes: usize) -> *mut u8 {
    memory::shared(address, bytes)
}

#[inline(never)]
fn shared_target(address: u32, bytes: usize) -> *mut u8 {
    memory::shared_mut(address, bytes)
}

#[inline(always)]
pub unsafe fn load_global(address: u64, bytes: usize) -> Words {
    read(read_only_source(address, bytes), bytes)
}

#[inline(always)]
pub unsafe fn load_global_or(wanted: bool, address: u64, bytes: usize, other: Words) -> Words {
    if wanted {
        load_global(address, bytes)
    } else {
        other
    }
}

pub unsafe fn prefetch(address: u64) {
    source(address, 1);
}

#[inline(always)]
pub unsafe fn load_global_mutable(address: u64, bytes: usize) -> Words {
    read(source(address, bytes), bytes)
}

#[inline(always)]
pub unsafe fn load_global_mutable_or(wanted: bool, address: u64, bytes: usize, other: Words) -> Words {
    if wanted {
        load_global_mutable(address, bytes)
    } else {
        other
    }
}

#[inline(always)]
pub unsafe fn store_global(address: u64, bytes: usize, words: Words) {
    copy_nonoverlapping(words.as_ptr().cast(), target(address, bytes), bytes);
}

#[inline(always)]
pub unsafe fn load_shared(address: u32, bytes: usize) -> Words {
    read(shared(address, bytes), bytes)
}

#[inline(always)]
pub unsafe fn store_shared(address: u32, bytes: usize, words: Words) {
    copy_nonoverlapping(words.as_ptr().cast(), shared_target(address, bytes), bytes);
}

/// A store by TMA, which needs no proxy fence.
#[inline(always)]
pub(super) unsafe fn land_in_shared(address: u32, bytes: usize, words: Words) {
    copy_nonoverlapping(words.as_ptr().cast(), shared(address, bytes), bytes);
}

#[inline(always)]
pub unsafe fn store_shared_if(wanted: bool, address: u32, bytes: usize, words: Words) {
    assert!(bytes >= 4, "the GPU has no such form");
    if wanted {
        store_shared(address, bytes, words);
    }
}

/// A block's threads take turns on one real thread, so any update is atomic. This way in is not watched for races.
#[inline(never)]
pub unsafe fn count_in_shared(address: u32) {
    *memory::cluster_shared(thread::cluster_rank(), address, 4).cast::<u32>() += 1;
}

pub unsafe fn raise_global(address: u64, value: u64) {
    source(address, 8);
    (*target(address, 8).cast::<AtomicU64>()).fetch_max(value, Relaxed);
}

pub unsafe fn clear_global(address: u64) {
    (*target(address, 8).cast::<AtomicU64>()).store(0, Relaxed);
}
