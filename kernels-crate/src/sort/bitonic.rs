//! Sorts short rows in shared memory, with a bitonic network. A block takes as many rows as fill its tile, each padded
//! to a power of two. The network is not stable by itself, so it compares positions too.

use super::key::{Key, Rank, Word};
use super::Rows;
use crate::element::Bits;
use crate::hw;
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::{Global, Shared};
use core::marker::PhantomData;

const THREADS: u32 = 256;
/// The longest row.
pub const MOST_TILE: u32 = 4096;
/// A pair of elements for each thread.
pub const LEAST_TILE: u32 = 2 * THREADS;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct BitonicParams {
    pub rows: Rows,
    /// A padded row has 2 to this power elements.
    pub row_bits: u32,
    /// The elements of a block: a power of two.
    pub tile: u32,
}

late_bound!(BitonicParams: rows);

/// Of shared memory, for each element of a tile.
pub const fn rank_bytes(element_bytes: usize) -> u32 {
    4 + if element_bytes == 8 { 8 } else { 4 }
}

pub struct Bitonic<W>(PhantomData<W>);

impl<W: Word> Bitonic<W> {
    /// A narrow key and its position share one access. Wide keys are followed by an array of their positions.
    #[inline(always)]
    unsafe fn get(p: &BitonicParams, index: u32) -> Rank<W::Key> {
        let (word, wide_position) =
            (Shared::<u64>::base().at(index).load(), Shared::base().at(2 * p.tile + index));
        match W::Key::BYTES {
            4 => Rank { key: W::Key::truncate(word >> 32), position: word as u32 },
            _ => Rank { key: W::Key::truncate(word), position: wide_position.load() },
        }
    }

    #[inline(always)]
    unsafe fn put(p: &BitonicParams, index: u32, Rank { key, position }: Rank<W::Key>) {
        if W::Key::BYTES == 4 {
            return Shared::<u64>::base().at(index).store(key.into() << 32 | position as u64);
        }
        Shared::base().at(index).store(key);
        Shared::base().at(2 * p.tile + index).store(position);
    }

    /// Calls `visit` with the index in the tile, the row and the position of each of this thread's elements.
    #[inline(always)]
    fn for_each_element(p: &BitonicParams, visit: impl Fn(u32, u64, u32)) {
        let first_row = hw::block_index() as u64 * (p.tile >> p.row_bits) as u64;
        let mut index = hw::thread_index();
        while index < p.tile {
            visit(index, first_row + (index >> p.row_bits) as u64, index % (1 << p.row_bits));
            index += THREADS;
        }
    }

    /// Puts in order each element whose index lacks the bit `distance`, and the one at that index xor `mask`.
    #[inline(always)]
    unsafe fn compare_pairs(p: &BitonicParams, distance: u32, mask: u32) {
        let mut pair = hw::thread_index();
        while pair < p.tile / 2 {
            let low = 2 * pair - (pair & (distance - 1));
            let (first, second) = (Self::get(p, low), Self::get(p, low ^ mask));
            if second.precedes(first) {
                Self::put(p, low, second);
                Self::put(p, low ^ mask, first);
            }
            pair += THREADS;
        }
        hw::sync_threads();
    }
}

impl<W: Word> Kernel for Bitonic<W> {
    type Params = BitonicParams;
    type Traits = usize;
    const TRAITS: usize = W::BYTES;
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &BitonicParams) {
        let rows = &p.rows;
        let is_real = |row: u64, position: u32| (row < rows.count) & ((position as u64) < rows.len);
        let element = |row: u64, position: u32| {
            Global::<W>::new(rows.input).offset((row as i64).wrapping_mul(rows.pitch)).offset(position as i64)
        };
        Self::for_each_element(
            p,
            #[inline(always)]
            |index, row, position| {
                let key = rows.order.key(element(row, position).load_if(is_real(row, position)));
                Self::put(p, index, if is_real(row, position) { Rank { key, position } } else { Rank::LAST });
            },
        );
        hw::sync_threads();

        // Two sorted runs become one. The first step mirrors the second run, so that every run ascends.
        let mut run = 1;
        while run < 1 << p.row_bits {
            let (mut distance, mut mask) = (run, 2 * run - 1);
            while distance > 0 {
                Self::compare_pairs(p, distance, mask);
                (distance, mask) = (distance / 2, distance / 2);
            }
            run *= 2;
        }

        Self::for_each_element(
            p,
            #[inline(always)]
            |index, row, place| {
                let (position, target) =
                    (Self::get(p, index).position, (row * rows.len + place as u64) as i64);
                if is_real(row, place) & (rows.values != 0) {
                    Global::new(rows.values).offset(target).store(element(row, position).load());
                }
                if is_real(row, place) & (rows.indices != 0) {
                    Global::new(rows.indices).offset(target).store(position as u64);
                }
            },
        );
    }
}
