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
use super::loader::{MN_MAJOR_LINE_BYTES, SLAB_ROWS};
use crate::gemm::format::{Format, STEP_BYTES};
use crate::gemm::GemmParams;
use crate::hw::{self, Descriptor, MmaType, Words, WARP};
use crate::tile::pipeline::Pipeline;

/// The values of `wgmma`'s transpose flag.
const K_MAJOR: u32 = 0;
const MN_MAJOR: u32 = 1;

/// Which terms of `a` and of `b` to multiply. Term 0 is the largest, and formats other than bf16x3 have no other.
#[derive(Clone, Copy)]
struct Terms {
    a: u32,
    b: u32,
}

/// The six of the nine products that matter at `f32`'s precision. The smallest go first, so that none is truncated away
/// beside a large sum.
const BF16X3_PRODUCTS: [Terms; 6] = [
    Terms { a: 2, b: 0 },
    Terms { a: 0, b: 2 },
    Terms { a: 1, b: 1 },
    Terms { a: 1, b: 0 },
    Terms { a: 0, b: 1 },
    Terms { a: 0, b: 0 },
];

/// A lane's share of a stage of `a` in TF32: four steps, for each of up to two sub-tiles.
type Fragments = [Words; 8];

/// The loop over k of one consumer and one work tile.
pub struct KLoop<'a, C> {
    pub consumer: u32,
    /// At least 1.
    pub iterations: u32,
    pub pipeline: &'a mut Pipeline<C>,
}

impl<C: Config> KLoop<'_, C> {
    /// Overwrites `accumulators` with the product.
    #[inline(always)]
    pub unsafe fn run<const N: usize>(&mut self, p: &GemmParams, accumulators: &mut [f32; N]) {
        let is_tf32 = C::Format::MMA_TYPE == MmaType::Tf32;
        match (p.a.k_major, p.b.k_major || is_tf32) {
            (true, true) => self.through_shared::<K_MAJOR, K_MAJOR, N>(accumulators),
            (false, _) if is_tf32 && C::CONSUMERS == 1 => self.through_two_register_sets(accumulators),
            (false, _) if is_tf32 => self.through_registers(accumulators),
            (true, false) => self.through_shared::<K_MAJOR, MN_MAJOR, N>(accumulators),
            (false, true) => self.through_shared::<MN_MAJOR, K_MAJOR, N>(accumulators),
            (false, false) => self.through_shared::<MN_MAJOR, MN_MAJOR, N>(accumulators),
        }
    }

    /// The usual mainloop. It starts a k-iteration's `wgmma`s before it waits for those of the one before, so the
    /// tensor cores always have work queued.
    #[inline(always)]
    unsafe fn through_shared<const A_ORDER: u32, const B_ORDER: u32, const N: usize>(
        &mut self,
        accumulators: &mut [f32; N],
    ) {
        if C::IS_BF16X3 {
            return self.bf16x3::<A_ORDER, B_ORDER, N>(accumulators);
        }
        let (mut previous, mut iteration) = (*self.pipeline, 0);
        loop {
            self.pipeline.consumer_wait();
            hw::wgmma_fence();
            self.start_wgmmas::<A_ORDER, B_ORDER>(accumulators, Terms { a: 0, b: 0 }, iteration > 0);
            iteration = self.end_iteration(iteration, &mut previous, accumulators);
            if iteration == self.iterations {
                break;
            }
        }
        hw::wgmma_wait(accumulators);
        previous.consumer_release();
    }

    /// Commits this k-iteration's `wgmma`s, waits for the `previous` one's, and releases the stage that those read.
    /// Gives the next k-iteration's number.
    #[inline(always)]
    unsafe fn end_iteration(
        &mut self,
        iteration: u32,
        previous: &mut Pipeline<C>,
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

    /// Tensor cores truncate as they add, and over a long k that bias would build up. So each k-iteration is summed
    /// from zero, and joins the total by an ordinary `f32` addition. That means waiting for its `wgmma`s, and meanwhile
    /// another warpgroup keeps the tensor cores busy.
    #[inline(always)]
    unsafe fn bf16x3<const A_ORDER: u32, const B_ORDER: u32, const N: usize>(
        &mut self,
        accumulators: &mut [f32; N],
    ) {
        let mut partial = [0.0; N];
        *accumulators = partial;
        let mut iteration = 0;
        while iteration < self.iterations {
            iteration = hw::opaque(iteration + 1);
            self.pipeline.consumer_wait();
            hw::wgmma_fence();
            for i in 0..BF16X3_PRODUCTS.len() {
                self.start_wgmmas::<A_ORDER, B_ORDER>(&mut partial, BF16X3_PRODUCTS[i], i > 0);
            }
            hw::wgmma_commit();
            hw::wgmma_wait(&mut partial);
            self.pipeline.consumer_release();
            self.pipeline.advance();
            for i in 0..N {
                accumulators[i] += partial[i];
            }
        }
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
                return;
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

    /// Describes to `wgmma` one step of one term of the operand that starts at a `slab` of the current stage.
    #[inline(always)]
    fn descriptor(&self, slab: u32, order: u32, term: u32, step: u32) -> Descriptor {
        let (line_bytes, step_bytes) = if order == MN_MAJOR {
            (MN_MAJOR_LINE_BYTES, SLAB_ROWS * STEP_BYTES)
        } else {
            (C::Format::BLOCK_K_BYTES, STEP_BYTES)
        };
        Descriptor::new(C::slab_address(self.pipeline.stage, slab), line_bytes, C::SLAB_BYTES)
            .advanced(term * C::TERM_BYTES + step * step_bytes)
    }

    /// Starts a `wgmma` for each step and sub-tile of the current stage. Unless they are to `accumulate`, the first
    /// step overwrites the accumulators, which saves zeroing them.
    #[inline(always)]
    unsafe fn start_wgmmas<const A_ORDER: u32, const B_ORDER: u32>(
        &self,
        accumulators: &mut [f32],
        terms: Terms,
        accumulate: bool,
    ) {
        for step in 0..C::Format::BLOCK_K_BYTES / STEP_BYTES {
            let b = self.descriptor(C::A_SLABS, B_ORDER, terms.b, step);
            for subtile in 0..C::SUBTILES {
                let a = self.descriptor(self.consumer * C::SUBTILES + subtile, A_ORDER, terms.a, step);
                let (own, accumulate) = (C::accumulators_of(subtile), accumulate || step > 0);
                hw::wgmma::<A_ORDER, B_ORDER>(C::Format::MMA_TYPE, accumulators, own, [a, b], accumulate);
            }
        }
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
            let b = self.descriptor(C::A_SLABS, K_MAJOR, 0, step);
            for subtile in 0..C::SUBTILES {
                let (own, a) = (C::accumulators_of(subtile), a[(4 * subtile + step) as usize]);
                hw::wgmma_from_registers(accumulators, own, a, b, accumulate || step > 0);
            }
        }
    }

    /// Transposes this lane's share of an MN-major `a` of TF32 into the layout of [`hw::mma`]'s fragments.
    #[inline(always)]
    unsafe fn load_fragments(&self, fragments: &mut Fragments) {
        let (warp, lane) = (hw::thread_index() / WARP % 4, hw::thread_index() % WARP);
        let offset = |row: u32, k: u32| hw::swizzle(k * MN_MAJOR_LINE_BYTES + 4 * row, MN_MAJOR_LINE_BYTES);
        // To avoid bank conflicts, the upper half of the warp loads the two halves of each step's k in the opposite
        // order. Its mask `swaps` is all ones, and puts them back.
        let first = offset(warp % 2 * 16 + lane / 4, lane % 4 + lane / 16 * 4);
        let swaps = hw::opaque((lane / 16).wrapping_neg());
        // A line holds 32 rows, so warps 2 and 3 read the second half of the slab.
        let start = C::slab_address(self.pipeline.stage, self.consumer * C::SUBTILES)
            + warp / 2 * C::Format::BLOCK_K * MN_MAJOR_LINE_BYTES;
        for i in 0..4 * C::SUBTILES {
            let (subtile, step, mut words) = (i / 4, i % 4, [0; 4]);
            for word in 0..4 {
                let from = start + hw::opaque(first ^ offset(word % 2 * 8, word / 2 * 4));
                words[word as usize] =
                    hw::load_shared(from + subtile * C::SLAB_BYTES + step * 8 * MN_MAJOR_LINE_BYTES, 4)[0];
            }
            for word in 0..4 {
                // With an `if`, the compiler would index `words` at run time, which puts it in local memory.
                fragments[i as usize][word] = (words[word] & !swaps) | (words[word ^ 2] & swaps);
                hw::fence_operand(&mut fragments[i as usize][word]);
            }
        }
    }
}
