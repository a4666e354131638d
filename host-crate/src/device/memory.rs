//! A device's memory, and copies between it and the host's.

use super::Device;
use super::backend::{ALIGNMENT, Backend};
use super::cache::Ready;
use crate::Result;
use crate::array::Operand;
use crate::error::Call;
use crate::plan::{self, Tensor};
use std::sync::Arc;
use warpfold_kernels::element::DType;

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

impl Device {
    pub(crate) fn foreign_memory(&self, address: u64) -> Arc<Allocation> {
        Allocation::foreign(&self.0.backend, address)
    }

    /// Memory that the caller must fill before anyone can read it.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Arc<Allocation>> {
        let memory = Allocation::new(&self.0.backend, bytes).or_else(|error| {
            let scratch = self.queue()?.scratch.take();
            drop(scratch.ok_or(error)?);
            Allocation::new(&self.0.backend, bytes)
        })?;
        let mut queue = self.queue()?;
        // A recorded operation fills its output only when the graph runs, and the array can be read before.
        if bytes > 0 && queue.recording().is_some() {
            let all = Tensor::row_major(memory.address(), DType::U8, &[bytes]);
            let call = Call { name: "zeros", shapes: &[&[bytes]] };
            let Ready { work, .. } =
                self.plan(&mut queue, call, vec![all.region(true)], &|plan| plan::fill(plan, &all, &[0]))?;
            // SAFETY: planned for this device just now, and it touches only `memory`.
            unsafe { self.0.backend.run(&work)? };
        }
        Ok(memory)
    }

    /// Copies to a dense operand now, even while recording.
    pub(crate) fn write(&self, from: &[u8], to: Operand<'_>) -> Result<()> {
        assert!(to.storage.device == *self && to.tensor.is_dense() && to.tensor.bytes() == from.len());
        // SAFETY: a dense tensor covers exactly that many bytes of its allocation, which `to` borrows.
        if from.is_empty() { Ok(()) } else { unsafe { self.0.backend.upload(from, to.tensor.address) } }
    }

    /// Copies from a dense operand, once the work queued so far is done.
    pub(crate) fn read(&self, from: Operand<'_>, to: &mut [u8]) -> Result<()> {
        assert!(from.storage.device == *self && from.tensor.is_dense() && from.tensor.bytes() == to.len());
        self.refuse_if_recording("read a result")?;
        // SAFETY: as in `write`, for `from`.
        if to.is_empty() { Ok(()) } else { unsafe { self.0.backend.download(from.tensor.address, to) } }
    }
}
