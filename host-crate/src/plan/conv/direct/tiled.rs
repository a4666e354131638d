//! Plans the direct kernel that works on tiles in shared memory: tries some shapes of tile, and launches the best.

use super::{Phases, adding, conv_params, estimate, most_splits, prefetch, unravel};
use crate::plan::chains::Sums;
use crate::plan::conv::{Border, Convolution};
use crate::plan::gemm::cost::{self, L2_LATENCY, L2_READ, L2_WRITE};
use crate::plan::{DeviceProperties, Plan, Planned, Refusal, Tensor};
use warpfold_kernels::catalog::TILED;
use warpfold_kernels::conv::direct::TAP_BATCH;
use warpfold_kernels::conv::direct::border::{self, Extension};
use warpfold_kernels::conv::direct::shared_tile::{ROW_BATCH, SharedTile};
use warpfold_kernels::conv::direct::tiled::{THREADS, TiledParams, TiledTraits};
use warpfold_kernels::index::{FastDivmod32, Unravel};
use warpfold_kernels::kernel::Entry;

/// A way to cut a convolution into blocks and stages.
#[derive(Clone, Copy)]
struct Tiling<'a> {
    conv: &'a Convolution,
    kernel: &'static Entry<TiledParams, TiledTraits>,
    /// If the pixels can load as vectors: how far into one each stage's first pixel lies.
    shift: Option<u32>,
    /// Along y and x.
    phases: [Phases; 2],
    /// A block's threads along x, y, the filters and the images.
    thread_tile: [u32; 4],
    /// A stage's rows and columns of taps.
    taps: [u32; 2],
}

/// The least that covers `len` in as few pieces as `most` does.
fn balanced(len: u64, most: u32) -> u32 {
    len.div_ceil(len.div_ceil(most.into())) as u32
}

impl<'a> Tiling<'a> {
    /// The columns, rows, filters and images of one thread.
    fn each(&self) -> [u32; 4] {
        let TiledTraits { width, lines, by_filter, .. } = self.kernel.traits;
        if by_filter { [width, 1, lines, 1] } else { [width, lines, 1, 1] }
    }

    /// The threads that would cover a whole phase along each of those axes.
    fn whole(&self) -> [u64; 4] {
        let shape = &self.conv.outputs.array.shape;
        let lens = [self.phases[1].out_pixels, self.phases[0].out_pixels, shape[2] as u64, shape[0] as u64];
        std::array::from_fn(|i| lens[i].div_ceil(self.each()[i].into()))
    }

    /// A team with at most so many threads along x, the filters and the images.
    fn thread_tile_within(&self, [strips, filters, images]: [u32; 3]) -> [u32; 4] {
        let (whole, mut left, mut thread_tile) = (self.whole(), THREADS, [1; 4]);
        for (axis, most) in [(0, strips), (2, filters), (1, THREADS), (3, images)] {
            thread_tile[axis] = balanced(whole[axis], most.min(left));
            left /= thread_tile[axis];
        }
        thread_tile
    }

    /// With the largest stage that fits, if any does.
    fn staged(mut self) -> Option<Self> {
        let [rows, columns] = self.phases.map(|phases| phases.taps);
        let runs = columns.div_ceil(TAP_BATCH.into());
        let mut most = [rows.min(256) as u32, runs.min(256) as u32];
        loop {
            self.taps = [
                balanced(rows, most[0]),
                (balanced(runs, most[1]) * TAP_BATCH).min(columns.min(1 << 16) as u32),
            ];
            if self.shared_tiles().1 <= self.kernel.point.shared_bytes {
                return Some(self);
            }
            // Long rows of taps spread the cost of starting each.
            let axis = usize::from(most[1] > 2 * most[0] || most[0] == 1);
            most[axis] = Some(most[axis] * 3 / 4).filter(|&less| less > 0)?;
        }
    }

    /// As [`Self::staged`], with as many fewer threads as that takes. One thread's tile always fits.
    fn shrunk_to_fit(mut self) -> Self {
        loop {
            if let Some(staged) = self.staged() {
                return staged;
            }
            // Each row of a tile has a halo beside it, so a tall and narrow tile takes the most room.
            let axis = [3, 1, 0, 2]
                .into_iter()
                .find(|&axis| self.thread_tile[axis] > 1)
                .expect("one thread's tile fits");
            self.thread_tile[axis] = balanced(self.whole()[axis], self.thread_tile[axis] / 2);
        }
    }

    /// The vectors in a row of pixels, if they load so.
    fn row_vectors(&self) -> Option<u32> {
        let pixels = self.thread_tile[0] * self.each()[0] + self.taps[1] - 1;
        self.shift.map(|shift| (shift + pixels).div_ceil(4)).filter(|&vectors| vectors <= THREADS)
    }

    /// The pixels and the taps in shared memory, and the bytes that they take.
    fn shared_tiles(&self) -> ([SharedTile; 2], u32) {
        let [columns, rows, filters, images] = std::array::from_fn(|i| self.thread_tile[i] * self.each()[i]);
        let (bytes, tap_pitch) =
            (self.conv.input.dtype.accumulator().bytes() as u32, self.taps[1].next_multiple_of(TAP_BATCH));
        // Eight threads load at once. If they span two rows, the second should start at the bank where the first ends.
        let continues = |pitch: &u32| {
            self.thread_tile[0].is_multiple_of(8) || (self.each()[1] * pitch) % 32 == columns % 32
        };
        let least = (columns + tap_pitch).max(4 * self.row_vectors().unwrap_or(0));
        let pixel_pitch = (least..).step_by(4).find(continues).unwrap_or(least);
        let place = |table: u32, margin: u32, [height, rows, columns, pitch]: [u32; 4]| {
            let start = (table + 8 * (rows + columns)).next_multiple_of(16) + margin * bytes;
            SharedTile {
                height: FastDivmod32::new(height),
                rows,
                columns: FastDivmod32::new(columns),
                pitch,
                table,
                start,
            }
        };
        // The first vector of pixels may start before its plane.
        let (height, loads) =
            (rows + self.taps[0] - 1, self.row_vectors().unwrap_or(columns + self.taps[1] - 1));
        let pixels =
            place(0, 4, [height, (height * images).next_multiple_of(ROW_BATCH as u32), loads, pixel_pitch]);
        // Threads load rows of taps from above and below their plane, and do not use them. They must not reach a table,
        // which a faster warp may be rewriting.
        let (stray, used) = (self.each()[1] - 1, self.taps[0] * filters);
        let rows = used.next_multiple_of(if self.kernel.traits.by_filter { 1 } else { ROW_BATCH as u32 });
        let table = pixels.start + pixels.rows * pixel_pitch * bytes;
        let taps = place(table, stray * tap_pitch, [self.taps[0], rows, self.taps[1], tap_pitch]);
        ([pixels, taps], taps.start + rows.max(used + stray) * tap_pitch * bytes)
    }

    fn slice_threads(&self) -> u32 {
        self.thread_tile.iter().product()
    }

    /// The threads that share each output, and the rows of taps that each takes.
    fn slices(&self) -> (u32, u32) {
        let rows = self.taps[0].div_ceil(THREADS / self.slice_threads());
        (self.taps[0].div_ceil(rows), rows)
    }

    /// As [`TiledParams::work_tiles`].
    fn work_tiles(&self) -> [u64; 8] {
        let (whole, shape) = (self.whole(), &self.conv.outputs.array.shape);
        let [x, y, filters, images] = std::array::from_fn(|i| whole[i].div_ceil(self.thread_tile[i].into()));
        [
            x,
            self.phases[1].of_outputs,
            y,
            self.phases[0].of_outputs,
            filters,
            shape[1] as u64,
            shape[3] as u64,
            images,
        ]
    }

    /// As [`TiledParams::stages`].
    fn stages(&self) -> Planned<(Unravel<5>, u32)> {
        let ([y, x], shape) = (self.phases, &self.conv.filters.shape);
        let [rows, columns] = [0, 1].map(|i| self.phases[i].taps.div_ceil(self.taps[i].into()));
        unravel([columns, x.of_taps, rows, y.of_taps, shape[3] as u64], shape[2] as u64)
    }

    /// A split takes whole stages. Shared memory holds a pixel for each tap of one, so at most 6144 taps, and a stage
    /// alone never makes a long chain.
    fn sums(&self, plan: &Plan) -> Planned<Sums> {
        let work_tiles = unravel(self.work_tiles(), 1)?.1.into();
        Ok(Sums {
            steps: self.stages()?.1.into(),
            additions_per_step: (self.slices().1 * self.taps[1]).into(),
            work_tiles,
            slots: (plan.properties.multiprocessors * plan.properties.resident_blocks(&self.kernel.point))
                .into(),
            most_splits: most_splits(plan, self.conv, work_tiles),
        })
    }

    /// The cycles of the kernel with about so many splits, and of adding those up.
    fn cycles_with(&self, properties: &DeviceProperties, sums: &Sums, splits: u64) -> f64 {
        let stages = sums.steps.div_ceil(splits);
        let splits = sums.steps.div_ceil(stages);
        self.cycles(properties, (sums.work_tiles * splits) as u32, stages as u32)
            + adding(properties, self.conv, splits)
    }

    /// The cycles of the busiest multiprocessor, if memory keeps up. It issues four warps' instructions in each.
    fn cycles(&self, properties: &DeviceProperties, blocks: u32, stages: u32) -> f64 {
        let (conv, TiledTraits { width, lines, .. }) = (self.conv, self.kernel.traits);
        let ((slices, slice_rows), [pixels, taps]) = (self.slices(), self.shared_tiles().0);
        let [loads, taps] = [pixels, taps].map(|plane| f64::from(plane.rows * plane.columns.get()));
        let pixels = if self.row_vectors().is_some() { 4.0 * loads } else { loads };
        let warps = f64::from((slices * self.slice_threads()).div_ceil(32));
        let (steps, runs) =
            (f64::from(slice_rows + self.each()[1] - 1), f64::from(self.taps[1].div_ceil(TAP_BATCH)));
        let products = f64::from(slice_rows * self.taps[1] * width * lines)
            * cost::fma_slots(properties, conv.input.dtype);
        let applying = products + steps * (30.0 + runs * f64::from(width + 2 * lines));
        let outputs = f64::from(self.slice_threads() * width * lines);
        // The bytes that L2 moves for each element of a row.
        let spread = |tensor: &Tensor, step: usize| {
            (tensor.strides[5].unsigned_abs() as f64 * step as f64)
                .max(1.0)
                .min(32.0 / tensor.dtype.bytes() as f64)
                * tensor.dtype.bytes() as f64
        };
        let (axis_geometry, (output_period, tap_period)) = (conv.geometry[2], conv.geometry[2].periods());
        // Where a sector holds channels, each stage takes one of them, and by the next the sector may have left L2.
        let is_evicted = conv.input.shape[2] > 1
            && conv.input.strides[2].abs() < conv.input.strides[5].abs()
            && !cost::stays_in_l2(properties, conv.input.bytes() as f64);
        let rate = if is_evicted {
            0.5 * properties.bytes_per_cycle / f64::from(properties.multiprocessors)
        } else {
            L2_READ
        };
        let loading = pixels * spread(&conv.input, output_period.saturating_mul(axis_geometry.stride)) / rate
            + taps * spread(&conv.filters, tap_period) / L2_READ;
        let issuing = 1.15 * applying * warps / 4.0 + (2.0 * pixels + 11.0 * (loads + taps)) / 128.0 + 450.0;
        let waiting =
            1.5 * applying + 1000.0 + L2_LATENCY * ((loads / 1536.0).ceil() + (taps / 512.0).ceil());
        let storing = 300.0
            + outputs
                * (f64::from(slices + 15) / 128.0).max(spread(&conv.outputs.array, output_period) / L2_WRITE);

        let queue = blocks.div_ceil(properties.multiprocessors);
        let resident = properties.resident_blocks(&self.kernel.point);
        let busy = f64::from(queue)
            * (f64::from(stages) * (issuing.max(loading) + 0.3 * issuing.min(loading)) + storing);
        let idle = f64::from(queue.div_ceil(resident)) * (f64::from(stages) * waiting + 1000.0);
        busy.max(idle) + 0.2 * busy.min(idle)
    }
}

/// Each kernel with each of some teams, whose stages are still to be chosen.
fn candidates<'a>(plan: &Plan, conv: &'a Convolution) -> Vec<Tiling<'a>> {
    let mut kernels: Vec<_> = TILED
        .iter()
        .filter(|entry| entry.traits.dtype == conv.input.dtype && plan.properties.can_run(&entry.point))
        .collect();
    plan.preference.narrow(&mut kernels, |entry| entry.point.name);
    let (phases, axis_geometry) = ([1, 2].map(|i| Phases::new(&conv.geometry[i])), conv.geometry[2]);
    let is_dense = (axis_geometry.stride, axis_geometry.dilation) == (1, 1)
        && conv.input.has_vectors(5, 4)
        && conv.border == Border::ZEROS;
    let shift = is_dense.then(|| (-axis_geometry.padding).rem_euclid(4) as u32);
    let limits = [2, 4, 6, 8, 16, 64]
        .map(|strips| [1, 2, 4, 8].map(|filters| [1, 4, 16, 64].map(|images| [strips, filters, images])));
    let mut tilings: Vec<Tiling> = Vec::new();
    for kernel in kernels {
        let (blank, first) =
            (Tiling { conv, kernel, shift, phases, thread_tile: [1; 4], taps: [1; 2] }, tilings.len());
        for thread_tile in
            limits.as_flattened().as_flattened().iter().map(|&most| blank.thread_tile_within(most))
        {
            if tilings[first..].iter().all(|tiling| tiling.thread_tile != thread_tile) {
                tilings.push(Tiling { thread_tile, ..blank });
            }
        }
    }
    tilings
}

/// A tiling with a count of splits.
struct Choice<'a> {
    tiling: Tiling<'a>,
    sums: Sums,
    splits: u64,
    cycles: f64,
}

pub(super) fn convolve(plan: &mut Plan, conv: &Convolution) -> Planned {
    let (candidates, properties) = (candidates(plan, conv), plan.properties);
    let mut tilings: Vec<Tiling> = candidates.iter().filter_map(|tiling| tiling.staged()).collect();
    if tilings.is_empty() {
        tilings.extend(candidates.into_iter().map(Tiling::shrunk_to_fit));
    }
    let mut best: Planned<Choice> = Err(Refusal::TooLarge);
    for tiling in tilings {
        let Ok(sums) = tiling.sums(plan) else { continue };
        for waves in 0..3 {
            let choice = sums.splits(plan, waves * sums.slots / sums.work_tiles).map(|splits| Choice {
                tiling,
                sums,
                splits,
                cycles: tiling.cycles_with(&properties, &sums, splits),
            });
            match (&best, &choice) {
                (Ok(_), Err(_)) => {}
                (Ok(best), Ok(choice)) if best.cycles <= choice.cycles => {}
                _ => best = choice,
            }
        }
    }
    let Choice { tiling, sums, splits, .. } = best?;
    let splits = sums.settle(plan, splits, |splits| tiling.cycles_with(&properties, &sums, splits));
    launch(plan, &tiling, sums.steps.div_ceil(splits) as u32)
}

fn launch(plan: &mut Plan, tiling: &Tiling, stages_per_split: u32) -> Planned {
    let (conv, (stages, stage_count)) = (tiling.conv, tiling.stages()?);
    let splits = u64::from(stage_count.div_ceil(stages_per_split));
    let ((work_tiles, blocks), (slices, slice_rows), [pixels, taps]) =
        (unravel(tiling.work_tiles(), splits)?, tiling.slices(), tiling.shared_tiles().0);
    let (extension, constant) = match conv.border {
        Border::Constant(value) => (Extension::Constant, value),
        Border::Nearest => (Extension::Nearest, 0.0),
        Border::Reflect => (Extension::Reflect, 0.0),
        Border::Mirror => (Extension::Mirror, 0.0),
        Border::Wrap => (Extension::Wrap, 0.0),
    };
    plan.charge(estimate(&plan.properties, conv, tiling.cycles(&plan.properties, blocks, stages_per_split)))?;
    conv.outputs.in_partial_sums(plan, (splits, None), |plan, outputs, split_stride| {
        let walked = if tiling.kernel.traits.by_filter { [5, 2, 4, 0] } else { [5, 4, 2, 0] };
        let mut conv_params = conv_params(conv, &outputs, &walked, split_stride);
        if stage_count == 1 {
            conv_params.prefetch =
                prefetch(&plan.properties, &tiling.kernel.point, blocks, &conv.input, [5, 4, 3, 2, 1, 0]);
        }
        let params = TiledParams {
            conv_params,
            borders: [4, 5].map(|axis| border::Border::new(extension, conv.input.shape[axis] as u64)),
            constant,
            images: conv.input.shape[0] as u64,
            filters: conv.filters.shape[0] as u64,
            work_tiles,
            split_tiles: FastDivmod32::new(blocks / splits as u32),
            stages,
            stage_count,
            stages_per_split,
            stage_taps: tiling.taps,
            thread_tile: Unravel::new(tiling.thread_tile),
            slices,
            slice_rows,
            slice_threads: tiling.slice_threads(),
            row_vec4s: FastDivmod32::new(tiling.thread_tile[0] * tiling.kernel.traits.width / 4),
            vector_rows: tiling.row_vectors().map_or(0, |vectors| THREADS / vectors),
            shift: tiling.row_vectors().and(tiling.shift).unwrap_or(0),
            pixels,
            taps,
        };
        plan.launch(tiling.kernel, blocks.into(), params)
    })
}
