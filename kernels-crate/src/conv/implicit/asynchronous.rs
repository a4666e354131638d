//! Implicit GEMM on `mma.sync`. It gathers 16 bytes of channels at a time, so both operands are channels-last.
//! That makes them K-major in a convolution, and MN-major in its weight gradient.

use super::{Gatherer, Implicit, ImplicitParams};
use crate::gemm::format::Format;
use crate::gemm::mma::loader::{AsyncLoader, Pieces, Transit};
use crate::gemm::mma::Mma;
use crate::gemm::schedule::WorkTile;
use crate::gemm::{GemmTraits, TileShape, SIDE_A, SIDE_B};
use crate::hw;
use crate::kernel::Kernel;

/// Gathers one `SIDE` of kernel `G`.
struct GatherLoader<'a, F: Format, G, const SIDE: usize, const K_MAJOR: bool> {
    gatherer: Gatherer<'a, F::Element>,
    transit: Transit<F, G, SIDE, K_MAJOR>,
}

impl<'a, F: Format, G: Kernel<Traits = GemmTraits>, const SIDE: usize, const K_MAJOR: bool>
    GatherLoader<'a, F, G, SIDE, K_MAJOR>
{
    #[inline(always)]
    fn new(p: &'a ImplicitParams, work: &WorkTile) -> Self {
        let (row, k) = Pieces::<F, G, K_MAJOR>::first();
        let rows = |i: u32| row + Pieces::<F, G, K_MAJOR>::beyond_first(i).0;
        Self { gatherer: Gatherer::new(&p.gathers[SIDE], work, SIDE, k, rows), transit: Transit::EMPTY }
    }
}

impl<F: Format, G: Kernel<Traits = GemmTraits>, const SIDE: usize, const K_MAJOR: bool> AsyncLoader<K_MAJOR>
    for GatherLoader<'_, F, G, SIDE, K_MAJOR>
{
    #[inline(always)]
    unsafe fn copy(&mut self, tile: u32, k_left: i32) {
        for i in 0..Pieces::<F, G, K_MAJOR>::count(SIDE) {
            let (from, is_inside) =
                self.gatherer.element(i as usize, Pieces::<F, G, K_MAJOR>::beyond_first(i).1);
            let bytes = if is_inside & (k_left > 0) { 16 } else { 0 };
            self.transit.start(tile, i, from.address(), bytes);
        }
        self.gatherer.k += F::BLOCK_K;
    }

    #[inline(always)]
    unsafe fn land(&self, tile: u32) {
        self.transit.land(tile);
    }
}

impl<
        F: Format,
        const ACCUMULATORS: usize,
        const M: usize,
        const WARPS_M: u32,
        const WARPS_N: u32,
        const STAGES: u32,
    > Kernel for Implicit<Mma<F, ACCUMULATORS, M, WARPS_M, WARPS_N, STAGES>>
{
    type Params = ImplicitParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = Mma::<F, ACCUMULATORS, M, WARPS_M, WARPS_N, STAGES>::TRAITS;
    const THREADS: u32 = Mma::<F, ACCUMULATORS, M, WARPS_M, WARPS_N, STAGES>::THREADS;
    const SHARED_BYTES: u32 = Mma::<F, ACCUMULATORS, M, WARPS_M, WARPS_N, STAGES>::SHARED_BYTES;

    #[inline(always)]
    unsafe fn run(p: &ImplicitParams) {
        let TileShape { m: rows, n: columns, .. } = Self::TRAITS.tile;
        let work = p.gemm.schedule.work_tile(hw::block_index(), [rows, columns]);
        macro_rules! multiply {
            ($k_major:literal) => {
                Mma::<F, ACCUMULATORS, M, WARPS_M, WARPS_N, STAGES>::mainloop(
                    GatherLoader::<F, Self, SIDE_A, $k_major>::new(p, &work),
                    GatherLoader::<F, Self, SIDE_B, $k_major>::new(p, &work),
                    work.k_len as i32,
                )
            };
        }
        let accumulators = if p.gemm.a.k_major { multiply!(true) } else { multiply!(false) };
        // Locating the work tile again, from an index that the compiler cannot see, frees its registers in the
        // mainloop.
        let work = p.gemm.schedule.work_tile(hw::opaque(hw::block_index()), [rows, columns]);
        Mma::<F, ACCUMULATORS, M, WARPS_M, WARPS_N, STAGES>::epilogue(&p.gemm, &work, &accumulators);
    }
}
