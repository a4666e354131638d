//! Finds the first `k` elements of each row's order without sorting the row.
//!
//! A warp streams through a row and keeps the best so far in order, one in each lane. Once that *list* is full, its
//! last entry is a bar that few elements clear, so most cost one comparison. A `k` over 32 takes a *round* for each 32,
//! which looks only at what follows the last round's list.
//!
//! Where there are few rows, each is cut into *pieces*. The pieces' lists, end to end, are then a shorter row for
//! another launch. Equal elements are still in the order of their indices there.

use super::key::{Key, Rank, Word};
use super::Rows;
use crate::hw::{self, WARP};
use crate::index::FastDivmod64;
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::Global;
use crate::reduce::block::{for_each_word, merge_lanes};
use core::marker::PhantomData;

pub const WARPS: u32 = 4;
/// The elements that a lane loads before it uses any.
const PER_LANE: usize = 16;
pub const BATCH: u32 = WARP * PER_LANE as u32;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct SelectParams {
    /// Its outputs have `k` columns, and a row for each piece.
    pub rows: Rows,
    /// The index of each element of the input, as a dense matrix of `u64`s. 0 if that is its position.
    pub input_indices: u64,
    pub k: u32,
    pub pieces: FastDivmod64,
    /// At least `k`. The last piece also takes what is left over.
    pub piece_len: u32,
}

late_bound!(SelectParams: rows, input_indices);

#[inline(always)]
unsafe fn of_lane<K: Key>(mut rank: Rank<K>, lane: u32) -> Rank<K> {
    for_each_word(
        &mut rank,
        #[inline(always)]
        |_, word| *word = hw::shuffle(*word, lane),
    );
    rank
}

/// The best that a warp has seen.
struct List<K: Key> {
    /// This lane's entry.
    mine: Rank<K>,
    len: u32,
    /// The last entry.
    bar: Rank<K>,
}

impl<K: Key> List<K> {
    /// The entries after the new one each move up a lane.
    #[inline(always)]
    unsafe fn insert(&mut self, new: Rank<K>) {
        let lane = hw::thread_index() % WARP;
        let neighbour = of_lane(self.mine, lane.wrapping_sub(1));
        let incoming = if (lane > 0) & new.precedes(neighbour) { neighbour } else { new };
        self.mine = self.mine.earlier(incoming);
        self.bar = of_lane(self.mine, self.len - 1);
    }

    /// Takes in a batch, of which this lane's elements have these `keys`. `open` has a bit for each that may enter. The
    /// best goes first, so that even a row in the worst order causes at most `len` insertions for each batch.
    #[inline(always)]
    unsafe fn admit(&mut self, keys: &[K; PER_LANE], first_position: u32, mut open: u32) {
        while hw::ballot(open != 0) != 0 {
            let mut best = Rank::LAST;
            // Backwards, so that of equal keys the first wins.
            for i in (0..PER_LANE).rev() {
                if (open >> i & 1 == 1) & (keys[i] <= { best.key }) {
                    best = Rank { key: keys[i], position: first_position + i as u32 * WARP };
                }
            }
            let winner = merge_lanes(best, WARP, Rank::earlier);
            if !winner.precedes(self.bar) {
                return;
            }
            self.insert(winner);
            if winner.position == best.position {
                open &= !(1 << ((best.position - first_position) / WARP));
            }
        }
    }
}

pub struct Select<W>(PhantomData<W>);

impl<W: Word> Select<W> {
    /// The list of the first `wanted` of a piece's `len` elements that follow `floor`, if there is one.
    #[inline(always)]
    unsafe fn round(
        p: &SelectParams,
        piece: Global<W>,
        len: u32,
        wanted: u32,
        floor: Option<Rank<W::Key>>,
    ) -> List<W::Key> {
        let mut list = List { mine: Rank::LAST, len: wanted, bar: Rank::LAST };
        let mut start = 0;
        while start < len {
            let first_position = start + hw::thread_index() % WARP;
            let position = |i: usize| first_position + i as u32 * WARP;
            let (mine, mut elements) = (piece.offset(first_position as i64), [W::zeroed(); PER_LANE]);
            for i in 0..PER_LANE {
                elements[i] = mine.offset(i as i64 * WARP as i64).load_if(position(i) < len);
            }
            let (mut keys, mut open) = ([W::Key::MAX; PER_LANE], 0);
            for i in 0..PER_LANE {
                keys[i] = p.rows.order.key(elements[i]);
                open |= u32::from((position(i) < len) & (keys[i] <= { list.bar.key })) << i;
            }
            if let Some(floor) = floor {
                for i in 0..PER_LANE {
                    open &= !(u32::from(!floor.precedes(Rank { key: keys[i], position: position(i) })) << i);
                }
            }
            list.admit(&keys, first_position, open);
            start += BATCH;
        }
        list
    }
}

impl<W: Word> Kernel for Select<W> {
    type Params = SelectParams;
    type Traits = usize;
    const TRAITS: usize = W::BYTES;
    const THREADS: u32 = WARPS * WARP;

    #[inline(always)]
    unsafe fn run(p: &SelectParams) {
        let (rows, lane) = (&p.rows, hw::thread_index() % WARP);
        let warp = hw::block_index() as u64 * WARPS as u64 + (hw::thread_index() / WARP) as u64;
        let (row, piece_number) = p.pieces.divmod(warp);
        if row >= rows.count {
            return;
        }
        let start = piece_number * p.piece_len as u64;
        let len = if piece_number + 1 == p.pieces.get() { (rows.len - start) as u32 } else { p.piece_len };
        let piece =
            Global::<W>::new(rows.input).offset((row as i64).wrapping_mul(rows.pitch)).offset(start as i64);

        let (mut found, mut last) = (0, Rank::LAST);
        while found < p.k {
            let floor = if found > 0 { Some(last) } else { None };
            let list = Self::round(p, piece, len, (p.k - found).min(WARP), floor);
            if lane < list.len {
                let (position, target) =
                    (list.mine.position, (warp * p.k as u64 + (found + lane) as u64) as i64);
                let index = start + position as u64;
                let given = Global::new(p.input_indices).offset((row * rows.len + index) as i64);
                Global::new(rows.indices).offset(target).store(given.load_or(p.input_indices != 0, index));
                Global::new(rows.values).offset(target).store(piece.offset(position as i64).load());
            }
            (found, last) = (found + WARP, list.bar);
        }
    }
}
