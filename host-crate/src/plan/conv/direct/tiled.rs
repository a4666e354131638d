//! Plans the direct kernel that works on tiles in shared memory: tries some [tilings](Tiling), and launches the best.

use super::common::{EpilogueAxes, direct_params, estimate, most_splits, prefetch};
use super::tiled_cost;
use super::tiling::{SharedLayout, Tiling};
use crate::plan::builder::{Plan, Planned, Refusal};
use crate::plan::calibration::Cycles;
use crate::plan::chains::Splittable;
use crate::plan::conv::convolution::Convolution;
use crate::plan::program::Block;
use crate::plan::properties::DeviceProperties;
use crate::plan::split_k::PartialSums;
use warpfold_kernels::conv::axis::{CHANNEL, FILTER, GROUP, IMAGE, X, Y, Z};
use warpfold_kernels::conv::catalog::TILED;
use warpfold_kernels::conv::direct::border::Border;
use warpfold_kernels::conv::direct::tiled::THREADS;
use warpfold_kernels::conv::direct::tiled::params::{TileAxes, TiledParams};
use warpfold_kernels::index::{FastDivmod32, Unravel};
use warpfold_kernels::kernel::EntryPoint;

/// The limits on a block's threads along each axis that are tried, in every combination. Along y there is no limit.
const THREADS_ALONG_X: [u32; 6] = [2, 4, 6, 8, 16, 64];
const THREADS_ALONG_FILTERS: [u32; 4] = [1, 2, 4, 8];
const THREADS_ALONG_IMAGES: [u32; 4] = [1, 4, 16, 64];
/// Split-K is tried with as many splits as fill so many waves. With 0, there is one split.
const WAVES: [u64; 3] = [0, 1, 2];

/// A tiling, and the room that it has for split-K.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    tiling: Tiling<'a>,
    point: EntryPoint,
    sums: Splittable,
    partial_sums: &'a PartialSums<'a>,
}

pub fn convolve(plan: &mut Plan, conv: &Convolution) -> Planned {
    struct Choice<'a> {
        candidate: Candidate<'a>,
        splits: u64,
        cycles: Cycles,
    }
    plan.preference.check(TILED.iter().map(|entry| &entry.point))?;
    let (properties, partial_sums) = (plan.properties, PartialSums::new(&conv.outputs, None));
    let mut best: Planned<Choice> = Err(Refusal::TooLarge);
    for tiling in tilings(plan, conv) {
        let Ok(candidate @ Candidate { sums, .. }) = Candidate::new(plan, tiling, &partial_sums) else {
            continue;
        };
        for waves in WAVES {
            let splits = sums.splits(plan, waves * sums.wave / sums.work_tiles);
            let choice = splits.map(|splits| Choice {
                candidate,
                splits,
                cycles: candidate.cycles(&properties, splits),
            });
            match (&best, &choice) {
                (Ok(_), Err(_)) => {}
                (Ok(best), Ok(choice)) if best.cycles <= choice.cycles => {}
                _ => best = choice,
            }
        }
    }
    let Choice { candidate, splits, .. } = best?;
    let splits = candidate.sums.settle(plan, splits, |splits| candidate.cycles(&properties, splits));
    candidate.launch(plan, splits)
}

/// Each kernel, with each way to share out its threads that fits shared memory.
fn tilings<'a>(plan: &Plan, conv: &'a Convolution) -> Vec<Tiling<'a>> {
    let suitable = TILED.iter().filter(|entry| entry.traits.dtype == conv.input.dtype);
    let mut kernels: Vec<_> = suitable.filter(|entry| plan.properties.can_run(&entry.point)).collect();
    plan.preference.narrow(&mut kernels, |entry| entry.point.name);
    let limits = THREADS_ALONG_X.map(|x| {
        THREADS_ALONG_FILTERS
            .map(|filters| THREADS_ALONG_IMAGES.map(|images| TileAxes { x, y: THREADS, filters, images }))
    });
    let mut shapes: Vec<Tiling> = Vec::new();
    for kernel in kernels {
        let (smallest, first) = (Tiling::smallest(conv, kernel), shapes.len());
        for tiling in limits.as_flattened().as_flattened().iter().map(|&most| smallest.with_threads(most)) {
            if shapes[first..].iter().all(|other| other.threads != tiling.threads) {
                shapes.push(tiling);
            }
        }
    }
    let fitting: Vec<Tiling> = shapes.iter().filter_map(|tiling| tiling.with_most_taps()).collect();
    if fitting.is_empty() { shapes.into_iter().map(Tiling::shrunk_to_fit).collect() } else { fitting }
}

impl<'a> Candidate<'a> {
    fn new(plan: &Plan, tiling: Tiling<'a>, partial_sums: &'a PartialSums) -> Planned<Self> {
        let (work_tiles, point) = (tiling.work_tiles(1)?.count.into(), tiling.sized_kernel());
        let sums = Splittable {
            iterations: tiling.iterations()?.count.into(),
            // Shared memory holds a pixel for each tap of a k-iteration, so one alone never makes a long chain.
            additions_per_iteration: (tiling.slices().rows * tiling.taps.columns).into(),
            work_tiles,
            wave: plan.properties.wave(&point),
            most_splits: most_splits(plan, partial_sums, work_tiles),
        };
        Ok(Self { tiling, point, sums, partial_sums })
    }

    /// The k-iterations in each of about so many `splits`, and the splits that those make.
    fn even_out(&self, splits: u64) -> (u64, u64) {
        let iterations = self.sums.iterations.div_ceil(splits);
        (iterations, self.sums.iterations.div_ceil(iterations))
    }

    /// The time of the busiest multiprocessor, if memory keeps up.
    fn working(&self, properties: &DeviceProperties, splits: u64) -> Cycles {
        let (iterations, splits) = self.even_out(splits);
        let block = tiled_cost::block(properties, &self.tiling, iterations);
        properties.waves(&self.point, self.sums.work_tiles * splits, block)
    }

    /// That, and the time to add the splits up.
    fn cycles(&self, properties: &DeviceProperties, splits: u64) -> Cycles {
        self.working(properties, splits) + self.partial_sums.cycles(properties, self.even_out(splits).1)
    }

    fn launch(&self, plan: &mut Plan, splits: u64) -> Planned {
        let (tiling @ Tiling { conv, kernel, .. }, properties) = (self.tiling, plan.properties);
        plan.charge(estimate(&properties, conv, self.working(&properties, splits)))?;
        let (iterations_per_split, splits) = self.even_out(splits);
        let (blocks, iterations, slices) =
            (tiling.work_tiles(splits)?, tiling.iterations()?, tiling.slices());
        let SharedLayout { pixels, taps, .. } = tiling.shared_layout();
        let border = |axis: usize| Border::new(conv.border.extension, conv.input.shape[axis] as u64);
        self.partial_sums.plan(plan, splits, |plan, outputs, split_stride| {
            let (lines, other) = if kernel.traits.by_filter { (CHANNEL, Y) } else { (Y, CHANNEL) };
            let walked = EpilogueAxes { columns: X, rows: lines, batch: &[other, IMAGE] };
            let mut direct = direct_params(conv, &outputs, walked, split_stride);
            if iterations.count == 1 {
                let order = [X, Y, Z, CHANNEL, GROUP, IMAGE];
                direct.prefetch = prefetch(&properties, &self.point, blocks.count, &conv.input, order);
            }
            let params = TiledParams {
                conv: direct,
                y_border: border(Y),
                x_border: border(X),
                constant: conv.border.constant.number(),
                images: conv.input.shape[IMAGE] as u64,
                filters: conv.filters.shape[FILTER] as u64,
                work_tiles: blocks.unravel,
                tiles_per_split: FastDivmod32::new(self.sums.work_tiles as u32),
                iterations: iterations.unravel,
                iteration_count: iterations.count,
                iterations_per_split: iterations_per_split as u32,
                iteration_taps: tiling.taps,
                threads: Unravel::new(tiling.threads.into_array()),
                slices: slices.count,
                slice_rows: slices.rows,
                slice_threads: tiling.slice_threads(),
                row_vec4s: FastDivmod32::new(tiling.threads.x * kernel.traits.width / 4),
                vector_rows: tiling.row_vectors().map_or(0, |vectors| THREADS / vectors),
                shift: tiling.row_vectors().and(tiling.shift).unwrap_or(0),
                pixels,
                taps,
            };
            plan.launch_sized(kernel, blocks.count.into(), Block::of(&self.point), params)?;
            plan.spread_evenly();
            Ok(())
        })
    }
}
