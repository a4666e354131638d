//! What a device is.

use super::Device;
use crate::Result;

/// A device's size and limits. The CPU device gives those of the small card that it emulates.
///
/// ```
/// let info = warpfold::Device::auto()?.info()?;
/// assert_eq!(info.warp_size, 32);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// As [`Device::name`].
    pub name: String,
    /// Major and minor.
    pub compute_capability: (u32, u32),
    /// The streaming multiprocessors.
    pub multiprocessors: u32,
    /// The GPU's memory in bytes. `None` for the CPU device, which uses the host's.
    pub total_memory: Option<usize>,
    /// What the driver has free now. That leaves out what the device keeps for reuse, until [`Device::trim`].
    pub free_memory: Option<usize>,
    /// The L2 cache, in bytes.
    pub l2_cache: usize,
    /// The most shared memory that a block can ask for, in bytes.
    pub shared_memory_per_block: usize,
    /// The shared memory of a multiprocessor, in bytes.
    pub shared_memory_per_multiprocessor: usize,
    /// The threads in a warp.
    pub warp_size: u32,
    /// The most threads in a block.
    pub max_threads_per_block: u32,
    /// The most threads that a multiprocessor holds at once.
    pub max_threads_per_multiprocessor: u32,
    /// The most blocks along each axis of a grid.
    pub max_grid: [u32; 3],
}

impl Device {
    /// Describes the device.
    ///
    /// # Errors
    /// If the driver fails to answer.
    pub fn info(&self) -> Result<DeviceInfo> {
        let (properties, limits) = (&self.0.properties, self.0.backend.limits()?);
        Ok(DeviceInfo {
            name: self.name().into(),
            compute_capability: properties.capability,
            multiprocessors: properties.multiprocessors,
            total_memory: limits.memory.as_ref().map(|memory| memory.total),
            free_memory: limits.memory.as_ref().map(|memory| memory.free),
            l2_cache: properties.l2_bytes as usize,
            shared_memory_per_block: properties.shared_per_block as usize,
            shared_memory_per_multiprocessor: properties.shared_per_multiprocessor as usize,
            warp_size: limits.warp_size,
            max_threads_per_block: limits.threads_per_block,
            max_threads_per_multiprocessor: properties.threads_per_multiprocessor,
            max_grid: limits.grid,
        })
    }
}
