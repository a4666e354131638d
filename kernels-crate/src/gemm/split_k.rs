//! The reduction of split-K, for products and convolutions alike: adds up the splits' partial sums, then runs the
//! epilogue.
//!
//! It is a launch of its own, and adds in a fixed order, so that the result is the same on every run. Atomics would not
//! be.

use super::epilogue::{add_each, Epilogue, Vec4};
use crate::compensated::CompensatedSums;
use crate::element::{Arithmetic, Bits, DType, Float};
use crate::hw;
use crate::index::{remaining, FastDivmod64};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::Global;
use crate::reduce::block::GroupMember;
use core::marker::PhantomData;

pub const THREADS: u32 = 256;
/// The partial sums that a thread loads at once.
pub const IN_FLIGHT: u32 = 8;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct SplitKParams {
    /// The partial sums, as `[split][batch][row][vec4][4]`, so rows are padded to a multiple of four.
    pub partials: u64,
    /// With 0, every sum is zero, and only the epilogue runs.
    pub splits: u32,
    /// A block covers `1 << width_bits` vec4s, and its other threads share out the splits.
    pub width_bits: u32,
    /// The vec4s in one split.
    pub vec4s: u64,
    pub columns: u64,
    pub row_vec4s: FastDivmod64,
    pub rows: FastDivmod64,
    pub first_batch_axis: FastDivmod64,
    pub epilogue: Epilogue,
}

late_bound!(SplitKParams: partials, epilogue);

pub struct SplitKReduce<T>(PhantomData<T>);

impl<T: Float> Kernel for SplitKReduce<T> {
    type Params = SplitKParams;
    type Traits = DType;
    const TRAITS: DType = T::DTYPE;
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = THREADS * 4 * T::Accumulator::BYTES as u32;

    #[inline(always)]
    unsafe fn run(p: &SplitKParams) {
        let (thread, width) = (hw::thread_index(), 1 << p.width_bits);
        let member =
            GroupMember { rank: thread >> p.width_bits, size: THREADS >> p.width_bits, spacing: width };
        let index = ((hw::block_index() as u64) << p.width_bits) + (thread & (width - 1)) as u64;
        let (line, vec4) = p.row_vec4s.divmod(index);
        let (column, len) = (4 * vec4, remaining(4 * vec4, p.columns, 4));
        let mut sums = CompensatedSums::ZERO;
        let mut first = member.rank;
        while index < p.vec4s && first < p.splits {
            let mut terms = [[T::Accumulator::ZERO; 4]; IN_FLIGHT as usize];
            let split = |i: usize| first + i as u32 * member.size;
            let from =
                |i: usize| Global::new(p.partials).offset(4 * (split(i) as u64 * p.vec4s + index) as i64);
            if len == 4 {
                for i in 0..terms.len() {
                    if split(i) < p.splits {
                        from(i).load_vector(&mut terms[i]);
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
                terms[0] = add_each(terms[0], terms[i]);
            }
            sums.add(terms[0]);
            first += IN_FLIGHT * member.size;
        }
        let sums = member.merge(sums.totals(), THREADS, add_each);

        if member.rank == 0 && index < p.vec4s {
            let (matrix, row) = p.rows.divmod(line);
            let (outer, inner) = p.first_batch_axis.divmod(matrix);
            p.epilogue.store::<T>(
                &Vec4 { batch: [inner, outer], split: 0, row, column, len, is_upright: false },
                sums,
            );
        }
    }
}
