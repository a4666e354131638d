//! Merges the outputs of the splits of the keys. Each is a weighted mean of its own values, and counts for as much as
//! its weights add up to. The order of the sums depends only on the plan.

use super::params::{Heads, Place};
use super::softmax::{exponent_factor, normaliser};
use crate::element::{DType, Float, Real};
use crate::gemm::epilogue::narrow;
use crate::hw::{self, math, WARP};
use crate::index::Unravel;
use crate::kernel::Kernel;
use crate::late_bound::late_bound;
use core::marker::PhantomData;

pub const THREADS: u32 = 128;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct MergeParams {
    /// As [`AttentionParams`](super::params::AttentionParams) has them, where the first is its output.
    pub partials: Heads,
    pub statistics: Heads,
    pub exponent_scale: f64,
    pub out: Heads,
    /// The output's groups of four columns.
    pub vec4s: u32,
    /// From one's number to its place in its row, its row, its head and its batch.
    pub places: Unravel<3>,
    pub batches: u32,
    pub splits: u32,
    /// `1 << sharer_bits` lanes of a warp share out each one's splits.
    pub sharer_bits: u32,
}

late_bound!(MergeParams: partials, statistics, exponent_scale, out);

pub struct Merge<T>(PhantomData<T>);

impl<T: Float<Accumulator = f32>> Kernel for Merge<T> {
    type Params = MergeParams;
    type Traits = DType;
    const TRAITS: DType = T::DTYPE;
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(p: &MergeParams) {
        let (warp, lane) =
            (hw::block_index() * (THREADS / WARP) + hw::thread_index() / WARP, hw::thread_index() % WARP);
        let (abreast, sharers) = (WARP >> p.sharer_bits, 1 << p.sharer_bits);
        let (index, first_split) = (warp * abreast + (lane & (abreast - 1)), lane * sharers / WARP);
        let ([vec4, row, head], batch) = p.places.coordinates(index.min(p.vec4s - 1));
        let place = |split: u32| Place { batch: batch + split * p.batches, head, row };

        let (mut peak, mut split) = (f32::MIN, first_split);
        while split < p.splits {
            peak = peak.greater_of(p.statistics.row(place(split)).load());
            split += sharers;
        }
        peak = among_sharers(abreast, peak, f32::greater_of);

        let (mut sum, mut totals, mut split) = (0.0, [0.0; 4], first_split);
        while split < p.splits {
            let (mut statistics, mut values) = ([0.0; 2], [0.0; 4]);
            p.statistics.row::<f32>(place(split)).load_vector(&mut statistics);
            p.partials.row::<f32>(place(split)).offset(4 * vec4 as i64).load_vector(&mut values);
            let [own_peak, own_sum] = statistics;
            let weight = own_sum * math::rough_exp2((own_peak - peak) * exponent_factor(p.exponent_scale));
            sum += weight;
            for i in 0..4 {
                totals[i] = weight.fma(values[i], totals[i]);
            }
            split += sharers;
        }
        let factor = normaliser(among_sharers(abreast, sum, |a, b| a + b));
        for i in 0..4 {
            totals[i] = factor * among_sharers(abreast, totals[i], |a, b| a + b);
        }
        if first_split == 0 && index < p.vec4s {
            p.out.row(place(0)).offset(4 * vec4 as i64).store_vector(&narrow::<T>(totals));
        }
    }
}

/// Combines the values of the lanes that are multiples of `abreast` apart.
#[inline(always)]
unsafe fn among_sharers(abreast: u32, mut value: f32, combine: impl Fn(f32, f32) -> f32) -> f32 {
    let mut distance = abreast;
    while distance < WARP {
        value = combine(value, f32::from_bits(hw::shuffle_xor(value.to_bits(), distance)));
        distance *= 2;
    }
    value
}
