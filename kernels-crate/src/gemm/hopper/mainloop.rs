//! A consumer warpgroup's mainloops. A k-iteration multiplies one stage of the pipeline, in *steps* of one `wgmma`'s k.
//!
//! | Operands | Mainloop |
//! |---|---|
//! | f16 and bf16 in any order, and TF32 with a K-major `a` | [`KLoop::through_shared`] |
//! | bf16x3 | [`KLoop::bf16x3`] |
//! | TF32 with an MN-major `a`, which `wgmma` cannot read from shared memory | [`KLoop::through_registers`], or for a lone consumer [`KLoop::through_two_register_sets`] |
//!
//! Only `a` can come from registers, so the planner repacks an MN-major `b` of TF32.

use super::config::Config;
use super::params::HopperParams;
use crate::gemm::format::{Format, STEP_BYTES};
use crate::gemm::schedule::WorkTile;
use crate::gemm::{SIDE_A, SIDE_B};
use crate::hw::{self, MmaType, Words, K_MAJOR, MN_MAJOR, WARP};
use crate::tile::pipeline::{Pipeline, Turns};
use core::marker::PhantomData;

/// A lane's share of a stage of `a` in TF32: four steps, for each of up to two sub-tiles.
type Fragments = [Words; 8];

/// The loop over k of one consumer and one work tile.
pub struct KLoop<'a, C> {
    pub p: &'a HopperParams,
    pub work: &'a WorkTile,
    /// The first of this consumer's.
    pub first_subtile: u32,
    /// At least 1.
    pub iterations: u32,
    pub pipeline: &'a mut Pipeline,
    /// Only ping-pong uses them.
    pub turns: &'a Turns,
    pub config: PhantomData<C>,
}

impl<C: Config> KLoop<'_, C> {
    pub const STEP_K: u32 = STEP_BYTES / C::Format::MMA_TYPE.bytes();
    pub const STEPS: u32 = C::Format::BLOCK_K / Self::STEP_K;

    /// Overwrites `accumulators` with the product.
    #[inline(always)]
    pub unsafe fn run<const N: usize>(&mut self, accumulators: &mut [f32; N]) {
        let (is_tf32, variant) = (C::Format::MMA_TYPE == MmaType::Tf32, self.p.variant());
        match (variant.is_k_major(SIDE_A), variant.is_k_major(SIDE_B) || is_tf32) {
            _ if C::HAS_BLOCK_DIAGONAL && variant.groups() == 2 => {
                self.through_shared::<K_MAJOR, K_MAJOR, 2>(accumulators)
            }
            _ if C::HAS_BLOCK_DIAGONAL && variant.groups() == 4 => {
                self.through_shared::<K_MAJOR, K_MAJOR, 4>(accumulators)
            }
            (true, true) => self.in_order::<K_MAJOR, K_MAJOR, N>(accumulators),
            (false, _) if is_tf32 && C::CONSUMERS.count() == 1 => {
                self.through_two_register_sets(accumulators)
            }
            (false, _) if is_tf32 => self.through_registers(accumulators),
            (true, false) => self.in_order::<K_MAJOR, MN_MAJOR, N>(accumulators),
            (false, true) => self.in_order::<MN_MAJOR, K_MAJOR, N>(accumulators),
            (false, false) => self.in_order::<MN_MAJOR, MN_MAJOR, N>(accumulators),
        }
    }

    #[inline(always)]
    unsafe fn in_order<const A_ORDER: u32, const B_ORDER: u32, const N: usize>(
        &mut self,
        accumulators: &mut [f32; N],
    ) {
        if C::IS_BF16X3 {
            self.bf16x3::<A_ORDER, B_ORDER, N>(accumulators);
        } else {
            self.through_shared::<A_ORDER, B_ORDER, 1>(accumulators);
        }
    }

    /// The usual mainloop. It starts a k-iteration's `wgmma`s before it waits for those of the one before, so the
    /// tensor cores always have work queued. The first step overwrites the accumulators, which saves zeroing them.
    ///
    /// On a [block diagonal](super::config::has_block_diagonal), each of the `GROUPS` has its share of the steps, of the
    /// rows of `b` and of the accumulators.
    #[inline(always)]
    unsafe fn through_shared<const A_ORDER: u32, const B_ORDER: u32, const GROUPS: u32>(
        &mut self,
        accumulators: &mut [f32],
    ) {
        let steps_in_group = Self::STEPS / GROUPS;
        let (mut previous, mut iteration) = (*self.pipeline, 0);
        loop {
            self.pipeline.consumer_wait();
            hw::wgmma_fence();
            for step in 0..Self::STEPS {
                let (stage, k) = (self.pipeline.stage, step * Self::STEP_K);
                let (group, step_in_group) = (step / steps_in_group, step % steps_in_group);
                let b = C::b_tile::<C::Element>(stage, 0, B_ORDER == K_MAJOR)
                    .descriptor_from(group * C::BLOCK_N / GROUPS, step_in_group * Self::STEP_K);
                for subtile in 0..C::SUBTILES {
                    let a = C::a_tile(stage, self.first_subtile + subtile, A_ORDER == K_MAJOR).descriptor(k);
                    let own = C::accumulators_of_group(subtile, group, GROUPS);
                    let accumulate = iteration > 0 || step_in_group > 0;
                    hw::wgmma::<A_ORDER, B_ORDER>(C::Format::MMA_TYPE, accumulators, own, [a, b], accumulate);
                }
            }
            iteration = self.end_iteration(iteration, &mut previous, accumulators);
            if iteration == self.iterations {
                break;
            }
        }
        self.pass_turn();
        hw::wgmma_wait(accumulators);
        previous.consumer_release();
    }

    #[inline(always)]
    unsafe fn pass_turn(&self) {
        if C::IS_PING_PONG {
            self.turns.pass();
        }
    }

    /// Commits this k-iteration's `wgmma`s, waits for the `previous` one's, and releases the stage that those read.
    /// Gives the next k-iteration's number.
    #[inline(always)]
    unsafe fn end_iteration(
        &mut self,
        iteration: u32,
        previous: &mut Pipeline,
        accumulators: &mut [f32],
    ) -> u32 {
        hw::wgmma_commit();
        hw::wgmma_wait_for_older(accumulators);
        if iteration > 0 {
            previous.consumer_release();
        }
        *previous = *self.pipeline;
        self.pipeline.advance();
        // Keeps the loop rolled. Unrolled, it takes ptxas a minute.
        hw::opaque(iteration + 1)
    }

    /// The registers that hold `a` must not change while a `wgmma` reads them. So each of two consumers waits for its
    /// own `wgmma`s in every k-iteration, while the other keeps the tensor cores busy.
    #[inline(always)]
    unsafe fn through_registers(&mut self, accumulators: &mut [f32]) {
        let mut iteration = 0;
        loop {
            self.start_from_registers(accumulators, iteration > 0);
            hw::wgmma_commit();
            hw::wgmma_wait(accumulators);
            self.pipeline.consumer_release();
            self.pipeline.advance();
            iteration = hw::opaque(iteration + 1);
            if iteration == self.iterations {
                return self.pass_turn();
            }
        }
    }

    /// A lone consumer cannot afford that wait. So the loop is unrolled twice, which gives it two sets of registers for
    /// `a`: it fills one while the tensor cores read the other.
    #[inline(always)]
    unsafe fn through_two_register_sets(&mut self, accumulators: &mut [f32]) {
        let (mut previous, mut iteration) = (*self.pipeline, 0);
        loop {
            self.start_from_registers(accumulators, iteration > 0);
            iteration = self.end_iteration(iteration, &mut previous, accumulators);
            if iteration == self.iterations {
                break;
            }
            self.start_from_registers(accumulators, true);
            iteration = self.end_iteration(iteration, &mut previous, accumulators);
            if iteration == self.iterations {
                break;
            }
        }
        hw::wgmma_wait(accumulators);
        previous.consumer_release();
    }

    /// Waits for the current stage, loads its `a` into registers, and starts its `wgmma`s. Each call site gets its own
    /// set of registers, which the emulator checks by the caller's location.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    unsafe fn start_from_registers(&self, accumulators: &mut [f32], accumulate: bool) {
        let mut a = [[0; 4]; 8];
        self.pipeline.consumer_wait();
        self.load_fragments(&mut a);
        hw::wgmma_fence();
        for step in 0..4 {
            let b = C::b_tile::<C::Element>(self.pipeline.stage, 0, true).descriptor(step * Self::STEP_K);
            for subtile in 0..C::SUBTILES {
                let (own, a) = (C::accumulators_of(subtile), a[(4 * subtile + step) as usize]);
                hw::wgmma_from_registers::<K_MAJOR>(
                    MmaType::Tf32,
                    accumulators,
                    own,
                    a,
                    b,
                    accumulate || step > 0,
                );
            }
        }
    }

    /// Transposes this lane's share of an MN-major `a` of TF32 into the layout of [`hw::mma`]'s fragments.
    #[inline(always)]
    unsafe fn load_fragments(&self, fragments: &mut Fragments) {
        let (warp, lane) = (hw::thread_index() / WARP % 4, hw::thread_index() % WARP);
        // To avoid bank conflicts, the upper half of the warp loads the two halves of each step's k in the opposite
        // order. Its mask `swaps` is all ones, and puts them back.
        let (row, k, swaps) =
            (16 * warp + lane / 4, lane % 4 + lane / 16 * 4, hw::opaque((lane / 16).wrapping_neg()));
        for i in 0..4 * C::SUBTILES {
            let (tile, step) = (C::a_tile(self.pipeline.stage, self.first_subtile + i / 4, false), i % 4);
            let mut words = [0; 4];
            for word in 0..4 {
                let from = tile.beyond([row, k ^ (word / 2 * 4)], [word % 2 * 8, 8 * step]);
                words[word as usize] = from.cast::<u32>().load();
            }
            for word in 0..4 {
                // With an `if`, the compiler would index `words` at run time, which puts it in local memory.
                fragments[i as usize][word] = (words[word] & !swaps) | (words[word ^ 2] & swaps);
                hw::fence_operand(&mut fragments[i as usize][word]);
            }
        }
    }
}
