//! What a device needs from the machine behind it.

use super::info::Limits;
use crate::Result;
use crate::plan::Launch;
use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;
use warpfold_emulator::Region;

/// The launches of one operation, and the memory that they may touch.
pub struct Work {
    pub launches: Vec<Launch>,
    pub regions: Vec<Region>,
}

/// Queues recorded work again. It is unsafe to call on the same terms as [`Backend::run`].
pub trait Replay: Send + Sync {
    unsafe fn replay(&self) -> Result<()>;
}

/// Everything here takes effect in the order of the calls, as on a CUDA stream.
pub trait Backend: Send + Sync {
    fn name(&self) -> &str;
    fn is_gpu(&self) -> bool;
    fn limits(&self) -> Result<Limits>;
    fn stream(&self) -> Option<*mut c_void>;

    /// The address of `bytes` (not 0) of uninitialised memory, aligned to [`ALIGNMENT`].
    fn allocate(&self, bytes: usize) -> Result<u64>;
    /// # Safety
    /// `address` and `bytes` are those of a live allocation, which is not used again.
    unsafe fn free(&self, address: u64, bytes: usize);
    fn trim(&self) -> Result<()>;

    /// # Safety
    /// The device's side of the copy lies in a live allocation.
    unsafe fn upload(&self, from: &[u8], to: u64) -> Result<()>;
    /// # Safety
    /// As for [`Self::upload`].
    unsafe fn download(&self, from: u64, to: &mut [u8]) -> Result<()>;

    /// # Safety
    /// The work was planned for this device, and its regions lie in live allocations.
    unsafe fn run(&self, work: &Work) -> Result<()>;
    fn compile(self: Arc<Self>, works: Vec<Arc<Work>>) -> Result<Box<dyn Replay>>;

    fn synchronize(&self) -> Result<()>;
    fn time(&self, work: Box<dyn FnOnce() -> Result<()> + '_>) -> Result<Duration>;
}

/// Of every allocation, as on the GPU.
pub const ALIGNMENT: usize = 256;

/// Device memory, freed on drop. It keeps its back end alive.
pub struct Allocation {
    backend: Arc<dyn Backend>,
    address: u64,
    bytes: usize,
}

impl Allocation {
    pub(super) fn new(backend: &Arc<dyn Backend>, bytes: usize) -> Result<Arc<Self>> {
        let address = if bytes == 0 { ALIGNMENT as u64 } else { backend.allocate(bytes)? };
        Ok(Arc::new(Self { backend: Arc::clone(backend), address, bytes }))
    }

    /// Stands for memory that someone else owns. It has no bytes of its own to free.
    pub(super) fn foreign(backend: &Arc<dyn Backend>, address: u64) -> Arc<Self> {
        Arc::new(Self { backend: Arc::clone(backend), address, bytes: 0 })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            // SAFETY: this is the allocation's one owner. Work already queued runs before the memory is reused.
            unsafe { self.backend.free(self.address, self.bytes) }
        }
    }
}
