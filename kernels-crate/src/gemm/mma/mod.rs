//! GEMM on `mma.sync`, for Turing and later: a [pipeline] of tiles in shared memory, which every warp multiplies from.
//!
//! A block is `WARPS_M` by `WARPS_N` warps. A warp tile is `M` by `N` sub-tiles of 16 by 16, of which each lane holds
//! `ACCUMULATORS` elements.

mod bf16x3;
pub mod loader;
pub mod pipeline;
pub mod tile;
pub mod words;

use super::format::{Format, STEP_BYTES};
use super::fragments::WarpTile;
use super::pieces::PIECE;
use super::schedule::WorkTile;
use super::{GemmParams, GemmTraits, Mainloop, SIDE_A, SIDE_B};
use crate::element::{Arithmetic, Bits, Float};
use crate::hw::{self, Words, WARP};
use crate::kernel::Kernel;
use crate::pointer::Shared;
use core::marker::PhantomData;
use loader::{copies_async, AsyncLoader, MatrixLoader};
use pipeline::Pipeline;
use tile::{Tile, LINE_BYTES};
use words::WordLoader;

pub struct Mma<
    F,
    const ACCUMULATORS: usize,
    const M: usize,
    const WARPS_M: u32,
    const WARPS_N: u32,
    const STAGES: u32,
    const COPIES_WORDS: bool = false,
>(PhantomData<F>);

/// The type of the `mma.sync` kernel with this configuration.
macro_rules! mma {
    (
        format: $format:ty, warp_m: $m:literal, warp_n: $n:literal, warps_m: $warps_m:literal,
        warps_n: $warps_n:literal, stages: $stages:literal $(, copies_words: $words:literal)?
    ) => {
        crate::gemm::mma::Mma<$format, { $m * $n / 32 }, { $m / 16 }, $warps_m, $warps_n, $stages $(, $words)?>
    };
}
pub(crate) use mma;

type Accumulator<F> = <<F as Format>::Element as Float>::Accumulator;

/// A warp's operands for one step of k, in sub-tiles of 16 rows: at most four of `a` and four of `b`.
type Fragments = [[Words; 4]; 2];

impl<
        F: Format,
        const ACCUMULATORS: usize,
        const M: usize,
        const WARPS_M: u32,
        const WARPS_N: u32,
        const STAGES: u32,
        const COPIES_WORDS: bool,
    > Mma<F, ACCUMULATORS, M, WARPS_M, WARPS_N, STAGES, COPIES_WORDS>
{
    /// A warp's sub-tiles of 16 columns.
    const N: usize = ACCUMULATORS / 8 / M;
    const ROWS: u32 = WARPS_M * 16 * M as u32;
    const COLUMNS: u32 = WARPS_N * 16 * Self::N as u32;
    const STEPS: u32 = LINE_BYTES / STEP_BYTES;

    /// The row and the column at which this warp's part of the tile starts.
    #[inline(always)]
    fn corner() -> (u32, u32) {
        let warp = hw::thread_index() / WARP;
        (warp / WARPS_N * 16 * M as u32, warp % WARPS_N * 16 * Self::N as u32)
    }

    #[inline(always)]
    unsafe fn fragments<const A_K_MAJOR: bool, const B_K_MAJOR: bool>(
        tiles: [u32; 2],
        step: u32,
    ) -> Fragments {
        let (row, column) = Self::corner();
        let (a, b) =
            (Tile::<F, A_K_MAJOR>::lane_offset(row, false), Tile::<F, B_K_MAJOR>::lane_offset(column, true));
        let mut fragments = [[[0; 4]; 4]; 2];
        for i in 0..M {
            fragments[0][i] = Tile::<F, A_K_MAJOR>::fragment(tiles[SIDE_A], a, 16 * i as u32, step, false);
        }
        for j in 0..Self::N {
            fragments[1][j] = Tile::<F, B_K_MAJOR>::fragment(tiles[SIDE_B], b, 16 * j as u32, step, true);
        }
        fragments
    }

    /// One step of k.
    #[inline(always)]
    unsafe fn add_product(accumulators: &mut [Accumulator<F>; ACCUMULATORS], [left, right]: Fragments) {
        for index in 0..ACCUMULATORS / 4 {
            // Along one row of tiles and back along the next, so that each `mma` reuses an operand.
            let (i, along) = (index / (2 * Self::N), index % (2 * Self::N));
            let j = if i % 2 == 0 { along } else { 2 * Self::N - 1 - along };
            let (first, column) = (4 * (i * 2 * Self::N + j), &right[j / 2][j % 2 * 2..]);
            hw::mma(F::MMA_TYPE, &mut accumulators[first..first + 4], left[i], [column[0], column[1]]);
        }
    }

    /// Copies run `STAGES - 1` tiles ahead of the arithmetic, and fragments one step ahead.
    #[inline(always)]
    pub unsafe fn mainloop<const A_K_MAJOR: bool, const B_K_MAJOR: bool>(
        a: impl AsyncLoader<A_K_MAJOR>,
        b: impl AsyncLoader<B_K_MAJOR>,
        k_len: i32,
    ) -> [Accumulator<F>; ACCUMULATORS] {
        if F::TERMS > 1 {
            return Self::split_mainloop(a, b, k_len);
        }
        let mut pipeline = Pipeline::<Self, _, _, A_K_MAJOR, B_K_MAJOR>::start(a, b, k_len);
        let mut accumulators = [Arithmetic::ZERO; ACCUMULATORS];
        let mut next = Self::fragments::<A_K_MAJOR, B_K_MAJOR>(pipeline.tiles(), 0);
        loop {
            // Loads into registers have only this k-iteration in which to arrive, so they start at once.
            if !copies_async(STAGES) {
                pipeline.refill_a();
                pipeline.refill_b();
            }
            for step in 0..Self::STEPS {
                let fragments = next;
                if step == Self::STEPS - 1 {
                    pipeline.advance();
                }
                next = Self::fragments::<A_K_MAJOR, B_K_MAJOR>(pipeline.tiles(), (step + 1) % Self::STEPS);
                Self::add_product(&mut accumulators, fragments);
                // Spreading the copies over two steps keeps the tensor cores fed.
                match step {
                    0 if copies_async(STAGES) => pipeline.refill_a(),
                    1 if copies_async(STAGES) => pipeline.refill_b(),
                    _ => {}
                }
            }
            if !pipeline.has_more() {
                return accumulators;
            }
        }
    }

    /// For split `f32`, whose terms leave no registers in which to load fragments ahead.
    #[inline(always)]
    unsafe fn split_mainloop<const A_K_MAJOR: bool, const B_K_MAJOR: bool>(
        a: impl AsyncLoader<A_K_MAJOR>,
        b: impl AsyncLoader<B_K_MAJOR>,
        k_len: i32,
    ) -> [Accumulator<F>; ACCUMULATORS] {
        let mut pipeline = Pipeline::<Self, _, _, A_K_MAJOR, B_K_MAJOR>::start(a, b, k_len);
        let ((row, column), mut accumulators) = (Self::corner(), [0.0; ACCUMULATORS]);
        while pipeline.has_more() {
            pipeline.refill_a();
            pipeline.refill_b();
            let [a, b] = pipeline.tiles();
            bf16x3::add_product(
                &mut accumulators,
                bf16x3::Operand::<A_K_MAJOR> { tile: a, first_row: row },
                bf16x3::Operand::<B_K_MAJOR> { tile: b, first_row: column },
            );
            pipeline.advance();
        }
        // Only `f32` is split, so this changes nothing.
        let mut generic = [Arithmetic::ZERO; ACCUMULATORS];
        for i in 0..ACCUMULATORS {
            generic[i] = Bits::unpack(&f32::packed(&[accumulators[i]]), 0);
        }
        generic
    }

    #[inline(always)]
    pub unsafe fn epilogue(p: &GemmParams, work: &WorkTile, accumulators: &[Accumulator<F>; ACCUMULATORS]) {
        let (row, column) = Self::corner();
        let tile = WarpTile::new(accumulators, 16 * Self::N as u32, work, row, column);
        // Copies of zeros, from past the end of k, may still be landing.
        if copies_async(STAGES) {
            hw::wait_copies(0);
        }
        if !p.epilogue.plain {
            hw::sync_threads();
        }
        tile.store::<F::Element>(p, Shared::base().at(hw::thread_index() / WARP * PIECE));
    }

    #[inline(always)]
    unsafe fn multiply<const A_K_MAJOR: bool, const B_K_MAJOR: bool>(
        p: &GemmParams,
        work: &WorkTile,
    ) -> [Accumulator<F>; ACCUMULATORS] {
        if COPIES_WORDS {
            let a = WordLoader::<F, Self, SIDE_A, A_K_MAJOR>::new(&p.a, work, work.row, p.schedule.m);
            let b = WordLoader::<F, Self, SIDE_B, B_K_MAJOR>::new(&p.b, work, work.column, p.schedule.n);
            return Self::mainloop(a, b, work.k_len as i32);
        }
        let a = MatrixLoader::<F, Self, SIDE_A, A_K_MAJOR>::new(&p.a, work, work.row, p.schedule.m);
        let b = MatrixLoader::<F, Self, SIDE_B, B_K_MAJOR>::new(&p.b, work, work.column, p.schedule.n);
        Self::mainloop(a, b, work.k_len as i32)
    }
}

impl<
        F: Format,
        const ACCUMULATORS: usize,
        const M: usize,
        const WARPS_M: u32,
        const WARPS_N: u32,
        const STAGES: u32,
        const COPIES_WORDS: bool,
    > Kernel for Mma<F, ACCUMULATORS, M, WARPS_M, WARPS_N, STAGES, COPIES_WORDS>
{
    type Params = GemmParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = GemmTraits {
        copies_words: COPIES_WORDS,
        ..GemmTraits::tensor_cores::<F>(Mainloop::Mma, Self::ROWS, Self::COLUMNS, STAGES)
    };
    const THREADS: u32 = WARPS_M * WARPS_N * WARP;
    const SHARED_BYTES: u32 = {
        assert!(
            M <= 4 && Self::N <= 4 && STAGES >= 2,
            "a warp tile is at most 64 by 64, with two stages or more"
        );
        assert!(copies_async(STAGES) || !COPIES_WORDS);
        assert!(F::TERMS == 1 || Self::N == bf16x3::SUBTILES_N);
        assert!(Self::ROWS >= F::BLOCK_K && Self::COLUMNS >= F::BLOCK_K);
        let bytes = STAGES * (Self::ROWS + Self::COLUMNS) * LINE_BYTES;
        assert!(WARPS_M * WARPS_N * PIECE * Accumulator::<F>::BYTES as u32 <= bytes);
        bytes
    };

    #[inline(always)]
    unsafe fn run(p: &GemmParams) {
        let work = p.schedule.work_tile(hw::block_index(), [Self::ROWS, Self::COLUMNS]);
        let accumulators = match (p.a.k_major, p.b.k_major) {
            (true, true) => Self::multiply::<true, true>(p, &work),
            (true, false) => Self::multiply::<true, false>(p, &work),
            (false, true) => Self::multiply::<false, true>(p, &work),
            (false, false) => Self::multiply::<false, false>(p, &work),
        };
        // Locating the work tile again, from an index that the compiler cannot see, frees its registers in the
        // mainloop.
        Self::epilogue(
            p,
            &p.schedule.work_tile(hw::opaque(hw::block_index()), [Self::ROWS, Self::COLUMNS]),
            &accumulators,
        );
    }
}
