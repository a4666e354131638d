//! The embedded PTX, loaded one kernel at a time on first use, and the launching of kernels.

use super::context::{Context, Handle};
use super::failure::Checked;
use super::hopper;
use super::stream::Stream;
use crate::Result;
use crate::device::backend::Work;
use crate::expr::Filling;
use crate::expr::ptx::Library;
use crate::plan::Program;
use crate::plan::program::{Block, Launch};
use cust::module::Module;
use cust::sys;
use lru::LruCache;
use smallvec::SmallVec;
use std::collections::hash_map::{Entry, HashMap};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use warpfold_kernels::kernel::{Architecture, EntryPoint};

/// Each kernel's name and its deflated PTX, from `build.rs`.
static PTX: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));

fn ptx(name: &str) -> Option<String> {
    let deflated = PTX.iter().find(|file| file.0 == name)?.1;
    String::from_utf8(miniz_oxide::inflate::decompress_to_vec(deflated).ok()?).ok()
}

/// The PTX of a catalog's kernel, or of a skeleton with its filling.
fn source(point: &EntryPoint, filling: Option<&Filling>) -> String {
    let embedded =
        |name| ptx(name).unwrap_or_else(|| panic!("{name} has no PTX: run `cargo xtask build-ptx`"));
    static PRIMITIVES: LazyLock<Library> =
        LazyLock::new(|| Library::new(&ptx("primitives").expect("run `cargo xtask build-ptx`")));
    match filling {
        Some(filling) => PRIMITIVES.join(&embedded(point.name), &filling.body),
        None => embedded(point.name),
    }
}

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
        if block.shared_bytes > self.shared_limit.load(Relaxed) {
            let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: a live function.
            unsafe { sys::cuFuncSetAttribute(self.function.0, attribute, block.shared_bytes as i32) }
                .to(format_args!("give {} its shared memory", point.name))?;
            self.shared_limit.store(block.shared_bytes, Relaxed);
        }
        Ok(())
    }
}

/// The kernel of each of a program's launches. They stay loaded for as long as this is held.
pub type Kernels = SmallVec<[Arc<Loaded>; 4]>;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Closure {
    skeleton: &'static str,
    filling: Arc<Filling>,
}

struct Cache {
    catalog: HashMap<&'static str, Arc<Loaded>>,
    closures: LruCache<Closure, Arc<Loaded>>,
}

impl Default for Cache {
    fn default() -> Self {
        Self { catalog: HashMap::new(), closures: LruCache::unbounded() }
    }
}

impl Cache {
    fn kernel(&mut self, launch: &Launch, stream: &Stream) -> Result<Arc<Loaded>> {
        let name = launch.point.name;
        let Some(filling) = &launch.filling else {
            return Ok(Arc::clone(match self.catalog.entry(name) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(compile(launch)?),
            }));
        };
        let closure = Closure { skeleton: name, filling: Arc::clone(filling) };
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
            let EntryPoint { name, architecture, .. } = *launch.point;
            let Block { threads, shared_bytes, .. } = launch.block;
            let (function, blocks, stream) = (kernel.function.0, launch.blocks, stream.raw());
            let mut params = launch.bind(&work.bindings);
            let mut arguments: [*const u8; 2] = [params.as_ptr(), work.bindings.scalars.as_ptr().cast()];
            // SAFETY: the kernel takes its parameters, and if it is a closure's perhaps some numbers. The driver copies
            // them before it returns. The caller vouches for the addresses.
            let outcome = unsafe {
                match architecture {
                    Architecture::Sm90 => hopper::launch(function, launch, &mut params, stream),
                    Architecture::Sm52 | Architecture::Sm80 => sys::cuLaunchKernel(
                        function,
                        blocks,
                        1,
                        1,
                        threads,
                        1,
                        1,
                        shared_bytes,
                        stream,
                        arguments.as_mut_ptr().cast(),
                        null_mut(),
                    ),
                }
            };
            outcome.to(format_args!("launch {name}"))?;
        }
        Ok(())
    }
}

fn compile(Launch { point, filling, .. }: &Launch) -> Result<Arc<Loaded>> {
    let (name, text) = (point.name, source(point, filling.as_deref()));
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

#[cfg(test)]
mod tests {
    use super::*;
    use warpfold_kernels::closure::catalog::{COLUMNS, FOLD, MAP};
    use warpfold_kernels::closure::columns::{TERMS, WIDTH};
    use warpfold_kernels::closure::fold::LANES;
    use warpfold_kernels::closure::interpreter::{Body, Input, Step};
    use warpfold_kernels::closure::primitives::{PRIMITIVES, Primitive};
    use warpfold_kernels::entry_points;
    use warpfold_kernels::reduce::Operation;

    #[test]
    fn the_embedded_ptx_is_the_catalog() {
        assert_eq!(PTX.len(), entry_points().count() + 1, "a file for each kernel, and one of primitives");
        for point in entry_points() {
            let text = ptx(point.name).unwrap_or_else(|| panic!("{} has no PTX", point.name));
            let target = crate::Architecture::of(point.architecture);
            assert!(text.contains(&format!(".target {target}")), "{}", point.name);
            assert!(text.contains(&format!(".entry {}(", point.name)));
            assert!(text.contains(&format!(".maxntid {},1,1", point.threads)), "{}", point.name);
        }
    }

    /// Joining panics if a piece is missing, or has a placeholder too many or too few.
    #[test]
    fn every_primitive_fits_every_skeleton() {
        let step = |primitive: &'static Primitive| Step {
            primitive,
            inputs: vec![Input::Literal(0); primitive.inputs],
            output: 0,
            lanes: 1,
        };
        let library = Library::new(&ptx("primitives").unwrap());
        let terms = |operation| if operation == Operation::SumPair { 2 * LANES } else { LANES };
        let folds = FOLD.iter().map(|entry| (&entry.point, terms(entry.traits.operation)));
        let columns = COLUMNS.iter().map(|entry| (&entry.point, WIDTH * TERMS));
        for (skeleton, results) in folds.chain(columns).chain([(&MAP[0].point, 0)]) {
            let (steps, results) = (PRIMITIVES.iter().map(step).collect(), vec![Input::Shared(0); results]);
            let joined = library
                .join(&ptx(skeleton.name).unwrap(), &Body { numbers: 2, registers: 64, steps, results });
            assert!(["%take", "%give", "%number"].iter().all(|placeholder| !joined.contains(placeholder)));
        }
    }
}
