//! The second launch of a split product: adds the partial sums in a fixed order, then runs the epilogue.

use super::epilogue::{add_quads, Epilogue, Quad};
use crate::compensated::CompensatedSums;
use crate::element::{Bits, Float, Kind, Number};
use crate::hw;
use crate::index::{remaining, Divisor64};
use crate::kernel::Kernel;
use crate::pointer::Global;
use crate::reduce::block::Member;
use core::marker::PhantomData;

pub const THREADS: u32 = 256;
/// The partial sums that a thread loads at once.
pub const IN_FLIGHT: u32 = 8;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct FinishParams {
    /// Sums as `[split][batch][row][quad][4]`, so rows are padded to a multiple of four.
    pub partials: u64,
    /// With 0, every sum is zero.
    pub splits: u32,
    /// A block covers `1 << across_bits` quads, and its other threads share out the splits.
    pub across_bits: u32,
    /// The quads in one split.
    pub quads: u64,
    pub columns: u64,
    pub row_quads: Divisor64,
    pub rows: Divisor64,
    pub first_batch_axis: Divisor64,
    pub epilogue: Epilogue,
}

/// If it `OVERLAPS`, it is for Hopper, where it is ready and waiting by the time that the sums are.
pub struct Finish<T, const OVERLAPS: bool>(PhantomData<T>);

impl<T: Float, const OVERLAPS: bool> Kernel for Finish<T, OVERLAPS> {
    type Params = FinishParams;
    type Traits = Kind;
    const TRAITS: Kind = T::KIND;
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = THREADS * 4 * T::Sum::BYTES as u32;
    const OVERLAPS: bool = OVERLAPS;

    #[inline(always)]
    unsafe fn run(p: &FinishParams) {
        let (thread, across) = (hw::thread_index(), 1 << p.across_bits);
        let member =
            Member { rank: thread >> p.across_bits, size: THREADS >> p.across_bits, spacing: across };
        let index = ((hw::block_index() as u64) << p.across_bits) + (thread & (across - 1)) as u64;
        let (line, quad) = p.row_quads.divide(index);
        let (column, len) = (4 * quad, remaining(4 * quad, p.columns, 4));
        let mut sums = CompensatedSums::ZERO;
        let mut first = member.rank;
        if OVERLAPS {
            hw::follow_previous_launch();
        }
        while index < p.quads && first < p.splits {
            let mut terms = [[T::Sum::ZERO; 4]; IN_FLIGHT as usize];
            let split = |i: usize| first + i as u32 * member.size;
            let from =
                |i: usize| Global::new(p.partials).offset(4 * (split(i) as u64 * p.quads + index) as i64);
            if len == 4 {
                for i in 0..terms.len() {
                    if split(i) < p.splits {
                        from(i).load_run(&mut terms[i]);
                    }
                }
            } else {
                // Not every kernel writes a row's padding, and a sanitizer would report a load of it.
                for (i, j) in (0..3 * terms.len()).map(|at| (at / 3, at % 3)) {
                    if (split(i) < p.splits) & ((j as u32) < len) {
                        terms[i][j] = from(i).offset(j as i64).load();
                    }
                }
            }
            for i in 1..terms.len() {
                terms[0] = add_quads(terms[0], terms[i]);
            }
            sums.add(terms[0]);
            first += IN_FLIGHT * member.size;
        }
        let sums = member.merge(sums.totals(), THREADS, add_quads);

        if member.rank == 0 && index < p.quads {
            let (matrix, row) = p.rows.divide(line);
            let (outer, inner) = p.first_batch_axis.divide(matrix);
            p.epilogue.store::<T>(&Quad { batch: [inner, outer], split: 0, row, column, len }, sums);
        }
    }
}
