//! A GPU, or the CPU standing in for one.

mod allocation;
mod architecture;
mod arena;
mod backend;
mod bad_ids;
mod cache;
mod constant;
mod cpu;
#[cfg(cuda)]
mod cuda;
mod graph;
pub(crate) mod host;
mod idle;
mod info;
mod memory;
mod options;
mod planning;
mod queue;
mod recording;
mod storage;
mod submission;

pub use architecture::Architecture;
pub(crate) use backend::ALIGNMENT;
pub use cache::CacheCounts;
pub use graph::Graph;
pub use info::DeviceInfo;
pub use options::DeviceOptions;
pub use queue::LoggedLaunch;
pub(crate) use storage::{Access, Operand, Storage, Use};
pub(crate) use submission::Submission;

use crate::plan::DeviceProperties;
use crate::{Error, Result};
use backend::Backend;
use bad_ids::BadIds;
use cache::PlanCache;
use queue::Queue;
use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use warpfold_emulator::Order;
use warpfold_emulator::fork::{Guard, Lock};

const LEAST_SCRATCH: usize = 4 << 10;

/// Where arrays live and operations run.
///
/// A device has one queue: operations run in the order in which they were called, from whichever thread.
/// Clones are the same device. Two calls of [`Device::cuda`] make two devices, even on one GPU, and their
/// arrays do not mix.
///
/// After a `fork`, the child can open the CPU device, and can go on using one that no other thread was using at that
/// moment. Calls on any other device give [`Error::Unsupported`], as does opening a GPU if the parent had opened one.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    backend: Arc<dyn Backend>,
    properties: DeviceProperties,
    queue: Lock<Queue>,
    plans: Lock<PlanCache>,
    bad_ids: BadIds,
    /// Changed only with the queue locked. It lies outside, so that reading it cannot fail.
    scratch_limit: AtomicUsize,
}

impl Device {
    /// The first GPU, or the [CPU](Self::fast_cpu) if there is no driver or no GPU. Any other trouble with the GPU is an error.
    ///
    /// `WARPFOLD_DEVICE=cpu`, `cuda` or `cuda:N` overrides the choice, and then a missing GPU is an error.
    ///
    /// # Errors
    /// [`Error::Unsupported`] for any other setting. Otherwise as for [`cuda`](Self::cuda).
    ///
    /// ```
    /// let device = warpfold::Device::auto()?;
    /// assert_eq!(device.full(3, 2)?.sum()?, 6);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn auto() -> Result<Self> {
        DeviceOptions::new().auto()
    }

    /// GPU number `ordinal`, counted from 0.
    ///
    /// # Errors
    /// - [`Error::NoGpu`] if there is no driver, only the toolkit's stub, or no such GPU, or if this build lacks the
    ///   `cuda` feature.
    /// - [`Error::Unsupported`] if the driver is older than CUDA 12.0, or the GPU is older than sm_52. Also if this
    ///   process is a fork of one that had opened a GPU.
    /// - [`Error::Driver`] if the driver's library is there but cannot be loaded, or the driver fails to start or to
    ///   open the GPU.
    ///
    /// ```
    /// use warpfold::{Device, Error};
    ///
    /// match Device::cuda(0) {
    ///     Ok(gpu) => assert!(gpu.is_gpu()),
    ///     Err(Error::NoGpu(advice)) => println!("{advice}"),
    ///     Err(other) => return Err(other),
    /// }
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn cuda(ordinal: usize) -> Result<Self> {
        DeviceOptions::new().cuda(ordinal)
    }

    /// The CPU, which runs the GPU's kernels under a checking emulator. It is for tests and small work.
    ///
    /// ```
    /// let device = warpfold::Device::cpu();
    /// assert!(!device.is_gpu() && device.stream().is_none());
    /// assert_eq!(device.full(3, 2)?.sum()?, 6);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn cpu() -> Self {
        DeviceOptions::new().cpu()
    }

    /// The CPU, for a program's real work where there is no GPU. Products, closures and reductions run as native code
    /// on all the cores, and the rest on the emulator, with fewer checks than [`cpu`](Self::cpu) makes.
    ///
    /// Its results have the same bits on every run, but a product's may differ between kinds of processor.
    ///
    /// ```
    /// let device = warpfold::Device::fast_cpu();
    /// let x = device.full((2, 3), 1.0f32)?;
    /// assert_eq!(x.dot(&x.t())?.sum()?, 12.0);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn fast_cpu() -> Self {
        let properties = DeviceProperties::native();
        Self::new(cpu::Cpu::new(&properties, Order::Forward), properties)
    }

    /// Every GPU that warpfold can use, in the driver's order, and then the [CPU](Self::fast_cpu).
    ///
    /// # Errors
    /// If the driver is too old, or fails to load, to start or to open one of those GPUs. Having no driver is not an
    /// error.
    ///
    /// ```
    /// let devices = warpfold::Device::list()?;
    /// assert_eq!(devices.iter().filter(|device| !device.is_gpu()).count(), 1);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn list() -> Result<Vec<Self>> {
        #[cfg(cuda)]
        let ordinals = cuda::supported_ordinals()?;
        #[cfg(not(cuda))]
        let ordinals = Vec::new();
        ordinals.into_iter().map(Self::cuda).chain([Ok(Self::fast_cpu())]).collect()
    }

    /// The GPU's product name, or a description of the CPU device.
    pub fn name(&self) -> &str {
        self.0.backend.name()
    }

    /// Whether this is a GPU.
    pub fn is_gpu(&self) -> bool {
        self.0.backend.is_gpu()
    }

    /// The newest kernels that this device uses.
    pub fn architecture(&self) -> Architecture {
        Architecture::of(self.0.properties.architecture)
    }

    /// The `CUstream` that orders all of this device's work, in the GPU's primary context. `None` for the CPU.
    ///
    /// Work that another crate or NCCL queues there runs in order with ours, but a graph records it only as
    /// [`ForeignWork`](crate::ForeignWork). The stream is valid while the device lives.
    pub fn stream(&self) -> Option<*mut c_void> {
        self.0.backend.stream()
    }

    /// Waits until all queued work is done.
    ///
    /// # Errors
    /// If that work failed or met an [id out of range](Error::IdOutOfRange), or if this thread is recording a graph.
    ///
    /// ```
    /// # use warpfold::Device;
    /// let device = Device::auto()?;
    /// let x = device.full(1000, 1.0f32)?;
    /// device.synchronize()?; // Work on any other stream can now read `x.device_ptr()`.
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn synchronize(&self) -> Result<()> {
        self.refuse_if_recording("wait for the device")?;
        self.0.backend.synchronize()?;
        self.report_bad_id()
    }

    /// How long the device takes over what `work` queues, by CUDA events. Waits for that work.
    ///
    /// # Errors
    /// Whatever `work` returns, or as for [`synchronize`](Self::synchronize).
    ///
    /// ```
    /// # use warpfold::Device;
    /// let device = Device::auto()?;
    /// let mut x = device.zeros(1000)?;
    /// println!("a fill takes {:?}", device.time(|| x.fill(1.0f32))?);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<Duration> {
        self.refuse_if_recording("time the device")?;
        let duration = self.0.backend.time(Box::new(work))?;
        self.report_bad_id().map(|()| duration)
    }

    /// The most temporary memory that one operation may use, in bytes.
    pub fn scratch_limit(&self) -> usize {
        self.0.scratch_limit.load(Relaxed)
    }

    /// Sets the scratch limit, 256 MiB by default. An operation splits its work to fit, so a lower limit costs
    /// speed and may change the last bits of a sum.
    ///
    /// # Errors
    /// If `bytes` is under 4 KiB.
    ///
    /// ```
    /// # use warpfold::Device;
    /// let device = Device::auto()?;
    /// device.set_scratch_limit(16 << 20)?;
    /// assert_eq!(device.scratch_limit(), 16 << 20);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn set_scratch_limit(&self, bytes: usize) -> Result<()> {
        if bytes < LEAST_SCRATCH {
            let cause = format!("{bytes} bytes is under the least limit, {LEAST_SCRATCH}");
            return Err(Error::Invalid { operation: "set_scratch_limit".into(), cause });
        }
        let mut queue = self.queue()?;
        self.0.scratch_limit.store(bytes, Relaxed);
        queue.scratch.take_if(|scratch| scratch.bytes() > bytes);
        Ok(())
    }

    /// Gives unused memory back to the driver. The device otherwise keeps freed memory, its scratch and its plans for
    /// reuse. It may wait for the queued work.
    ///
    /// # Errors
    /// If that work failed.
    ///
    /// ```
    /// # use warpfold::Device;
    /// let device = Device::auto()?;
    /// drop(device.zeros::<f32, _>(100_000)?);
    /// device.trim()?; // Other programs can now have that memory.
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn trim(&self) -> Result<()> {
        self.queue()?.scratch = None;
        self.plans()?.clear();
        self.0.backend.trim()
    }

    fn new(backend: impl Backend + 'static, properties: DeviceProperties) -> Self {
        let scratch_limit = AtomicUsize::new(256 << 20);
        Self(Arc::new(Shared {
            backend: Arc::new(backend),
            properties,
            queue: Lock::default(),
            plans: Lock::default(),
            bad_ids: BadIds::default(),
            scratch_limit,
        }))
    }

    pub(crate) fn properties(&self) -> &DeviceProperties {
        &self.0.properties
    }

    pub(crate) fn queue(&self) -> Result<Guard<'_, Queue>> {
        // A panic leaves the queue whole: plans are made aside, and only then submitted.
        self.0.queue.lock().ok_or_else(forked_while_busy)
    }

    pub(crate) fn plans(&self) -> Result<Guard<'_, PlanCache>> {
        self.0.plans.lock().ok_or_else(forked_while_busy)
    }
}

fn forked_while_busy() -> Error {
    Error::Unsupported(
        "this process was forked while another thread was using the device, so its arrays may be half written; \
         open a new device"
            .into(),
    )
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.name()).finish()
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
