//! The threads that share a row, and how each learns what the others found.
//!
//! ```text
//!   Contiguous rows: spacing 1, size 4        Strided rows: spacing 4, size 3 and more
//!   thread  0 1 2 3 4 5 6 7 8 ..              thread  0 1 2 3 4 5 6 7 8 ..
//!   row     a a a a b b b b c ..              row     a b c d a b c d a ..
//! ```
//!
//! Either way, neighbouring threads touch neighbouring memory.

use crate::hw::{self, WARP};
use crate::pointer::Shared;
use crate::reduce::block::{exchange, for_each_word};

/// How a block is cut into thread groups. Each field is the base-2 logarithm of a count.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Grouping {
    /// From one member of a group to the next: at most a warp.
    pub spacing_bits: u32,
    /// The members of a group.
    pub size_bits: u32,
    /// The threads of a block.
    pub block_bits: u32,
}

/// A running total, as one member sees it.
#[derive(Clone, Copy)]
pub struct Prefix<S> {
    /// Of the members before it.
    pub before: S,
    pub total: S,
}

impl Grouping {
    #[inline(always)]
    pub fn size(&self) -> u32 {
        1 << self.size_bits
    }

    #[inline(always)]
    pub fn block_threads(&self) -> u32 {
        1 << self.block_bits
    }

    #[inline(always)]
    pub fn rows_per_block(&self) -> u32 {
        1 << (self.block_bits - self.size_bits)
    }

    /// The threads from a group's first member to the next group's that does not interleave with it.
    #[inline(always)]
    fn reach(&self) -> u32 {
        1 << (self.spacing_bits + self.size_bits)
    }

    /// The members of a group that are in one warp.
    #[inline(always)]
    pub fn lanes(&self) -> u32 {
        self.reach().min(WARP) >> self.spacing_bits
    }

    /// The shared memory, at the start of the block's, through which warps exchange states of this size.
    #[inline(always)]
    pub fn exchange_bytes(&self, state_bytes: u32) -> u32 {
        if self.reach() > WARP {
            state_bytes << self.block_bits
        } else {
            0
        }
    }

    /// Which of the block's rows this thread works on.
    #[inline(always)]
    pub fn row(&self) -> u32 {
        let thread = hw::thread_index();
        (thread >> (self.spacing_bits + self.size_bits) << self.spacing_bits)
            + thread % (1 << self.spacing_bits)
    }

    /// This thread's place in its group.
    #[inline(always)]
    pub fn rank(&self) -> u32 {
        (hw::thread_index() >> self.spacing_bits) % self.size()
    }

    /// Merges the states of a whole group, and gives every member the result. The whole block must call it.
    #[inline(always)]
    pub unsafe fn merge<S: Copy>(&self, state: S, empty: S, merge: impl Fn(S, S) -> S + Copy) -> S {
        let of_warp = self.merge_lanes(state, merge);
        if self.reach() <= WARP {
            return of_warp;
        }
        self.offer(of_warp);
        hw::sync_threads();
        let total = self.merge_offers(self.reach(), empty, merge);
        hw::sync_threads();
        total
    }

    /// Merges the results of [`Self::merge`] in each of a cluster's `blocks`, whose groups span several warps. The
    /// whole cluster must call it.
    #[inline(always)]
    pub unsafe fn merge_blocks<S: Copy>(
        &self,
        of_block: S,
        blocks: u32,
        empty: S,
        merge: impl Fn(S, S) -> S + Copy,
    ) -> S {
        self.offer(of_block);
        hw::sync_cluster();
        // Each of a warp's members reads this thread's twin in some of the blocks.
        let (mut state, mut block) = (empty, self.rank() % self.lanes());
        while block < blocks {
            let mut theirs = empty;
            for_each_word(
                &mut theirs,
                #[inline(always)]
                |i, word| *word = hw::load_shared_in(block, self.own_offer(i).address()),
            );
            state = merge(state, theirs);
            block += self.lanes();
        }
        // No block may make its next offer, or end, while another still reads this one.
        hw::sync_cluster();
        self.merge_lanes(state, merge)
    }

    /// A running total over the members in this warp. The whole warp must call it.
    #[inline(always)]
    pub unsafe fn scan_lanes<S: Copy>(&self, state: S, empty: S, merge: impl Fn(S, S) -> S) -> Prefix<S> {
        let (mut prefix, mut distance) = (Prefix { before: empty, total: state }, 1 << self.spacing_bits);
        while distance < self.reach().min(WARP) {
            let theirs = exchange(prefix.total, distance);
            if hw::thread_index() & distance != 0 {
                prefix.before = merge(theirs, prefix.before);
            }
            prefix.total = merge(prefix.total, theirs);
            distance *= 2;
        }
        prefix
    }

    /// A running total over a group's warps, each of which has one state. The whole block must call it.
    #[inline(always)]
    pub unsafe fn scan_warps<S: Copy>(
        &self,
        of_warp: S,
        empty: S,
        merge: impl Fn(S, S) -> S + Copy,
    ) -> Prefix<S> {
        if self.reach() <= WARP {
            return Prefix { before: empty, total: of_warp };
        }
        self.offer(of_warp);
        hw::sync_threads();
        let before = self.merge_offers(hw::thread_index() % self.reach() / WARP * WARP, empty, merge);
        let total = self.merge_offers(self.reach(), empty, merge);
        hw::sync_threads();
        Prefix { before, total }
    }

    /// A butterfly, so every lane gets the same bits if `merge` is commutative.
    #[inline(always)]
    unsafe fn merge_lanes<S: Copy>(&self, mut state: S, merge: impl Fn(S, S) -> S) -> S {
        let mut distance = 1 << self.spacing_bits;
        while distance < self.reach().min(WARP) {
            state = merge(state, exchange(state, distance));
            distance *= 2;
        }
        state
    }

    #[inline(always)]
    fn own_offer(&self, word: u32) -> Shared<u32> {
        Shared::base().at(hw::thread_index()).at(word << self.block_bits)
    }

    #[inline(always)]
    unsafe fn offer<S: Copy>(&self, mut state: S) {
        for_each_word(
            &mut state,
            #[inline(always)]
            |i, word| self.own_offer(i).store(*word),
        );
    }

    /// Merges what was offered by the warps within so many `threads` of the group's start. A warp's members share the
    /// reading, and each reads its own lane's offer, which keeps them in different banks.
    #[inline(always)]
    unsafe fn merge_offers<S: Copy>(&self, threads: u32, empty: S, merge: impl Fn(S, S) -> S + Copy) -> S {
        let (thread, lane) = (hw::thread_index(), hw::thread_index() % WARP);
        let offers = Shared::<u32>::base().at(thread - thread % self.reach() + lane);
        let (mut state, mut warp_start) = (empty, (lane >> self.spacing_bits) * WARP);
        while warp_start < threads {
            let mut theirs = empty;
            for_each_word(
                &mut theirs,
                #[inline(always)]
                |i, word| *word = offers.at(warp_start + (i << self.block_bits)).load(),
            );
            state = merge(state, theirs);
            warp_start += self.lanes() * WARP;
        }
        self.merge_lanes(state, merge)
    }
}
