//! A back end for the planner's tests: it hands out addresses with no memory behind them, and runs nothing.

use super::Device;
use super::backend::{ALIGNMENT, Backend, Foreign, Limits, Replay, Step, Work};
use crate::plan::DeviceProperties;
use crate::{Error, Result};
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

const THREADS_PER_BLOCK: u32 = 1024;

struct Idle {
    properties: DeviceProperties,
    next_address: AtomicU64,
}

impl Device {
    /// A device that plans every call as a card with these `properties` would. All that is read from it is zeros.
    pub(crate) fn idle(properties: DeviceProperties) -> Self {
        Self::new(Idle { properties, next_address: AtomicU64::new(ALIGNMENT as u64) }, properties)
    }
}

impl Backend for Idle {
    fn name(&self) -> &str {
        "a device that only plans"
    }

    fn is_gpu(&self) -> bool {
        true
    }

    fn limits(&self) -> Result<Limits> {
        let grid = [i32::MAX as u32, 1, 1];
        Ok(Limits { memory: None, warp_size: 32, threads_per_block: THREADS_PER_BLOCK, grid })
    }

    fn stream(&self) -> Option<*mut c_void> {
        None
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        Ok(self.next_address.fetch_add(bytes.next_multiple_of(ALIGNMENT) as u64, Ordering::Relaxed))
    }

    fn allocate_copy(&self, contents: &[u8]) -> Result<u64> {
        self.allocate(contents.len())
    }

    unsafe fn free(&self, _address: u64, _bytes: usize) {}

    fn trim(&self) -> Result<()> {
        Ok(())
    }

    unsafe fn upload(&self, _from: &[u8], _to: u64) -> Result<()> {
        Ok(())
    }

    unsafe fn download(&self, _from: u64, to: &mut [u8]) -> Result<()> {
        to.fill(0);
        Ok(())
    }

    unsafe fn run(&self, work: &Work) -> Result<()> {
        match work
            .program
            .launches
            .iter()
            .find(|launch| launch.blocks == 0 || !self.properties.can_run(launch.point))
        {
            Some(launch) => Err(Error::Kernel(format!(
                "the card cannot launch {} with {} blocks",
                launch.point.name, launch.blocks
            ))),
            None => Ok(()),
        }
    }

    fn run_foreign(&self, _foreign: &Foreign) -> Result<()> {
        Ok(())
    }

    fn compile(self: Arc<Self>, _steps: Vec<Step>) -> Result<Box<dyn Replay>> {
        Err(Error::Unsupported("a device that only plans has no graphs".into()))
    }

    fn is_busy(&self) -> Result<bool> {
        Ok(false)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn time(&self, work: Box<dyn FnOnce() -> Result<()> + '_>) -> Result<Duration> {
        work().map(|()| Duration::ZERO)
    }
}
