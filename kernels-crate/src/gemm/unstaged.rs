//! GEMM on `mma.sync` with no staging in shared memory: a block is one warp, which loads its fragments element by
//! element.
//!
//! That suits products in which a tile would be used once anyway, such as a batch of tiny matrices, or a few rows by a
//! matrix that is not aligned. It takes any strides, so nothing is packed.

use super::format::Format;
use super::fragments::WarpTile;
use super::pieces::PIECE;
use super::schedule::WorkTile;
use super::{GemmParams, GemmTraits, Mainloop, Matrix};
use crate::element::{Arithmetic, Bits, Element, Float};
use crate::hw::{self, MmaType, WARP};
use crate::index::{remaining, span};
use crate::kernel::Kernel;
use crate::pointer::{Global, Shared};
use core::marker::PhantomData;

const ROWS: u32 = 32;
/// The k of one k-iteration. A lane has every fourth. That is not the order in which `mma` counts halves, but both
/// operands agree.
const BLOCK_K: u32 = 16;

/// A lane holds `ACCUMULATORS` accumulators, and so the warp has as many columns.
pub struct Unstaged<F, const ACCUMULATORS: usize>(PhantomData<F>);

type Accumulator<F> = <<F as Format>::Element as Float>::Accumulator;

/// A lane's way through an operand. It has every eighth row.
struct Lane<'a, T> {
    matrix: &'a Matrix,
    next: Global<T>,
    rows_left: u32,
}

impl<'a, T: Bits> Lane<'a, T> {
    #[inline(always)]
    fn new(matrix: &'a Matrix, work: &WorkTile, first_row: u64, rows: u64) -> Self {
        let (row, k) =
            (first_row + (hw::thread_index() / 4) as u64, work.k_start + (hw::thread_index() % 4) as u64);
        Self { matrix, next: matrix.element(work.batch, row, k), rows_left: remaining(row, rows, 1 << 16) }
    }

    /// Loads a k-iteration's elements of each of its rows, with zeros from `k_left` on.
    #[inline(always)]
    unsafe fn load(&mut self, k_left: i32, rows: &mut [[T; 4]]) {
        for step in 0..4 {
            let (mut from, inside) = (self.next, if 4 * (step as i32) < k_left { self.rows_left } else { 0 });
            for i in 0..rows.len() {
                rows[i][step] = from.load_if(8 * (i as u32) < inside);
                from = from.offset(span(8, self.matrix.row_stride));
            }
            self.next = self.next.offset(span(4, self.matrix.column_stride));
        }
    }
}

impl<F: Format, const ACCUMULATORS: usize> Unstaged<F, ACCUMULATORS> {
    /// Adds a k-iteration's product of 16 rows of `a` and 8 of `b`.
    #[inline(always)]
    unsafe fn multiply(
        accumulators: &mut [Accumulator<F>],
        [upper, lower]: [[F::Element; 4]; 2],
        b: [F::Element; 4],
    ) {
        if F::MMA_TYPE == MmaType::F64 {
            for step in 0..4 {
                let [low, high, ..] = Bits::packed(&[b[step]]);
                hw::mma(F::MMA_TYPE, accumulators, Bits::packed(&[upper[step], lower[step]]), [low, high]);
            }
        } else {
            let (upper, lower, b) = (Bits::packed(&upper), Bits::packed(&lower), Bits::packed(&b));
            hw::mma(F::MMA_TYPE, accumulators, [upper[0], lower[0], upper[1], lower[1]], [b[0], b[1]]);
        }
    }
}

impl<F: Format, const ACCUMULATORS: usize> Kernel for Unstaged<F, ACCUMULATORS> {
    type Params = GemmParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = GemmTraits {
        mma_type: Some(F::MMA_TYPE),
        ..GemmTraits::plain(Mainloop::Unstaged, F::Element::DTYPE, ROWS, ACCUMULATORS as u32, BLOCK_K)
    };
    const THREADS: u32 = WARP;
    const SHARED_BYTES: u32 = PIECE * Accumulator::<F>::BYTES as u32;

    #[inline(always)]
    unsafe fn run(p: &GemmParams) {
        let work = p.schedule.work_tile(hw::block_index(), [ROWS, ACCUMULATORS as u32]);
        let (mut a, mut b) = (
            Lane::new(&p.a, &work, work.row, p.schedule.m),
            Lane::new(&p.b, &work, work.column, p.schedule.n),
        );
        let (mut accumulators, mut k_left) = ([Arithmetic::ZERO; ACCUMULATORS], work.k_len as i32);
        while k_left > 0 {
            let (mut rows, mut columns) = ([[Bits::zeroed(); 4]; 4], [[Bits::zeroed(); 4]; 8]);
            let own_k = k_left - (hw::thread_index() % 4) as i32;
            b.load(own_k, &mut columns[..ACCUMULATORS / 8]);
            a.load(own_k, &mut rows);
            for tile in 0..ACCUMULATORS / 4 {
                let (i, j) = (tile / (ACCUMULATORS / 8), tile % (ACCUMULATORS / 8));
                Self::multiply(
                    &mut accumulators[4 * tile..4 * tile + 4],
                    [rows[2 * i], rows[2 * i + 1]],
                    columns[j],
                );
            }
            k_left = hw::opaque((k_left - BLOCK_K as i32) as u32) as i32;
        }
        // Locating the work tile again, from an index that the compiler cannot see, frees its registers in the
        // mainloop.
        let work = p.schedule.work_tile(hw::opaque(hw::block_index()), [ROWS, ACCUMULATORS as u32]);
        WarpTile::new(&accumulators, ACCUMULATORS as u32, &work, 0, 0).store::<F::Element>(p, Shared::base());
    }
}
