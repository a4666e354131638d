//! A block of a device's memory.

use super::backend::{ALIGNMENT, Backend};
use crate::Result;
use std::sync::Arc;

/// It is freed on drop, and keeps its back end alive.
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

    pub(super) fn copy_of(backend: &Arc<dyn Backend>, contents: &[u8]) -> Result<Arc<Self>> {
        let address = if contents.is_empty() { ALIGNMENT as u64 } else { backend.allocate_copy(contents)? };
        Ok(Arc::new(Self { backend: Arc::clone(backend), address, bytes: contents.len() }))
    }

    /// Stands for memory that someone else owns. It has no bytes of its own to free.
    pub(super) fn borrowed(backend: &Arc<dyn Backend>, address: u64) -> Arc<Self> {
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
