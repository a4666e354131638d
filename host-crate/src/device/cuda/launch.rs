//! Queues a program's launches.

use super::failure::Checked;
use super::hopper;
use super::modules::Loaded;
use super::stream::Stream;
use crate::Result;
use crate::device::backend::Work;
use crate::plan::program::{Block, Launch, Overlap};
use cust::sys::{self, CUfunction, CUresult};
use std::ptr::null_mut;
use std::sync::Arc;
use warpfold_kernels::kernel::Architecture;

/// # Safety
/// As for [`Backend::run`](crate::device::backend::Backend::run). The kernels are the work's.
pub unsafe fn queue(work: &Work, kernels: &[Arc<Loaded>], stream: &Stream) -> Result<()> {
    for (launch, kernel) in work.program.launches.iter().zip(kernels) {
        let (function, mut params) = (kernel.library.function.0, launch.bind(&work.bindings));
        let numbers = work.bindings.scalars.as_ptr().cast();
        let check = |outcome: CUresult| outcome.to(format_args!("launch {}", launch.point.name));
        // SAFETY: the kernel takes its parameters, and if it is a closure's perhaps some numbers. A sliced one takes
        // two counts before those. The caller vouches for the addresses.
        unsafe {
            if let Some(slice) = launch.slice {
                for first in (0..launch.blocks).step_by(slice as usize) {
                    let arguments = [
                        (&raw const first).cast(),
                        (&raw const launch.blocks).cast(),
                        params.as_ptr(),
                        numbers,
                    ];
                    check(plain(function, launch, slice.min(launch.blocks - first), &arguments, stream))?;
                }
            } else if launch.overlap != Overlap::None || launch.point.architecture == Architecture::Sm90 {
                check(hopper::launch(function, launch, &mut params, numbers, stream.raw()))?;
            } else {
                check(plain(function, launch, launch.blocks, &[params.as_ptr(), numbers], stream))?;
            }
        }
    }
    Ok(())
}

/// # Safety
/// `function` is the launch's kernel, and takes these `arguments`.
unsafe fn plain(
    function: CUfunction,
    launch: &Launch,
    blocks: u32,
    arguments: &[*const u8],
    stream: &Stream,
) -> CUresult {
    let (Block { threads, shared_bytes, .. }, arguments) =
        (launch.block, arguments.as_ptr().cast_mut().cast());
    // SAFETY: as the caller promises. The driver only copies the arguments, before it returns.
    unsafe {
        sys::cuLaunchKernel(
            function,
            blocks,
            1,
            1,
            threads,
            1,
            1,
            shared_bytes,
            stream.raw(),
            arguments,
            null_mut(),
        )
    }
}
