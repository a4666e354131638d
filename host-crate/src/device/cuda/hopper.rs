//! Launches with tensor maps, clusters and overlap, by two driver functions that are newer than cust.

use super::driver;
use crate::plan::Launch;
use cust::sys::{CUfunction, CUresult, CUstream};
use std::ffi::c_void;
use std::ptr::{from_mut, null_mut};
use std::sync::LazyLock;
use warpfold_kernels::hw::TensorMap;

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
type EncodeTiled = unsafe extern "C" fn(
    map: *mut c_void,
    data_type: u32,
    rank: u32,
    address: u64,
    extents: *const u64,
    strides: *const u64,
    tile: *const u32,
    element_steps: *const u32,
    interleave: u32,
    swizzle: u32,
    l2_promotion: u32,
    fill: u32,
) -> u32;

// SAFETY: the function's type.
static LAUNCH: LazyLock<Option<LaunchKernelEx>> =
    LazyLock::new(|| unsafe { driver::function("cuLaunchKernelEx") });
// SAFETY: the function's type.
static ENCODE: LazyLock<Option<EncodeTiled>> =
    LazyLock::new(|| unsafe { driver::function("cuTensorMapEncodeTiled") });

/// # Safety
/// As for `cuLaunchKernel`: `function` is the launch's kernel, and its parameters are valid.
pub unsafe fn launch(function: CUfunction, launch: &Launch, stream: CUstream) -> CUresult {
    let (point, mut encoded) = (launch.point, launch.clone());
    let mut used = encoded.tensor_maps_mut().iter_mut().filter(|map| map.address != 0);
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
        attribute(PROGRAMMATIC_STREAM_SERIALIZATION, [point.overlaps.into(), 0, 0]),
        attribute(CLUSTER_DIMENSION, [point.cluster, 1, 1]),
    ];
    let config = Config {
        grid: [launch.blocks, 1, 1],
        block: [point.threads, 1, 1],
        shared_bytes: point.shared_bytes,
        stream,
        attributes: attributes.as_ptr(),
        attribute_count: if point.cluster > 1 { 2 } else { 1 },
    };
    // SAFETY: passed on to the caller. The driver copies the parameters before it returns.
    driver::note(
        LAUNCH.map(|call| unsafe {
            call(&config, function, &mut encoded.params().cast_mut().cast(), null_mut())
        }),
    )
}

/// Rewrites a map in the hardware's format.
fn encode(map: &mut TensorMap) -> CUresult {
    const { assert!(size_of::<TensorMap>() == 128) };
    // Values of `CUtensorMapDataType`, `CUtensorMapSwizzle` and `CUtensorMapL2promotion`.
    const UINT16: u32 = 1;
    const UINT32: u32 = 2;
    const TFLOAT32: u32 = 11;
    const SWIZZLE_64: u32 = 2;
    const SWIZZLE_128: u32 = 3;
    const PROMOTE_256: u32 = 3;

    let TensorMap { address, extents, strides, tile: [width, lines], element_bytes, round_to_tf32 } = *map;
    let data_type = match element_bytes {
        2 => UINT16,
        _ if round_to_tf32 == 1 => TFLOAT32,
        _ => UINT32,
    };
    let swizzle = if width * element_bytes == 64 { SWIZZLE_64 } else { SWIZZLE_128 };
    let (to, tile, steps) = (from_mut(map).cast(), [width, lines, 1, 1], [1; 4]);
    let (extents, strides) = (extents.as_ptr(), strides.as_ptr());
    // SAFETY: each array has the length that rank 4 calls for, and `to` is 128 bytes, aligned to 64.
    driver::note(ENCODE.map(|call| unsafe {
        call(
            to,
            data_type,
            4,
            address,
            extents,
            strides,
            tile.as_ptr(),
            steps.as_ptr(),
            0,
            swizzle,
            PROMOTE_256,
            0,
        )
    }))
}
