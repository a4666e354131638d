//! Hooks for warpfold's own tests and benchmarks. They are not part of the stable interface.

use crate::{Device, DeviceOptions};

pub use crate::plan::Preference;

/// The name of every kernel in the catalog.
pub fn catalog() -> Vec<&'static str> {
    warpfold_kernels::catalog::entry_points().map(|point| point.name).collect()
}

/// The names of the kernels that [`Preference`] can choose among.
pub fn product_kernels() -> Vec<&'static str> {
    crate::plan::gemm::kernels().map(|kernel| kernel.point.name).collect()
}

/// The kernels that `device` has queued or recorded since the last call, in order. The first call starts the log.
pub fn take_launches(device: &Device) -> Vec<&'static str> {
    device.queue().launch_log.replace(Vec::new()).unwrap_or_default()
}

/// The cycles that the cost model expected of the last operation's products.
pub fn last_estimate(device: &Device) -> f64 {
    device.queue().last_estimate
}

/// Makes the planner choose as told wherever that is legal.
pub fn prefer(device: &Device, preference: Preference) {
    device.queue().preference = preference;
}

/// Makes the CPU device run the threads of each block last to first.
pub fn reverse_threads(mut options: DeviceOptions, reverse: bool) -> DeviceOptions {
    options.reverse_threads = reverse;
    options
}
