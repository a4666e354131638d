//! What the planner knows of a device.

use super::calibration::{Calibration, Cycles};
use warpfold_kernels::kernel::{Architecture, EntryPoint};

/// A card's size and peak rates.
#[derive(Clone, Copy, Debug)]
pub struct DeviceProperties {
    /// The newest kernels that may be used.
    pub architecture: Architecture,
    /// The compute capability: major and minor.
    pub capability: (u32, u32),
    /// The streaming multiprocessors.
    pub multiprocessors: u32,
    /// The most shared memory that a block can ask for, in bytes.
    pub shared_per_block: u32,
    /// In bytes.
    pub shared_per_multiprocessor: u32,
    /// The shared memory that the driver keeps for itself in each block, in bytes.
    pub reserved_shared: u32,
    /// The most that are resident at once.
    pub threads_per_multiprocessor: u32,
    /// Likewise.
    pub blocks_per_multiprocessor: u32,
    /// The L2 cache.
    pub l2_bytes: u32,
    /// The rate of `f32` arithmetic over that of `f64`.
    pub f64_slowdown: u32,
    /// The multiply-adds of halves, summed in `f32`, that a multiprocessor's `mma.sync` does in a cycle.
    pub mma_rate: u32,
    /// The peak rate of the device's memory, by the multiprocessors' clock.
    pub bytes_per_cycle: f64,
    /// The longest that a launch should take, on a card whose display has a watchdog.
    pub watchdog: Option<Cycles>,
    /// Whether it is a CPU that has the native kernels.
    pub is_native: bool,
    /// What the cost model knows beyond those.
    pub calibration: &'static Calibration,
}

impl DeviceProperties {
    /// The CPU device: a small card with the tightest limits of its architecture. It is the same on every
    /// machine, and so are its results.
    pub fn emulated(architecture: Architecture) -> Self {
        let (capability, shared_kib) = match architecture {
            Architecture::Sm52 => ((5, 2), 48),
            Architecture::Sm75 => ((7, 5), 64),
            Architecture::Sm80 => ((8, 0), 99),
            Architecture::Sm90 => ((9, 0), 227),
        };
        Self {
            architecture,
            capability,
            multiprocessors: 4,
            shared_per_block: shared_kib << 10,
            shared_per_multiprocessor: (shared_kib + 1).max(96) << 10,
            reserved_shared: if architecture >= Architecture::Sm80 { 1 << 10 } else { 0 },
            threads_per_multiprocessor: 2048,
            blocks_per_multiprocessor: 32,
            l2_bytes: 2 << 20,
            f64_slowdown: 2,
            mma_rate: 1024,
            bytes_per_cycle: 48.0,
            watchdog: None,
            is_native: false,
            calibration: &Calibration::H100,
        }
    }

    /// The fast CPU device.
    pub fn native() -> Self {
        Self { is_native: true, ..Self::emulated(Architecture::Sm52) }
    }

    /// Whether it has the kernel's instructions and shared memory.
    pub fn can_run(&self, point: &EntryPoint) -> bool {
        point.architecture <= self.architecture && point.shared_bytes <= self.shared_per_block
    }

    /// How many blocks of a kernel a multiprocessor is sure to hold at once.
    pub fn resident_blocks(&self, point: &EntryPoint) -> u32 {
        let by_shared = self.shared_per_multiprocessor / (point.shared_bytes + self.reserved_shared).max(1);
        let by_threads = self.threads_per_multiprocessor / point.threads;
        point.resident_blocks.min(by_shared).min(by_threads).min(self.blocks_per_multiprocessor).max(1)
    }

    /// The blocks of a kernel that the whole device runs at once.
    pub fn wave(&self, point: &EntryPoint) -> u64 {
        u64::from(self.multiprocessors * self.resident_blocks(point))
    }
}
