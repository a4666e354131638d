//! A launch's shape, and CUDA's limits on it.

use crate::{Cause, Fault, Scratch, Workers};

/// A range of memory that a kernel may touch.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// The address of its first byte.
    pub address: u64,
    /// Its length.
    pub bytes: u64,
    /// Whether stores are allowed as well as loads.
    pub writable: bool,
}

/// The order in which the threads of a cluster take turns. A correct kernel gives the same result in both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// Thread 0 first. The other warps all take a turn before a warp's products end.
    #[default]
    Forward,
    /// The last thread first. This order also looks for races between warps in shared memory, and so is slower.
    Reverse,
}

/// One launch of a kernel on a one-dimensional grid.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// The kernel's name, for messages.
    pub name: &'a str,
    /// The blocks in the grid.
    pub blocks: u32,
    /// The threads in a block.
    pub threads: u32,
    /// The blocks in a cluster.
    pub cluster: u32,
    /// Each block's shared memory, which starts as NaN.
    pub shared_bytes: u32,
    /// The most shared memory that the emulated device gives a block.
    pub shared_limit: u32,
    /// The global memory that the kernel may touch.
    pub regions: &'a [Region],
    /// The one of those, if any, that it may load only where it or an earlier launch has stored.
    pub scratch: Option<&'a Scratch>,
    /// The order of the threads.
    pub order: Order,
    /// Whether it may start before the launch before it ends. Each thread must then
    /// [follow that launch](crate::fences::follow_previous_launch) before it touches global memory.
    pub overlaps: bool,
}

impl<'a> Launch<'a> {
    /// A launch with no clusters, no shared memory and no regions.
    pub fn new(name: &'a str, blocks: u32, threads: u32) -> Self {
        let order = Order::Forward;
        Self {
            name,
            blocks,
            threads,
            cluster: 1,
            shared_bytes: 0,
            shared_limit: 48 << 10,
            regions: &[],
            scratch: None,
            order,
            overlaps: false,
        }
    }

    /// Runs `kernel` once for every thread, and returns the fault of the lowest block that has one.
    pub fn run(&self, kernel: &(dyn Fn() + Sync)) -> Result<(), Fault> {
        Workers::reserve([*self])?.run(self, kernel)
    }

    pub(crate) fn clusters(&self) -> u32 {
        self.blocks / self.cluster
    }

    pub(crate) fn cluster_threads(&self) -> usize {
        (self.cluster * self.threads) as usize
    }

    pub(crate) fn writable_regions(&self) -> impl Iterator<Item = Region> {
        self.regions.iter().copied().filter(|region| region.writable)
    }

    /// A fault that comes before any thread runs.
    pub(crate) fn fault(&self, cause: Cause) -> Fault {
        Fault { kernel: self.name.into(), place: None, cause }
    }

    pub(crate) fn check(&self) -> Result<(), Fault> {
        self.check_limits().map_err(|why| self.fault(Cause::Refused(why)))
    }

    fn check_limits(&self) -> Result<(), String> {
        let within = |what: &str, value: u32, least: u32, most: u32| {
            let legal = (least..=most).contains(&value);
            if legal { Ok(()) } else { Err(format!("{value} {what}, outside {least} to {most}")) }
        };
        within("blocks", self.blocks, 1, i32::MAX as u32)?;
        within("threads in a block", self.threads, 1, 1024)?;
        within("blocks in a cluster", self.cluster, 1, 8)?;
        within("bytes of shared memory", self.shared_bytes, 0, self.shared_limit)?;
        if !self.blocks.is_multiple_of(self.cluster) {
            return Err(format!("{} blocks do not divide into clusters of {}", self.blocks, self.cluster));
        }
        Ok(())
    }
}
