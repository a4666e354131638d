//! The work tiles.
//!
//! A head's *rows* are its queries. But where there are few, the heads that share their keys are *stacked*: they count
//! as one head, whose rows are each one's queries in turn. The keys are then read once for all of them.
//!
//! A causal work tile takes longer the later its rows are. So the last come first, and a persistent block may take
//! them in *pairs*, one from each end, which all take the same time.

use super::params::{AttentionParams, Place, Q};
use super::AttentionTraits;
use crate::hw;
use crate::index::{FastDivmod32, Unravel};

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Schedule {
    /// Of work tiles, or of pairs.
    pub count: u32,
    /// From one's number to its place in its head, its split, its head and its batch.
    pub places: Unravel<3>,
    pub is_paired: bool,
    /// The work tiles that cover a head's rows.
    pub row_tiles: u32,
    /// The heads in a stack.
    pub stack: u32,
    /// The heads, or the stacks, that share their keys.
    pub sharers: FastDivmod32,
    pub batches: u32,
    pub queries: FastDivmod32,
    pub keys: u32,
    /// A whole number of blocks.
    pub keys_per_split: u32,
}

#[derive(Clone, Copy)]
pub struct WorkTile {
    /// Its first row of `q`.
    pub first: Place,
    pub split: u32,
    pub first_key: u32,
    /// Of keys. It has one even if none of its queries can see that.
    pub blocks: u32,
    /// The keys that every one of its queries sees.
    pub common_keys: i32,
}

impl AttentionParams {
    /// How many keys a query sees. That is negative if there are far more queries than keys.
    #[inline(always)]
    pub(super) fn keys_seen_by(&self, query: u32) -> i32 {
        let (queries, keys) = (self.schedule.queries.get() as i32, self.schedule.keys as i32);
        let later_queries = if self.variant().is_causal() { queries - 1 - query as i32 } else { 0 };
        keys - later_queries.max(0)
    }
}

impl WorkTile {
    /// Its `number` is twice its index in the schedule, plus 1 for the second of a pair.
    #[inline(always)]
    pub fn new(p: &AttentionParams, tile: AttentionTraits, number: u32) -> Self {
        let schedule = &p.schedule;
        let ([place, split, head], batch) = schedule.places.coordinates(number / 2);
        let row = tile.rows * if number % 2 == 0 { schedule.row_tiles - 1 - place } else { place };
        let (first_query, last_query) =
            if schedule.stack > 1 { (0, schedule.queries.get() - 1) } else { (row, row + tile.rows - 1) };
        let first_key = split * schedule.keys_per_split;
        let keys = (p.keys_seen_by(last_query) - first_key as i32).min(schedule.keys_per_split as i32).max(1);
        Self {
            first: Place { batch, head, row },
            split,
            first_key,
            blocks: (keys as u32 + tile.keys - 1) / tile.keys,
            common_keys: p.keys_seen_by(first_query),
        }
    }

    /// The first row of a block, in `k` and in `v`.
    #[inline(always)]
    pub fn keys(&self, p: &AttentionParams, first_key: u32) -> Place {
        Place { head: p.schedule.sharers.divmod(self.first.head).0, row: first_key, ..self.first }
    }

    /// Whether one of its rows is a query's at all.
    #[inline(always)]
    pub fn has_row(&self, p: &AttentionParams, row: u32) -> bool {
        self.first.row + row < p.inputs[Q].rows
    }

    /// That query, as the mask and the output have it. For a row past the last, it is the last.
    #[inline(always)]
    pub fn query(&self, p: &AttentionParams, row: u32) -> Place {
        let (stacked, query) = p.schedule.queries.divmod((self.first.row + row).min(p.inputs[Q].rows - 1));
        Place { head: self.first.head * p.schedule.stack + stacked, row: query, ..self.first }
    }
}

/// The numbers of a persistent block's work tiles.
pub(super) struct WorkTiles<'a> {
    schedule: &'a Schedule,
    next: u32,
}

impl<'a> WorkTiles<'a> {
    /// The producer and the consumers give different `role`s, which cancel out. Otherwise ptxas would keep a single
    /// counter for the two, and spill it.
    #[inline(always)]
    pub fn new(schedule: &'a Schedule, role: u32) -> Self {
        Self { schedule, next: 2 * (hw::opaque(hw::block_index() + role) - role) }
    }
}

impl Iterator for WorkTiles<'_> {
    type Item = u32;

    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        let (number, Schedule { count, places, is_paired, row_tiles, .. }) = (self.next, self.schedule);
        // Of an odd count, the middle one has no partner.
        let has_partner =
            *is_paired && number % 2 == 0 && 2 * places.coordinates(number / 2).0[0] + 1 < *row_tiles;
        self.next = if has_partner { number + 1 } else { (number & !1) + 2 * hw::grid_size() };
        Some(number).filter(|_| number / 2 < *count)
    }
}
