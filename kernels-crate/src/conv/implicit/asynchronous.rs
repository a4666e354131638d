//! Implicit GEMM on `mma.sync`. It gathers 16 bytes of channels at a time, so both operands are channels-last.
//! The channels run along k in a convolution, and across the rows in its weight gradient.

use super::{Gatherer, Implicit, ImplicitParams};
use crate::gemm::format::Format;
use crate::gemm::mma::loader::{AsyncLoader, Pieces};
use crate::gemm::mma::Mma;
use crate::gemm::schedule::Job;
use crate::gemm::GemmTraits;
use crate::hw;
use crate::kernel::Kernel;
use core::marker::PhantomData;

/// Loads `a` for kernel `G` if `SIDE` is 0, and `b` if it is 1.
struct GatherLoader<'a, F: Format, G, const SIDE: usize, const ALONG_K: bool> {
    gatherer: Gatherer<'a, F::Element>,
    kernel: PhantomData<G>,
}

impl<'a, F: Format, G: Kernel<Traits = GemmTraits>, const SIDE: usize, const ALONG_K: bool>
    GatherLoader<'a, F, G, SIDE, ALONG_K>
{
    #[inline(always)]
    fn new(p: &'a ImplicitParams, job: &Job) -> Self {
        let (row, k) = Pieces::<F, G, ALONG_K>::first();
        let rows = |i: u32| row + Pieces::<F, G, ALONG_K>::beyond_first(i).0;
        Self { gatherer: Gatherer::new(&p.gathers[SIDE], job, SIDE, k, rows), kernel: PhantomData }
    }
}

impl<F: Format, G: Kernel<Traits = GemmTraits>, const SIDE: usize, const ALONG_K: bool> AsyncLoader<ALONG_K>
    for GatherLoader<'_, F, G, SIDE, ALONG_K>
{
    #[inline(always)]
    unsafe fn copy(&mut self, tile: u32, k_left: i32) {
        for i in 0..Pieces::<F, G, ALONG_K>::count(SIDE) {
            let (from, is_inside) =
                self.gatherer.element(i as usize, Pieces::<F, G, ALONG_K>::beyond_first(i).1);
            let bytes = if is_inside & (k_left > 0) { 16 } else { 0 };
            hw::copy_async(Pieces::<F, G, ALONG_K>::target(tile, i), from.address(), bytes);
        }
        self.gatherer.k += F::DEPTH;
    }
}

impl<
        F: Format,
        const SUMS: usize,
        const M: usize,
        const WARPS_M: u32,
        const WARPS_N: u32,
        const STAGES: u32,
    > Kernel for Implicit<Mma<F, SUMS, M, WARPS_M, WARPS_N, STAGES>>
{
    type Params = ImplicitParams;
    type Traits = GemmTraits;
    const TRAITS: GemmTraits = Mma::<F, SUMS, M, WARPS_M, WARPS_N, STAGES>::TRAITS;
    const THREADS: u32 = Mma::<F, SUMS, M, WARPS_M, WARPS_N, STAGES>::THREADS;
    const SHARED_BYTES: u32 = Mma::<F, SUMS, M, WARPS_M, WARPS_N, STAGES>::SHARED_BYTES;

    #[inline(always)]
    unsafe fn run(p: &ImplicitParams) {
        let [rows, columns, _] = Self::TRAITS.tile;
        let job = p.gemm.schedule.job(hw::block_index(), [rows, columns]);
        macro_rules! multiply {
            ($along_k:literal) => {
                Mma::<F, SUMS, M, WARPS_M, WARPS_N, STAGES>::mainloop(
                    GatherLoader::<F, Self, 0, $along_k>::new(p, &job),
                    GatherLoader::<F, Self, 1, $along_k>::new(p, &job),
                    job.k_len as i32,
                )
            };
        }
        let sums = if p.gemm.a.row_major { multiply!(true) } else { multiply!(false) };
        // Working the job out again frees its registers during the mainloop.
        let job = p.gemm.schedule.job(hw::opaque(hw::block_index()), [rows, columns]);
        Mma::<F, SUMS, M, WARPS_M, WARPS_N, STAGES>::epilogue(&p.gemm, &job, &sums);
    }
}
