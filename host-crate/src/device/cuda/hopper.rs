//! Launches with tensor maps, clusters and overlap, by a driver function that is newer than cust.

use super::tensor_map::encode;
use super::{driver, failure};
use crate::plan::program::{BoundParams, Launch, Overlap};
use cust::sys::{CUfunction, CUresult, CUstream};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::LazyLock;

/// `CUlaunchAttribute`.
#[repr(C, align(8))]
struct Attribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

const CLUSTER_DIMENSION: u32 = 4;
const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;

/// `CUlaunchConfig`.
#[repr(C)]
struct Config {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: CUstream,
    attributes: *const Attribute,
    attribute_count: u32,
}

type LaunchKernelEx =
    unsafe extern "C" fn(*const Config, CUfunction, *mut *mut c_void, *mut *mut c_void) -> u32;

// SAFETY: the function's type.
static LAUNCH: LazyLock<Option<LaunchKernelEx>> =
    LazyLock::new(|| unsafe { driver::function("cuLaunchKernelEx") });

/// # Safety
/// As for `cuLaunchKernel`: `function` is the launch's kernel, and its parameters and any `numbers` are valid.
pub unsafe fn launch(
    function: CUfunction,
    launch: &Launch,
    params: &mut BoundParams,
    numbers: *const u8,
    stream: CUstream,
) -> CUresult {
    let mut used = params.tensor_maps_mut().iter_mut().filter(|map| map.address != 0);
    if let Some(failure) =
        used.find_map(|map| Some(encode(map)).filter(|&code| code != CUresult::CUDA_SUCCESS))
    {
        return failure;
    }
    let attribute = |id, words: [u32; 3]| Attribute {
        id,
        padding: 0,
        value: std::array::from_fn(|i| *words.get(i).unwrap_or(&0)),
    };
    let attributes = [
        attribute(PROGRAMMATIC_STREAM_SERIALIZATION, [(launch.overlap != Overlap::None).into(), 0, 0]),
        attribute(CLUSTER_DIMENSION, [launch.block.cluster, 1, 1]),
    ];
    let config = Config {
        grid: [launch.blocks, 1, 1],
        block: [launch.block.threads, 1, 1],
        shared_bytes: launch.block.claimed_shared_bytes(),
        stream,
        attributes: attributes.as_ptr(),
        attribute_count: if launch.block.cluster > 1 { 2 } else { 1 },
    };
    // SAFETY: the caller vouches for the kernel and its parameters. The driver copies those, and the attributes that
    // `config` counts, before it returns.
    failure::note(LAUNCH.map(|call| unsafe {
        call(&config, function, [params.as_ptr(), numbers].as_mut_ptr().cast(), null_mut())
    }))
}
