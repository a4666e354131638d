//! GEMM on plain FMA (SIMT): double-buffered tiles in shared memory, and a thread tile of accumulators in registers.
//!
//! A block is `WARPS_M` by `WARPS_N` warps, and a warp is 4 by 8 lanes. A thread tile is `M` by `N` sub-tiles of 4 by
//! 4. Those lie a warp's width apart, so that each load from shared memory is one vector, free of bank conflicts. For
//! each k, a thread loads a column of `a` and a row of `b`, and adds their outer product.
//!
//! The speed rests on how ptxas assigns register banks. Swapping two independent lines can move it by 5%, so
//! time any change.

use super::epilogue::{narrow, Vec4, STACK};
use super::pieces::{Pieces, Staging, PIECE, PIECE_COLUMNS, PIECE_ROWS};
use super::schedule::WorkTile;
use super::staged::{pitch, MatrixLoader, StagedLoader};
use super::{GemmParams, GemmTraits, Mainloop, SIDE_A, SIDE_B};
use crate::element::{Arithmetic, Bits, DType, Float};
use crate::hw::{self, Blocks, WARP};
use crate::index::{remaining, span};
use crate::kernel::Kernel;
use crate::pointer::{Global, Shared};
use core::marker::PhantomData;

/// The rows and the columns that one sub-tile from each lane of a warp covers.
const WARP_ROWS: u32 = PIECE_ROWS;
const WARP_COLUMNS: u32 = PIECE_COLUMNS;

pub struct Fma<
    T,
    const M: usize,
    const N: usize,
    const WARPS_M: u32,
    const WARPS_N: u32,
    const BLOCK_K: u32,
    const VECTOR: u32,
>(PhantomData<T>);

/// The type of the FMA kernel with this configuration. `vector` is the elements in each load from global memory.
macro_rules! fma {
    (
        element: $t:ty, thread_m: $m:literal, thread_n: $n:literal, warps_m: $warps_m:literal,
        warps_n: $warps_n:literal, block_k: $k:literal, vector: $vector:literal
    ) => {
        crate::gemm::fma::Fma<$t, { $m / 4 }, { $n / 4 }, $warps_m, $warps_n, $k, $vector>
    };
}
pub(crate) use fma;

/// A thread's operands for one k.
#[derive(Clone, Copy)]
struct Fragments<A, const M: usize, const N: usize> {
    a: [[A; 4]; M],
    b: [[A; 4]; N],
}

impl<
        T: Float,
        const M: usize,
        const N: usize,
        const WARPS_M: u32,
        const WARPS_N: u32,
        const BLOCK_K: u32,
        const VECTOR: u32,
    > Fma<T, M, N, WARPS_M, WARPS_N, BLOCK_K, VECTOR>
{
    const ROWS: u32 = WARPS_M * M as u32 * WARP_ROWS;
    const COLUMNS: u32 = WARPS_N * N as u32 * WARP_COLUMNS;
    /// Where a stage's tile of `b` starts, and the stage's length.
    const B_START: u32 = BLOCK_K * pitch(Self::ROWS);
    const STAGE: u32 = Self::B_START + BLOCK_K * pitch(Self::COLUMNS);
    /// The rows that the general epilogue takes at once, so that their addends load together. That matters where k is
    /// short, as it is for most `f32` work that a card with tensor cores leaves to these tiles. The largest have no
    /// registers to spare.
    const STACK_ROWS: usize = if matches!(T::DTYPE, DType::F32) && M * N <= 4 { STACK } else { 1 };
    /// The general epilogue's room.
    const STAGING: u32 = WARPS_M * WARPS_N * PIECE;

    /// ptxas delays a load toward its use within a k-iteration, to save registers. The widest tile is alone on its
    /// multiprocessor and would then wait for it, so it issues its loads in the k-iteration before.
    const FETCHES_EARLY: bool = N == 4;

    /// The row and the column of this thread's first sub-tile. Lanes are in Z order: each pair shares a column
    /// and alternate lanes share a row, which lets shared memory serve half a warp in each cycle.
    #[inline(always)]
    fn corner() -> (u32, u32) {
        let (warp, lane) = (hw::thread_index() / WARP, hw::thread_index() % WARP);
        let row = warp / WARPS_N * M as u32 * WARP_ROWS + (lane / 16 * 2 + lane % 2) * 4;
        (row, warp % WARPS_N * N as u32 * WARP_COLUMNS + lane / 2 % 8 * 4)
    }

    #[inline(always)]
    unsafe fn fragments(
        a: Shared<T::Accumulator>,
        b: Shared<T::Accumulator>,
        k: u32,
    ) -> Fragments<T::Accumulator, M, N> {
        let mut fragments = Fragments { a: [[Arithmetic::ZERO; 4]; M], b: [[Arithmetic::ZERO; 4]; N] };
        for i in 0..M {
            a.at(k * pitch(Self::ROWS) + i as u32 * WARP_ROWS).load_vector(&mut fragments.a[i]);
        }
        for j in 0..N {
            b.at(k * pitch(Self::COLUMNS) + j as u32 * WARP_COLUMNS).load_vector(&mut fragments.b[j]);
        }
        fragments
    }

    /// Moves the tiles last fetched from registers to a `stage` of shared memory, and waits until every thread has.
    /// `k_left` is counted from the start of those tiles.
    #[inline(always)]
    unsafe fn refill(
        a: &mut impl StagedLoader<T::Accumulator>,
        b: &mut impl StagedLoader<T::Accumulator>,
        stage: Shared<T::Accumulator>,
        k_left: i32,
    ) {
        b.stash(stage.at(Self::B_START));
        a.stash(stage);
        hw::sync_threads();
        if Self::FETCHES_EARLY {
            a.fetch(k_left - BLOCK_K as i32);
            b.fetch(k_left - BLOCK_K as i32);
        }
    }

    /// Global loads run a tile ahead of the arithmetic, and shared loads one k ahead.
    #[inline(always)]
    pub unsafe fn mainloop(
        mut a: impl StagedLoader<T::Accumulator>,
        mut b: impl StagedLoader<T::Accumulator>,
        mut k_left: i32,
    ) -> Blocks<T::Accumulator, M, N> {
        let (row, column) = Self::corner();
        let mut accumulators = [[[[Arithmetic::ZERO; 4]; N]; 4]; M];
        let (mut stage, mut spare) = (Shared::base(), Shared::base().at(Self::STAGE));
        a.fetch(k_left);
        b.fetch(k_left);
        Self::refill(&mut a, &mut b, stage, k_left);
        let mut next = Self::fragments(stage.at(row), stage.at(Self::B_START + column), 0);
        loop {
            k_left -= BLOCK_K as i32;
            if !Self::FETCHES_EARLY {
                a.fetch(k_left);
                b.fetch(k_left);
            }
            for k in 0..BLOCK_K {
                let now = next;
                if k == BLOCK_K - 1 {
                    // Everyone left `spare` before the last barrier, so one barrier a k-iteration is enough.
                    Self::refill(&mut a, &mut b, spare, k_left);
                    (stage, spare) = (spare, stage);
                }
                next = Self::fragments(stage.at(row), stage.at(Self::B_START + column), (k + 1) % BLOCK_K);
                hw::fma_outer(&mut accumulators, &now.a, &now.b);
            }
            if k_left <= 0 {
                return accumulators;
            }
        }
    }

    #[inline(always)]
    pub unsafe fn epilogue(p: &GemmParams, work: &WorkTile, accumulators: &Blocks<T::Accumulator, M, N>) {
        let (row, column) = Self::corner();
        let (row, column) = (work.row + row as u64, work.column + column as u64);
        let first = Vec4 { row, column, ..work.corner() };
        let inside =
            (remaining(row, p.schedule.m, Self::ROWS), remaining(column, p.schedule.n, Self::COLUMNS));
        if !p.epilogue.plain {
            Self::store_general(p, work, accumulators);
        } else if p.epilogue.stores_accumulators::<T>() {
            Self::store_plain(p, p.epilogue.address(&first), inside, accumulators, |vec4| vec4);
        } else {
            Self::store_plain(p, p.epilogue.address(&first), inside, accumulators, narrow::<T>);
        }
    }

    #[inline(always)]
    unsafe fn store_plain<U: Bits>(
        p: &GemmParams,
        first: Global<U>,
        (rows, columns): (u32, u32),
        accumulators: &Blocks<T::Accumulator, M, N>,
        convert: impl Fn([T::Accumulator; 4]) -> [U; 4],
    ) {
        let alpha = T::Accumulator::from_f64(p.epilogue.alpha);
        for line in 0..4 * M {
            let row = line as u32 / 4 * WARP_ROWS + line as u32 % 4;
            let to = first.offset(span(row as u64, p.epilogue.out.row_stride));
            for j in 0..N {
                let (column, [a, b, c, d]) = (j as u32 * WARP_COLUMNS, accumulators[line / 4][line % 4][j]);
                if row < rows && column < columns {
                    to.offset(column as i64).store_vector(&convert([
                        alpha * a,
                        alpha * b,
                        alpha * c,
                        alpha * d,
                    ]));
                }
            }
        }
    }

    /// The lanes' sub-tiles that have one place in their thread tiles make up a piece.
    #[inline(always)]
    unsafe fn store_general(p: &GemmParams, work: &WorkTile, accumulators: &Blocks<T::Accumulator, M, N>) {
        let (row, column) = Self::corner();
        let (row_in_piece, column_in_piece) = (row % WARP_ROWS, column % WARP_COLUMNS);
        let corner = Vec4 {
            row: work.row + (row - row_in_piece) as u64,
            column: work.column + (column - column_in_piece) as u64,
            ..work.corner()
        };
        let staging = Staging(Shared::base().at(hw::thread_index() / WARP * PIECE));
        // A vector of the accumulators themselves would pin them to adjacent registers in the mainloop too.
        let alpha = T::Accumulator::from_f64(p.epilogue.alpha);
        // Other warps may still be reading the last stage.
        hw::sync_threads();
        Pieces { corner, count: M * N, across: N as u32, height: Self::STACK_ROWS, is_scaled: true }
            .store::<T>(
                p,
                staging,
                #[inline(always)]
                |piece| {
                    for line in 0..4 {
                        let [a, b, c, d] = accumulators[piece / N][line][piece % N];
                        let to = staging.at(row_in_piece + line as u32, column_in_piece);
                        to.store_vector(&[alpha * a, alpha * b, alpha * c, alpha * d]);
                    }
                },
            );
    }
}

impl<
        T: Float,
        const M: usize,
        const N: usize,
        const WARPS_M: u32,
        const WARPS_N: u32,
        const BLOCK_K: u32,
        const VECTOR: u32,
    > Kernel for Fma<T, M, N, WARPS_M, WARPS_N, BLOCK_K, VECTOR>
{
    type Params = GemmParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = {
        assert!(matches!(VECTOR, 1 | 4) && BLOCK_K % VECTOR == 0, "a load is one element or a vec4");
        GemmTraits {
            vector: VECTOR,
            ..GemmTraits::plain(Mainloop::Fma, T::DTYPE, Self::ROWS, Self::COLUMNS, BLOCK_K)
        }
    };
    const THREADS: u32 = WARPS_M * WARPS_N * WARP;
    const SHARED_BYTES: u32 = {
        let elements = if Self::STAGING > 2 * Self::STAGE { Self::STAGING } else { 2 * Self::STAGE };
        elements * T::Accumulator::BYTES as u32
    };

    #[inline(always)]
    unsafe fn run(p: &GemmParams) {
        let work = p.schedule.work_tile(hw::block_index(), [Self::ROWS, Self::COLUMNS]);
        let a = MatrixLoader::<T, Self, SIDE_A>::new(&p.a, &work, work.row, p.schedule.m);
        let b = MatrixLoader::<T, Self, SIDE_B>::new(&p.b, &work, work.column, p.schedule.n);
        Self::epilogue(p, &work, &Self::mainloop(a, b, work.k_len as i32));
    }
}
