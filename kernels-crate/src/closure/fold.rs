//! The skeleton of a reduction whose terms a closure computes. It is the [long pass](crate::reduce::grid::Long) of an
//! ordinary reduction, with the slot in place of its loads.
//!
//! A thread tile lies along a line. Each of its rows is a vector of neighbouring terms, and the other threads on the
//! line have the vectors between its rows.

use super::register::Registers;
use super::slot::{Slot, OPERANDS};
use crate::element::{Arithmetic, Element};
use crate::index::{remaining, span, Layout};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::reduce::grid::{traits, Long};
use crate::reduce::operators::{Batch, Operator};
use crate::reduce::{Pass, ReduceParams, ReduceTraits, THREADS};
use core::marker::PhantomData;

/// The most elements in a thread tile. The body always gives back the terms of this many.
pub const LANES: usize = 8;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct FoldParams {
    pub slot: Slot,
    /// Its input is not used.
    pub reduce: ReduceParams,
    /// For each line of each output, with the outputs fastest: its offsets in the operands.
    pub lines: Layout<OPERANDS>,
    /// A tile is 2 to this power wide.
    pub width_bits: u32,
    pub height: u32,
}

late_bound!(FoldParams: slot, reduce);

/// The body gives back `TERMS` values: one for each element, or for some operators two.
pub struct Fold<O, const TERMS: usize = LANES>(PhantomData<O>);

impl<O: Operator, const TERMS: usize> Kernel for Fold<O, TERMS>
where
    <O::Input as Element>::Acc: Registers + Default,
{
    type Params = FoldParams;
    type Traits = ReduceTraits;
    const TRAITS: ReduceTraits = traits::<O>(Pass::Long);
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = Long::<O>::SHARED_BYTES;

    #[inline(always)]
    unsafe fn run(p: &FoldParams) {
        let (reduce, along) = (&p.reduce, p.reduce.groups.along);
        let row_step = along.get() << p.width_bits;
        Long::<O>::reduce(
            reduce,
            #[inline(always)]
            |mut state, lost, share| {
                let line = p.lines.offsets(share.line * reduce.kept.len + share.output);
                let mut start = share.start + (share.lane << p.width_bits) as u64;
                while start < share.end {
                    let rows =
                        along.div_ceil(remaining(start, share.end, p.height * row_step) >> p.width_bits);
                    let mut offsets = line;
                    for i in 0..OPERANDS {
                        offsets[i] = line[i].wrapping_add(span(start, p.slot.operands[i].column_stride));
                    }
                    let mut batch = Batch {
                        values: p.slot.run::<[_; TERMS]>(&offsets, rows - 1),
                        count: (rows << p.width_bits) * (TERMS / LANES) as u32,
                    };
                    for i in 1..TERMS {
                        batch.values[i] =
                            if (i as u32) < batch.count { batch.values[i] } else { Arithmetic::ZERO };
                    }
                    let position =
                        |i: u32| start + ((i >> p.width_bits) * row_step + i % (1 << p.width_bits)) as u64;
                    let index_of = |i| share.first_index + position(i) * reduce.line.index_step;
                    state = O::extend(state, O::summarise(&batch, index_of, &reduce.finalize), lost);
                    start += (p.height * row_step) as u64;
                }
                state
            },
        );
    }
}
