//! Copies between a *table*, which the ids index, and a *list*, which has an item for each id.

use super::ids::{Claims, Ids};
use crate::element::Bits;
use crate::hw;
use crate::index::{remaining, span, Layout};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::Global;
use core::marker::PhantomData;

const THREADS: u32 = 256;
/// Loads that a thread has in flight before its first store.
const PER_THREAD: usize = 4;
pub const BLOCK_ELEMENTS: u64 = THREADS as u64 * PER_THREAD as u64;

/// The places of the functions in [`TransferParams::layout`].
pub const LIST: usize = 0;
pub const TABLE: usize = 1;
pub const IDS: usize = 2;
pub const POSITION: usize = 3;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct TransferParams {
    pub list: u64,
    pub table: u64,
    pub ids: Ids,
    /// Along the table's indexed axis.
    pub table_stride: i64,
    /// For each element of the list: its offset there, its offset in the table for an id of 0, and its id's offset and
    /// position.
    pub layout: Layout<4>,
    pub first_position: u64,
    /// Whether the table is written, rather than the list.
    pub is_assignment: bool,
    /// An assignment writes only the ids that these cover. Their address is 0 if no id can be repeated.
    pub claims: Claims,
}

late_bound!(TransferParams: list, table, ids, claims);

/// Moves units of `T::BYTES`. The planner uses the widest unit that strides and alignment allow.
pub struct Transfer<T>(PhantomData<T>);

impl<T: Bits> Kernel for Transfer<T> {
    type Params = TransferParams;
    type Traits = usize;
    const TRAITS: usize = T::BYTES;
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &TransferParams) {
        let first = hw::block_index() as u64 * BLOCK_ELEMENTS + hw::thread_index() as u64;
        let left = remaining(first, p.layout.len, BLOCK_ELEMENTS as u32);
        let is_real = |step: usize| step as u32 * THREADS < left;
        let (mut places, mut ids) = ([[0; 4]; PER_THREAD], [0; PER_THREAD]);
        for step in 0..PER_THREAD {
            places[step] = p.layout.offsets(first + step as u64 * THREADS as u64);
            ids[step] = p.ids.load_if(is_real(step), places[step][IDS]);
        }

        // Every address is known before the first load, so that all are in flight together. 0 stands for none.
        let (mut sources, mut targets) = ([0; PER_THREAD], [0; PER_THREAD]);
        for step in 0..PER_THREAD {
            let (id, position) = (ids[step], p.first_position.wrapping_add(places[step][POSITION] as u64));
            let is_valid = is_real(step) && p.ids.check(id, position);
            let in_list = Global::<T>::new(p.list).offset(places[step][LIST]).address();
            let in_table =
                Global::<T>::new(p.table).offset(places[step][TABLE]).offset(span(id, p.table_stride));
            if !p.is_assignment {
                sources[step] = if is_valid { in_table.address() } else { 0 };
                targets[step] = if is_real(step) { in_list } else { 0 };
            } else if is_valid && p.claims.are_won_by(id, position) {
                (sources[step], targets[step]) = (in_list, in_table.address());
            }
        }
        let mut values = [T::zeroed(); PER_THREAD];
        for step in 0..PER_THREAD {
            values[step] = Global::new(sources[step]).load_if(sources[step] != 0);
        }
        for step in 0..PER_THREAD {
            if targets[step] != 0 {
                Global::new(targets[step]).store(values[step]);
            }
        }
    }
}
