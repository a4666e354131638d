//! What a device needs from the machine behind it.

use crate::Result;
use crate::plan::Program;
use crate::plan::slots::{Bindings, SCRATCH};
use smallvec::SmallVec;
use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;
use warpfold_emulator::Region;

/// Of every allocation, as on the GPU.
pub const ALIGNMENT: usize = 256;

/// One operation, ready to launch: a program, and what its placeholders stand for.
pub struct Work {
    pub program: Arc<Program>,
    pub bindings: Bindings,
    /// The memory that the launches may touch, for each slot.
    pub regions: SmallVec<[Region; 6]>,
}

impl Work {
    pub fn set_scratch(&mut self, address: u64) {
        self.bindings.addresses[SCRATCH] = address;
        self.regions[SCRATCH] = Region { address, bytes: self.program.scratch_bytes as u64, writable: true };
    }

    /// Follows a slot's allocation, which started at `from`, to a new place.
    pub fn relocate(&mut self, slot: usize, from: u64, to: u64) {
        for address in [&mut self.bindings.addresses[slot], &mut self.regions[slot].address] {
            *address = address.wrapping_sub(from).wrapping_add(to);
        }
    }
}

/// The caller's code, which queues work on the stream that it is given. The CPU device has none.
pub type Foreign = Box<dyn Fn(Option<*mut c_void>) -> Result<()> + Send + Sync>;

/// A part of a graph.
#[expect(clippy::large_enum_variant, reason = "nearly all steps are our own")]
pub enum Step {
    Own(Work),
    Foreign(Foreign),
}

impl Step {
    pub fn own(&self) -> Option<&Work> {
        match self {
            Self::Own(work) => Some(work),
            Self::Foreign(_) => None,
        }
    }
}

/// Queues recorded work again.
pub trait Replay: Send + Sync {
    /// # Safety
    /// As for [`Backend::run`]. Also no other thread is in this call: the driver does not lock its graphs.
    unsafe fn replay(&self) -> Result<()>;
}

pub struct MemoryUse {
    pub free: usize,
    pub total: usize,
}

/// What the planner has no need to know of a device.
pub struct Limits {
    pub memory: Option<MemoryUse>,
    pub warp_size: u32,
    pub threads_per_block: u32,
    pub grid: [u32; 3],
}

/// Everything here takes effect in the order of the calls, as on a CUDA stream.
pub trait Backend: Send + Sync {
    fn name(&self) -> &str;
    fn is_gpu(&self) -> bool;
    fn limits(&self) -> Result<Limits>;
    fn stream(&self) -> Option<*mut c_void>;

    /// The address of `bytes` (not 0) of uninitialised memory, aligned to [`ALIGNMENT`].
    fn allocate(&self, bytes: usize) -> Result<u64>;
    /// As [`Self::allocate`], for a copy of `contents`. No queued work can be using new memory, so the copy need not
    /// wait for any.
    fn allocate_copy(&self, contents: &[u8]) -> Result<u64>;
    /// # Safety
    /// `address` and `bytes` are those of a live allocation, which is not used again.
    unsafe fn free(&self, address: u64, bytes: usize);
    fn trim(&self) -> Result<()>;

    /// # Safety
    /// The device's side of the copy lies in a live allocation.
    unsafe fn upload(&self, from: &[u8], to: u64) -> Result<()>;
    /// # Safety
    /// As for [`Self::upload`].
    unsafe fn download(&self, from: u64, to: &mut [u8]) -> Result<()>;

    /// Does what would make a program's first run slow. No lock of the device's is held, so other threads go on.
    fn prepare(&self, _program: &Program) -> Result<()> {
        Ok(())
    }
    /// # Safety
    /// The program was planned for this device. It touches only the work's regions, which lie in live allocations.
    unsafe fn run(&self, work: &Work) -> Result<()>;
    fn run_foreign(&self, foreign: &Foreign) -> Result<()>;
    fn compile(self: Arc<Self>, steps: Vec<Step>) -> Result<Box<dyn Replay>>;

    /// Whether work that was queued has yet to finish.
    fn is_busy(&self) -> Result<bool>;
    fn synchronize(&self) -> Result<()>;
    fn time(&self, work: Box<dyn FnOnce() -> Result<()> + '_>) -> Result<Duration>;
}
