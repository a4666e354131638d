//! One pass of a radix sort, which orders long rows stably by one 8-bit *digit* of their keys. Passes go from the
//! lowest digit to the highest.
//!
//! A block has one *tile* of a row. [`CountDigits`] counts each digit in each tile. A running sum of the counts, digit
//! by digit and then tile by tile, says where each tile's elements with each digit go, and [`Distribute`] puts them
//! there. So no block waits for another.

use super::key::Word;
use super::Rows;
use crate::element::Bits;
use crate::hw::{self, WARP};
use crate::index::{remaining, FastDivmod32};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::{Global, Shared};
use crate::rows::group::Grouping;
use core::marker::PhantomData;

pub const DIGIT_BITS: u32 = 8;
pub const DIGITS: u32 = 1 << DIGIT_BITS;
/// Between the passes over its elements, each thread looks after one digit.
const THREADS: u32 = DIGITS;
const WARPS: u32 = THREADS / WARP;
const PER_THREAD: usize = 16;
pub const TILE: u32 = THREADS * PER_THREAD as u32;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct RadixParams {
    /// Its values are always wanted.
    pub rows: Rows,
    /// The index of each element of the input, as a dense matrix. 0 in the first pass, where it is the position.
    pub input_indices: u64,
    /// Whether those are `u64`s rather than `u32`s, and whether the output's are. The first implies the second.
    pub reads_wide_indices: bool,
    pub writes_wide_indices: bool,
    /// `u64`s, as `[row][digit][tile]`. [`Distribute`] finds their running sums along each row.
    pub counts: u64,
    /// Of a row.
    pub tiles: FastDivmod32,
    /// The place of the digit's lowest bit.
    pub shift: u32,
}

late_bound!(RadixParams: rows, input_indices, counts);

/// A block's elements. Each warp has a contiguous part, which it takes in *rounds* of 32.
struct Tile<'a> {
    p: &'a RadixParams,
    row: u64,
    number: u32,
    len: u32,
}

impl<'a> Tile<'a> {
    #[inline(always)]
    fn locate(p: &'a RadixParams) -> Self {
        let (row, number) = p.tiles.divmod(hw::block_index());
        Self { p, row: row as u64, number, len: remaining(number as u64 * TILE as u64, p.rows.len, TILE) }
    }

    /// Its first position in the row.
    #[inline(always)]
    fn start(&self) -> u64 {
        self.number as u64 * TILE as u64
    }

    /// The place in the tile of this thread's first element.
    #[inline(always)]
    fn first_place() -> u32 {
        let (warp, lane) = (hw::thread_index() / WARP, hw::thread_index() % WARP);
        hw::opaque(warp * PER_THREAD as u32 * WARP + lane)
    }

    /// The rounds in which this thread has an element. Each call works that out afresh: the shuffle stops `ptxas` from
    /// keeping a flag for each round from one pass to the next.
    #[inline(always)]
    unsafe fn rounds(&self) -> u32 {
        (hw::uniform(self.len) + WARP - 1).saturating_sub(Self::first_place()) / WARP
    }

    /// This thread's elements of a row that starts at `first`.
    #[inline(always)]
    unsafe fn load<U: Bits>(&self, first: Global<U>) -> [U; PER_THREAD] {
        let mine = first.offset((self.start() + Self::first_place() as u64) as i64);
        let (mut elements, rounds) = ([U::zeroed(); PER_THREAD], self.rounds());
        for round in 0..PER_THREAD {
            elements[round] = mine.offset(round as i64 * WARP as i64).load_if((round as u32) < rounds);
        }
        elements
    }

    #[inline(always)]
    unsafe fn load_input<W: Word>(&self) -> [W; PER_THREAD] {
        self.load(Global::new(self.p.rows.input).offset((self.row as i64).wrapping_mul(self.p.rows.pitch)))
    }

    /// The row's start in a dense matrix.
    #[inline(always)]
    fn dense_row<U: Bits>(&self, matrix: u64) -> Global<U> {
        Global::new(matrix).offset((self.row * self.p.rows.len) as i64)
    }

    #[inline(always)]
    fn digit<W: Word>(&self, element: W) -> u32 {
        (self.p.rows.order.key(element) >> self.p.shift).into() as u32 % DIGITS
    }

    /// This tile's count of this thread's digit.
    #[inline(always)]
    fn count(&self) -> Global<u64> {
        let digit = self.row * DIGITS as u64 + hw::thread_index() as u64;
        Global::new(self.p.counts).offset((digit * self.p.tiles.get() as u64 + self.number as u64) as i64)
    }
}

pub struct CountDigits<W>(PhantomData<W>);

impl<W: Word> Kernel for CountDigits<W> {
    type Params = RadixParams;
    type Traits = usize;
    const TRAITS: usize = W::BYTES;
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = 4 * DIGITS;

    #[inline(always)]
    unsafe fn run(p: &RadixParams) {
        let (tile, counters) = (Tile::locate(p), Shared::<u32>::base());
        let (elements, rounds) = (tile.load_input::<W>(), tile.rounds());
        counters.at(hw::thread_index()).store(0);
        hw::sync_threads();
        for round in 0..PER_THREAD {
            if (round as u32) < rounds {
                hw::count_in_shared(counters.at(tile.digit(elements[round])).address());
            }
        }
        hw::sync_threads();
        tile.count().store(counters.at(hw::thread_index()).load().into());
    }
}

/// Sorts a tile by its digit in shared memory, so that the elements with each digit go out as one coalesced run.
pub struct Distribute<W>(PhantomData<W>);

/// The tile in its new order: first the elements, and then their indices.
const SORTED_BYTES: u32 = 8 * TILE;

impl<W: Word> Distribute<W> {
    /// One warp's counter of a digit.
    #[inline(always)]
    fn counter(warp: u32, digit: u32) -> Shared<u32> {
        Shared::base().at(SORTED_BYTES / 4 + warp * DIGITS + digit)
    }

    /// What to add to the place of an element with this digit in the sorted tile, to get its place in the row.
    #[inline(always)]
    fn displacement(digit: u32) -> Shared<u64> {
        Self::counter(WARPS, 0).cast().at(digit)
    }

    /// Each element's place in the sorted tile. Those past the row's end count as having the last digit, so they stay
    /// at the tile's end.
    #[inline(always)]
    unsafe fn rank(tile: &Tile<'_>, elements: &[W; PER_THREAD]) -> [u32; PER_THREAD] {
        let (warp, lane, own_digit) =
            (hw::thread_index() / WARP, hw::thread_index() % WARP, hw::thread_index());
        for part in 0..DIGITS / WARP {
            Self::counter(warp, part * WARP + lane).store(0);
        }
        hw::sync_warp();

        // First its place among the warp's elements with that digit. The digit is kept beside that, in the low bits.
        let (mut ranks, rounds) = ([0; PER_THREAD], tile.rounds());
        for round in 0..PER_THREAD {
            let digit = tile.digit(elements[round]) | if (round as u32) < rounds { 0 } else { DIGITS - 1 };
            let (peers, earlier) = (hw::lanes_matching(digit), Self::counter(warp, digit).load());
            let before = (peers & ((1 << lane) - 1)).count_ones();
            hw::sync_warp();
            Self::counter(warp, digit).store_vector_if(peers >> lane == 1, &[earlier + before + 1]);
            hw::sync_warp();
            ranks[round] = (earlier + before) << DIGIT_BITS | digit;
        }
        let running_count = tile.count().load();
        hw::sync_threads();

        // Then each counter becomes the place where its warp's elements with its digit start.
        let (mut counts, mut count) = ([0; WARPS as usize], 0);
        for warp in 0..WARPS {
            counts[warp as usize] = Self::counter(warp, own_digit).load();
            count += counts[warp as usize];
        }
        let block = Grouping { spacing_bits: 0, size_bits: DIGIT_BITS, block_bits: DIGIT_BITS };
        let lanes = block.scan_lanes(count, 0, u32::wrapping_add);
        let mut start = block.scan_warps(lanes.total, 0, u32::wrapping_add).before + lanes.before;
        for warp in 0..WARPS {
            Self::counter(warp, own_digit).store(start);
            start += counts[warp as usize];
        }
        // The running count includes this tile's, so it marks where its run ends.
        Self::displacement(own_digit).store(running_count.wrapping_sub(start.min(tile.len).into()));
        hw::sync_threads();

        for round in 0..PER_THREAD {
            ranks[round] = Self::counter(warp, ranks[round] % DIGITS).load() + (ranks[round] >> DIGIT_BITS);
        }
        ranks
    }

    /// Sends the sorted tile to its places in a dense `matrix`. A thread's places are a block apart, one in each
    /// *turn*.
    #[inline(always)]
    unsafe fn send<U: Bits>(tile: &Tile<'_>, matrix: u64, mut digit: impl FnMut(usize, U) -> u32) {
        let (thread, row) = (hw::thread_index(), tile.dense_row::<U>(matrix));
        let turns = (hw::uniform(tile.len) + THREADS - 1).saturating_sub(thread) / THREADS;
        let mine = Global::<U>::new(hw::opaque_address(row.offset(thread as i64).address()));
        for turn in 0..PER_THREAD {
            if (turn as u32) < turns {
                let value = Shared::<U>::base().at(thread).at(turn as u32 * THREADS).load();
                let target = mine.offset(Self::displacement(digit(turn, value)).load() as i64);
                Global::new(hw::opaque_address(target.address()))
                    .offset(turn as i64 * THREADS as i64)
                    .store(value);
            }
        }
    }

    /// Puts a thread's values in their places in the sorted tile.
    #[inline(always)]
    unsafe fn arrange<U: Bits>(ranks: &[u32; PER_THREAD], value: impl Fn(usize) -> U) {
        for round in 0..PER_THREAD {
            Shared::base().at(ranks[round]).store(value(round));
        }
    }

    /// The same for the elements' indices, which have the width of the output's.
    #[inline(always)]
    unsafe fn arrange_indices(tile: &Tile<'_>, ranks: &[u32; PER_THREAD]) {
        let p = tile.p;
        if p.reads_wide_indices {
            let indices = tile.load(tile.dense_row::<u64>(p.input_indices));
            return Self::arrange(ranks, |round| indices[round]);
        }
        let mut indices = [0; PER_THREAD];
        let mut first = 0;
        if p.input_indices == 0 {
            first = tile.start();
            for round in 0..PER_THREAD {
                indices[round] = Tile::first_place() + round as u32 * WARP;
            }
        } else {
            indices = tile.load(tile.dense_row::<u32>(p.input_indices));
        }
        if p.writes_wide_indices {
            Self::arrange(ranks, |round| first + indices[round] as u64);
        } else {
            Self::arrange(ranks, |round| first as u32 + indices[round]);
        }
    }
}

impl<W: Word> Kernel for Distribute<W> {
    type Params = RadixParams;
    type Traits = usize;
    const TRAITS: usize = W::BYTES;
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = SORTED_BYTES + 4 * WARPS * DIGITS + 8 * DIGITS;

    #[inline(always)]
    unsafe fn run(p: &RadixParams) {
        let tile = Tile::locate(p);
        let elements = tile.load_input::<W>();
        let ranks = Self::rank(&tile, &elements);
        Self::arrange(&ranks, |round| elements[round]);
        hw::sync_threads();

        // Four to a register.
        let mut digits = [0; 4];
        Self::send::<W>(
            &tile,
            p.rows.values,
            #[inline(always)]
            |turn, element| {
                (tile.digit(element) as u8).pack(&mut digits, turn);
                tile.digit(element)
            },
        );
        if p.rows.indices == 0 {
            return;
        }

        hw::sync_threads();
        Self::arrange_indices(&tile, &ranks);
        hw::sync_threads();
        let digit = |turn: usize| (hw::opaque(digits[turn / 4]) >> (8 * (turn % 4))) % DIGITS;
        if p.writes_wide_indices {
            Self::send::<u64>(&tile, p.rows.indices, |turn, _| digit(turn));
        } else {
            Self::send::<u32>(&tile, p.rows.indices, |turn, _| digit(turn));
        }
    }
}
