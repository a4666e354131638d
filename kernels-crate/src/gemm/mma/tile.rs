//! An operand's tile in shared memory, and the loading of `mma` fragments from it.

use crate::element::Bits;
use crate::gemm::format::{Format, Tf32, STEP_BYTES};
use crate::hw::{self, MmaType, Words, WARP};
use crate::pointer::Shared;
use core::marker::PhantomData;

pub const LINE_BYTES: u32 = 128;

/// A tile is as many lines as it has rows, and keeps its operand's memory order. If K-major, a line is one row.
/// If MN-major, a line is one k of as many rows as fit, and the next rows start after the last k.
pub struct Tile<F, const K_MAJOR: bool>(PhantomData<F>);

impl<F: Format, const K_MAJOR: bool> Tile<F, K_MAJOR> {
    const BYTES: u32 = F::Element::BYTES as u32;
    /// `ldmatrix` moves 16-bit elements. It can carry pairs of them as `f32`, but not transpose those.
    const USES_LDMATRIX: bool = Self::BYTES == 2 || (Self::BYTES == 4 && K_MAJOR);

    /// Where an element would lie with no swizzle.
    #[inline(always)]
    fn plain_offset(row: u32, k: u32) -> u32 {
        if K_MAJOR {
            row * LINE_BYTES + k * Self::BYTES
        } else {
            (row / F::BLOCK_K * F::BLOCK_K + k) * LINE_BYTES + row % F::BLOCK_K * Self::BYTES
        }
    }

    /// `ldmatrix` reads 16 bytes of each of eight lines at once, and plain loads read 32 bytes of each of four.
    #[inline(always)]
    pub fn swizzled(offset: u32) -> u32 {
        if Self::USES_LDMATRIX {
            hw::swizzle(offset, LINE_BYTES)
        } else {
            offset ^ (offset >> 2 & 0x60)
        }
    }

    #[inline(always)]
    pub fn element<T: Bits>(tile: u32, row: u32, k: u32) -> Shared<T> {
        Shared::<u8>::base().at(tile - hw::shared_base() + Self::swizzled(Self::plain_offset(row, k))).cast()
    }

    /// This lane's offset for [`Self::fragment`], in a warp whose rows begin at `first_row`.
    #[inline(always)]
    pub fn lane_offset(first_row: u32, is_b: bool) -> u32 {
        let lane = hw::thread_index() % WARP;
        let (row, k) = if Self::USES_LDMATRIX {
            let (row, k) = Self::quarter(lane / 8, is_b);
            if K_MAJOR {
                (row + lane % 8, k)
            } else {
                (row, k + lane % 8)
            }
        } else {
            (lane / 4, lane % 4)
        };
        Self::swizzled(Self::plain_offset(first_row + row, k))
    }

    /// The row and the k at which a fragment's word `i` starts. `mma` takes all four words of `a`, and two of `b`.
    #[inline(always)]
    fn quarter(i: u32, is_b: bool) -> (u32, u32) {
        let (row_half, k_half) = if is_b { (i / 2, i % 2) } else { (i % 2, i / 2) };
        (8 * row_half, k_half * STEP_BYTES / 2 / Self::BYTES)
    }

    /// The 16 rows from the warp's `row` on, for one instruction's `step` of k.
    #[inline(always)]
    pub unsafe fn fragment(tile: u32, lane_offset: u32, row: u32, step: u32, is_b: bool) -> Words {
        // A constant distance never changes which swizzle a line has, so it costs one xor at most.
        let address = |more_rows: u32, more_k: u32| {
            let distance = Self::plain_offset(row + more_rows, step * STEP_BYTES / Self::BYTES + more_k);
            tile + (lane_offset ^ (distance % LINE_BYTES)) + distance / LINE_BYTES * LINE_BYTES
        };
        if F::MMA_TYPE == MmaType::F64 {
            let (upper, lower) = (hw::load_shared(address(0, 0), 8), hw::load_shared(address(8, 0), 8));
            return [upper[0], upper[1], lower[0], lower[1]];
        }
        let mut words = if Self::USES_LDMATRIX { hw::load_matrices(address(0, 0), !K_MAJOR) } else { [0; 4] };
        for i in 0..4 {
            if !Self::USES_LDMATRIX {
                let (more_rows, more_k) = Self::quarter(i as u32, is_b);
                words[i] = hw::load_shared(address(more_rows, more_k), 4)[0];
            }
        }
        if F::MMA_TYPE == MmaType::Tf32 {
            Tf32::nudged(words)
        } else {
            words
        }
    }
}
