//! Launches with tensor maps, clusters and overlap, by driver functions that are newer than cust.

use super::driver;
use crate::plan::Launch;
use cust::CudaApiVersion;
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
type EncodeIm2col = unsafe extern "C" fn(
    map: *mut c_void,
    data_type: u32,
    rank: u32,
    address: u64,
    extents: *const u64,
    strides: *const u64,
    lower_corner: *const i32,
    upper_corner: *const i32,
    channels: u32,
    windows: u32,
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
// SAFETY: the function's type.
static ENCODE_IM2COL: LazyLock<Option<EncodeIm2col>> =
    LazyLock::new(|| unsafe { driver::function("cuTensorMapEncodeIm2col") });
/// Drivers up to CUDA 13.1 set a bit that must be clear in the map of an array under 128 KiB.
static MISENCODES_SMALL_ARRAYS: LazyLock<bool> = LazyLock::new(|| {
    CudaApiVersion::get().is_ok_and(|version| (version.major(), version.minor()) <= (13, 1))
});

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

    let TensorMap {
        address,
        extents,
        strides,
        tile: [width, lines],
        element_bytes,
        round_to_tf32,
        spatial_axes,
        ..
    } = *map;
    let data_type = match element_bytes {
        2 => UINT16,
        _ if round_to_tf32 == 1 => TFLOAT32,
        _ => UINT32,
    };
    let swizzle = if width * element_bytes == 64 { SWIZZLE_64 } else { SWIZZLE_128 };
    let bytes = (1..5).fold(extents[0] * u64::from(element_bytes), |bytes, axis| {
        bytes + (extents[axis] - 1) * strides[axis - 1]
    });
    let (tile, [lower, upper]) =
        ([width, lines, 1, 1], [map.lower, map.upper].map(|corner| corner.map(i32::from)));
    let mut steps = [1; 5];
    (0..spatial_axes as usize).for_each(|axis| steps[1 + axis] = map.steps[axis].into());
    let (to, extents, strides, steps) =
        (from_mut(map).cast::<c_void>(), extents.as_ptr(), strides.as_ptr(), steps.as_ptr());
    // SAFETY: each array has the length that the rank calls for, and `to` is 128 bytes, aligned to 64.
    let code = unsafe {
        let code = if spatial_axes == 0 {
            ENCODE.map(|call| {
                call(
                    to,
                    data_type,
                    4,
                    address,
                    extents,
                    strides,
                    tile.as_ptr(),
                    steps,
                    0,
                    swizzle,
                    PROMOTE_256,
                    0,
                )
            })
        } else {
            let (rank, lower, upper) = (2 + spatial_axes, lower.as_ptr(), upper.as_ptr());
            ENCODE_IM2COL.map(|call| {
                call(
                    to,
                    data_type,
                    rank,
                    address,
                    extents,
                    strides,
                    lower,
                    upper,
                    width,
                    lines,
                    steps,
                    0,
                    swizzle,
                    PROMOTE_256,
                    0,
                )
            })
        };
        if bytes < 128 << 10 && *MISENCODES_SMALL_ARRAYS {
            *to.cast::<u64>().add(1) &= !(1 << 21);
        }
        code
    };
    driver::note(code)
}
