//! Tensor cores with no shared memory: a block is one warp, which loads its fragments element by element.
//!
//! That suits products in which a tile would be used once anyway, such as a batch of tiny matrices, or a few rows by a
//! matrix that is not aligned. It takes any strides, so nothing is packed.

use super::format::Format;
use super::fragments::{WarpTile, PIECE};
use super::schedule::Job;
use super::{GemmParams, GemmTraits, Matrix, Pipeline};
use crate::element::{Bits, Float, Number};
use crate::hw::{self, Operand, WARP};
use crate::index::{remaining, span};
use crate::kernel::Kernel;
use crate::pointer::{Global, Shared};
use core::marker::PhantomData;

const ROWS: u32 = 32;
/// The k of one turn. A lane has every fourth. That is not the order in which `mma` counts halves, but both operands agree.
const DEPTH: u32 = 16;

/// A lane holds `SUMS` sums, and so the warp has as many columns.
pub struct Unstaged<F, const SUMS: usize>(PhantomData<F>);

type Sum<F> = <<F as Format>::Element as Float>::Sum;

/// A lane's way through an operand. It has every eighth row.
struct Lane<'a, T> {
    matrix: &'a Matrix,
    next: Global<T>,
    rows_left: u32,
}

impl<'a, T: Bits> Lane<'a, T> {
    #[inline(always)]
    fn new(matrix: &'a Matrix, job: &Job, first_row: u64, rows: u64) -> Self {
        let (row, k) =
            (first_row + (hw::thread_index() / 4) as u64, job.k_start + (hw::thread_index() % 4) as u64);
        Self { matrix, next: matrix.element(job.batch, row, k), rows_left: remaining(row, rows, 1 << 16) }
    }

    /// Loads a turn's elements of each of its rows, with zeros from `k_left` on.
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

impl<F: Format, const SUMS: usize> Unstaged<F, SUMS> {
    /// Adds a turn's product of 16 rows of `a` and 8 of `b`.
    #[inline(always)]
    unsafe fn multiply(sums: &mut [Sum<F>], [upper, lower]: [[F::Element; 4]; 2], b: [F::Element; 4]) {
        if F::OPERAND == Operand::F64 {
            for step in 0..4 {
                let [low, high, ..] = Bits::packed(&[b[step]]);
                hw::mma(F::OPERAND, sums, Bits::packed(&[upper[step], lower[step]]), [low, high]);
            }
        } else {
            let (upper, lower, b) = (Bits::packed(&upper), Bits::packed(&lower), Bits::packed(&b));
            hw::mma(F::OPERAND, sums, [upper[0], lower[0], upper[1], lower[1]], [b[0], b[1]]);
        }
    }
}

impl<F: Format, const SUMS: usize> Kernel for Unstaged<F, SUMS> {
    type Params = GemmParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = GemmTraits {
        tile: [ROWS, SUMS as u32, DEPTH],
        ..GemmTraits::tensor_cores::<F>(Pipeline::Unstaged, [0; 2], 2)
    };
    const THREADS: u32 = WARP;
    const SHARED_BYTES: u32 = PIECE * Sum::<F>::BYTES as u32;

    #[inline(always)]
    unsafe fn run(p: &GemmParams) {
        let job = p.schedule.job(hw::block_index(), [ROWS, SUMS as u32]);
        let (mut a, mut b) =
            (Lane::new(&p.a, &job, job.row, p.schedule.m), Lane::new(&p.b, &job, job.column, p.schedule.n));
        let (mut sums, mut k_left) = ([Number::ZERO; SUMS], job.k_len as i32);
        while k_left > 0 {
            let (mut rows, mut columns) = ([[Bits::zeroed(); 4]; 4], [[Bits::zeroed(); 4]; 8]);
            let own_k = k_left - (hw::thread_index() % 4) as i32;
            b.load(own_k, &mut columns[..SUMS / 8]);
            a.load(own_k, &mut rows);
            for tile in 0..SUMS / 4 {
                let (i, j) = (tile / (SUMS / 8), tile % (SUMS / 8));
                Self::multiply(&mut sums[4 * tile..4 * tile + 4], [rows[2 * i], rows[2 * i + 1]], columns[j]);
            }
            k_left = hw::opaque((k_left - DEPTH as i32) as u32) as i32;
        }
        // Working the job out again frees its registers during the mainloop.
        let job = p.schedule.job(hw::opaque(hw::block_index()), [ROWS, SUMS as u32]);
        WarpTile::new(&sums, SUMS as u32, &job, 0, 0).store::<F::Element>(p, Shared::base());
    }
}
