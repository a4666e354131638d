//! The CPU back end: the heap for memory, and the emulator for kernels.

use super::backend::{ALIGNMENT, Backend, Replay, Work};
use super::host;
use super::info::Limits;
use crate::plan::{self, DeviceProperties};
use crate::{Error, Memory, Result};
use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::sync::Arc;
use std::time::{Duration, Instant};
use warpfold_emulator::fork::{Guard, Lock};
use warpfold_emulator::{Cause, Fault, Launch, Order, Scratch, Workers};

pub struct Cpu {
    name: String,
    shared_limit: u32,
    order: Order,
    /// Held over every access to the device's memory, which gives the order that a stream would.
    turn: Lock<()>,
}

impl Cpu {
    pub fn new(properties: &DeviceProperties, order: Order) -> Self {
        let name = format!("CPU (emulating {})", super::Architecture::of(properties.architecture));
        Self { name, shared_limit: properties.shared_per_block, order, turn: Lock::default() }
    }

    fn take_turn(&self) -> Result<Guard<'_, ()>> {
        self.turn.lock().ok_or_else(super::forked_while_busy)
    }

    /// A launch as the emulator takes it, with no memory yet.
    fn shape(&self, launch: &plan::Launch) -> Launch<'static> {
        let point = launch.point;
        Launch {
            cluster: point.cluster,
            shared_bytes: point.shared_bytes,
            shared_limit: self.shared_limit,
            order: self.order,
            overlaps: point.dependent_launch,
            ..Launch::new(point.name, launch.blocks, point.threads)
        }
    }

    /// Reserves all that the launches need before the first runs, so that a lack of memory leaves every output untouched.
    ///
    /// # Safety
    /// As for [`Backend::run`], for each work.
    unsafe fn run_all<'a>(&self, works: impl Iterator<Item = &'a Work> + Clone) -> Result<()> {
        let _turn = self.take_turn()?;
        let launches = |work: &'a Work| {
            work.launches.iter().map(|launch| Launch { regions: &work.regions, ..self.shape(launch) })
        };
        let mut workers = Workers::reserve(works.clone().flat_map(launches)).map_err(error_for)?;
        for work in works {
            // Only tests reverse the threads. For a user, a load whose value is never used is no reason to fail.
            let scratch =
                work.regions.last().copied().filter(|_| self.order == Order::Reverse).map(Scratch::new);
            for (launch, emulated) in work.launches.iter().zip(launches(work)) {
                // SAFETY: the parameters have the entry point's type, and the emulator checks every access.
                let thread = || unsafe { (launch.point.emulate)(launch.params()) };
                workers.run(&Launch { scratch: scratch.as_ref(), ..emulated }, &thread).map_err(error_for)?;
            }
        }
        Ok(())
    }
}

fn error_for(fault: Fault) -> Error {
    match fault.cause {
        Cause::OutOfMemory { bytes } => Error::out_of_memory(Memory::Host, bytes, None),
        _ => Error::Kernel(fault.to_string()),
    }
}

impl Backend for Cpu {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_gpu(&self) -> bool {
        false
    }

    fn limits(&self) -> Result<Limits> {
        Ok(Limits { memory: None, warp_size: 32, threads_per_block: 1024, grid: [i32::MAX as u32, 1, 1] })
    }

    fn stream(&self) -> Option<*mut c_void> {
        None
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        // All ones is NaN, so an element that no kernel wrote shows.
        Ok(host::allocate(bytes, ALIGNMENT, 0xff)? as u64)
    }

    unsafe fn free(&self, address: u64, bytes: usize) {
        // SAFETY: `allocate` made this block with this layout. A launch or a copy keeps its memory alive until it returns,
        // so none is using it.
        unsafe { alloc::dealloc(address as *mut u8, Layout::from_size_align_unchecked(bytes, ALIGNMENT)) }
    }

    fn trim(&self) -> Result<()> {
        Ok(())
    }

    unsafe fn upload(&self, from: &[u8], to: u64) -> Result<()> {
        let _turn = self.take_turn()?;
        // SAFETY: the caller vouches for `to`. No launch runs during our turn, and the host never holds a reference into
        // device memory.
        unsafe { (to as *mut u8).copy_from_nonoverlapping(from.as_ptr(), from.len()) };
        Ok(())
    }

    unsafe fn download(&self, from: u64, to: &mut [u8]) -> Result<()> {
        let _turn = self.take_turn()?;
        // SAFETY: as in `upload`, for `from`.
        unsafe { to.as_mut_ptr().copy_from_nonoverlapping(from as *const u8, to.len()) };
        Ok(())
    }

    unsafe fn run(&self, work: &Work) -> Result<()> {
        // SAFETY: the caller vouches for the work.
        unsafe { self.run_all([work].into_iter()) }
    }

    fn compile(self: Arc<Self>, works: Vec<Arc<Work>>) -> Result<Box<dyn Replay>> {
        Ok(Box::new(Script { cpu: self, works }))
    }

    fn synchronize(&self) -> Result<()> {
        self.take_turn().map(drop)
    }

    fn time(&self, work: Box<dyn FnOnce() -> Result<()> + '_>) -> Result<Duration> {
        let start = Instant::now();
        work()?;
        Ok(start.elapsed())
    }
}

struct Script {
    cpu: Arc<Cpu>,
    works: Vec<Arc<Work>>,
}

impl Replay for Script {
    unsafe fn replay(&self) -> Result<()> {
        // SAFETY: the caller vouches for the recorded work's memory, as `run` demands.
        unsafe { self.cpu.run_all(self.works.iter().map(Arc::as_ref)) }
    }
}
