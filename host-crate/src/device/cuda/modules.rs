//! The embedded PTX, loaded one kernel at a time on first use, and the launching of kernels.

use super::context::{Context, Handle};
use super::failure::Checked;
use super::hopper;
use super::stream::Stream;
use crate::Result;
use crate::device::backend::Work;
use crate::plan::Program;
use cust::module::Module;
use cust::sys;
use std::collections::HashMap;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use warpfold_kernels::kernel::{Architecture, EntryPoint};

/// Each kernel's name and its deflated PTX, from `build.rs`.
static PTX: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));

fn ptx(name: &str) -> Option<String> {
    let deflated = PTX.iter().find(|file| file.0 == name)?.1;
    String::from_utf8(miniz_oxide::inflate::decompress_to_vec(deflated).ok()?).ok()
}

struct Loaded {
    function: Handle<sys::CUfunc_st>,
    _module: Module,
}

/// Its methods need the context to be current.
pub struct Modules {
    loaded: Mutex<HashMap<&'static str, Loaded>>,
    context: Arc<Context>,
}

impl Modules {
    pub fn new(context: &Arc<Context>) -> Self {
        Self { loaded: Mutex::default(), context: Arc::clone(context) }
    }

    fn loaded(&self) -> MutexGuard<'_, HashMap<&'static str, Loaded>> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has the driver compile those of the program's kernels that are new.
    pub fn load(&self, program: &Program) -> Result<()> {
        let mut loaded = self.loaded();
        for point in program.launches.iter().map(|launch| launch.point) {
            if !loaded.contains_key(point.name) {
                loaded.insert(point.name, compile(point)?);
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Backend::run`](crate::device::backend::Backend::run). The work's kernels are loaded.
    pub unsafe fn launch(&self, work: &Work, stream: &Stream) -> Result<()> {
        let loaded = self.loaded();
        for launch in &work.program.launches {
            let EntryPoint { name, threads, shared_bytes, architecture, .. } = *launch.point;
            let (function, blocks, stream) = (loaded[name].function.0, launch.blocks, stream.raw());
            let mut params = launch.bind(&work.bindings);
            // SAFETY: the kernel takes this one parameter, which the driver copies before it returns. The caller
            // vouches for the addresses in it.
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
                        &mut params.as_ptr().cast_mut().cast(),
                        null_mut(),
                    ),
                }
            };
            outcome.to(format_args!("launch {name}"))?;
        }
        Ok(())
    }
}

fn compile(point: &EntryPoint) -> Result<Loaded> {
    let name = point.name;
    let text = ptx(name).unwrap_or_else(|| panic!("{name} has no PTX: run `cargo xtask build-ptx`"));
    let module = Module::from_ptx(text, &[]).to(format_args!("compile {name}"))?;
    let function = module.get_function(name).to(format_args!("find {name}"))?.to_raw();
    // More than this has to be asked for.
    if point.shared_bytes > 48 << 10 {
        let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: a live function.
        unsafe { sys::cuFuncSetAttribute(function, attribute, point.shared_bytes as i32) }
            .to(format_args!("give {name} its shared memory"))?;
    }
    Ok(Loaded { function: Handle(function), _module: module })
}

impl Drop for Modules {
    fn drop(&mut self) {
        self.context.clean_up(|| self.loaded().clear());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use warpfold_kernels::entry_points;

    #[test]
    fn the_embedded_ptx_is_the_catalog() {
        assert_eq!(PTX.len(), entry_points().count());
        for point in entry_points() {
            let text = ptx(point.name).unwrap_or_else(|| panic!("{} has no PTX", point.name));
            let target = crate::Architecture::of(point.architecture);
            assert!(text.contains(&format!(".target {target}")), "{}", point.name);
            assert!(text.contains(&format!(".entry {}(", point.name)));
            assert!(text.contains(&format!(".maxntid {},1,1", point.threads)), "{}", point.name);
        }
    }
}
