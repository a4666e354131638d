//! Attention on Hopper: persistent and warp-specialised, as the [GEMM](crate::gemm::hopper) is.
//!
//! A producer warpgroup fills three [pipelines](crate::tile::pipeline): of queries, of keys and of values. Two consumer
//! warpgroups each have 64 of a work tile's rows. A softmax takes about as long as its two products, so it must run
//! while the tensor cores have other work. With a small head it takes longer than they do, and a third consumer helps.
//!
//! ```text
//!   tensor cores   | scores 1 | outputs 0 | scores 1 | outputs 0 | scores 2 | outputs 1 |
//!                  '---- consumer 0 ------'---- consumer 1 ------'---- consumer 0 ------'
//!   consumer 0                | softmax 1                  |                | softmax 2 ...
//!   consumer 1                                       | softmax 1                  |
//! ```

use super::mask::Block;
use super::operands::{fragments, OperandTile, LOADERS};
use super::params::{AttentionParams, HopperAttentionParams, Place, INPUTS, K, Q, V};
use super::schedule::{WorkTile, WorkTiles};
use super::softmax::OnlineSoftmax;
use super::{output, AttentionTraits, STEP};
use crate::element::{Float, Real};
use crate::gemm::format::{Format, Terms};
use crate::gemm::hopper::config::{SUBTILE_ROWS, WARPGROUP};
use crate::hw::{self, TensorMap, Words, K_MAJOR, MN_MAJOR, WARP};
use crate::kernel::Kernel;
use crate::tile::cluster::Cluster;
use crate::tile::pipeline::{Pipeline, PipelineShape, Reallocation, Turns, STAGE_BARRIER_BYTES};
use crate::tile::register::{self, RegisterTile};
use core::marker::PhantomData;
use core::mem::size_of;

/// A lane's scores or outputs. A kernel uses as many as it needs.
type Accumulators = [f32; 128];
/// A lane's weights, by step and term.
type Weights = [[Words; 3]; 8];

/// One thread's view of the kernel. The pipeline of queries has `Q_STAGES`, and the others have `STAGES`.
pub struct Hopper<
    F,
    const HEAD: u32,
    const CONSUMERS: u32,
    const KEYS: u32,
    const Q_STAGES: u32,
    const STAGES: u32,
> {
    pipelines: [Pipeline; INPUTS],
    format: PhantomData<F>,
}

impl<
        F: Format,
        const HEAD: u32,
        const CONSUMERS: u32,
        const KEYS: u32,
        const Q_STAGES: u32,
        const STAGES: u32,
    > Kernel for Hopper<F, HEAD, CONSUMERS, KEYS, Q_STAGES, STAGES>
where
    F::Element: Float<Accumulator = f32>,
{
    type Params = HopperAttentionParams;
    type Traits = AttentionTraits;
    const TRAITS: AttentionTraits =
        AttentionTraits { is_tall: CONSUMERS > 2, ..AttentionTraits::new::<F>(HEAD, Self::ROWS, KEYS) };
    const THREADS: u32 = Self::CONSUMER_THREADS + LOADERS;
    const SHARED_BYTES: u32 = Self::BARRIERS_START + (Q_STAGES + 2 * STAGES) * STAGE_BARRIER_BYTES;
    const TENSOR_MAPS: usize = INPUTS;
    const DEPENDENT_LAUNCH: bool = true;

    #[inline(always)]
    fn locate_maps(p: &mut HopperAttentionParams, address: u64) {
        p.maps_address = address;
    }

    #[inline(always)]
    unsafe fn run(HopperAttentionParams { maps_address, attention: p, .. }: &HopperAttentionParams) {
        if Self::USES_TMA && hw::thread_index() == Self::CONSUMER_THREADS {
            Turns::<CONSUMERS>::set_up(hw::shared_base() + Self::TURNS_START);
            for input in 0..INPUTS {
                hw::prefetch_map(Self::map(*maps_address, input));
            }
        }
        let mut this = Self {
            pipelines: [Self::pipeline(Q), Self::pipeline(K), Self::pipeline(V)],
            format: PhantomData,
        };
        hw::grid_dependency_wait();

        let warp = hw::uniform(hw::thread_index() / WARP);
        if warp >= Self::CONSUMER_THREADS / WARP {
            Self::REALLOCATION.as_producer();
            if !Self::USES_TMA || hw::thread_index() == Self::CONSUMER_THREADS {
                this.produce(p, *maps_address);
            }
        } else {
            Self::REALLOCATION.as_consumer();
            this.consume(p, warp);
        }
    }
}

impl<
        F: Format,
        const HEAD: u32,
        const CONSUMERS: u32,
        const KEYS: u32,
        const Q_STAGES: u32,
        const STAGES: u32,
    > Hopper<F, HEAD, CONSUMERS, KEYS, Q_STAGES, STAGES>
where
    F::Element: Float<Accumulator = f32>,
{
    /// One thread has TMA load halves. It takes the whole warpgroup to split `f32`.
    const USES_TMA: bool = F::TERMS == 1;
    /// Splitting wants all the registers that the consumers can spare, which are more if the weights have fewer terms.
    const REALLOCATION: Reallocation = Reallocation::new(CONSUMERS, [32, 104, 72][F::TERMS as usize - 1]);
    const CONSUMER_THREADS: u32 = CONSUMERS * WARPGROUP;
    const ROWS: u32 = CONSUMERS * SUBTILE_ROWS;
    const SCORES: usize = KEYS as usize / 2;
    const OUTPUTS: usize = HEAD as usize / 2;
    const TURNS_START: u32 = OperandTile::<F>::bytes(Q_STAGES * Self::ROWS + 2 * STAGES * KEYS, HEAD);
    const BARRIERS_START: u32 = Self::TURNS_START + Turns::<CONSUMERS>::BARRIER_BYTES;

    #[inline(always)]
    unsafe fn pipeline(input: usize) -> Pipeline {
        let (before, stages) =
            if input == Q { (0, Q_STAGES) } else { (Q_STAGES + (input - K) as u32 * STAGES, STAGES) };
        let producers = if Self::USES_TMA { 1 } else { LOADERS / WARP };
        let shape = PipelineShape {
            stages,
            cluster: Cluster::ONE,
            producers,
            consumer_warps: Self::CONSUMER_THREADS / WARP,
        };
        Pipeline::new(shape, hw::shared_base() + Self::BARRIERS_START + before * STAGE_BARRIER_BYTES)
    }

    /// An input's current stage.
    #[inline(always)]
    fn tile(&self, input: usize) -> OperandTile<F> {
        let (before, rows) = if input == Q {
            (0, Self::ROWS)
        } else {
            (Q_STAGES * Self::ROWS + (input - K) as u32 * STAGES * KEYS, KEYS)
        };
        OperandTile::new(
            OperandTile::<F>::bytes(before + self.pipelines[input].stage * rows, HEAD),
            rows,
            HEAD,
        )
    }

    #[inline(always)]
    fn map(maps: u64, input: usize) -> u64 {
        maps + (input * size_of::<TensorMap>()) as u64
    }

    #[inline(always)]
    unsafe fn produce(&mut self, p: &AttentionParams, maps: u64) {
        for number in WorkTiles::new(&p.schedule, 1) {
            let work = WorkTile::new(p, Self::TRAITS, number);
            self.load(p, maps, Q, work.first);
            for block in 0..work.blocks {
                let keys = work.keys(p, work.first_key + hw::opaque(block) * KEYS);
                self.load(p, maps, K, keys);
                self.load(p, maps, V, keys);
            }
        }
    }

    /// Fills an input's next stage with its rows from the `first` on.
    #[inline(always)]
    unsafe fn load(&mut self, p: &AttentionParams, maps: u64, input: usize, first: Place) {
        let (pipeline, tile, array) = (self.pipelines[input], self.tile(input), &p.inputs[input]);
        if Self::USES_TMA {
            pipeline.producer_acquire(OperandTile::<F>::bytes(tile.rows, HEAD));
            // A map lacks any axis that its array is broadcast along.
            let along = |place: u32, stride: i64| if stride == 0 { 0 } else { place };
            let (head, batch) =
                (along(first.head, array.head_stride), along(first.batch, array.batch_stride));
            let (tile, map) = (tile.term(0), Self::map(maps, input));
            for chunk in 0..HEAD / tile.line_len() {
                let column = chunk * tile.line_len();
                let corner = [column, first.row, head, batch];
                hw::tensor_load(tile.part_address(0, column), map, corner, pipeline.full_barrier(), None);
            }
        } else {
            tile.fill(array, first, || pipeline.producer_wait());
            pipeline.producer_commit();
        }
        self.pipelines[input].advance();
    }

    #[inline(always)]
    unsafe fn consume(&mut self, p: &AttentionParams, warp: u32) {
        let mut turns = Turns::new(hw::shared_base() + Self::TURNS_START, warp / 4);
        for number in WorkTiles::new(&p.schedule, 0) {
            let work = &WorkTile::new(p, Self::TRAITS, number);
            let first = Block {
                p,
                kernel: Self::TRAITS,
                work,
                first_row: warp * register::ROWS,
                first_key: work.first_key,
            };
            let (mut softmax, mut outputs) = (OnlineSoftmax::EMPTY, [0.0; 128]);
            let outputs = &mut outputs[..Self::OUTPUTS];
            self.pipelines[Q].consumer_wait();
            if F::TERMS == 1 {
                self.attend_overlapped(first, &mut turns, &mut softmax, outputs);
            } else {
                self.attend_in_order(first, &mut softmax, outputs);
            }
            // Locating the work tile again, from a number that the compiler cannot see, frees its registers in the loop.
            let work = &WorkTile::new(p, Self::TRAITS, hw::opaque(number));
            output::store::<F::Element>(p, work, first.first_row, &softmax, outputs);
        }
    }

    /// The loop of the picture above. A block's scores are multiplied ahead of the outputs of the block before.
    #[inline(always)]
    unsafe fn attend_overlapped(
        &mut self,
        mut block: Block,
        turns: &mut Turns<CONSUMERS>,
        softmax: &mut OnlineSoftmax,
        outputs: &mut [f32],
    ) {
        let mut scores: Accumulators = [0.0; 128];
        let (scores, last_key) =
            (&mut scores[..Self::SCORES], block.first_key + (block.work.blocks - 1) * KEYS);
        self.start_scores(block, scores);
        hw::wgmma_wait(scores);
        self.release(K);
        softmax.advance::<F::Element>(block, scores);
        let mut weights = Self::weights(scores);
        while block.first_key < last_key {
            block.first_key = hw::opaque(block.first_key + KEYS);
            turns.take();
            self.start_scores(block, scores);
            self.start_outputs(&weights, outputs, true);
            turns.pass();
            hw::wgmma_wait_for_older(scores);
            hw::fence_accumulators(scores);
            self.release(K);
            let shrink = softmax.advance::<F::Element>(block, scores);
            // Waiting for the next keys here keeps ptxas from putting the exponentials off until the outputs are done.
            hw::fence_accumulators(scores);
            if block.first_key < last_key {
                self.pipelines[K].consumer_wait();
            }
            // The old weights are being read until this wait, and the new ones take their registers.
            hw::wgmma_wait(outputs);
            hw::fence_accumulators(scores);
            self.release(V);
            RegisterTile(outputs).scale_rows(shrink);
            weights = Self::weights(scores);
        }
        self.release(Q);
        self.start_outputs(&weights, outputs, true);
        hw::wgmma_wait(outputs);
        self.release(V);
    }

    /// Split operands take several products, so the other consumer's are enough to hide a softmax. Tensor cores truncate
    /// as they add, so each block's outputs are summed from zero, and join the total by an ordinary addition.
    #[inline(always)]
    unsafe fn attend_in_order(&mut self, mut block: Block, softmax: &mut OnlineSoftmax, outputs: &mut [f32]) {
        let end = block.first_key + block.work.blocks * KEYS;
        while block.first_key < end {
            let (mut scores, mut partial): (Accumulators, Accumulators) = ([0.0; 128], [0.0; 128]);
            let (scores, partial) = (&mut scores[..Self::SCORES], &mut partial[..Self::OUTPUTS]);
            self.start_scores(block, scores);
            hw::wgmma_wait(scores);
            self.release(K);
            if block.first_key + KEYS == end {
                self.release(Q);
            }
            let shrink = softmax.advance::<F::Element>(block, scores);
            self.start_outputs(&Self::weights(scores), partial, false);
            hw::wgmma_wait(partial);
            self.release(V);
            RegisterTile(outputs).map(|i, output| output.fma(shrink[i / 2 % 2], partial[i]));
            block.first_key = hw::opaque(block.first_key + KEYS);
        }
    }

    /// Starts `scores = q k^T`, once the keys have landed.
    #[inline(always)]
    unsafe fn start_scores(&self, block: Block, scores: &mut [f32]) {
        let queries = self.tile(Q).rows_from(block.first_row / SUBTILE_ROWS * SUBTILE_ROWS).uniform();
        let keys = self.tile(K).uniform();
        self.pipelines[K].consumer_wait();
        hw::fence_accumulators(scores);
        hw::wgmma_fence();
        for product in 0..F::PRODUCTS {
            let terms = Terms::of::<F>(product);
            let (queries, keys) = (queries.term(terms.a), keys.term(terms.b));
            for step in 0..HEAD / STEP {
                if block.p.variant().needs_step(K, step, HEAD) {
                    let operands = [queries.descriptor(step * STEP), keys.descriptor(step * STEP)];
                    hw::wgmma::<K_MAJOR, K_MAJOR>(
                        F::MMA_TYPE,
                        scores,
                        0..Self::SCORES,
                        operands,
                        product + step > 0,
                    );
                }
            }
        }
        hw::wgmma_commit();
    }

    #[inline(always)]
    unsafe fn weights(scores: &[f32]) -> Weights {
        let mut weights = [[[0; 4]; 3]; 8];
        for step in 0..(KEYS / STEP) as usize {
            weights[step] = fragments::<F>(&scores[8 * step..]);
            for word in 0..4 * F::TERMS as usize {
                hw::fence_operand(&mut weights[step][word / 4][word % 4]);
            }
        }
        weights
    }

    /// Starts `outputs = weights v`, or `+=`, once the values have landed.
    #[inline(always)]
    unsafe fn start_outputs(&self, weights: &Weights, outputs: &mut [f32], accumulate: bool) {
        let values = self.tile(V).uniform();
        self.pipelines[V].consumer_wait();
        hw::fence_accumulators(outputs);
        hw::wgmma_fence();
        for product in 0..F::PRODUCTS {
            let terms = Terms::of::<F>(product);
            for step in 0..KEYS / STEP {
                let values = values.term(terms.b).transposed().descriptor(step * STEP);
                let (weights, accumulate) =
                    (weights[step as usize][terms.a as usize], accumulate || product + step > 0);
                hw::wgmma_from_registers::<MN_MAJOR>(
                    F::MMA_TYPE,
                    outputs,
                    0..Self::OUTPUTS,
                    weights,
                    values,
                    accumulate,
                );
            }
        }
        hw::wgmma_commit();
    }

    /// Says that this warp has finished with an input's stage.
    #[inline(always)]
    unsafe fn release(&mut self, input: usize) {
        self.pipelines[input].consumer_release();
        self.pipelines[input].advance();
    }
}
