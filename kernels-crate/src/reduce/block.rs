//! Merges the states of the threads in a warp or a block, in a fixed order.
//!
//! A state is any `Copy` type with no padding whose size is a multiple of 4 bytes. It moves word by word.

use crate::hw::{self, WARP};
use crate::pointer::Shared;
use core::mem::size_of;

/// Calls `visit` on each word of `state`, with the word's position.
#[inline(always)]
pub unsafe fn for_each_word<S: Copy>(state: &mut S, visit: impl Fn(u32, &mut u32)) {
    let words = (state as *mut S).cast::<u32>();
    for i in 0..size_of::<S>() / 4 {
        visit(i as u32, &mut *words.add(i));
    }
}

/// The state of the lane whose index is ours xor `mask`. The whole warp must call it.
#[inline(always)]
pub unsafe fn exchange<S: Copy>(mut state: S, mask: u32) -> S {
    for_each_word(
        &mut state,
        #[inline(always)]
        |_, word| *word = hw::shuffle_xor(*word, mask),
    );
    state
}

/// Merges each aligned group of `lanes` lanes, a power of two up to 32. The group's first lane holds the
/// result. The whole warp must call it.
#[inline(always)]
pub unsafe fn merge_lanes<S: Copy>(mut state: S, lanes: u32, merge: impl Fn(S, S) -> S) -> S {
    let mut distance = 1;
    while distance < lanes {
        state = merge(state, exchange(state, distance));
        distance *= 2;
    }
    state
}

/// A thread's place among the `size` threads whose states merge into one.
#[derive(Clone, Copy)]
pub struct GroupMember {
    /// From 0. A thread with a rank of `size` or more adds nothing.
    pub rank: u32,
    pub size: u32,
    /// How far apart in the block consecutive members are.
    pub spacing: u32,
}

impl GroupMember {
    /// Merges through shared memory, which must hold one state for each of the block's `threads`.
    /// Rank 0 holds the result. The whole block must call it, with one `size`.
    #[inline(always)]
    pub unsafe fn merge<S: Copy>(&self, mut state: S, threads: u32, merge: impl Fn(S, S) -> S) -> S {
        let mine = Shared::<u32>::base().at(hw::thread_index());
        let mut left = self.size;
        // A member stores once, as it leaves, so no slot is ever overwritten.
        while left > 1 {
            let staying = (left + 1) / 2;
            if self.rank >= staying && self.rank < left {
                for_each_word(
                    &mut state,
                    #[inline(always)]
                    |i, word| mine.at(i * threads).store(*word),
                );
            }
            hw::sync_threads();
            if self.rank < left - staying {
                let (mut theirs, slot) = (state, mine.at(staying * self.spacing));
                for_each_word(
                    &mut theirs,
                    #[inline(always)]
                    |i, word| *word = slot.at(i * threads).load(),
                );
                state = merge(state, theirs);
            }
            left = staying;
        }
        state
    }

    /// What is left to merge of a thread group of neighbours after [`merge_lanes`]: the first lane of each warp.
    #[inline(always)]
    pub fn across_warps(&self) -> Self {
        let size = (self.size + WARP - 1) / WARP;
        Self { rank: if self.rank % WARP == 0 { self.rank / WARP } else { size }, size, spacing: WARP }
    }
}
