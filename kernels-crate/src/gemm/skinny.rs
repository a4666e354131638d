//! GEMM of `f32` or `f64` for an `a` of a few rows, and an MN-major `b`, aligned or not.
//!
//! Memory bandwidth bounds it, and no two warps need the same element of `b`. So the warps share out k (sliced-K). Each
//! has a `cp.async` pipeline of its own, and they do not meet until they add up their accumulators.

use super::epilogue::add_up;
use super::schedule::WorkTile;
use super::{GemmParams, GemmTraits, Mainloop};
use crate::element::{Float, Real};
use crate::hw::{self, WARP};
use crate::index::{remaining, span};
use crate::kernel::Kernel;
use crate::pointer::{Global, Shared};
use core::marker::PhantomData;

pub const WARPS: u32 = 4;
const ROWS: usize = 24;
/// Rows past the last of `a` are skipped, in groups of this many.
pub const ROW_GROUP: u32 = 4;
/// The k in a tile, and in the part of it that is in registers at once.
const BLOCK_K: u32 = 8;
const BATCH: usize = 4;
/// From one k of `a` to the next in a tile. Four more than the rows spreads the copies over the banks.
const PITCH: u32 = ROWS as u32 + 4;

/// A lane holds the accumulators of `THREAD_N` neighbouring columns, which are one vector.
pub struct Skinny<T, const THREAD_N: usize, const STAGES: u32>(PhantomData<T>);

/// The type of the skinny kernel with this configuration.
macro_rules! skinny {
    (element: $t:ty, thread_n: $n:literal, stages: $stages:literal) => {
        crate::gemm::skinny::Skinny<$t, $n, $stages>
    };
}
pub(crate) use skinny;

/// A lane's part in copying its warp's tiles.
struct Loader<T> {
    a: Global<T>,
    b: Global<T>,
    k_left: i32,
    /// The tile's rows and columns that are inside the operands.
    rows: u32,
    columns: u32,
    /// Whether each lane can copy its columns as a vector.
    vectors: bool,
}

#[inline(always)]
unsafe fn copy<T: Real>(to: Shared<T>, from: Global<T>, wanted: bool) {
    hw::copy_element_async(to.address(), from.address(), T::BYTES, wanted);
}

impl<T: Float<Accumulator = T> + Real, const THREAD_N: usize, const STAGES: u32> Skinny<T, THREAD_N, STAGES> {
    const COLUMNS: u32 = THREAD_N as u32 * WARP;
    /// A tile is a line of `b` for each k, and then one of `a` for each.
    const A_START: u32 = BLOCK_K * Self::COLUMNS;
    const TILE: u32 = Self::A_START + BLOCK_K * PITCH;

    /// A warp's pipeline, which at the end holds its accumulators.
    #[inline(always)]
    fn room(warp: u32) -> Shared<T> {
        Shared::base().at(warp * STAGES * Self::TILE)
    }

    /// Starts to copy a tile of `b` element by element.
    #[inline(always)]
    unsafe fn copy_elements(p: &GemmParams, loader: &mut Loader<T>, tile: Shared<T>, k_left: i32) {
        let (lane, line) = (hw::thread_index() % WARP, tile.at(hw::opaque(hw::thread_index() % WARP)));
        for k in 0..BLOCK_K {
            for j in 0..THREAD_N as u32 {
                let is_inside = ((k as i32) < k_left) & (j * WARP + lane < loader.columns);
                copy(line.at(k * Self::COLUMNS + j * WARP), loader.b.offset((j * WARP).into()), is_inside);
            }
            loader.b = loader.b.offset(p.b.column_stride);
        }
    }

    /// Starts to copy the next tile, with zeros past the end of k.
    #[inline(always)]
    unsafe fn copy_tile(p: &GemmParams, loader: &mut Loader<T>, tile: Shared<T>) {
        let lane = hw::thread_index() % WARP;
        let (row, k, mut a) = (lane / BLOCK_K, lane % BLOCK_K, loader.a);
        for first in 0..ROWS as u32 / ROW_GROUP {
            let is_inside = ((k as i32) < loader.k_left) & (first * ROW_GROUP + row < loader.rows);
            copy(tile.at(Self::A_START + k * PITCH + row).at(first * ROW_GROUP), a, is_inside);
            a = a.offset(span(ROW_GROUP.into(), p.a.row_stride));
        }
        if loader.vectors {
            for k in 0..BLOCK_K {
                let bytes = if (k as i32) < loader.k_left { 16 } else { 0 };
                hw::copy_async(
                    tile.at(lane * THREAD_N as u32).at(k * Self::COLUMNS).address(),
                    loader.b.address(),
                    bytes,
                );
                loader.b = loader.b.offset(p.b.column_stride);
            }
        } else if loader.k_left >= BLOCK_K as i32 {
            Self::copy_elements(p, loader, tile, BLOCK_K as i32);
        } else {
            Self::copy_elements(p, loader, tile, loader.k_left);
        }
        hw::commit_copies();
        loader.a = loader.a.offset(span(BLOCK_K.into(), p.a.column_stride));
        loader.k_left -= BLOCK_K as i32;
    }

    /// Adds the products of [`BATCH`] lines of `a` and of `b`.
    #[inline(always)]
    unsafe fn multiply(accumulators: &mut [[T; THREAD_N]; ROWS], (a, b): (Shared<T>, Shared<T>), rows: u32) {
        let mut columns = [[T::ZERO; THREAD_N]; BATCH];
        for k in 0..BATCH {
            b.at(k as u32 * Self::COLUMNS).load_vector(&mut columns[k]);
        }
        for group in 0..ROWS as u32 / ROW_GROUP {
            let first = group * ROW_GROUP;
            if group > 0 && first >= rows {
                break;
            }
            for k in 0..BATCH {
                let mut factors = [T::ZERO; ROW_GROUP as usize];
                a.at(k as u32 * PITCH + first).load_vector(&mut factors);
                for i in 0..factors.len() * THREAD_N {
                    let sum = &mut accumulators[first as usize + i / THREAD_N][i % THREAD_N];
                    *sum = factors[i / THREAD_N].fma(columns[k][i % THREAD_N], *sum);
                }
            }
        }
    }

    /// One warp's share of the accumulators.
    #[inline(always)]
    unsafe fn mainloop(p: &GemmParams, work: &WorkTile, rows: u32, accumulators: &mut [[T; THREAD_N]; ROWS]) {
        let (warp, lane) = (hw::uniform(hw::thread_index() / WARP), hw::thread_index() % WARP);
        let WorkTile { k_start: start, k_len: len, .. } = work.slice(warp, WARPS, BLOCK_K);
        let columns = remaining(work.column, p.schedule.n, Self::COLUMNS);
        let vectors = p.b.vectors && !p.b.k_major && columns == Self::COLUMNS;
        let mut loader = Loader {
            a: p.a.element(work.batch, work.row + (lane / BLOCK_K) as u64, start + (lane % BLOCK_K) as u64),
            b: p.b.element(
                work.batch,
                work.column + (lane * if vectors { THREAD_N as u32 } else { 1 }) as u64,
                start,
            ),
            k_left: len as i32,
            rows,
            columns,
            vectors,
        };
        // The first k-iterations only copy.
        let (mut iteration, mut stage) = (0, 0);
        while iteration < (len + BLOCK_K - 1) / BLOCK_K + STAGES - 1 {
            hw::sync_warp();
            Self::copy_tile(p, &mut loader, Self::room(warp).at(stage * Self::TILE));
            (iteration, stage) = (hw::opaque(iteration + 1), if stage == STAGES - 1 { 0 } else { stage + 1 });
            hw::wait_copies(STAGES - 1);
            hw::sync_warp();
            let (tile, mut k) =
                (Self::room(warp).at(stage * Self::TILE), if iteration < STAGES { BLOCK_K } else { 0 });
            while k < BLOCK_K {
                let lines =
                    (tile.at(Self::A_START + k * PITCH), tile.at(k * Self::COLUMNS + lane * THREAD_N as u32));
                Self::multiply(accumulators, lines, rows);
                k = hw::opaque(k + BATCH as u32);
            }
        }
        hw::wait_copies(0);
        hw::sync_warp();
    }
}

impl<T: Float<Accumulator = T> + Real, const THREAD_N: usize, const STAGES: u32> Kernel
    for Skinny<T, THREAD_N, STAGES>
{
    type Params = GemmParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = GemmTraits {
        stages: STAGES,
        ..GemmTraits::plain(Mainloop::Skinny, T::DTYPE, ROWS as u32, Self::COLUMNS, WARPS * BLOCK_K)
    };
    const THREADS: u32 = WARPS * WARP;
    const SHARED_BYTES: u32 = {
        assert!(THREAD_N == T::PER_VECTOR && ROWS as u32 * Self::COLUMNS <= STAGES * Self::TILE);
        WARPS * STAGES * Self::TILE * T::BYTES as u32
    };

    #[inline(always)]
    unsafe fn run(p: &GemmParams) {
        let (tile, thread) = ([ROWS as u32, Self::COLUMNS], hw::thread_index());
        let work = p.schedule.work_tile(hw::block_index(), tile);
        let (rows, mut accumulators) =
            (remaining(work.row, p.schedule.m, ROWS as u32), [[T::ZERO; THREAD_N]; ROWS]);
        Self::mainloop(p, &work, rows, &mut accumulators);
        let mine = Self::room(thread / WARP).at(hw::opaque(thread % WARP * THREAD_N as u32));
        for i in 0..ROWS {
            // Without the addition, the mainloop would keep each sum twice: as a number, and as bits for this store.
            for j in 0..THREAD_N {
                mine.at(i as u32 * Self::COLUMNS + j as u32).store(accumulators[i][j] + T::ZERO);
            }
        }
        hw::sync_threads();

        // Locating the work tile again, from an index that the compiler cannot see, frees its registers in the
        // mainloop.
        let work = p.schedule.work_tile(hw::opaque(hw::block_index()), tile);
        let (columns, mut at) = (remaining(work.column, p.schedule.n, Self::COLUMNS), 4 * thread);
        while at < rows * Self::COLUMNS && at % Self::COLUMNS < columns {
            let total = add_up(WARPS, |warp| Self::room(warp).at(at));
            p.epilogue
                .store::<T>(&work.corner().moved(at / Self::COLUMNS, at % Self::COLUMNS, columns), total);
            at = hw::opaque(at + 4 * Self::THREADS);
        }
    }
}
