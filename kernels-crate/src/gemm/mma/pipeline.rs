//! The stages of the `mma` mainloop. Every warp both fills and reads them, and one barrier in each k-iteration keeps the
//! warps in step.

use super::loader::{copies_async, AsyncLoader};
use super::tile::LINE_BYTES;
use crate::gemm::GemmTraits;
use crate::hw;
use crate::kernel::Kernel;
use core::marker::PhantomData;

/// A stage of kernel `G` is a tile of `a` and then one of `b`. All stages but the current one are being filled.
pub struct Pipeline<G, A, B, const A_K_MAJOR: bool, const B_K_MAJOR: bool> {
    a: A,
    b: B,
    current: u32,
    /// The stage before the current one. Every warp had finished with it by the last barrier, so it can be refilled.
    spent: u32,
    /// From the start of the current k-iteration.
    k_left: i32,
    kernel: PhantomData<G>,
}

impl<
        G: Kernel<Traits = GemmTraits>,
        A: AsyncLoader<A_K_MAJOR>,
        B: AsyncLoader<B_K_MAJOR>,
        const A_K_MAJOR: bool,
        const B_K_MAJOR: bool,
    > Pipeline<G, A, B, A_K_MAJOR, B_K_MAJOR>
{
    const STAGES: u32 = G::TRAITS.stages;
    const BLOCK_K: i32 = G::TRAITS.tile.k as i32;
    const B_START: u32 = G::TRAITS.tile.m * LINE_BYTES;
    const STAGE_BYTES: u32 = Self::B_START + G::TRAITS.tile.n * LINE_BYTES;

    /// Starts to fill all the stages but the last, and waits for the first.
    #[inline(always)]
    pub unsafe fn start(a: A, b: B, k_left: i32) -> Self {
        let first = hw::shared_base();
        let mut pipeline =
            Self { a, b, current: first, spent: Self::last_stage(), k_left, kernel: PhantomData };
        for ahead in 0..Self::STAGES - 1 {
            pipeline.fill_a(first + ahead * Self::STAGE_BYTES, ahead);
            pipeline.fill_b(first + ahead * Self::STAGE_BYTES, ahead);
        }
        pipeline.wait_for_oldest(first);
        pipeline
    }

    /// The addresses of the current tiles of `a` and `b`.
    #[inline(always)]
    pub fn tiles(&self) -> [u32; 2] {
        [self.current, self.current + Self::B_START]
    }

    /// Each k-iteration calls this, then [`Self::refill_b`], then [`Self::advance`] and [`Self::has_more`].
    #[inline(always)]
    pub unsafe fn refill_a(&mut self) {
        self.fill_a(self.spent, Self::STAGES - 1);
    }

    #[inline(always)]
    pub unsafe fn refill_b(&mut self) {
        self.fill_b(self.spent, Self::STAGES - 1);
    }

    /// Waits for the next stage, and for every warp to have read the current one.
    #[inline(always)]
    pub unsafe fn advance(&mut self) {
        self.wait_for_oldest(self.spent);
        self.spent = self.current;
        self.current = if self.current == Self::last_stage() {
            hw::shared_base()
        } else {
            self.current + Self::STAGE_BYTES
        };
        self.k_left -= Self::BLOCK_K;
    }

    #[inline(always)]
    pub fn has_more(&self) -> bool {
        self.k_left > 0
    }

    #[inline(always)]
    fn last_stage() -> u32 {
        hw::shared_base() + (Self::STAGES - 1) * Self::STAGE_BYTES
    }

    /// With the tile that is so many k-iterations `ahead` of the current one.
    #[inline(always)]
    unsafe fn fill_a(&mut self, stage: u32, ahead: u32) {
        self.a.copy(stage, self.k_left - ahead as i32 * Self::BLOCK_K);
    }

    #[inline(always)]
    unsafe fn fill_b(&mut self, stage: u32, ahead: u32) {
        self.b.copy(stage + Self::B_START, self.k_left - ahead as i32 * Self::BLOCK_K);
        if copies_async(Self::STAGES) {
            hw::commit_copies();
        }
    }

    /// Pieces that came by registers are stored now, in the `newest` stage. There are then two, so it is also the oldest.
    #[inline(always)]
    unsafe fn wait_for_oldest(&self, newest: u32) {
        if copies_async(Self::STAGES) {
            hw::wait_copies(Self::STAGES - 2);
        } else {
            self.a.land(newest);
            self.b.land(newest + Self::B_START);
        }
        hw::sync_threads();
    }
}
