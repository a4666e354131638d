//! Attention on `mma.sync`, for Ampere and later. A block of four warps has one work tile, and each warp has `M` tiles of
//! 16 rows.
//!
//! Shared memory holds the queries, one block of keys and one of values. The values load while the warps multiply by
//! the keys, and the next keys while they multiply by the values.

use super::mask::Block;
use super::operands::{anew, fragments, OperandTile, LOADERS};
use super::params::{AttentionParams, K, Q, V};
use super::schedule::WorkTile;
use super::softmax::OnlineSoftmax;
use super::{output, AttentionTraits, STEP};
use crate::element::Float;
use crate::gemm::format::{Format, Terms};
use crate::hw::{self, Words, WARP};
use crate::kernel::Kernel;
use crate::tile::register::{self, RegisterTile};
use core::marker::PhantomData;

/// A lane's scores or outputs for one tile of rows. A kernel uses as many as it needs.
type Accumulators = [f32; 128];

pub struct Ampere<F, const HEAD: u32, const KEYS: u32, const M: usize>(PhantomData<F>);

impl<F: Format, const HEAD: u32, const KEYS: u32, const M: usize> Kernel for Ampere<F, HEAD, KEYS, M>
where
    F::Element: Float<Accumulator = f32>,
{
    type Params = AttentionParams;
    type Traits = AttentionTraits;
    const TRAITS: AttentionTraits = AttentionTraits::new::<F>(HEAD, Self::ROWS, KEYS);
    const THREADS: u32 = LOADERS;
    const SHARED_BYTES: u32 = OperandTile::<F>::bytes(Self::ROWS + 2 * KEYS, HEAD);

    #[inline(always)]
    unsafe fn run(p: &AttentionParams) {
        let work = &WorkTile::new(p, Self::TRAITS, 2 * hw::block_index());
        let warp_row = hw::thread_index() / WARP * Self::WARP_ROWS;
        // With few queries, some warps only load.
        let has_rows = work.has_row(p, warp_row);
        let (mut softmax, mut outputs) = ([OnlineSoftmax::EMPTY; M], [[0.0; 128]; M]);
        let (mut first_key, end) = (work.first_key, work.first_key + work.blocks * KEYS);

        Self::tile(Q).fill(&p.inputs[Q], work.first, || {});
        Self::start_loading(p, work, K, first_key);
        while first_key < end {
            Self::finish_loading();
            Self::start_loading(p, work, V, first_key);
            let (mut scores, lane) = ([[0.0; 128]; M], || anew(hw::thread_index(), first_key) % WARP);
            if has_rows {
                Self::multiply_keys(p, warp_row, lane(), &mut scores);
            }
            Self::finish_loading();
            if first_key + KEYS < end {
                Self::start_loading(p, work, K, first_key + KEYS);
            }
            if has_rows {
                for m in 0..M {
                    let block = Block {
                        p,
                        kernel: Self::TRAITS,
                        work,
                        first_row: warp_row + m as u32 * register::ROWS,
                        first_key,
                    };
                    let shrink = softmax[m].advance::<F::Element>(block, &mut scores[m][..Self::SCORES]);
                    RegisterTile(&mut outputs[m][..Self::OUTPUTS]).scale_rows(shrink);
                }
                Self::multiply_values(p, lane(), &scores, &mut outputs);
            }
            first_key = hw::opaque(first_key + KEYS);
        }

        // Locating the work tile again, from an index that the compiler cannot see, frees its registers in the loop.
        let work = &WorkTile::new(p, Self::TRAITS, 2 * hw::opaque(hw::block_index()));
        for m in 0..M {
            let first_row = warp_row + m as u32 * register::ROWS;
            output::store::<F::Element>(p, work, first_row, &softmax[m], &mut outputs[m][..Self::OUTPUTS]);
        }
    }
}

impl<F: Format, const HEAD: u32, const KEYS: u32, const M: usize> Ampere<F, HEAD, KEYS, M>
where
    F::Element: Float<Accumulator = f32>,
{
    const WARP_ROWS: u32 = M as u32 * register::ROWS;
    const ROWS: u32 = LOADERS / WARP * Self::WARP_ROWS;
    const SCORES: usize = KEYS as usize / 2;
    const OUTPUTS: usize = HEAD as usize / 2;

    #[inline(always)]
    fn tile(input: usize) -> OperandTile<F> {
        let (rows_before, rows) =
            if input == Q { (0, Self::ROWS) } else { (Self::ROWS + (input - K) as u32 * KEYS, KEYS) };
        OperandTile::new(OperandTile::<F>::bytes(rows_before, HEAD), rows, HEAD)
    }

    #[inline(always)]
    unsafe fn start_loading(p: &AttentionParams, work: &WorkTile, input: usize, first_key: u32) {
        Self::tile(input).fill(&p.inputs[input], work.keys(p, first_key), || {});
        hw::commit_copies();
    }

    /// After this, every warp has also finished with the other tile.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    unsafe fn finish_loading() {
        hw::wait_copies(0);
        hw::sync_threads();
    }

    /// Each term of 16 by 16 elements of an input. The lane gives the line at its `own` place, a `distance` on.
    #[inline(always)]
    unsafe fn load(input: usize, own: [u32; 2], distance: [u32; 2]) -> [Words; 3] {
        let mut terms = [[0; 4]; 3];
        for term in 0..F::TERMS {
            let line = Self::tile(input).term(term).beyond(own, distance);
            terms[term as usize] = hw::load_matrices(line.address(), input == V);
        }
        terms
    }

    /// Adds a step's product to 16 columns of each tile of rows.
    #[inline(always)]
    unsafe fn multiply(
        accumulators: &mut [Accumulators; M],
        columns: u32,
        a: &[[Words; 3]; M],
        b: &[Words; 3],
    ) {
        for product in 0..F::PRODUCTS {
            let terms = Terms::of::<F>(product);
            for i in 0..2 * M {
                let (m, half, b) = (i / 2, i % 2, &b[terms.b as usize]);
                let sums = &mut accumulators[m][8 * columns as usize + 4 * half..][..4];
                hw::mma(F::MMA_TYPE, sums, a[m][terms.a as usize], [b[2 * half], b[2 * half + 1]]);
            }
        }
    }

    #[inline(always)]
    unsafe fn multiply_keys(p: &AttentionParams, warp_row: u32, lane: u32, scores: &mut [Accumulators; M]) {
        let (in_queries, in_keys) =
            ([warp_row + lane % 16, lane / 16 * 8], [lane / 16 * 8 + lane % 8, lane / 8 % 2 * 8]);
        for step in 0..HEAD / STEP {
            if p.variant().needs_step(K, step, HEAD) {
                let mut queries = [[[0; 4]; 3]; M];
                for m in 0..M {
                    queries[m] = Self::load(Q, in_queries, [m as u32 * register::ROWS, step * STEP]);
                }
                for keys in 0..KEYS / STEP {
                    Self::multiply(
                        scores,
                        keys,
                        &queries,
                        &Self::load(K, in_keys, [keys * STEP, step * STEP]),
                    );
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn multiply_values(
        p: &AttentionParams,
        lane: u32,
        weights: &[Accumulators; M],
        outputs: &mut [Accumulators; M],
    ) {
        for step in 0..KEYS / STEP {
            let mut terms = [[[0; 4]; 3]; M];
            for m in 0..M {
                terms[m] = fragments::<F>(&weights[m][8 * step as usize..]);
            }
            for columns in 0..HEAD / STEP {
                if p.variant().needs_step(V, columns, HEAD) {
                    let values = Self::load(V, [lane % 16, lane / 16 * 8], [step * STEP, columns * STEP]);
                    Self::multiply(outputs, columns, &terms, &values);
                }
            }
        }
    }
}
