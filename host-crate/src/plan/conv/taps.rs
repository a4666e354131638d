//! Plans the weight gradient of a depthwise layer on the [kernel](warpfold_kernels::conv::window::taps) for that.
//!
//! It comes here restated as a forward convolution. Each group then has one image and one filter, the layer's images
//! are its channels, and the layer's windows are its taps.

use super::convolution::Convolution;
use crate::layout::Tensor;
use crate::plan::builder::{MOST_BLOCKS, Plan, Planned, Refusal, entry};
use crate::plan::chains::Splittable;
use crate::plan::geometry::{AxisGeometry, Geometry, HEIGHT, WIDTH};
use crate::plan::model::{BlockCost, Estimate, THREAD_INSTRUCTIONS_PER_CYCLE};
use crate::plan::outputs::Outputs;
use crate::plan::planes::{LARGEST_SMALL, Lanes};
use crate::plan::properties::DeviceProperties;
use crate::plan::split_k::PartialSums;
use warpfold_kernels::conv::axis::{CHANNEL, FILTER, GROUP, IMAGE, SPATIAL, X, Z};
use warpfold_kernels::conv::catalog::TAPS;
use warpfold_kernels::conv::window::patch::PatchShape;
use warpfold_kernels::conv::window::planes::Planes;
use warpfold_kernels::conv::window::taps::{
    BlockAxes, MOST_ABREAST, THREADS, TapsAxis, TapsParams, TapsTraits,
};
use warpfold_kernels::conv::window::variant::{Choices, Kind, Variant};
use warpfold_kernels::hw::WARP;
use warpfold_kernels::index::Unravel;
use warpfold_kernels::kernel::Entry;

/// The gradient, in the layer's own terms.
struct Gradient {
    /// These two have the layer's images and channels on the axes of those names.
    input: Tensor,
    slopes: Tensor,
    geometry: Geometry,
    lanes: Lanes,
    /// The groups of lanes in a block.
    abreast: u32,
    patch: PatchShape,
}

pub fn convolve(plan: &mut Plan, conv: &Convolution) -> Planned {
    let gradient = Gradient::new(conv).ok_or(Refusal::Unsuited)?;
    let (properties, partial_sums) = (plan.properties, PartialSums::new(&conv.outputs, None));
    let (work_tiles, wave) = (gradient.work_tiles(), properties.wave(&gradient.kernel().point));
    let splittable = Splittable {
        iterations: gradient.windows().div_ceil(gradient.sharers()),
        additions_per_iteration: 1,
        work_tiles,
        wave,
        most_splits: (plan.scratch_left() / partial_sums.bytes_per_split())
            .min(MOST_BLOCKS / work_tiles)
            .max(1),
    };
    let cycles = |splits: u64| {
        gradient.estimate(&properties, splits).cycles + partial_sums.cycles(&properties, splits)
    };
    let counts = [0, wave / 4, wave / 2, wave, 2 * wave, 4 * wave]
        .map(|blocks| splittable.splits(plan, blocks / work_tiles));
    let fastest = counts.into_iter().flatten().min_by(|&one, &other| cycles(one).total_cmp(&cycles(other)));
    let splits = splittable.settle(plan, fastest.ok_or(Refusal::LongChain)?, cycles);
    let splits = gradient.windows().div_ceil(gradient.windows_per_split(splits));
    plan.charge(gradient.estimate(&properties, splits))?;
    partial_sums.plan(plan, splits, |plan, outputs, stride| gradient.launch(plan, &outputs, splits, stride))
}

impl Gradient {
    fn new(conv @ Convolution { filters, outputs, .. }: &Convolution) -> Option<Self> {
        let as_layer = |tensor: &Tensor| tensor.swapped(IMAGE, CHANNEL).swapped(GROUP, CHANNEL);
        let (input, slopes, geometry) =
            (as_layer(&conv.input), as_layer(filters), conv.geometry.map(AxisGeometry::swapped));
        let count = if input.dtype.bytes() == 8 { 2 } else { 4 };
        let has_vectors = [&input, &slopes].iter().all(|tensor| tensor.has_vectors(CHANNEL, count));
        let lanes = if has_vectors { Lanes { count, axis: CHANNEL } } else { Lanes::ONE };
        let groups = (input.shape[CHANNEL] / lanes.count).next_power_of_two().min(MOST_ABREAST as usize);
        let is_channels_last = input.strides[CHANNEL].abs() < input.strides[X].abs();
        let abreast = if is_channels_last { groups as u32 } else { 1 };
        let patch = PatchShape::covering(geometry[HEIGHT].taps as u64, geometry[WIDTH].taps as u64);
        let gradient = Self { input, slopes, geometry, lanes, abreast, patch };

        let reaches = geometry.iter().flat_map(|along| {
            [along.end().unsigned_abs(), along.padding.unsigned_abs(), along.dilation.saturating_mul(16)]
        });
        let lens = reaches.chain(gradient.input.shape.iter().copied()).map(|len| len as u64);
        let is_small =
            lens.chain([gradient.windows() / 4, gradient.work_tiles()]).all(|len| len <= LARGEST_SMALL);
        let is_depthwise = conv.input.shape[IMAGE] == 1 && filters.shape[FILTER] == 1;
        Some(gradient).filter(|_| is_depthwise && is_small && outputs.has_only_alpha())
    }

    fn kernel(&self) -> &'static Entry<TapsParams, TapsTraits> {
        entry(TAPS, TapsTraits { dtype: self.input.dtype, lanes: self.lanes.count })
    }

    fn windows(&self) -> u64 {
        (self.slopes.len() / self.slopes.shape[CHANNEL]) as u64
    }

    /// The threads of a block that share out each group's windows.
    fn sharers(&self) -> u64 {
        (THREADS / self.abreast).into()
    }

    fn windows_per_split(&self, splits: u64) -> u64 {
        self.windows().div_ceil(splits).next_multiple_of(self.sharers())
    }

    fn blocks(&self) -> BlockAxes<u64> {
        let [z, y, x] = self.geometry.map(|along| along.taps as u64);
        BlockAxes {
            groups: ((self.input.shape[CHANNEL] / self.lanes.count) as u64).div_ceil(self.abreast.into()),
            column: x.div_ceil(self.patch.columns.into()),
            row: y.div_ceil(self.patch.rows.into()),
            z,
        }
    }

    fn work_tiles(&self) -> u64 {
        self.blocks().into_array().into_iter().fold(1, u64::saturating_mul)
    }

    fn estimate(&self, properties: &DeviceProperties, splits: u64) -> Estimate {
        let (constants, dtype) = (properties.calibration, self.input.dtype);
        let (slots, lanes) = (f64::from(self.patch.rows * self.patch.columns), self.lanes.count as f64);
        let windows = (self.windows_per_split(splits) / self.sharers()) as f64;
        let term =
            constants.window_load + constants.window_term * lanes * properties.instructions_per_fma(dtype);
        let thread =
            windows * (constants.taps_window + slots * term) + slots * lanes * constants.taps_reduction;
        // A warp's load touches a line for each of its windows, unless those are neighbours.
        let pitch = self.input.strides[X].unsigned_abs() as f64
            * (self.geometry[WIDTH].stride * dtype.bytes()) as f64;
        let lines = f64::from(WARP / self.abreast) * (pitch / 128.0).min(1.0);
        let loading = constants.window_line * windows * slots * lines.max(1.0) * f64::from(THREADS / WARP);
        let block = BlockCost {
            throughput: (thread * f64::from(THREADS) / THREAD_INSTRUCTIONS_PER_CYCLE).max(loading),
            latency: thread + windows * constants.taps_window_latency + constants.taps_block_latency,
            overlap_loss: constants.window_overlap_loss,
            ..BlockCost::default()
        };
        let working = properties.waves(&self.kernel().point, self.work_tiles() * splits, block);
        let bytes = self.input.bytes() as f64 + self.slopes.bytes() as f64;
        let memory = bytes / properties.bytes_per_cycle;
        Estimate { cycles: properties.launch(working, bytes), arithmetic: 0.0, memory }
    }

    fn launch(&self, plan: &mut Plan, outputs: &Outputs, splits: u64, split_stride: i64) -> Planned {
        let Self { input, geometry, lanes, .. } = self;
        let axis = |i: usize| TapsAxis {
            pixels: input.shape[SPATIAL[i]] as u32,
            taps: geometry[i].taps as u32,
            stride: geometry[i].stride as u32,
            dilation: geometry[i].dilation as u32,
            padding: geometry[i].padding as i32,
        };
        let choices = Choices {
            has_depth: geometry[0] != AxisGeometry::NONE || input.shape[Z] != 1,
            has_dense_rows: input.strides[X] == 1 && geometry[WIDTH].dilation == 1,
            ..Choices::new(Kind::Weighted, self.patch)
        };
        let [z, y, x] = geometry.map(|along| along.out_pixels as u32);
        let params = TapsParams {
            variant: Variant::new(choices),
            axes: [0, 1, 2].map(axis),
            input: lanes.planes(input),
            slopes: lanes.planes(&self.slopes),
            sums: Planes {
                outer_stride: split_stride,
                ..lanes.planes(&outputs.array.swapped(GROUP, CHANNEL))
            },
            is_wide: outputs.can_carry(),
            alpha: outputs.scaling.alpha.number(),
            blocks: Unravel::new(self.blocks().into_array().map(|len| len as u32)),
            groups: (input.shape[CHANNEL] / lanes.count) as u32,
            abreast_bits: self.abreast.ilog2(),
            windows: Unravel::new([x, y, z]),
            window_count: self.windows() as u32,
            windows_per_split: self.windows_per_split(splits) as u32,
        };
        plan.launch(self.kernel(), self.work_tiles() * splits, params)?;
        plan.specialise(params.variant.0);
        Ok(())
    }
}
