//! The [prepared](crate::plan::repack) copies of an array that never changes.

use super::forked_while_busy;
use super::storage::{Operand, Storage};
use super::submission::Submission;
use crate::Result;
use crate::error::Call;
use crate::layout::Tensor;
use crate::plan::Problem;
use crate::plan::repack::Repack;
use lru::LruCache;
use std::sync::Arc;
use warpfold_emulator::fork::Lock;
use warpfold_kernels::element::DType;

/// The copies that were used longest ago make way once all take this many times the constant's own memory, and more
/// than the floor. One copy in bf16x3 takes 1.5 times, and that of a few small filters is mostly padding.
const MOST_GROWTH: usize = 4;
const FLOOR_BYTES: usize = 4 << 20;

/// The keys have real addresses.
pub(super) struct Copies(Lock<LruCache<Repack, Storage>>);

impl Storage {
    /// Its memory must never be written again.
    pub(crate) fn into_constant(self) -> Self {
        Self { copies: Some(Arc::new(Copies(Lock::new(LruCache::unbounded())))), ..self }
    }

    pub(super) fn is_constant(&self) -> bool {
        self.copies.is_some()
    }

    /// A copy of part of a constant. If it is new, its making is queued at once, even while recording.
    pub(super) fn prepared(&self, call: Call<'_>, repack: Repack) -> Result<Storage> {
        let Copies(copies) = &**self.copies.as_ref().expect("only a constant is prepared");
        // The lock is held until the copy is queued, so that no other thread can queue a use of it first.
        let mut copies = copies.lock().ok_or_else(forked_while_busy)?;
        if let Some(copy) = copies.get(&repack) {
            return Ok(copy.clone());
        }
        let copy = self.device.allocate(repack.bytes as usize)?;
        let whole = copy.as_bytes();
        let mut submission = Submission::new(&self.device, call);
        let from = submission.reads(Operand { storage: self, tensor: &repack.from });
        let address = submission.writes(Operand { storage: &copy, tensor: &whole }).address;
        // SAFETY: the source is the submission's, and the planner laid the target out within so many bytes.
        unsafe {
            submission.run_unrecorded(Problem::Repack { repack: Repack { from, ..repack.clone() }, address })
        }?;

        let copy = copy.into_constant();
        copies.put(repack, copy.clone());
        let most = (MOST_GROWTH * self.memory.bytes()).max(FLOOR_BYTES);
        while copies.len() > 1 && copies.iter().map(|(_, copy)| copy.memory.bytes()).sum::<usize>() > most {
            copies.pop_lru();
        }
        Ok(copy)
    }

    pub(super) fn as_bytes(&self) -> Tensor {
        Tensor::row_major(self.address(), DType::U8, &[self.memory.bytes()])
    }
}
