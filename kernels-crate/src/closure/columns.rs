//! The skeleton of a reduction down the columns of a matrix, whose terms a closure computes.
//!
//! In a [fold](super::fold) a thread has one output, so down a column it loads single elements, and for each tile it
//! loads again what is constant along a row. Here a thread has [`WIDTH`] columns. They are a vector if the arrays
//! allow, and otherwise a quarter of a row apart, so that neighbouring threads still load neighbouring elements:
//!
//! ```text
//!   thread  0 0 0 0 1 1 1 1        thread  0 1 0 1 0 1 0 1 2     Thread 2 has a whole tile too, one column on from
//!                                                                thread 1's, but owns only its last column.
//! ```
//!
//! Every thread leaves partial results, which the [ordinary second pass](crate::reduce::grid::Combine) merges.

use super::slot::{Slot, OPERANDS};
use crate::index::{remaining, span, Layout};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::reduce::grid::{block_from_the_end, join, store_partial, traits};
use crate::reduce::operators::{Batch, Operator};
use crate::reduce::{Pass, ReduceParams, ReduceTraits, THREADS};
use core::marker::PhantomData;
use core::mem::size_of;

pub const WIDTH: usize = 4;
/// What the body gives back for each column: the terms of eight rows, or the two terms of each of four.
pub const TERMS: usize = 8;

/// After a thread's offsets in the operands come the index of its first column's partial result, and its place among
/// the threads along a row.
pub const PARTIAL: usize = OPERANDS;
pub const PLACE: usize = OPERANDS + 1;
pub const COORDINATES: usize = OPERANDS + 2;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ColumnsParams {
    pub slot: Slot,
    /// Of this, the thread groups, the partial results, the blocks across and the line's length are used.
    pub reduce: ReduceParams,
    pub threads: Layout<COORDINATES>,
    /// From one row of the matrix to the next, in bytes.
    pub line_strides: [i64; OPERANDS],
    /// From the partial results of one of a thread's columns to the next's.
    pub partial_step: u64,
    /// A thread from this place on owns only its last column.
    pub first_spare_place: u64,
    /// The rows of a thread tile. A thread group's other members have the rows between them.
    pub height: u32,
    /// The blocks that share the rows, each of which takes every so many of a block's tiles.
    pub splits: u32,
}

late_bound!(ColumnsParams: slot, reduce);

/// An element has `EACH` terms.
pub struct Columns<O, const EACH: usize>(PhantomData<O>);

impl<O: Operator<Input = f32>, const EACH: usize> Kernel for Columns<O, EACH> {
    type Params = ColumnsParams;
    type Traits = ReduceTraits;
    const TRAITS: ReduceTraits = traits::<O>(Pass::Long);
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = THREADS * size_of::<[O::State; WIDTH]>() as u32;

    #[inline(always)]
    unsafe fn run(p: &ColumnsParams) {
        let (reduce, groups) = (&p.reduce, &p.reduce.groups);
        let (split, block_across) = reduce.splits.output_blocks.divmod(block_from_the_end());
        let (group, member) = join(groups);
        let thread = block_across as u64 * groups.count.get() as u64 + group as u64;
        let (is_employed, place) =
            ((thread < p.threads.len) & (member.rank < member.size), p.threads.offsets(thread));

        // Backwards, as the blocks go.
        let (tile_rows, len) = (member.size * p.height, reduce.line.len);
        let (mut states, mut lost) = ([O::EMPTY; WIDTH], [O::EMPTY; WIDTH]);
        let mut end = len.saturating_sub((p.splits - 1 - split) as u64 * tile_rows as u64);
        while is_employed & (end > member.rank as u64) {
            let first = end.saturating_sub(tile_rows as u64) + member.rank as u64;
            let rows = groups.size.div_ceil(remaining(first, end, tile_rows));
            let mut offsets = place;
            for i in 0..OPERANDS {
                offsets[i] = place[i].wrapping_add(span(first, p.line_strides[i]));
            }
            let terms = p.slot.run::<[f32; WIDTH * TERMS]>(&offsets, rows - 1);
            for column in 0..WIDTH {
                let mut batch = Batch { values: [0.0; TERMS], count: rows * EACH as u32 };
                for i in 0..TERMS {
                    let term = terms[(i / EACH * WIDTH + column) * EACH + i % EACH];
                    batch.values[i] = if batch.has(i) { term } else { 0.0 };
                }
                let summary = O::summarise(&batch, |_| 0, &reduce.finalize);
                states[column] = O::extend(states[column], summary, &mut lost[column]);
            }
            end = end.saturating_sub(p.splits as u64 * tile_rows as u64);
        }

        states = member.merge(
            states,
            THREADS,
            #[inline(always)]
            |mut ours, theirs| {
                for column in 0..WIDTH {
                    ours[column] = O::merge(ours[column], theirs[column]);
                }
                ours
            },
        );
        for column in 0..WIDTH {
            let is_owner = (column == WIDTH - 1) | ((place[PLACE] as u64) < p.first_spare_place);
            if is_employed & (member.rank == 0) & is_owner {
                let index = place[PARTIAL] as u64 + column as u64 * p.partial_step + split as u64;
                store_partial::<O>(reduce, index, states[column]);
            }
        }
    }
}
