//! Running sums and products.
//!
//! A thread group streams through its row a *tile* at a time, and carries the total from one to the next. Each warp has
//! a contiguous part of the tile, and each thread a batch of slots in that:
//!
//! ```text
//!   |  warp 0                                  |  warp 1 ..
//!   |  round 0    round 1    round 2    round 3
//!   |  0 1 .. 31  0 1 .. 31  0 1 .. 31  0 1 .. 31     the lane of each slot
//! ```
//!
//! Where there are too few rows to fill the device, each is cut into *pieces*. One launch finds their totals, a scan of
//! those gives each piece its carry, and a third launch scans the pieces. So no block waits for another.

use super::group::Grouping;
use super::line::{skew, widen, Extent, Line, Slot};
use super::{BATCH, MOST_THREADS};
use crate::element::{Arithmetic, DType, Element};
use crate::hw;
use crate::index::{remaining, FastDivmod32, Layout};
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use crate::pointer::Global;
use core::marker::PhantomData;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScanTraits {
    pub is_product: bool,
    pub dtype: DType,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ScanParams {
    pub input: u64,
    /// It may be the input.
    pub output: u64,
    /// Accumulators, as `[row][piece]`. Not used if a row is one piece.
    pub totals: u64,
    /// Whether this launch only stores the pieces' totals. Otherwise it finds their running totals there.
    pub finds_totals: bool,
    /// For each row, its offsets in the input and the output.
    pub rows: Layout<2>,
    pub len: u64,
    pub input_stride: i64,
    pub output_stride: i64,
    pub grouping: Grouping,
    /// The blocks that it takes to cover the rows once.
    pub row_blocks: FastDivmod32,
    pub pieces: u32,
    pub tiles_per_piece: u64,
}

late_bound!(ScanParams: input, output, totals);

pub struct Scan<T, const N: usize, const IS_PRODUCT: bool>(PhantomData<T>);

impl<T: Element, const N: usize, const IS_PRODUCT: bool> Scan<T, N, IS_PRODUCT> {
    /// Adding -0 changes nothing, where adding 0 would change -0.
    #[inline(always)]
    fn identity() -> T::Acc {
        if IS_PRODUCT {
            T::Acc::ONE
        } else {
            -T::Acc::ZERO
        }
    }

    #[inline(always)]
    fn merge(a: T::Acc, b: T::Acc) -> T::Acc {
        if IS_PRODUCT {
            a.times(b)
        } else {
            a.plus(b)
        }
    }

    /// The running totals of one slot.
    #[inline(always)]
    fn within_slot(vector: hw::Words) -> [T::Acc; N] {
        let mut values = widen::<T, N>(vector);
        for i in 1..N {
            values[i] = Self::merge(values[i - 1], values[i]);
        }
        values
    }

    /// Scans the tile that starts at position 0 of the lines, and returns its total.
    #[inline(always)]
    unsafe fn tile(p: &ScanParams, [input, output]: [Line<T, N>; 2], row: Extent, carry: T::Acc) -> T::Acc {
        let (grouping, identity) = (&p.grouping, Self::identity());
        let (lane, round_len) = (grouping.rank() % grouping.lanes(), grouping.lanes() * N as u32);
        let first = ((grouping.rank() - lane) * BATCH as u32 + lane) * N as u32;
        let slot = |round: usize| Slot { first: first + round as u32 * round_len, row };
        let vectors = input.load_batch::<BATCH>(slot, T::narrow(identity));

        let (mut before_slot, mut of_warp) = ([identity; BATCH], identity);
        for round in 0..BATCH {
            let lanes = grouping.scan_lanes(Self::within_slot(vectors[round])[N - 1], identity, Self::merge);
            before_slot[round] = Self::merge(of_warp, lanes.before);
            of_warp = Self::merge(of_warp, lanes.total);
        }
        let warps = grouping.scan_warps(of_warp, identity, Self::merge);
        if !p.finds_totals {
            for round in 0..BATCH {
                let before = Self::merge(carry, Self::merge(warps.before, before_slot[round]));
                // Worked out again, since the slot is smaller than its running totals.
                let [a, b, c, d] = vectors[round];
                let mut values =
                    Self::within_slot([hw::opaque(a), hw::opaque(b), hw::opaque(c), hw::opaque(d)]);
                for i in 0..N {
                    values[i] = Self::merge(before, values[i]);
                }
                output.store(slot(round), values);
            }
        }
        warps.total
    }
}

impl<T: Element, const N: usize, const IS_PRODUCT: bool> Kernel for Scan<T, N, IS_PRODUCT> {
    type Params = ScanParams;
    type Traits = ScanTraits;
    const TRAITS: ScanTraits = ScanTraits { is_product: IS_PRODUCT, dtype: T::DTYPE };
    const THREADS: u32 = MOST_THREADS / 2;

    #[inline(always)]
    unsafe fn run(p: &ScanParams) {
        let (piece, row_block) = p.row_blocks.divmod(hw::block_index());
        let row = row_block as u64 * p.grouping.rows_per_block() as u64 + p.grouping.row() as u64;
        let (is_employed, [source, target]) = (row < p.rows.len, p.rows.offsets(row));
        let (input, output) =
            (Global::<T>::new(p.input).offset(source), Global::new(p.output).offset(target));
        let start = if is_employed { skew(output, p.output_stride) } else { 0 };
        let end = if is_employed { start as u64 + p.len } else { 0 };
        let (input, output) =
            (Line::new(input, p.input_stride, start), Line::new(output, p.output_stride, start));

        let total = Global::new(p.totals).offset((row * p.pieces as u64 + piece as u64) as i64);
        let has_carry = is_employed & !p.finds_totals & (piece > 0);
        let (mut carry, mut lost) =
            (total.offset(-1).load_mutable_or(has_carry, Self::identity()), Self::identity());
        let tile_len = p.grouping.size() * (BATCH * N) as u32;
        let piece_len = p.tiles_per_piece * tile_len as u64;
        let mut position = piece as u64 * piece_len;
        // The same in the whole block, whatever each row's start.
        let piece_end =
            (position + piece_len).min(p.len + if p.output_stride == 1 { N as u64 - 1 } else { 0 });
        while position < piece_end {
            let tile = Extent {
                start: if position == 0 { start } else { 0 },
                end: remaining(position, end, tile_len),
            };
            let of_tile = Self::tile(p, [input.advanced(position), output.advanced(position)], tile, carry);
            carry =
                if IS_PRODUCT { carry.times(of_tile) } else { carry.plus_compensated(of_tile, &mut lost) };
            position += tile_len as u64;
        }
        if p.finds_totals & is_employed & (p.grouping.rank() == 0) {
            total.store(carry);
        }
    }
}
