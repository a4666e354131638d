//! Has the driver encode tensor maps, by functions that are newer than cust.

use super::{driver, failure};
use cust::CudaApiVersion;
use cust::sys::CUresult;
use std::ffi::c_void;
use std::ptr::from_mut;
use std::sync::LazyLock;
use warpfold_kernels::hw::TensorMap;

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
static ENCODE: LazyLock<Option<EncodeTiled>> =
    LazyLock::new(|| unsafe { driver::function("cuTensorMapEncodeTiled") });
// SAFETY: the function's type.
static ENCODE_IM2COL: LazyLock<Option<EncodeIm2col>> =
    LazyLock::new(|| unsafe { driver::function("cuTensorMapEncodeIm2col") });
/// Drivers up to CUDA 13.1 set a bit that must be clear in the map of an array under 128 KiB.
static MISENCODES_SMALL_ARRAYS: LazyLock<bool> = LazyLock::new(|| {
    CudaApiVersion::get().is_ok_and(|version| (version.major(), version.minor()) <= (13, 1))
});

/// Rewrites a map in the hardware's format.
pub fn encode(map: &mut TensorMap) -> CUresult {
    const { assert!(size_of::<TensorMap>() == 128) };
    // Values of `CUtensorMapDataType`, `CUtensorMapSwizzle` and `CUtensorMapL2promotion`.
    const UINT16: u32 = 1;
    const UINT32: u32 = 2;
    const TFLOAT32: u32 = 11;
    const SWIZZLE_64: u32 = 2;
    const SWIZZLE_128: u32 = 3;
    const PROMOTE_128: u32 = 2;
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
        4 if round_to_tf32 == 1 => TFLOAT32,
        4 => UINT32,
        other => unreachable!("no kernel has a tensor map of elements of {other} bytes"),
    };
    let swizzle = if width * element_bytes == 64 { SWIZZLE_64 } else { SWIZZLE_128 };
    // Fetching a cache line's neighbour along with it helps a stream of whole lines by 2%. Where each line of a box
    // straddles two, it only adds to the traffic between the halves of L2, and costs up to a fifth.
    let straddles = !address.is_multiple_of(128) || (extents[1] > 1 && !strides[0].is_multiple_of(128));
    let promotion = if straddles { PROMOTE_128 } else { PROMOTE_256 };
    let bytes = (1..5).fold(extents[0] * u64::from(element_bytes), |bytes, axis| {
        bytes + (extents[axis] - 1) * strides[axis - 1]
    });
    let (tile, [lower, upper]) =
        ([width, lines, 1, 1], [map.lower, map.upper].map(|corner| corner.map(i32::from)));
    let mut steps = [1; 5];
    (0..spatial_axes as usize).for_each(|axis| steps[1 + axis] = map.steps[axis].into());
    let (to, extents, strides, steps) =
        (from_mut(map).cast::<c_void>(), extents.as_ptr(), strides.as_ptr(), steps.as_ptr());
    // SAFETY: each array has the length that the rank calls for, and `to` is 128 bytes, aligned to 64. The driver
    // only notes the address, and any bits make a `TensorMap`.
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
                    promotion,
                    0,
                )
            })
        } else {
            let (rank, lower, upper) = (2 + spatial_axes, lower.as_ptr(), upper.as_ptr());
            ENCODE_IM2COL.map(|call| {
                call(
                    to, data_type, rank, address, extents, strides, lower, upper, width, lines, steps, 0,
                    swizzle, promotion, 0,
                )
            })
        };
        if bytes < 128 << 10 && *MISENCODES_SMALL_ARRAYS {
            *to.cast::<u64>().add(1) &= !(1 << 21);
        }
        code
    };
    failure::note(code)
}
