//! Implicit GEMM on plain FMA. It gathers single elements, so it takes any strides.

use super::{Gatherer, Implicit, ImplicitParams};
use crate::element::Float;
use crate::gemm::fma::Fma;
use crate::gemm::schedule::WorkTile;
use crate::gemm::staged::{pitch, StagedLoader, Stagger};
use crate::gemm::{GemmTraits, TileShape, SIDE_A, SIDE_B};
use crate::hw;
use crate::kernel::Kernel;
use crate::pointer::Shared;
use core::marker::PhantomData;

/// Gathers one `SIDE` of kernel `G`.
struct GatherLoader<'a, T, G, const SIDE: usize> {
    gatherer: Gatherer<'a, T>,
    values: [T; super::MOST_ROWS],
    slot: u32,
    kernel: PhantomData<G>,
}

impl<'a, T: Float, G: Kernel<Traits = GemmTraits>, const SIDE: usize> GatherLoader<'a, T, G, SIDE> {
    const STAGGER: Stagger = Stagger::new::<G>(SIDE);

    #[inline(always)]
    fn new(p: &'a ImplicitParams, work: &WorkTile) -> Self {
        let (row, k) = Self::STAGGER.first([&p.gemm.a, &p.gemm.b][SIDE].k_major);
        Self {
            gatherer: Gatherer::new(&p.gathers[SIDE], work, SIDE, k, |i| row + i * Self::STAGGER.rows_apart),
            values: [T::zeroed(); super::MOST_ROWS],
            slot: k * pitch(G::TRAITS.tile.rows_of(SIDE)) + row,
            kernel: PhantomData,
        }
    }
}

impl<T: Float, G: Kernel<Traits = GemmTraits>, const SIDE: usize> StagedLoader<T::Accumulator>
    for GatherLoader<'_, T, G, SIDE>
{
    // A work tile ends on a whole tile or at the end of the walk, which reads as padding from there on.
    #[inline(always)]
    unsafe fn fetch(&mut self, _k_left: i32) {
        for i in 0..Self::STAGGER.vectors {
            let (from, is_inside) = self.gatherer.element(i, 0);
            self.values[i] = from.load_if(is_inside);
        }
        self.gatherer.k += G::TRAITS.tile.k;
    }

    #[inline(always)]
    unsafe fn stash(&self, tile: Shared<T::Accumulator>) {
        for i in 0..Self::STAGGER.vectors {
            tile.at(self.slot + i as u32 * Self::STAGGER.rows_apart).store(self.values[i].widen());
        }
    }
}

impl<
        T: Float,
        const M: usize,
        const N: usize,
        const WARPS_M: u32,
        const WARPS_N: u32,
        const BLOCK_K: u32,
    > Kernel for Implicit<Fma<T, M, N, WARPS_M, WARPS_N, BLOCK_K, 1>>
{
    type Params = ImplicitParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = Fma::<T, M, N, WARPS_M, WARPS_N, BLOCK_K, 1>::TRAITS;
    const THREADS: u32 = Fma::<T, M, N, WARPS_M, WARPS_N, BLOCK_K, 1>::THREADS;
    const SHARED_BYTES: u32 = Fma::<T, M, N, WARPS_M, WARPS_N, BLOCK_K, 1>::SHARED_BYTES;

    #[inline(always)]
    unsafe fn run(p: &ImplicitParams) {
        let TileShape { m: rows, n: columns, .. } = Self::TRAITS.tile;
        let work = p.gemm.schedule.work_tile(hw::block_index(), [rows, columns]);
        let (a, b) =
            (GatherLoader::<T, Self, SIDE_A>::new(p, &work), GatherLoader::<T, Self, SIDE_B>::new(p, &work));
        let accumulators = Fma::<T, M, N, WARPS_M, WARPS_N, BLOCK_K, 1>::mainloop(a, b, work.k_len as i32);
        // Locating the work tile again, from an index that the compiler cannot see, frees its registers in the
        // mainloop.
        let work = p.gemm.schedule.work_tile(hw::opaque(hw::block_index()), [rows, columns]);
        Fma::<T, M, N, WARPS_M, WARPS_N, BLOCK_K, 1>::epilogue(&p.gemm, &work, &accumulators);
    }
}
