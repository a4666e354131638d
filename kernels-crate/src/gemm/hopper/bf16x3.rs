//! The mainloop of split `f32`. `b` arrives as its three [terms](Bf16x3), and `a` as it is, to be split in registers.
//!
//! Tensor cores truncate as they add, and over a long k that bias would build up. So each k-iteration is summed from
//! zero, and joins the total by an ordinary `f32` addition. That means waiting for its `wgmma`s, and meanwhile another
//! warpgroup keeps the tensor cores busy.
//!
//! A value that cannot be split, or a product that overflows, leaves a sum that is not finite. The warp then does that
//! k-iteration again by FMA, from the same stage.

use super::config::{Config, SUBTILE_ROWS};
use super::mainloop::KLoop;
use crate::element::{Bf16, Real};
use crate::gemm::format::{Bf16x3, Format, Terms};
use crate::hw::{self, MmaType, Words, K_MAJOR, WARP};
use crate::index::remaining;
use crate::tile::register::{self, RegisterTile};

/// A lane's share of one sub-tile of a stage, by term and step.
type Fragments = [[Words; 2]; 3];

/// This lane's upper row in a sub-tile, and its first column or k.
#[inline(always)]
fn lane_corner() -> [u32; 2] {
    let [row, column] = register::lane_corner();
    [hw::thread_index() / WARP % 4 * register::ROWS + row, column]
}

impl<C: Config> KLoop<'_, C> {
    #[inline(always)]
    pub unsafe fn bf16x3<const A_ORDER: u32, const B_ORDER: u32, const N: usize>(
        &mut self,
        accumulators: &mut [f32; N],
    ) {
        let mut partial = [0.0; N];
        *accumulators = partial;
        let mut iteration = 0;
        while iteration < self.iterations {
            iteration = hw::opaque(iteration + 1);
            self.pipeline.consumer_wait();
            let mut a = [[[[0; 4]; 2]; 3]; 2];
            for subtile in 0..C::SUBTILES {
                a[subtile as usize] = self.split_a(subtile, A_ORDER == K_MAJOR);
            }
            hw::wgmma_fence();
            for i in 0..2 * Bf16x3::PRODUCTS as usize {
                let (terms, step) = (Terms::of::<Bf16x3>(i as u32 / 2), i % 2);
                let b = C::b_tile::<Bf16>(self.pipeline.stage, terms.b, B_ORDER == K_MAJOR);
                let b = b.descriptor(step as u32 * Self::STEP_K);
                for subtile in 0..C::SUBTILES {
                    let (own, a) = (C::accumulators_of(subtile), a[subtile as usize][terms.a as usize][step]);
                    hw::wgmma_from_registers::<B_ORDER>(MmaType::Bf16, &mut partial, own, a, b, i > 0);
                }
            }
            hw::wgmma_commit();
            hw::wgmma_wait(&mut partial);
            if hw::ballot(!self.is_finite(&mut partial)) == 0 {
                self.pipeline.consumer_release();
                for i in 0..N {
                    accumulators[i] = partial[i].fma(Bf16x3::UNSCALE, accumulators[i]);
                }
            } else {
                self.add_by_fma(accumulators, [A_ORDER == K_MAJOR, B_ORDER == K_MAJOR]);
                hw::sync_warp();
                self.pipeline.consumer_release();
            }
            self.pipeline.advance();
        }
    }

    /// A fragment of `a` has the layout of 16 columns of accumulators.
    #[inline(always)]
    unsafe fn split_a(&self, subtile: u32, k_major: bool) -> Fragments {
        let tile = C::a_tile(self.pipeline.stage, self.first_subtile + subtile, k_major);
        let mut fragments = [[[0; 4]; 2]; 3];
        for pair in 0..8 {
            let (at, mut values) =
                (|i: usize| tile.beyond(lane_corner(), register::distance(2 * pair + i)).cast(), [0.0; 2]);
            if k_major {
                at(0).load_vector(&mut values);
            } else {
                values = [at(0).load(), at(1).load()];
            }
            let terms = Bf16x3::split(values);
            for term in 0..3 {
                fragments[term][pair / 4][pair % 4] = terms[term];
                hw::fence_operand(&mut fragments[term][pair / 4][pair % 4]);
            }
        }
        fragments
    }

    /// Whether this lane's sums are finite. Those outside the output may come of stale data, and do not count.
    #[inline(always)]
    fn is_finite(&self, partial: &mut [f32]) -> bool {
        let schedule = &self.p.gemm.schedule;
        let (rows, columns) = (
            remaining(self.work.row, schedule.m, C::BLOCK_M),
            remaining(self.work.column, schedule.n, C::BLOCK_N),
        );
        let mut is_finite = true;
        for subtile in 0..C::SUBTILES {
            // Zero times anything finite is zero, and times anything else is NaN.
            let tile = RegisterTile(&mut partial[C::accumulators_of(subtile)]);
            let [upper, lower] = tile.fold_rows(columns, 0.0, |probe: f32, sum| sum.fma(0.0, probe));
            let row = (self.first_subtile + subtile) * SUBTILE_ROWS + lane_corner()[0];
            is_finite &= ((upper == 0.0) | (row >= rows)) & ((lower == 0.0) | (row + 8 >= rows));
        }
        is_finite
    }

    /// Adds the current stage's product, from a rolled loop over each four accumulators.
    #[inline(always)]
    unsafe fn add_by_fma<const N: usize>(
        &self,
        accumulators: &mut [f32; N],
        [a_k_major, b_k_major]: [bool; 2],
    ) {
        let ([row, first_column], stage) = (lane_corner(), self.pipeline.stage);
        for group in 0..hw::opaque(N as u32 / 4) {
            let (subtile, column) = (group / (C::BLOCK_N / 8), group % (C::BLOCK_N / 8) * 8 + first_column);
            let (mut sums, mut k) = ([accumulators[0], accumulators[1], accumulators[2], accumulators[3]], 0);
            // Nothing changes a NaN, so data that is full of them is not slow.
            while k < C::Format::BLOCK_K
                && !(sums[0].is_nan() & sums[1].is_nan() & sums[2].is_nan() & sums[3].is_nan())
            {
                let a = |row: u32| {
                    C::a_tile(stage, self.first_subtile + subtile, a_k_major).at(row, k).cast::<f32>().load()
                };
                let term =
                    |column: u32, term: u32| C::b_tile::<Bf16>(stage, term, b_k_major).at(column, k).load();
                let b = |column: u32| Bf16x3::join([term(column, 0), term(column, 1), term(column, 2)]);
                let (a, b) = ([a(row), a(row + 8)], [b(column), b(column + 1)]);
                for i in 0..4 {
                    sums[i] = a[i / 2].fma(b[i % 2], sums[i]);
                }
                k = hw::opaque(k + 1);
            }
            // Registers cannot be indexed at run time, so the accumulators rotate.
            for i in 0..N {
                accumulators[i] = *accumulators.get(i + 4).unwrap_or(&sums[i % 4]);
            }
        }
    }
}
