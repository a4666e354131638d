//! Launches the [window kernels](warpfold_kernels::conv::window), whose threads each take one pixel of several planes.
//!
//! Every tensor here has a convolution's six axes, and one group.

use super::builder::{Plan, Planned, entry};
use super::calibration::Instructions;
use super::geometry::{self, Geometry};
use super::model::{BlockCost, Estimate, THREAD_INSTRUCTIONS_PER_CYCLE};
use super::properties::DeviceProperties;
use super::slots::Factor;
use crate::layout::Tensor;
use crate::layout::axes::{self, Axes, Axis};
use warpfold_kernels::conv::axis::{CHANNEL, IMAGE, SPATIAL, X};
use warpfold_kernels::conv::catalog::WINDOW;
use warpfold_kernels::conv::window::{FEW_TAPS, Planes, Pooling, THREADS, WindowParams, WindowTraits};
use warpfold_kernels::element::DType;
use warpfold_kernels::hw::WARP;
use warpfold_kernels::index::FastDivmod64;
use warpfold_kernels::kernel::Entry;

/// The groups that a thread takes, as long as that leaves the device this many times the threads that it holds.
const MOST_REPEATS: u64 = 4;
const FEWEST_WAVES: u64 = 2;
/// The place of a group's number among the functions of [`WindowParams::threads`].
const GROUP_NUMBER: usize = 3;

/// How a thread's lanes lie among the planes.
#[derive(Clone, Copy)]
pub struct Lanes {
    pub count: usize,
    /// `CHANNEL` or `IMAGE`.
    pub axis: usize,
}

impl Lanes {
    pub const ONE: Self = Self { count: 1, axis: CHANNEL };

    pub fn for_target(properties: &DeviceProperties, target: &Tensor) -> Self {
        let count = if target.dtype.bytes() == 2 { 8 } else { 4 };
        if target.has_vectors(CHANNEL, count) {
            return Self { count, axis: CHANNEL };
        }
        // Until the device is full, more threads are better than less work for each.
        let fills = target.len() as u64
            > (properties.multiprocessors * properties.threads_per_multiprocessor / 2).into();
        // Lanes that are not a vector had better leave the fastest axis to neighbouring threads.
        let rank = |&axis: &usize| {
            let len = target.shape[axis];
            (target.strides[axis].abs() < target.strides[X].abs(), 8 * len.next_multiple_of(count) / len)
        };
        let long_enough = [CHANNEL, IMAGE].into_iter().filter(|&axis| fills && target.shape[axis] >= count);
        long_enough.min_by_key(rank).map_or(Self::ONE, |axis| Self { count, axis })
    }

    fn outer_axis(self) -> usize {
        CHANNEL + IMAGE - self.axis
    }

    fn groups_in_row(self, tensor: &Tensor) -> usize {
        tensor.shape[self.axis].div_ceil(self.count)
    }

    /// An ordinary array, which also steps so with each tap.
    pub fn with_taps(self, tensor: &Tensor, tap_strides: [isize; 3]) -> Planes {
        let lane_stride = tensor.strides[self.axis] as i64;
        Planes {
            address: tensor.address,
            lane_stride,
            group_stride: lane_stride * self.count as i64,
            overlap_stride: lane_stride,
            outer_stride: tensor.strides[self.outer_axis()] as i64,
            pixel_strides: SPATIAL.map(|axis| tensor.strides[axis] as i64),
            tap_strides: tap_strides.map(|stride| stride as i64),
            vectors: self.count > 1
                && tensor.has_vectors(self.axis, self.count)
                && tap_strides.iter().all(|stride| stride % self.count as isize == 0),
        }
    }

    pub fn planes(self, tensor: &Tensor) -> Planes {
        self.with_taps(tensor, [0; 3])
    }

    /// Scratch for the winners of the windows of a `pooled` array. Each group's are one vector, in any memory order.
    pub fn reserve_winners(self, plan: &mut Plan, pooled: &Tensor, geometry: &Geometry) -> Planned<Planes> {
        let mut shape = pooled.shape.clone();
        shape[self.axis] = self.groups_in_row(pooled);
        shape.push(self.count);
        let order = [pooled.shape.len()].into_iter().chain(pooled.memory_order());
        let by_group = self.planes(&plan.temporary(winner_type(geometry), &shape, order)?);
        Ok(Planes {
            lane_stride: 1,
            group_stride: by_group.lane_stride,
            overlap_stride: 0,
            vectors: true,
            ..by_group
        })
    }
}

fn window_size(geometry: &Geometry) -> u64 {
    geometry.iter().fold(1, |size, along| size.saturating_mul(along.taps as u64))
}

pub fn winner_type(geometry: &Geometry) -> DType {
    if window_size(geometry) <= FEW_TAPS { DType::U8 } else { DType::U64 }
}

/// One launch. [`WindowParams`] describes its fields.
#[derive(Clone, Copy)]
pub struct Gathering<'a> {
    pub is_spread: bool,
    pub pooling: Pooling,
    pub geometry: &'a Geometry,
    pub last_taps: [usize; 3],
    pub alpha: Factor,
    pub lanes: Lanes,
    pub source: &'a Tensor,
    pub source_taps: [isize; 3],
    /// If winners are written, it only gives their shape.
    pub target: &'a Tensor,
    pub winners: Planes,
    pub other: Planes,
}

/// The threads of a launch.
struct Threads {
    axes: Axes<4>,
    repeats: u64,
    group_step: u64,
}

impl<'a> Gathering<'a> {
    /// Sums each window of the `source`.
    pub fn new(plan: &Plan, geometry: &'a Geometry, source: &'a Tensor, target: &'a Tensor) -> Self {
        Self {
            is_spread: false,
            pooling: Pooling::Sum,
            geometry,
            last_taps: geometry.map(|along| along.taps),
            alpha: Factor::One,
            lanes: Lanes::for_target(&plan.properties, target),
            source,
            source_taps: [0; 3],
            target,
            winners: Planes::default(),
            other: Planes::default(),
        }
    }

    fn kernel(&self) -> &'static Entry<WindowParams, WindowTraits> {
        let (source, target) = (self.source.dtype, self.target.dtype);
        entry(WINDOW, WindowTraits { is_spread: self.is_spread, source, target, lanes: self.lanes.count })
    }

    /// They follow the target's memory order, and repeat along the slower axis of the planes.
    fn threads(&self, properties: &DeviceProperties) -> Threads {
        let (target, lanes, in_row) = (self.target, self.lanes, self.lanes.groups_in_row(self.target));
        let describe = |axis: usize| {
            let [z, y, x] = SPATIAL.map(|spatial| isize::from(axis == spatial));
            match axis {
                _ if axis == lanes.axis => Axis::new(in_row, [0, 0, 0, 1]),
                _ if axis == lanes.outer_axis() => Axis::new(target.shape[axis], [0, 0, 0, in_row as isize]),
                _ => Axis::new(target.shape[axis], [z, y, x, 0]),
            }
        };
        let mut axes: Axes<4> =
            target.memory_order().into_iter().map(describe).filter(|axis| axis.len > 1).collect();
        let filling =
            FEWEST_WAVES * u64::from(properties.multiprocessors * properties.threads_per_multiprocessor);
        let wanted = (axes::size(&axes) / filling).clamp(1, MOST_REPEATS);
        let Some(repeated) = axes.iter_mut().rfind(|axis| axis.strides[GROUP_NUMBER] != 0) else {
            return Threads { axes, repeats: 1, group_step: 1 };
        };
        // The kernel stops only at the last group of all, so along the lanes' axis the repeats must come out even.
        let group_step = repeated.strides[GROUP_NUMBER] as u64;
        let is_last = group_step * repeated.len == (in_row * target.shape[lanes.outer_axis()]) as u64;
        let repeats =
            (1..=wanted).rfind(|repeats| is_last || repeated.len % repeats == 0).expect("1 divides all");
        *repeated = Axis { len: repeated.len.div_ceil(repeats), strides: repeated.at(repeats) };
        Threads { axes, repeats, group_step }
    }

    /// Of a sum, which a convolution weighs against its other ways.
    pub fn estimate(&self, properties: &DeviceProperties) -> Estimate {
        let (constants, threads, lanes) =
            (properties.calibration, self.threads(properties), self.lanes.count as f64);
        let [z, y, x] = self.geometry.map(|along| match self.is_spread {
            true => along.taps as f64 / along.stride as f64,
            false => along.taps as f64,
        });
        let (terms, repeats, has_weights) = (z * y * x, threads.repeats as f64, self.other.address != 0);
        let loading = |planes: &Planes| constants.window_load * if planes.vectors { 1.0 } else { lanes };
        let term = constants.window_term
            + lanes * (1.0 + properties.instructions_per_fma(self.source.dtype))
            + loading(&self.lanes.with_taps(self.source, self.source_taps))
            + if has_weights { loading(&self.other) } else { 0.0 };
        let thread: Instructions = constants.window_setup + repeats * (constants.window_group + terms * term);

        // Channels-last, each thread of a warp finds scattered weights in another cache line.
        let is_scattered = has_weights
            && !self.other.vectors
            && self.target.strides[CHANNEL].abs() < self.target.strides[X].abs();
        let lines = (self.target.shape[CHANNEL] as f64 / lanes).min(WARP.into());
        let scattered =
            if is_scattered { repeats * terms * lanes * lines * f64::from(THREADS / WARP) } else { 0.0 };
        let block = BlockCost {
            throughput: (thread * f64::from(THREADS) / THREAD_INSTRUCTIONS_PER_CYCLE).max(scattered),
            latency: thread + repeats * (1.0 + terms) * constants.window_term_latency,
            overlap_loss: constants.tiled_wave_overlap_loss,
            ..BlockCost::default()
        };
        let working =
            properties.waves(&self.kernel().point, axes::size(&threads.axes).div_ceil(THREADS.into()), block);
        let source_values = if self.source_taps == [0; 3] { 1.0 } else { window_size(self.geometry) as f64 };
        let bytes = self.source.bytes() as f64 * source_values + self.target.bytes() as f64;
        Estimate {
            cycles: properties.launch(working, bytes),
            arithmetic: 0.0,
            memory: bytes / properties.bytes_per_cycle,
        }
    }

    pub fn launch(&self, plan: &mut Plan) -> Planned {
        let (Self { lanes, target, .. }, threads) = (*self, self.threads(&plan.properties));
        let (in_row, input) =
            (lanes.groups_in_row(target), if self.is_spread { target } else { self.source });
        let params = WindowParams {
            pooling: self.pooling,
            geometry: geometry::for_kernel(self.geometry, &input.shape),
            last_taps: self.last_taps.map(|taps| taps as u64),
            window_size: window_size(self.geometry),
            alpha: self.alpha.number(),
            source: lanes.with_taps(self.source, self.source_taps),
            target: lanes.planes(target),
            winners: self.winners,
            other: self.other,
            threads: axes::layout(&threads.axes),
            groups_in_row: FastDivmod64::new(in_row as u64),
            groups: (in_row * target.shape[lanes.outer_axis()]) as u64,
            overlap: (in_row * lanes.count - target.shape[lanes.axis]) as u32,
            repeats: threads.repeats as u32,
            group_step: threads.group_step,
        };
        plan.launch(self.kernel(), params.threads.len.div_ceil(THREADS.into()), params)
    }
}
