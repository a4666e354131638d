//! Which slots of a [resident](super::resident) row each thread has.
//!
//! The threads take the whole slots in turn. The partial ones at the two ends are the *edges*. They get one more turn
//! of their own, so that no other has to test where the row ends.
//!
//! ```text
//!   slot     . a b c   d e f g   h i j k   l m n o   p q r s   t u . .
//!   turn     edge      0         0         1         1         edge
//!   thread   0         0         1         0         1         1
//! ```

use super::line::{Extent, Slot};
use super::params::{RowParams, Variant, EDGES};
use crate::hw;

impl RowParams {
    /// As a constant.
    #[inline(always)]
    pub(super) fn variant(&self) -> Variant {
        Variant(hw::variant(self.variant.0))
    }

    /// As a constant where there is no cluster.
    #[inline(always)]
    fn cluster_bits(&self) -> u32 {
        if hw::HAS_CLUSTERS && self.variant().is_clustered() {
            self.cluster_bits
        } else {
            0
        }
    }

    /// Of this thread's row.
    #[inline(always)]
    pub(super) fn row_index(&self) -> u64 {
        let cluster = hw::block_index() >> self.cluster_bits();
        cluster as u64 * self.grouping.rows_per_block() as u64 + self.grouping.row() as u64
    }

    /// This thread's place among all those on its row.
    #[inline(always)]
    pub(super) fn rank(&self) -> u32 {
        hw::block_index() % (1 << self.cluster_bits()) * self.grouping.size() + self.grouping.rank()
    }

    /// The threads on a row.
    #[inline(always)]
    fn size(&self) -> u32 {
        self.grouping.size() << self.cluster_bits()
    }

    /// Merges the states of all the threads on a row, and gives each the result.
    #[inline(always)]
    pub(super) unsafe fn merge<S: Copy>(&self, state: S, empty: S, merge: impl Fn(S, S) -> S + Copy) -> S {
        let of_block = self.grouping.merge(state, empty, merge);
        match self.cluster_bits() {
            0 => of_block,
            bits => self.grouping.merge_blocks(of_block, 1 << bits, empty, merge),
        }
    }
}

/// One of a thread's slots, and its place in a stash.
#[derive(Clone, Copy)]
pub struct Turn<const N: usize> {
    pub slot: Slot<N>,
    pub place: u32,
}

/// All of this thread's turns.
#[derive(Clone, Copy)]
pub struct Turns<'a, const N: usize> {
    pub p: &'a RowParams,
    pub extent: Extent,
}

impl<const N: usize> Turns<'_, N> {
    /// The positions in the whole slots. It ends before it starts if the row is inside one slot.
    #[inline(always)]
    pub fn interior(&self) -> Extent {
        let (Extent { start, end }, len) = (self.extent, N as u32);
        Extent { start: (start + len - 1) / len * len, end: end / len * len }
    }

    #[inline(always)]
    pub fn first(&self) -> Turn<N> {
        let first = self.interior().start + self.p.rank() * N as u32;
        Turn { slot: Slot::whole(first), place: hw::thread_index() }
    }

    #[inline(always)]
    pub fn later(&self, Turn { slot, place }: Turn<N>, turns: u32) -> Turn<N> {
        let first = slot.first + turns * self.p.size() * N as u32;
        Turn { slot: Slot::whole(first), place: place + turns * self.p.grouping.block_threads() }
    }

    /// Whether the row has this whole slot.
    #[inline(always)]
    pub fn reaches(&self, turn: Turn<N>) -> bool {
        turn.slot.first < self.interior().end
    }

    #[inline(always)]
    pub fn for_each_whole(&self, mut visit: impl FnMut(Turn<N>)) {
        let mut turn = self.first();
        while self.reaches(turn) {
            visit(turn);
            turn = self.later(turn, 1);
        }
    }

    /// The turn of the first or the second edge, if the row has that one.
    #[inline(always)]
    fn edge(&self, number: u32) -> Option<Turn<N>> {
        let (row, interior) = (self.extent, self.interior());
        let (first, is_partial) = match number {
            0 => (0, row.start > 0),
            // A row that is inside one slot has only the first.
            _ => (interior.end, (row.start <= interior.end) & (interior.end < row.end)),
        };
        let place = self.p.stash_slots - EDGES * (self.p.grouping.row() + 1) + number;
        is_partial.then_some(Turn { slot: Slot { first, row }, place })
    }

    /// Visits this thread's edges, and before them its whole slots unless those `are_done`. It is one loop, since two
    /// would each keep their own addresses in registers.
    #[inline(always)]
    pub fn finish(&self, are_done: bool, mut visit: impl FnMut(Turn<N>)) {
        let (mut whole, mut edge) = (self.first(), self.p.rank());
        loop {
            let mut next = Some(whole);
            if !are_done & self.reaches(whole) {
                whole = self.later(whole, 1);
            } else if self.p.variant().has_edges() & (edge < EDGES) {
                next = self.edge(edge);
                edge += self.p.size();
            } else {
                return;
            }
            if let Some(turn) = next {
                visit(turn);
            }
        }
    }
}
