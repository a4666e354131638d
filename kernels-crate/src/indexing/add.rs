//! Adds a list's items to a table's, once the ids have been sorted stably. Equal ids then form a *run*.
//!
//! The thread at the start of a run owns it, and alone updates the table. So that it never has far to go, the sorted
//! list is summarised in *levels*. An entry of level `n` stands for `FAN^n` places, and holds the sum of those that
//! belong to the same run as its first. Level 0 is the list itself.
//!
//! ```text
//!   level 2  a                               B                                  with a fan of 4
//!   level 1  a       B       B       B       b       b       b       c
//!   level 0  a a B B b b b b b b b b b b b b b b b b b b b b b b c c c c c c
//! ```
//!
//! The owner of run `b` adds entries up to the next boundary of the level above, and then goes up to that level. Here
//! it adds those in capitals. So no thread adds more than a fan of entries from any level.
//!
//! A launch for each level fills it from the one below, and a last launch runs the owners.

use crate::element::{Arithmetic, DType, Element};
use crate::hw;
use crate::index::{span, FastDivmod64, Layout};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::Global;
use core::marker::PhantomData;

pub const THREADS: u32 = 128;
pub const FAN_BITS: u32 = 5;
const FAN: u64 = 1 << FAN_BITS;
/// The entries that a thread loads before it uses any.
const BATCH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunTraits {
    pub dtype: DType,
    /// The neighbouring elements of an item that one thread takes.
    pub width: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct RunParams {
    pub list: u64,
    pub table: u64,
    /// Along the table's indexed axis.
    pub table_stride: i64,
    /// The sorted ids, and the position that each came from, as `u64`s. An id of `limit` is out of range.
    pub keys: u64,
    pub order: u64,
    pub limit: u64,
    /// For each position, its item's offset in the list.
    pub positions: Layout<1>,
    /// For each thread's *column* of an item, its offsets in the list and in the table.
    pub columns: Layout<2>,
    pub column_count: FastDivmod64,
    /// Accumulators, as `[entry][column]`. Level 1 is first, and the others follow it.
    pub levels: u64,
    /// The level that this launch fills, or 0 if it runs the owners.
    pub level: u32,
}

late_bound!(RunParams: list, table, keys, order, levels);

/// The entries of a level, for so many ids.
#[inline(always)]
pub fn entries(ids: u64, level: u32) -> u64 {
    ((ids - 1) >> (FAN_BITS * level)) + 1
}

/// One column of one run.
struct Run<'a, T, const V: usize> {
    p: &'a RunParams,
    key: u64,
    column: u64,
    in_list: Global<T>,
}

impl<T: Element, const V: usize> Run<'_, T, V> {
    /// Whether an entry's first place is in this run.
    #[inline(always)]
    unsafe fn reaches(&self, level: u32, entry: u64) -> bool {
        let (place, none) = (entry << (FAN_BITS * level), u64::MAX);
        Global::new(self.p.keys).offset(place as i64).load_or(place < self.p.positions.len, none) == self.key
    }

    /// Entry 0 of a level above 0.
    #[inline(always)]
    fn level(&self, level: u32) -> Global<T::Acc> {
        let mut earlier = 0;
        for below in 1..hw::opaque(level) {
            earlier += entries(self.p.positions.len, below);
        }
        self.entry(Global::new(self.p.levels).offset((self.column * V as u64) as i64), earlier)
    }

    #[inline(always)]
    fn entry(&self, level: Global<T::Acc>, entry: u64) -> Global<T::Acc> {
        level.offset((entry * self.p.columns.len * V as u64) as i64)
    }

    /// Adds a level's entries from `entry` on, as far as the run goes but not past a multiple of the fan.
    #[inline(always)]
    unsafe fn add(&self, sums: &mut [T::Acc; V], level: u32, mut entry: u64) {
        let (end, base) = ((entry | (FAN - 1)) + 1, self.level(level));
        let mut goes_on = true;
        while goes_on & (entry < end) {
            let mut is_ours = [false; BATCH];
            for i in 0..BATCH {
                is_ours[i] = (entry + (i as u64) < end) & self.reaches(level, entry + i as u64);
            }
            let mut terms = [[T::Acc::ZERO; V]; BATCH];
            if level == 0 {
                let (mut positions, mut items) = ([0; BATCH], [[T::zeroed(); V]; BATCH]);
                for i in 0..BATCH {
                    positions[i] =
                        Global::new(self.p.order).offset(entry as i64 + i as i64).load_if(is_ours[i]);
                }
                for i in 0..BATCH {
                    let [offset] = self.p.positions.offsets(positions[i]);
                    self.in_list.offset(offset).load_vector_if(is_ours[i], &mut items[i]);
                }
                for i in 0..BATCH * V {
                    terms[i / V][i % V] = items[i / V][i % V].widen();
                }
            } else {
                for i in 0..BATCH {
                    if is_ours[i] {
                        self.entry(base, entry + i as u64).load_mutable_vector(&mut terms[i]);
                    }
                }
            }
            for i in 0..BATCH * V {
                if is_ours[i / V] {
                    sums[i % V] = sums[i % V].plus(terms[i / V][i % V]);
                }
            }
            (goes_on, entry) = (is_ours[BATCH - 1], entry + BATCH as u64);
        }
    }
}

/// A thread for each column of each entry of one level.
pub struct AddRuns<T, const V: usize>(PhantomData<T>);

impl<T: Element, const V: usize> Kernel for AddRuns<T, V> {
    type Params = RunParams;
    type Traits = RunTraits;
    const TRAITS: RunTraits = RunTraits { dtype: T::DTYPE, width: V };
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &RunParams) {
        let thread = hw::block_index() as u64 * THREADS as u64 + hw::thread_index() as u64;
        let (entry, column) = p.column_count.divmod(thread);
        let place = entry << (FAN_BITS * p.level);
        if place >= p.positions.len {
            return;
        }
        let key_at = Global::<u64>::new(p.keys).offset(place as i64);
        let (key, is_owner) = (key_at.load(), p.level == 0);
        // An owner never reads an entry that starts where its run does.
        let starts_run = key_at.offset(-1).load_or(place > 0, u64::MAX) != key;
        if (key == p.limit) | (starts_run != is_owner) {
            return;
        }

        let [in_list, in_table] = p.columns.offsets(column);
        let run = Run::<T, V> { p, key, column, in_list: Global::new(p.list).offset(in_list) };
        // Adding -0 changes nothing, where adding 0 would change -0.
        let mut sums = [-T::Acc::ZERO; V];
        let (mut level, mut next) = if is_owner { (0, entry) } else { (p.level - 1, entry << FAN_BITS) };
        loop {
            run.add(&mut sums, level, next);
            (level, next) = (level + 1, (next >> FAN_BITS) + 1);
            if !is_owner || !run.reaches(level, next) {
                break;
            }
        }
        if !is_owner {
            return run.entry(run.level(p.level), entry).store_vector(&sums);
        }
        let target = Global::<T>::new(p.table).offset(in_table).offset(span(key, p.table_stride));
        let mut values = [T::zeroed(); V];
        target.load_mutable_vector(&mut values);
        for i in 0..V {
            values[i] = T::narrow(values[i].widen().plus(sums[i]));
        }
        target.store_vector(&values);
    }
}
