//! Chooses how the threads of a block share out rows.

use crate::layout::axes::Axis;
use crate::plan::program::Block;
use warpfold_kernels::element::DType;
use warpfold_kernels::hw::WARP;
use warpfold_kernels::rows::group::Grouping;

/// A block is no smaller, unless shared memory is short.
pub const USUAL_THREADS: u64 = 128;

/// The slots that a row can touch, wherever in a vector its output starts.
pub fn slots(len: u64, dtype: DType, is_aligned: bool) -> u64 {
    let per_slot = 16 / dtype.bytes() as u64;
    (len + if is_aligned { 0 } else { per_slot - 1 }).div_ceil(per_slot)
}

/// Whether every row of an output starts at the start of a slot.
pub fn is_aligned<const N: usize>(
    address: u64,
    dtype: DType,
    line: &Axis<N>,
    across: &[Axis<N>],
    output: usize,
) -> bool {
    let keeps_alignment = |axis: &Axis<N>| axis.strides[output] * dtype.bytes() as i64 % 16 == 0;
    line.strides[output] != 1 || address.is_multiple_of(16) && across.iter().all(keeps_alignment)
}

/// The rows that neighbouring threads should have: up to a warp's if those are neighbours in `array`, and otherwise
/// one.
pub fn interleaved_rows<const N: usize>(line: &Axis<N>, across: &[Axis<N>], array: usize) -> u64 {
    let pace = |axis: &Axis<N>| axis.strides[array].unsigned_abs().wrapping_sub(1);
    let fastest = across.first().filter(|fastest| pace(fastest) < pace(line));
    fastest.map_or(1, |fastest| fastest.len.next_power_of_two().min(WARP.into()))
}

/// All three are powers of two.
pub fn grouping(spacing: u64, size: u64, least_threads: u64) -> Grouping {
    let block_bits = (spacing * size).max(least_threads).ilog2();
    Grouping { spacing_bits: spacing.ilog2(), size_bits: size.ilog2(), block_bits }
}

/// The block whose groups exchange states of `state_bytes`, and which keeps `stash_bytes` besides.
pub fn block(grouping: Grouping, state_bytes: u32, stash_bytes: u64) -> Block {
    let shared_bytes = u64::from(grouping.exchange_bytes(state_bytes)) + stash_bytes;
    Block {
        threads: grouping.block_threads(),
        shared_bytes: shared_bytes.try_into().unwrap_or(u32::MAX),
        spare_shared_bytes: 0,
        cluster: 1,
    }
}
