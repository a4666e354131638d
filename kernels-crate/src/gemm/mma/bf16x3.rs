//! A k-iteration of split `f32` on `mma.sync`. Both operands arrive as they are, and each warp splits its own fragments
//! into [terms](Bf16x3).
//!
//! As [on Hopper](crate::gemm::hopper), the k-iteration is summed from zero and joins the total by an ordinary addition,
//! and what does not come out finite is done again by FMA. Here that goes by *strips*: 16 rows of the warp tile.

use super::tile::Tile;
use crate::element::Real;
use crate::gemm::format::{Bf16x3, Format, Terms};
use crate::hw::{self, MmaType, Words};
use crate::tile::register;

/// A warp tile's sub-tiles of 16 columns. More would not leave registers for their terms.
pub const SUBTILES_N: usize = 2;
/// A lane's accumulators in one strip.
const STRIP: usize = 8 * SUBTILES_N;
/// The `mma`s that cover a k-iteration's k.
const STEPS: usize = 2;

/// A lane's share of 16 rows of a tile, by term and step.
type Fragments = [[Words; STEPS]; Bf16x3::TERMS as usize];

/// One operand's current tile, from a warp's first row on.
#[derive(Clone, Copy)]
pub struct Operand<const K_MAJOR: bool> {
    pub tile: u32,
    pub first_row: u32,
}

impl<const K_MAJOR: bool> Operand<K_MAJOR> {
    /// Each pair of halves is made from the same word of two fragments of `f32`. That shuffles k, but in the same way
    /// for both operands.
    #[inline(always)]
    unsafe fn split(self, row: u32, is_b: bool) -> Fragments {
        let lane_offset = Tile::<Bf16x3, K_MAJOR>::lane_offset(self.first_row, is_b);
        let mut fragments = [[[0; 4]; STEPS]; 3];
        for step in 0..STEPS {
            let even = Tile::<Bf16x3, K_MAJOR>::fragment(self.tile, lane_offset, row, 2 * step as u32, is_b);
            let odd =
                Tile::<Bf16x3, K_MAJOR>::fragment(self.tile, lane_offset, row, 2 * step as u32 + 1, is_b);
            for word in 0..4 {
                let terms = Bf16x3::split([f32::from_bits(even[word]), f32::from_bits(odd[word])]);
                for term in 0..3 {
                    fragments[term][step][word] = terms[term];
                }
            }
        }
        fragments
    }

    #[inline(always)]
    unsafe fn element(self, row: u32, k: u32) -> f32 {
        Tile::<Bf16x3, K_MAJOR>::element(self.tile, self.first_row + row, k).load()
    }
}

#[inline(always)]
pub unsafe fn add_product<const A_K_MAJOR: bool, const B_K_MAJOR: bool, const N: usize>(
    accumulators: &mut [f32; N],
    a: Operand<A_K_MAJOR>,
    b: Operand<B_K_MAJOR>,
) {
    let right: [Fragments; SUBTILES_N] = [b.split(0, true), b.split(16, true)];
    for strip in 0..N / STRIP {
        let (left, mut partial) = (a.split(16 * strip as u32, false), [0.0f32; STRIP]);
        for i in 0..STEPS * Bf16x3::PRODUCTS as usize {
            let (terms, step) = (Terms::of::<Bf16x3>((i / STEPS) as u32), i % STEPS);
            for j in 0..2 * SUBTILES_N {
                let (row, column) =
                    (left[terms.a as usize][step], &right[j / 2][terms.b as usize][step][j % 2 * 2..]);
                hw::mma(MmaType::Bf16, &mut partial[4 * j..4 * j + 4], row, [column[0], column[1]]);
            }
        }
        // Zero times anything finite is zero, and times anything else is NaN.
        let mut probe = 0.0;
        for i in 0..STRIP {
            probe = partial[i].fma(0.0, probe);
        }
        let mut scale = Bf16x3::UNSCALE;
        if probe != 0.0 {
            (partial, scale) = (strip_by_fma(a, b, 16 * strip as u32), 1.0);
        }
        for i in 0..STRIP {
            accumulators[STRIP * strip + i] = partial[i].fma(scale, accumulators[STRIP * strip + i]);
        }
    }
}

/// This lane's sums in the strip that starts at `first_row`, from a rolled loop over k.
#[inline(always)]
unsafe fn strip_by_fma<const A_K_MAJOR: bool, const B_K_MAJOR: bool>(
    a: Operand<A_K_MAJOR>,
    b: Operand<B_K_MAJOR>,
    first_row: u32,
) -> [f32; STRIP] {
    let ([row, column], mut sums, mut k) = (register::lane_corner(), [0.0f32; STRIP], 0);
    while k < Bf16x3::BLOCK_K {
        for i in 0..STRIP {
            let [down, across] = register::distance(i);
            sums[i] = a.element(first_row + row + down, k).fma(b.element(column + across, k), sums[i]);
        }
        k = hw::opaque(k + 1);
    }
    sums
}
