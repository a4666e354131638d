//! Loads kernels one at a time on first use, and launches them.

use super::context::{Context, Handle};
use super::failure::Checked;
use super::hopper;
use super::source::{Edition, source};
use super::stream::Stream;
use crate::Result;
use crate::device::backend::Work;
use crate::expr::Filling;
use crate::plan::Program;
use crate::plan::program::{Block, Launch, Overlap};
use cust::module::Module;
use cust::sys;
use lru::LruCache;
use smallvec::SmallVec;
use std::collections::hash_map::{Entry, HashMap};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use warpfold_kernels::kernel::Architecture;

/// When a device has this many closures' kernels, it unloads those that it used longest ago. That waits for the queued
/// work, so it unloads several at once.
const MOST_CLOSURES: usize = 512;
const UNLOADED_AT_ONCE: usize = 128;
const DEFAULT_SHARED_LIMIT: u32 = 48 << 10;

pub struct Loaded {
    function: Handle<sys::CUfunc_st>,
    /// The most shared memory that a launch may have.
    shared_limit: AtomicU32,
    _module: Module,
}

impl Loaded {
    /// Shared memory beyond the default has to be asked for. The cache's lock is held.
    fn admit(&self, Launch { point, block, .. }: &Launch) -> Result<()> {
        let bytes = block.claimed_shared_bytes();
        if bytes > self.shared_limit.load(Relaxed) {
            let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: a live function.
            unsafe { sys::cuFuncSetAttribute(self.function.0, attribute, bytes as i32) }
                .to(format_args!("give {} its shared memory", point.name))?;
            self.shared_limit.store(bytes, Relaxed);
        }
        Ok(())
    }
}

/// The kernel of each of a program's launches. They stay loaded for as long as this is held.
pub type Kernels = SmallVec<[Arc<Loaded>; 4]>;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Closure {
    skeleton: Edition,
    filling: Arc<Filling>,
}

struct Cache {
    catalog: HashMap<Edition, Arc<Loaded>>,
    closures: LruCache<Closure, Arc<Loaded>>,
}

impl Default for Cache {
    fn default() -> Self {
        Self { catalog: HashMap::new(), closures: LruCache::unbounded() }
    }
}

impl Cache {
    fn kernel(&mut self, launch: &Launch, stream: &Stream) -> Result<Arc<Loaded>> {
        let edition = Edition::of(launch);
        let Some(filling) = &launch.filling else {
            return Ok(Arc::clone(match self.catalog.entry(edition) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(compile(launch)?),
            }));
        };
        let closure = Closure { skeleton: edition, filling: Arc::clone(filling) };
        if let Some(kernel) = self.closures.get(&closure) {
            return Ok(Arc::clone(kernel));
        }
        self.make_room(stream)?;
        Ok(Arc::clone(self.closures.try_get_or_insert(closure, || compile(launch))?))
    }

    fn make_room(&mut self, stream: &Stream) -> Result<()> {
        // One that a graph holds must stay, and does not count.
        let idle = self.closures.iter().rev().filter(|(_, kernel)| Arc::strong_count(kernel) == 1);
        if idle.clone().count() >= MOST_CLOSURES {
            let oldest: Vec<Closure> =
                idle.take(UNLOADED_AT_ONCE).map(|(closure, _)| closure.clone()).collect();
            stream.synchronize()?;
            oldest.iter().for_each(|closure| drop(self.closures.pop(closure)));
        }
        Ok(())
    }
}

/// Its methods need the context to be current.
pub struct Modules {
    cache: Mutex<Cache>,
    context: Arc<Context>,
}

impl Modules {
    pub fn new(context: &Arc<Context>) -> Self {
        Self { cache: Mutex::default(), context: Arc::clone(context) }
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has the driver compile those of the program's kernels that are new. All work runs on the `main` stream.
    pub fn load(&self, program: &Program, main: &Stream) -> Result<Kernels> {
        let mut cache = self.cache();
        let ready = |launch: &Launch| {
            let kernel = cache.kernel(launch, main)?;
            kernel.admit(launch).map(|()| kernel)
        };
        program.launches.iter().map(ready).collect()
    }

    /// # Safety
    /// As for [`Backend::run`](crate::device::backend::Backend::run). The kernels are the work's.
    pub unsafe fn launch(work: &Work, kernels: &Kernels, stream: &Stream) -> Result<()> {
        for (launch, kernel) in work.program.launches.iter().zip(kernels) {
            let Block { threads, shared_bytes, .. } = launch.block;
            let (function, blocks, stream) = (kernel.function.0, launch.blocks, stream.raw());
            let mut params = launch.bind(&work.bindings);
            let numbers = work.bindings.scalars.as_ptr().cast();
            // SAFETY: the kernel takes its parameters, and if it is a closure's perhaps some numbers. The driver copies
            // them before it returns. The caller vouches for the addresses.
            let outcome = unsafe {
                match launch.overlap != Overlap::None || launch.point.architecture == Architecture::Sm90 {
                    true => hopper::launch(function, launch, &mut params, numbers, stream),
                    false => sys::cuLaunchKernel(
                        function,
                        blocks,
                        1,
                        1,
                        threads,
                        1,
                        1,
                        shared_bytes,
                        stream,
                        [params.as_ptr(), numbers].as_mut_ptr().cast(),
                        null_mut(),
                    ),
                }
            };
            outcome.to(format_args!("launch {}", launch.point.name))?;
        }
        Ok(())
    }
}

fn compile(launch: &Launch) -> Result<Arc<Loaded>> {
    let (name, text) = (launch.point.name, source(launch));
    let module = Module::from_ptx(text, &[]).to(format_args!("compile {name}"))?;
    let function = module.get_function(name).to(format_args!("find {name}"))?.to_raw();
    Ok(Arc::new(Loaded {
        function: Handle(function),
        shared_limit: DEFAULT_SHARED_LIMIT.into(),
        _module: module,
    }))
}

impl Drop for Modules {
    fn drop(&mut self) {
        self.context.clean_up(|| *self.cache() = Cache::default());
    }
}
