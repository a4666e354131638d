//! Finds GPUs, and reads what the planner needs to know of each.

use super::driver::{self, Unloaded};
use super::failure::{Checked, LOAD_FAILED, NO_DEVICE, STUB_LIBRARY, forked};
use super::models;
use super::own_calls::OwnCalls;
use crate::device::backend::{Limits, MemoryUse};
use crate::plan::DeviceProperties;
use crate::plan::calibration::Calibration;
use crate::{Error, Result};
use cust::device::Device;
use cust::sys::{self, CUdevice_attribute as Attribute};
use cust::{CudaApiVersion, CudaFlags};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use warpfold_kernels::kernel::Architecture;

const OLDEST_CUDA: (i32, i32) = (12, 0);
/// The first that reads the PTX of all of Hopper's own kernels. Before it, Hopper gets the sm_80 ones.
pub const OLDEST_CUDA_FOR_HOPPER: (i32, i32) = (12, 3);
/// In seconds, on a card whose display has a watchdog. Windows allows two.
const LONGEST_LAUNCH: f64 = 1.0;
const OLDEST_CAPABILITY: (u32, u32) = (5, 2);

/// Starts the driver, and counts its GPUs: at least one.
fn count() -> Result<usize> {
    /// A forked child may not ask the driver, but it can know this much.
    static FOUND_NONE: AtomicBool = AtomicBool::new(false);
    driver::claim();
    if driver::is_inherited() {
        let none = || Error::NoGpu("the process that this one was forked from found none".into());
        return Err(if FOUND_NONE.load(SeqCst) { none() } else { forked() });
    }
    let count = ask_driver();
    FOUND_NONE.store(matches!(count, Err(Error::NoGpu(_))), SeqCst);
    count
}

fn ask_driver() -> Result<usize> {
    driver::library().map_err(|unloaded| match unloaded {
        Unloaded::Absent { reason } => {
            Error::NoGpu(format!("install an NVIDIA driver for CUDA 12.0 or newer ({reason})"))
        }
        Unloaded::Broken { reason } => Error::Driver {
            action: "load".into(),
            code: LOAD_FAILED,
            description: format!("{reason}; reinstall the driver, or set WARPFOLD_DEVICE=cpu"),
        },
    })?;
    let no_device =
        || Error::NoGpu("the NVIDIA driver finds none; check nvidia-smi and CUDA_VISIBLE_DEVICES".into());
    cust::init(CudaFlags::empty()).to("start").map_err(|error| match error {
        Error::Driver { code: NO_DEVICE, .. } => no_device(),
        Error::Driver { code: STUB_LIBRARY, .. } => Error::NoGpu(
            "libcuda.so.1 is the CUDA toolkit's stub; install the driver, and take `stubs` off the library path".into(),
        ),
        other => other,
    })?;
    let count = Device::num_devices().to("count its GPUs")?;
    if count == 0 {
        return Err(no_device());
    }
    let version @ (major, minor) = cuda_version()?;
    if version < OLDEST_CUDA {
        return Err(Error::Unsupported(format!(
            "the NVIDIA driver supports CUDA {major}.{minor}; update it to one for CUDA 12.0 or newer"
        )));
    }
    Ok(count as usize)
}

/// The newest that the driver supports.
fn cuda_version() -> Result<(i32, i32)> {
    let version = CudaApiVersion::get().to("give its version")?;
    Ok((version.major(), version.minor()))
}

pub fn attribute(device: Device, attribute: Attribute) -> Result<u32> {
    let mut value = 0;
    // SAFETY: writes one integer.
    unsafe { sys::cuDeviceGetAttribute(&mut value, attribute, device.as_raw()) }.to("describe the GPU")?;
    Ok(value as u32)
}

fn capability(device: Device) -> Result<(u32, u32)> {
    let major = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    Ok((major, attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?))
}

/// The GPUs that are new enough for our kernels.
pub fn supported_ordinals() -> Result<Vec<usize>> {
    let _own = OwnCalls::begin();
    let count = match count() {
        Err(Error::NoGpu(_)) => 0,
        other => other?,
    };
    let mut ordinals = Vec::new();
    for ordinal in 0..count {
        if capability(Device::get_device(ordinal as u32).to("open the GPU")?)? >= OLDEST_CAPABILITY {
            ordinals.push(ordinal);
        }
    }
    Ok(ordinals)
}

/// The GPU's context must be current.
pub fn limits(device: Device) -> Result<Limits> {
    let get = |which| attribute(device, which);
    let (free, total) = cust::memory::mem_get_info().to("measure the GPU's memory")?;
    Ok(Limits {
        memory: Some(MemoryUse { free, total }),
        warp_size: get(Attribute::CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
        threads_per_block: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        grid: [
            get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
            get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
        ],
    })
}

/// A GPU, its name and its properties. The caller holds an [`OwnCalls`].
pub fn find(ordinal: usize) -> Result<(Device, String, DeviceProperties)> {
    let count = count()?;
    if ordinal >= count {
        return Err(Error::NoGpu(format!(
            "there is no GPU number {ordinal}; the driver has {count}, so choose a number below that"
        )));
    }
    let device = Device::get_device(ordinal as u32).to("open the GPU")?;
    let name = device.name().to("name the GPU")?;
    let capability = capability(device)?;
    if capability < OLDEST_CAPABILITY {
        let (major, minor) = capability;
        return Err(Error::Unsupported(format!(
            "{name} has compute capability {major}.{minor}, and warpfold needs 5.2; \
             choose another GPU or the CPU with WARPFOLD_DEVICE"
        )));
    }
    let properties = properties(device, &name, capability)?;
    Ok((device, name, properties))
}

fn properties(device: Device, name: &str, capability: (u32, u32)) -> Result<DeviceProperties> {
    let newest_read =
        if cuda_version()? < OLDEST_CUDA_FOR_HOPPER { Architecture::Sm80 } else { Architecture::Sm90 };
    let get = |which| attribute(device, which);
    let shared_per_block = get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?
        .max(get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?);
    let hertz = |clock| get(clock).map(|kilohertz| 1e3 * f64::from(kilohertz.max(1)));
    let cycles_per_second = hertz(Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?;
    let transfers_per_second = match get(Attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? {
        // One on each edge of the clock.
        0 => 2.0 * hertz(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?,
        _ => models::integrated_memory_rate(capability),
    };
    let bus_bytes = f64::from(get(Attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?) / 8.0;
    let has_watchdog = get(Attribute::CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)? != 0;
    Ok(DeviceProperties {
        architecture: models::architecture(name, capability).min(newest_read),
        capability,
        multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        shared_per_block,
        shared_per_multiprocessor: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
        threads_per_multiprocessor: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
        blocks_per_multiprocessor: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)?,
        reserved_shared: get(Attribute::CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK)?,
        l2_bytes: get(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?,
        f64_slowdown: get(Attribute::CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)?.max(1),
        mma_rate: models::mma_rate(name, capability),
        bytes_per_cycle: (bus_bytes * transfers_per_second / cycles_per_second).max(16.0),
        watchdog: has_watchdog.then_some(LONGEST_LAUNCH * cycles_per_second),
        is_native: false,
        calibration: &Calibration::H100,
    })
}
