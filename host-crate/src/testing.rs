//! Hooks for warpfold's own tests and benchmarks. They are not part of the stable interface.

use crate::plan::gemm::kernel::{KernelEntry, kernels};
use crate::{Architecture, Device, DeviceOptions};
use warpfold_kernels::conv::catalog::{GROUPED, GROUPED_SM80, TILED};

pub use crate::device::{CacheCounts, LoggedLaunch};
pub use crate::plan::calibration::Calibration;
pub use crate::plan::{Cluster, DeviceProperties, Preference};
pub use warpfold_kernels::random::philox::philox;

/// The name of every kernel in the catalog.
pub fn catalog() -> Vec<&'static str> {
    warpfold_kernels::entry_points().map(|point| point.name).collect()
}

/// The names of the kernels that [`Preference`] can choose among for a product.
pub fn product_kernels() -> Vec<&'static str> {
    kernels()
        .filter(|kernel| !matches!(kernel.entry, KernelEntry::Implicit(_)) && kernel.cluster == Cluster::ONE)
        .filter(|kernel| !kernel.is_native())
        .map(|kernel| kernel.point.name)
        .collect()
}

/// The names of the kernels that can do a convolution with no im2col matrix.
pub fn convolution_kernels() -> Vec<&'static str> {
    let implicit = kernels()
        .filter(|kernel| !matches!(kernel.entry, KernelEntry::Plain(_)) && kernel.cluster == Cluster::ONE);
    let direct = TILED
        .iter()
        .map(|entry| &entry.point)
        .chain(GROUPED.iter().chain(GROUPED_SM80).map(|entry| &entry.point));
    implicit.map(|kernel| kernel.point).chain(direct).map(|point| point.name).collect()
}

/// Whether a kernel is a GEMM, and so heeds [`Preference::is_transposed`].
pub fn has_orientations(kernel: &str) -> bool {
    kernels().any(|gemm| gemm.point.name == kernel)
}

/// The kernels of [`take_launch_log`].
pub fn take_launches(device: &Device) -> Vec<&'static str> {
    take_launch_log(device).iter().map(|launch| launch.kernel).collect()
}

/// What `device` has queued or recorded since the last call, in order. The first call starts the log.
pub fn take_launch_log(device: &Device) -> Vec<LoggedLaunch> {
    device.queue().expect("a usable device").launch_log.replace(Vec::new()).unwrap_or_default()
}

/// The cycles that the cost model expected of the last product or convolution.
pub fn last_estimate(device: &Device) -> f64 {
    device.queue().expect("a usable device").last_estimate
}

/// Makes the planner choose as told wherever that is legal.
pub fn prefer(device: &Device, preference: Preference) {
    device.plans().expect("a usable device").preference = preference;
}

/// Of the device's plan cache, since the device was opened.
pub fn cache_counts(device: &Device) -> CacheCounts {
    device.plans().expect("a usable device").counts
}

/// Makes the CPU device run the threads of each block last to first, and make the emulator's slower checks.
pub fn reverse_threads(mut options: DeviceOptions, reverse: bool) -> DeviceOptions {
    options.reverse_threads = reverse;
    options
}

/// Makes a GPU act as if its display had a watchdog, which allows a launch so many cycles.
pub fn with_watchdog(mut options: DeviceOptions, cycles: f64) -> DeviceOptions {
    options.watchdog = Some(cycles);
    options
}

/// A card to plan for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Card {
    /// The SXM model.
    H100,
    /// The model of 80 GB.
    A100,
    /// Little shared memory, and slow `f64`.
    Rtx4090,
    /// Tensor cores for `f16` alone.
    T4,
    /// The oldest that is supported.
    Gtx980,
    /// What the CPU device poses as.
    Emulated(Architecture),
    /// The fast CPU device.
    Native,
}

impl Card {
    /// What the planner knows of it.
    pub fn properties(self) -> DeviceProperties {
        let like = |architecture: Architecture| DeviceProperties::emulated(architecture.kernels());
        match self {
            Self::H100 => DeviceProperties {
                multiprocessors: 132,
                l2_bytes: 50 << 20,
                bytes_per_cycle: 1693.0,
                ..like(Architecture::Sm90)
            },
            Self::A100 => DeviceProperties {
                multiprocessors: 108,
                shared_per_block: 163 << 10,
                shared_per_multiprocessor: 164 << 10,
                l2_bytes: 40 << 20,
                bytes_per_cycle: 1446.0,
                ..like(Architecture::Sm80)
            },
            Self::Rtx4090 => DeviceProperties {
                capability: (8, 9),
                multiprocessors: 128,
                threads_per_multiprocessor: 1536,
                blocks_per_multiprocessor: 24,
                mma_rate: 256,
                l2_bytes: 72 << 20,
                f64_slowdown: 64,
                bytes_per_cycle: 400.0,
                ..like(Architecture::Sm80)
            },
            Self::T4 => DeviceProperties {
                multiprocessors: 40,
                shared_per_multiprocessor: 64 << 10,
                threads_per_multiprocessor: 1024,
                blocks_per_multiprocessor: 16,
                l2_bytes: 4 << 20,
                f64_slowdown: 32,
                mma_rate: 512,
                bytes_per_cycle: 201.0,
                ..like(Architecture::Sm75)
            },
            Self::Gtx980 => DeviceProperties {
                multiprocessors: 16,
                f64_slowdown: 32,
                bytes_per_cycle: 184.0,
                ..like(Architecture::Sm52)
            },
            Self::Emulated(architecture) => like(architecture),
            Self::Native => DeviceProperties::native(),
        }
    }
}

impl From<Card> for DeviceProperties {
    fn from(card: Card) -> Self {
        card.properties()
    }
}

/// What the planner knows of a device.
pub fn properties(device: &Device) -> DeviceProperties {
    *device.properties()
}

/// A device that plans each call as it would be on `card`, but allocates nothing and runs nothing. Its arrays may have
/// any size, and read as zeros.
pub fn planning_device(card: impl Into<DeviceProperties>) -> Device {
    Device::idle(card.into())
}
