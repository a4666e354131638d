//! Some rows of `q`, `k` or `v` in shared memory, and the loaders that need no TMA.

use super::params::{Heads, Place};
use crate::element::{Bits, Element, Float};
use crate::gemm::format::{bf16_terms, Format};
use crate::hw::{self, WARP};
use crate::index::span;
use crate::pointer::{Global, Shared};
use crate::tile::shared::{SharedTile, WIDEST_LINE_BYTES};
use core::marker::PhantomData;

/// The threads that load a tile together.
pub const LOADERS: u32 = 4 * WARP;
/// The elements that one of them takes at a time. Each of their terms is 16 bytes.
const PIECE: usize = 8;
/// The pieces of `f32` that it has in flight.
const BATCH: u32 = 4;

/// A `value` that no compiler can tell is the same for each tile, given the tile's first row. What follows from it is
/// then worked out where it is used, rather than kept in registers that the accumulators need.
#[inline(always)]
pub fn anew(value: u32, first_row: u32) -> u32 {
    value + hw::opaque(first_row) % 2
}

/// A row-major tile of halves for each term.
pub struct OperandTile<F> {
    start: Shared<u8>,
    pub rows: u32,
    head: u32,
    format: PhantomData<F>,
}

impl<F: Format> OperandTile<F>
where
    F::Element: Float<Accumulator = f32>,
{
    #[inline(always)]
    pub const fn bytes(rows: u32, head: u32) -> u32 {
        F::TERMS * 2 * rows * head
    }

    /// So many bytes into shared memory.
    #[inline(always)]
    pub fn new(offset: u32, rows: u32, head: u32) -> Self {
        Self { start: Shared::base().at(offset), rows, head, format: PhantomData }
    }

    /// The same, at an address that `wgmma`'s descriptors can be made from in uniform registers. A whole warp calls this.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn uniform(self) -> Self {
        Self { start: Shared::base().at(hw::uniform(self.start.address() - hw::shared_base())), ..self }
    }

    /// Its rows from a multiple of eight on.
    #[inline(always)]
    pub fn rows_from(self, row: u32) -> Self {
        Self { start: self.term(0).at(row, 0).cast(), ..self }
    }

    #[inline(always)]
    pub fn term(&self, term: u32) -> SharedTile<u16> {
        let (start, line_bytes) = (self.start.cast::<u16>(), WIDEST_LINE_BYTES.min(2 * self.head));
        SharedTile {
            start: start.at(term * self.rows * self.head),
            is_row_major: true,
            line_bytes,
            lines: self.rows,
        }
    }

    /// Fills it with the rows of an input from the `first` on, and with zeros outside that. Halves are only started on
    /// their way, by `cp.async`. An `f32` is loaded, split and stored, and the tile need not be free until
    /// `wait_until_free` returns.
    #[inline(always)]
    pub unsafe fn fill(&self, input: &Heads, first: Place, wait_until_free: impl Fn()) {
        let (thread, across) = (anew(hw::thread_index(), first.row) % LOADERS, self.head / PIECE as u32);
        let (own @ [row, column], rows_at_once) =
            ([thread / across, thread % across * PIECE as u32], LOADERS / across);
        let rows_left = if column < input.columns { input.rows as i32 - (first.row + row) as i32 } else { 0 };
        let is_inside = |piece: u32| ((piece * rows_at_once) as i32) < rows_left;
        let to = |term: u32, piece: u32| self.term(term).beyond(own, [piece * rows_at_once, 0]);
        let mut from = input.row::<F::Element>(Place { row: first.row + row, ..first }).offset(column.into());
        let mut next = || {
            let address = from.address();
            from =
                Global::new(hw::opaque_address(address)).offset(span(rows_at_once.into(), input.row_stride));
            address
        };

        let pieces = self.rows / rows_at_once;
        if F::TERMS == 1 {
            wait_until_free();
            for piece in 0..pieces {
                hw::copy_async(to(0, piece).address(), next(), if is_inside(piece) { 16 } else { 0 });
            }
            return;
        }
        let in_flight = pieces.min(BATCH);
        for batch in 0..pieces / in_flight {
            let mut values = [[0.0; PIECE]; BATCH as usize];
            for i in 0..in_flight {
                Global::<f32>::new(next())
                    .load_vector_if(is_inside(batch * in_flight + i), &mut values[i as usize]);
            }
            if batch == 0 {
                wait_until_free();
            }
            for i in 0..in_flight {
                let terms = fragments::<F>(&values[i as usize]);
                for term in 0..F::TERMS {
                    to(term, batch * in_flight + i).cast().store_vector(&terms[term as usize]);
                }
            }
        }
    }
}

/// Eight values as the terms that the tensor cores take. Eight of a lane's accumulators give its part of an `a`.
#[inline(always)]
pub fn fragments<F: Format>(values: &[f32]) -> [hw::Words; 3]
where
    F::Element: Float<Accumulator = f32>,
{
    let mut terms = [[0; 4]; 3];
    for word in 0..4 {
        let pair @ [low, high] = [values[2 * word], values[2 * word + 1]];
        if F::TERMS == 1 {
            terms[0][word] = F::Element::packed(&F::Element::narrow_pair(low, high))[0];
        } else {
            [terms[0][word], terms[1][word], terms[2][word]] = bf16_terms(pair);
        }
    }
    terms
}
