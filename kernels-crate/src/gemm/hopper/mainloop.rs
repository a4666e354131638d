//! A consumer warpgroup's loops over k.

use super::loader::{CHUNK_ROWS, MN_MAJOR_LINE_BYTES};
use super::pipeline::Pipeline;
use super::Hopper;
use crate::element::Float;
use crate::gemm::format::{Format, STEP_BYTES};
use crate::gemm::GemmParams;
use crate::hw::{self, Descriptor, MmaType, Words, WARP};
use core::ops::Range;

/// The products of terms that matter at `f32`'s precision, smallest first, so that no small term is truncated
/// away beside a large sum.
const SPLIT_TERMS: [[u32; 2]; 6] = [[2, 0], [0, 2], [1, 1], [1, 0], [0, 1], [0, 0]];

/// A lane's share of a stage of `a` in TF32: four steps of k, for each of up to two bands.
type Fragments = [Words; 8];

impl<
        F: Format,
        const CONSUMERS: u32,
        const SUBTILES: u32,
        const ACCUMULATORS: usize,
        const STAGES: u32,
        const BUFFERS: u32,
        const CLUSTER: u32,
    > Hopper<F, CONSUMERS, SUBTILES, ACCUMULATORS, STAGES, BUFFERS, CLUSTER>
where
    F::Element: Float<Accumulator = f32>,
{
    /// Sums so many `iterations` of the pipeline, with the loop that suits the way in which the operands lie.
    #[inline(always)]
    pub(super) unsafe fn multiply(
        p: &GemmParams,
        (consumer, iterations): (u32, u32),
        pipeline: &mut Pipeline<STAGES, CLUSTER>,
        accumulators: &mut [f32; ACCUMULATORS],
    ) {
        let is_tf32 = F::MMA_TYPE == MmaType::Tf32;
        match (p.a.k_major, p.b.k_major || is_tf32) {
            (true, true) => Self::mainloop::<0, 0>((consumer, iterations), pipeline, accumulators),
            (false, _) if is_tf32 && CONSUMERS == 1 => {
                Self::alternating_mainloop((consumer, iterations), pipeline, accumulators)
            }
            (false, _) if is_tf32 => {
                Self::transposing_mainloop((consumer, iterations), pipeline, accumulators)
            }
            (true, false) => Self::mainloop::<0, 1>((consumer, iterations), pipeline, accumulators),
            (false, true) => Self::mainloop::<1, 0>((consumer, iterations), pipeline, accumulators),
            (false, false) => Self::mainloop::<1, 1>((consumer, iterations), pipeline, accumulators),
        }
    }

    /// Which of a thread's accumulators belong to a band.
    #[inline(always)]
    pub(super) fn subtile(subtile: u32) -> Range<usize> {
        subtile as usize * Self::SUBTILE_ACCUMULATORS..(subtile as usize + 1) * Self::SUBTILE_ACCUMULATORS
    }

    /// One step of k of an operand whose first term is at `start`.
    #[inline(always)]
    fn operand(start: u32, mn_major: bool, term: u32, step: u32) -> Descriptor {
        let (line_bytes, step_bytes) = if mn_major {
            (MN_MAJOR_LINE_BYTES, CHUNK_ROWS * STEP_BYTES)
        } else {
            (F::BLOCK_K_BYTES, STEP_BYTES)
        };
        Descriptor::new(start, line_bytes, Self::CHUNK_BYTES)
            .advanced(term * Self::TERM_BYTES + step * step_bytes)
    }

    /// Starts the `wgmma`s that multiply two terms of a stage.
    #[inline(always)]
    unsafe fn multiply_terms<const A_MN_MAJOR: u32, const B_MN_MAJOR: u32>(
        accumulators: &mut [f32; ACCUMULATORS],
        (consumer, stage): (u32, u32),
        terms: [u32; 2],
        accumulate: bool,
    ) {
        let operand =
            |chunk, mn_major, term, step| Self::operand(Self::chunk(stage, chunk), mn_major == 1, term, step);
        for step in 0..F::BLOCK_K_BYTES / STEP_BYTES {
            let b = operand(Self::A_CHUNKS, B_MN_MAJOR, terms[1], step);
            for subtile in 0..SUBTILES {
                let (a, own) = (
                    operand(consumer * SUBTILES + subtile, A_MN_MAJOR, terms[0], step),
                    Self::subtile(subtile),
                );
                hw::wgmma::<A_MN_MAJOR, B_MN_MAJOR>(
                    F::MMA_TYPE,
                    accumulators,
                    own,
                    [a, b],
                    accumulate || step > 0,
                );
            }
        }
    }

    /// Gives the next k-iteration's number. A stage is released a k-iteration late, so that the tensor cores always have one queued.
    #[inline(always)]
    unsafe fn end_iteration(
        iteration: u32,
        pipeline: &mut Pipeline<STAGES, CLUSTER>,
        previous: &mut Pipeline<STAGES, CLUSTER>,
        accumulators: &mut [f32; ACCUMULATORS],
    ) -> u32 {
        hw::wgmma_commit();
        hw::wgmma_wait_for_older(accumulators);
        if iteration > 0 {
            previous.consumer_release();
        }
        *previous = *pipeline;
        pipeline.advance();
        // Unrolled, these loops take ptxas a minute.
        hw::opaque(iteration + 1)
    }

    #[inline(always)]
    unsafe fn mainloop<const A_MN_MAJOR: u32, const B_MN_MAJOR: u32>(
        (consumer, iterations): (u32, u32),
        pipeline: &mut Pipeline<STAGES, CLUSTER>,
        accumulators: &mut [f32; ACCUMULATORS],
    ) {
        if F::TERMS > 1 {
            return Self::split_mainloop::<A_MN_MAJOR, B_MN_MAJOR>(
                (consumer, iterations),
                pipeline,
                accumulators,
            );
        }
        let (mut previous, mut iteration) = (*pipeline, 0);
        loop {
            pipeline.consumer_wait();
            hw::wgmma_fence();
            Self::multiply_terms::<A_MN_MAJOR, B_MN_MAJOR>(
                accumulators,
                (consumer, pipeline.stage),
                [0, 0],
                iteration > 0,
            );
            iteration = Self::end_iteration(iteration, pipeline, &mut previous, accumulators);
            if iteration == iterations {
                break;
            }
        }
        hw::wgmma_wait(accumulators);
        previous.consumer_release();
    }

    /// Tensor cores truncate as they add, and over a long k that would build up. So each stage is summed from zero,
    /// and joins the rest by an ordinary addition. Meanwhile the other warpgroup keeps the tensor cores busy.
    #[inline(always)]
    unsafe fn split_mainloop<const A_MN_MAJOR: u32, const B_MN_MAJOR: u32>(
        (consumer, iterations): (u32, u32),
        pipeline: &mut Pipeline<STAGES, CLUSTER>,
        accumulators: &mut [f32; ACCUMULATORS],
    ) {
        let mut partial = [0.0; ACCUMULATORS];
        *accumulators = partial;
        let mut iteration = 0;
        while iteration < iterations {
            iteration = hw::opaque(iteration + 1);
            pipeline.consumer_wait();
            hw::wgmma_fence();
            for term in 0..SPLIT_TERMS.len() {
                Self::multiply_terms::<A_MN_MAJOR, B_MN_MAJOR>(
                    &mut partial,
                    (consumer, pipeline.stage),
                    SPLIT_TERMS[term],
                    term > 0,
                );
            }
            hw::wgmma_commit();
            hw::wgmma_wait(&mut partial);
            pipeline.consumer_release();
            pipeline.advance();
            for i in 0..ACCUMULATORS {
                accumulators[i] += partial[i];
            }
        }
    }

    /// This lane's share of a stage of `a` whose lines run across its rows.
    #[inline(always)]
    unsafe fn load_fragments((consumer, stage): (u32, u32), fragments: &mut Fragments) {
        let (warp, lane) = (hw::thread_index() / WARP % 4, hw::thread_index() % WARP);
        let offset = |row: u32, k: u32| hw::swizzle(k * MN_MAJOR_LINE_BYTES + 4 * row, MN_MAJOR_LINE_BYTES);
        // The upper half of a warp takes the halves of each step of k in the other order, and so other banks.
        let (first, swaps) = (
            offset(warp % 2 * 16 + lane / 4, lane % 4 + lane / 16 * 4),
            hw::opaque((lane / 16).wrapping_neg()),
        );
        let start = Self::chunk(stage, consumer * SUBTILES) + warp / 2 * F::BLOCK_K * MN_MAJOR_LINE_BYTES;
        for i in 0..4 * SUBTILES {
            let mut words = [0; 4];
            for word in 0..4 {
                let from = start + hw::opaque(first ^ offset(word % 2 * 8, word / 2 * 4));
                words[word as usize] =
                    hw::load_shared(from + i / 4 * Self::CHUNK_BYTES + i % 4 * 8 * MN_MAJOR_LINE_BYTES, 4)[0];
            }
            for word in 0..4 {
                // A choice between the two would become a choice of address, and put them in memory.
                fragments[i as usize][word] = (words[word] & !swaps) | (words[word ^ 2] & swaps);
                hw::fence_operand(&mut fragments[i as usize][word]);
            }
        }
    }

    /// Starts the `wgmma`s of a stage whose `a` goes by way of registers. Each call has a set of its own.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    unsafe fn multiply_transposing(
        consumer: u32,
        pipeline: &Pipeline<STAGES, CLUSTER>,
        accumulators: &mut [f32; ACCUMULATORS],
        accumulate: bool,
    ) {
        let mut a = [[0; 4]; 8];
        pipeline.consumer_wait();
        Self::load_fragments((consumer, pipeline.stage), &mut a);
        hw::wgmma_fence();
        for step in 0..4 {
            let b = Self::operand(Self::chunk(pipeline.stage, Self::A_CHUNKS), false, 0, step);
            for subtile in 0..SUBTILES {
                hw::wgmma_from_registers(
                    accumulators,
                    Self::subtile(subtile),
                    (a[(4 * subtile + step) as usize], b),
                    accumulate || step > 0,
                );
            }
        }
    }

    /// `wgmma` cannot transpose TF32, so an `a` whose lines run across its rows goes by way of registers. Those must not
    /// change under a `wgmma`. So each of two warpgroups waits for its own while the other keeps the tensor cores busy.
    #[inline(always)]
    unsafe fn transposing_mainloop(
        (consumer, iterations): (u32, u32),
        pipeline: &mut Pipeline<STAGES, CLUSTER>,
        accumulators: &mut [f32; ACCUMULATORS],
    ) {
        let mut iteration = 0;
        loop {
            Self::multiply_transposing(consumer, pipeline, accumulators, iteration > 0);
            hw::wgmma_commit();
            hw::wgmma_wait(accumulators);
            pipeline.consumer_release();
            pipeline.advance();
            iteration = hw::opaque(iteration + 1);
            if iteration == iterations {
                return;
            }
        }
    }

    /// The same for a lone warpgroup, which cannot afford to wait. The k-iteration is written out twice, for two sets of registers.
    #[inline(always)]
    unsafe fn alternating_mainloop(
        (consumer, iterations): (u32, u32),
        pipeline: &mut Pipeline<STAGES, CLUSTER>,
        accumulators: &mut [f32; ACCUMULATORS],
    ) {
        let (mut previous, mut iteration) = (*pipeline, 0);
        loop {
            Self::multiply_transposing(consumer, pipeline, accumulators, iteration > 0);
            iteration = Self::end_iteration(iteration, pipeline, &mut previous, accumulators);
            if iteration == iterations {
                break;
            }
            Self::multiply_transposing(consumer, pipeline, accumulators, true);
            iteration = Self::end_iteration(iteration, pipeline, &mut previous, accumulators);
            if iteration == iterations {
                break;
            }
        }
        hw::wgmma_wait(accumulators);
        previous.consumer_release();
    }
}
