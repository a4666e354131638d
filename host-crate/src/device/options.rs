//! Choosing and opening a device.

use super::cpu::Cpu;
use super::{Architecture, Device};
use crate::plan::DeviceProperties;
use crate::{Error, Result};
use std::ffi::c_void;
use warpfold_emulator::Order;

/// Opens a [`Device`] with settings other than the defaults.
///
/// ```
/// use warpfold::{Architecture, DeviceOptions};
///
/// let device = DeviceOptions::new().architecture(Architecture::Sm52).auto()?;
/// assert_eq!(device.architecture(), Architecture::Sm52);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct DeviceOptions {
    architecture: Option<Architecture>,
    pub(crate) reverse_threads: bool,
    pub(crate) watchdog: Option<f64>,
}

impl DeviceOptions {
    /// The defaults: a GPU uses its newest kernels, and the CPU uses the plain FMA ones.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits a GPU to this architecture's kernels, or makes the CPU pose as this architecture.
    pub fn architecture(self, architecture: Architecture) -> Self {
        Self { architecture: Some(architecture), ..self }
    }

    /// As [`Device::auto`], and with the same errors. Given an architecture, it falls back on the emulator, which has
    /// that architecture's kernels.
    pub fn auto(self) -> Result<Device> {
        let Some(setting) = std::env::var_os("WARPFOLD_DEVICE").filter(|setting| !setting.is_empty()) else {
            return match self.cuda(0) {
                Err(Error::NoGpu(_)) => Ok(self.fallback()),
                other => other,
            };
        };
        let ordinal = |text: &str| text.strip_prefix("cuda:")?.parse().ok();
        match setting.to_str() {
            Some("cpu") => Ok(self.fallback()),
            Some("cuda") => self.cuda(0),
            text => self.cuda(text.and_then(ordinal).ok_or_else(|| {
                Error::Unsupported(format!(
                    "WARPFOLD_DEVICE is {setting:?}; set it to cpu, cuda or cuda:N, or unset it"
                ))
            })?),
        }
    }

    fn fallback(self) -> Device {
        if self.architecture.is_some() { self.cpu() } else { Device::fast_cpu() }
    }

    /// As [`Device::cpu`].
    pub fn cpu(self) -> Device {
        let properties =
            DeviceProperties::emulated(self.architecture.unwrap_or(Architecture::Sm52).kernels());
        let order = if self.reverse_threads { Order::Reverse } else { Order::Forward };
        Device::new(Cpu::new(&properties, order), properties)
    }

    /// As [`Device::cuda`], and with the same errors.
    pub fn cuda(self, ordinal: usize) -> Result<Device> {
        self.open_gpu(ordinal, None)
    }

    /// GPU number `ordinal`, with all of its work on another crate's `CUstream`.
    ///
    /// # Safety
    /// The stream belongs to that GPU's primary context, and is the same stream on every thread. It outlives the device
    /// and all of its arrays and graphs, and is not being captured while they are used.
    ///
    /// # Errors
    /// As for [`Device::cuda`].
    ///
    /// ```
    /// # use warpfold::{Device, DeviceOptions};
    /// if let Ok(owner) = Device::cuda(0) {
    ///     let stream = owner.stream().expect("a GPU has a stream");
    ///     // SAFETY: the stream is of GPU 0, and `owner` outlives `guest`.
    ///     let guest = unsafe { DeviceOptions::new().cuda_on_stream(0, stream) }?;
    ///     assert_eq!(guest.stream(), owner.stream());
    /// }
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub unsafe fn cuda_on_stream(self, ordinal: usize, stream: *mut c_void) -> Result<Device> {
        self.open_gpu(ordinal, Some(stream))
    }

    #[cfg(cuda)]
    fn open_gpu(self, ordinal: usize, stream: Option<*mut c_void>) -> Result<Device> {
        let (gpu, mut properties) = super::cuda::Gpu::open(ordinal, stream)?;
        if let Some(limit) = self.architecture {
            properties.architecture = properties.architecture.min(limit.kernels());
        }
        properties.watchdog = self.watchdog.or(properties.watchdog);
        Ok(Device::new(gpu, properties))
    }

    #[cfg(not(cuda))]
    fn open_gpu(self, _ordinal: usize, _stream: Option<*mut c_void>) -> Result<Device> {
        Err(Error::NoGpu(
            "this build has no GPU support, which needs Linux or Windows, and warpfold's `cuda` feature"
                .into(),
        ))
    }
}
